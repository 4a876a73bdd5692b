/* The swap file: unnamed, sparse, and made on first need. */
#ifndef QUIRE_PAGER_SWAP_H
#define QUIRE_PAGER_SWAP_H

#include "pager/file.h"

/* An ancestor's swap file, of which a forked child reads the part that it had at the fork. */
struct swap_layer {
    struct swap_layer *older;
    uint64_t first, end; /* bytes */
    bool is_open;
    struct file_pager file;
};

struct swap_pager {
    struct pager pager;
    struct file_pager file;
    struct os_mutex lock; /* held while the file is made or grown */
    atomic_bool is_open;
    _Atomic uint64_t size;
    uint64_t base; /* (C) what lies below is in the layers */
    struct swap_layer *layers;
    struct os_mutex *settings_lock;
    const struct settings *settings;
};

/* The file is made in the swap_dir that `settings` names at that time. */
void swap_pager_init(struct swap_pager *swap, const struct settings *settings,
                     struct os_mutex *settings_lock);

/*
 * In a forked child. The parent's file becomes a layer up to `end`, unless that is 0. It is read through
 * `fd`, or if that is negative through the parent's own descriptor.
 */
int swap_pager_inherit(struct swap_pager *swap, int fd, uint64_t end);

/* For a layer of which no block is in use. */
void swap_layer_close(struct swap_layer *layer);

#endif
