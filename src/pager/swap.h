/* The swap file: unnamed, sparse, and made on first need. */
#ifndef QUIRE_PAGER_SWAP_H
#define QUIRE_PAGER_SWAP_H

#include "pager/file.h"

struct swap_pager {
    struct pager pager;
    struct file_pager file;
    struct os_mutex lock; /* held while the file is made or grown */
    atomic_bool is_open;
    _Atomic uint64_t size;
    struct os_mutex *settings_lock;
    const struct settings *settings;
};

/* The file is made in the swap_dir that `settings` names at that time. */
void swap_pager_init(struct swap_pager *swap, const struct settings *settings,
                     struct os_mutex *settings_lock);

#endif
