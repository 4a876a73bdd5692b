/* Keeps the dirty pages of files and pagers under dirty_limit. */
#ifndef QUIRE_WRITEBACK_THROTTLE_H
#define QUIRE_WRITEBACK_THROTTLE_H

#include "object/object.h"

/* How many more pages the object may dirty now. */
uint32_t throttle_room(const struct object *object);

/* Whether throttle_wait() would drop the lock. */
bool throttle_is_due(const struct object *object);

/* Pauses for what writers owe, and waits until there is room. Fails if the object's writes do. */
int throttle_wait(struct object *object);

/* Notes pages that were made dirty. */
void throttle_charge(struct object *object, uint64_t pages);

#endif
