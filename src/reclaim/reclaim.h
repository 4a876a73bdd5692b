/* Getting frames: evicting the policy's victims, and having the dirty ones cleaned. */
#ifndef QUIRE_RECLAIM_RECLAIM_H
#define QUIRE_RECLAIM_RECLAIM_H

#include "object/object.h"

/* Stands for an asker who has no laundry of its own, and so waits for no slow store's. */
extern const struct object outsider;

/* Evicts until `wanted` frames are available, or until that would mean waiting. `asker` needs them, or is
 * NULL. */
void reclaim_now(struct vm *vm, uint32_t wanted, const struct object *asker);

/* For the daemon: finds the few frames without which no page can be compressed, under floors if need be. */
void reclaim_for_packer(struct vm *vm);

/* A pool frame through the thread's stash, evicting for it what can go at once; or NO_FRAME. */
uint32_t reclaim_frame(const struct object *asker);

/* A step for one who lacks frames. It never gives STEP_DONE, and fails if `needed` can never be available. */
int reclaim_await(struct operation *operation, struct vm *vm, uint32_t needed, const struct object *asker);

/* The same, for a page that could not be claimed. */
int reclaim_await_claim(struct operation *operation, const struct object *object);

/* Charges `bytes` of bookkeeping to the budget, if that leaves the cache usable. It waits in this thread. */
int reclaim_charge(struct vm *vm, uint64_t bytes);

/* Heap memory that is charged so. On failure it stores the error. */
void *reclaim_allocate(struct vm *vm, size_t size, int *error);

int bookkeeping_is_full(void);

/* What a read needs and half the rest, so that a cache that is full of anonymous memory can use a file. */
static inline uint32_t half_margin(const struct vm *vm)
{
    return (vm->limits.margin + vm->frames.reserve + vm->limits.claim) / 2;
}

#endif
