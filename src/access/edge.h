/* The pages that a change of size, or a discard, covers only in part. */
#ifndef QUIRE_ACCESS_EDGE_H
#define QUIRE_ACCESS_EDGE_H

#include "access/handle.h"

/* Whether part of the page can be zeroed without waiting: it is at rest in memory, or known to be zeros. */
bool edge_is_ready(struct object *object, uint64_t index);

/* Takes a step towards that. Drops the lock. */
int edge_prepare(const quire_object *handle, uint64_t index);

/* Zeroes bytes that lie in one page, which is ready or absent. */
int edge_zero(struct object *object, uint64_t from, uint64_t to);

/* Whether a mapping may have stored past the object's end, into bytes that growth must show as zeros. */
bool edge_may_be_soiled(const struct object *object);

/* Readies an object for growing to `size`. Its last page is ready if it may be soiled. */
int edge_before_growth(struct object *object, uint64_t size);

#endif
