/* Reserving room in a store, and finding where it has data. Each may block. Ranges are bytes. */
#ifndef QUIRE_ACCESS_SPACE_H
#define QUIRE_ACCESS_SPACE_H

#include "object/object.h"

int space_allocate(struct object *object, uint64_t from, uint64_t to);
int64_t space_seek(struct object *object, uint64_t offset, bool hole);

#endif
