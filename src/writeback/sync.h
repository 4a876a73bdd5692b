/* Range sync. */
#ifndef QUIRE_WRITEBACK_SYNC_H
#define QUIRE_WRITEBACK_SYNC_H

#include "object/object.h"

/* Writes every change made so far to pages `first` to `end`, and the object's size. Drops the lock. */
int sync_pages(struct object *object, uint64_t first, uint64_t end);

/* Makes all that has been written durable, sharing a flush with other callers. Drops the lock. */
int sync_flush(struct object *object);

/* Sets the store's size. The caller has the barrier. Drops the lock. */
int sync_resize(struct object *object, uint64_t size);

/* Before a new hold: drops the lock so that a sync that waits for the last one can get in between. */
void sync_give_way(struct object *object);

#endif
