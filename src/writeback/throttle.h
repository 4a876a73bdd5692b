/* Keeps the dirty pages of files and pagers under dirty_limit. */
#ifndef QUIRE_WRITEBACK_THROTTLE_H
#define QUIRE_WRITEBACK_THROTTLE_H

#include "object/object.h"

/* How many more pages the object may dirty now. `own_promise` of the promised pages are the caller's. */
uint32_t throttle_room(const struct object *object, uint32_t own_promise);

/* A step for a writer: pauses for what writers owe, until `*resume`, which starts as 0. */
int throttle_pause(struct operation *operation, struct object *object, uint64_t *resume);

/* A step for a writer that has no room. It fails if the object's writes do. */
int throttle_await(struct operation *operation, struct object *object);

/* Notes pages that were made dirty. */
void throttle_charge(struct object *object, uint64_t pages);

#endif
