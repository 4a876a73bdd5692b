/* Reads that nobody waits for. They run on the workers, and nothing here waits for a frame or for I/O. */
#ifndef QUIRE_ACCESS_PREFETCH_H
#define QUIRE_ACCESS_PREFETCH_H

#include "object/object.h"

/* Starts reading the absent pages of a range. Returns how far it got. May drop the lock. */
uint64_t prefetch_start(struct object *object, uint64_t first, uint64_t end, unsigned hints);

/* The same, and what cannot start now follows as those reads end. */
void prefetch_all(struct object *object, uint64_t first, uint64_t end, unsigned hints);

/* Waits for a filling page. If its read is still queued for a worker, this thread does it. Drops the lock. */
void prefetch_await(struct vm *vm, uint32_t id);

/* The error of a failed prefetch that lay wholly among these pages, once. */
int prefetch_take_error(struct object *object, uint64_t index, uint64_t end);

#endif
