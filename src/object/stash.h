/* Single misses get their frames, and reach the policy, a batch at a time through the thread's stash. */
#ifndef QUIRE_OBJECT_STASH_H
#define QUIRE_OBJECT_STASH_H

#include "object/vm.h"

/* A pool frame, or NO_FRAME if the stash is empty and too few are free to fill it. */
uint32_t stash_take_frame(struct vm *vm);

/* Puts pool frames, from the first, in the stash if it is empty and the pool is not short. Returns how many.
 */
uint32_t stash_fill(struct vm *vm, const uint32_t *ids, uint32_t count);

/* Has the policy told of a page that has just come in. */
void stash_arrival(struct vm *vm, struct page_name page, unsigned hints);

/* Tells the policy of this thread's arrivals now. */
void stash_flush(struct vm *vm);

/* Empties every stash: of arrivals, and with `frames_too` of frames and nodes. True if any had something. */
bool stashes_drain(struct vm *vm, bool frames_too);

uint32_t stashes_frames(const struct vm *vm);

#endif
