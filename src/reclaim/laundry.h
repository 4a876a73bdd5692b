/* Which dirty victims are worth waiting for. */
#ifndef QUIRE_RECLAIM_LAUNDRY_H
#define QUIRE_RECLAIM_LAUNDRY_H

#include "object/object.h"

/*
 * Whether enough laundry is coming to wait for it, rather than evict pages that the policy would keep.
 * `asker` waits for its own, however slow, and the daemon, which is NULL, for everyone's; a failing store's
 * never comes.
 */
bool laundry_is_full(struct vm *vm, const struct object *asker);

/*
 * Whether anonymous laundry cannot be cleaned for want of a frame to compress it into, and no other page can
 * leave to make one. It then counts as a failing store's. If a spill could help, it starts one instead.
 */
bool laundry_is_stranded(struct vm *vm);

/* 1 if some laundry may yet be cleaned; otherwise the error that keeps it dirty, or 0 if there is none. */
int laundry_insist(struct vm *vm, uint64_t since, bool anonymous_only);

/* The laundry of stores that are failing. */
uint32_t laundry_failing(struct vm *vm);

/* Waits for frames. If others' laundry is why `asker` evicts no more, only until their stores may count as
 * slow.
 */
int laundry_await(struct operation *operation, struct vm *vm, const struct object *asker);

#endif
