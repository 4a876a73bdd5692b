/* Getting frames: evicting the policy's victims, and having the dirty ones cleaned. */
#ifndef QUIRE_RECLAIM_RECLAIM_H
#define QUIRE_RECLAIM_RECLAIM_H

#include "object/object.h"

/*
 * Evicts until `wanted` frames are available, or until that would mean waiting. It never drops the lock.
 * `object` is the one that needs them, or NULL.
 */
void reclaim_now(struct vm *vm, uint32_t wanted, const struct object *object);

/* Whether there are frames for at least one more page. */
static inline bool reclaim_is_enough(const struct vm *vm)
{
    return frames_available(&vm->frames) >= vm->limits.claim;
}

/* Waits until `needed` frames are available. Drops the lock, so the caller must hold no filling page. */
int reclaim_wait(struct vm *vm, uint32_t needed, const struct object *object);

/* Makes sure that `bytes` of bookkeeping can be charged, and leave the cache usable. Drops the lock. */
int reclaim_for_bookkeeping(struct vm *vm, uint64_t bytes);

/* vm_allocate(), after making room. On failure it stores the error. Drops the lock. */
void *reclaim_allocate(struct vm *vm, size_t size, int *error);

/*
 * Any store may stop taking writes, so dirty pages of every kind tie their frames down, as pins do. Together
 * they leave a floor of frames, through which what was stored can always be read.
 */
enum tie {
    TIE_DIRTY,        /* pages become dirty */
    TIE_PIN,          /* clean or absent pages are pinned */
    TIE_DIRTY_PINNED, /* pages that were let in as pins become dirty */
};

/* How many more pages the object may tie down now; exact up to `wanted`. When few are left, it has some
 * cleaned. */
uint32_t reclaim_room(struct object *object, enum tie tie, uint32_t wanted);

/* Waits until that is all of `pages`, or fails once nothing more can be cleaned. Drops the lock if it waits.
 */
int reclaim_wait_room(struct object *object, enum tie tie, uint32_t pages);

/* Lets the unpinned pages of a range go: clean ones now, and dirty ones once they are written. */
void reclaim_range(struct object *object, uint64_t first, uint64_t end);

#endif
