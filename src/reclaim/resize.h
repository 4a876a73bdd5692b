/* Changing the count of frames. The caller has the budget's mutex, and waits in this thread. */
#ifndef QUIRE_RECLAIM_RESIZE_H
#define QUIRE_RECLAIM_RESIZE_H

#include "object/vm.h"

/* It fails only as frames_grow() does. */
int resize_grow(struct vm *vm, uint32_t count);

/* The fewest frames that leave today's pins some room to spare. */
uint32_t resize_least(struct vm *vm);

/* Refuses a count that the pins and the pages with nowhere to go plainly do not fit in. */
int resize_check(struct vm *vm, uint32_t count);

/*
 * Evicts the coldest pages, moves the others together, and gives the frames' memory back. A failure leaves as
 * few frames as it safely could.
 */
int resize_shrink(struct vm *vm, uint32_t count);

/* The daemon's part, which takes the mutex if it is free: stragglers that could not be moved are tried again.
 */
void resize_tidy(struct vm *vm, uint64_t *next_time);

#endif
