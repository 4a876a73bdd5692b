/*
 * The free frames that have memory. A bundle is sixteen adjacent frames that start at a multiple of sixteen.
 * Runs of pages get whole bundles and single pages get the loose frames, so that bundles last. Virtual disks
 * can be half as fast when a transfer's pieces of memory end off a 64 KiB boundary of the file.
 */
#ifndef QUIRE_FRAME_FREE_SET_H
#define QUIRE_FRAME_FREE_SET_H

#include "frame/page.h"

#define BUNDLE 16

/* Both kinds are handed out in address order, going round. */
struct free_set {
    uint64_t *bits;
    uint32_t count;                       /* frames, with those in bundles */
    uint32_t bundles;                     /* that are whole */
    uint32_t loose_cursor, bundle_cursor; /* words of `bits` */
    uint32_t last;                        /* no later word has a bit */
};

void free_set_put(struct free_set *set, uint32_t id);
void free_set_remove(struct free_set *set, uint32_t id);

static inline bool free_set_has(const struct free_set *set, uint32_t id)
{
    return id / 64 <= set->last && (set->bits[id / 64] >> id % 64 & 1);
}

/* Removes a frame, a loose one if that is at hand. There must be one. */
uint32_t free_set_take(struct free_set *set);

/* The first frame of a whole bundle, which stays in the set. There must be one. */
uint32_t free_set_find_bundle(struct free_set *set);

#endif
