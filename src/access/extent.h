/* Changes to an object's size and to the space behind it. Each drops the lock. Ranges are bytes. */
#ifndef QUIRE_ACCESS_EXTENT_H
#define QUIRE_ACCESS_EXTENT_H

#include "access/handle.h"

int extent_truncate(const quire_object *handle, uint64_t size);
int extent_discard(const quire_object *handle, uint64_t from, uint64_t to);
int extent_refresh(struct object *object, uint64_t from, uint64_t to);

/* Makes whole anonymous pages zeros, and frees their frames and swap. The caller has the barrier. */
int extent_drop_anonymous(struct object *object, uint64_t first, uint64_t end, bool reserved_too);

#endif
