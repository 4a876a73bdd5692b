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
 * How many of `wanted` more frames may be tied down. Pins and anonymous pages each have their bound, but once
 * swap is full they must leave the floor together, and only sorting the victims tells how far they overlap.
 */
uint32_t reclaim_spare(struct vm *vm, uint32_t wanted);

/*
 * How many more anonymous pages may be made dirty now. They always leave the floor, so that what is in swap
 * can still be read when nothing more can be written there.
 */
uint32_t reclaim_anonymous_room(struct vm *vm, uint32_t wanted);

/* Waits until that is at least `pages`. Drops the lock. */
int reclaim_wait_anonymous(struct vm *vm, uint32_t pages);

/* Lets the unpinned pages of a range go: clean ones now, and dirty ones once they are written. */
void reclaim_range(struct object *object, uint64_t first, uint64_t end);

#endif
