/* The pages that a change of size, or a discard, covers only in part. */
#ifndef QUIRE_ACCESS_EDGE_H
#define QUIRE_ACCESS_EDGE_H

#include "access/demand.h"

/* Whether part of the page can be zeroed without waiting: it is at rest in memory, or known to be zeros. */
bool edge_is_ready(struct object *object, uint64_t index);

/* A step that gives STEP_DONE once that is so. */
int edge_prepare(struct demand *demand, uint64_t index);

/* Whether the page is in memory, and as in the store. */
bool edge_is_clean(struct object *object, uint64_t index);

/*
 * A step that zeroes bytes in one page as a write would, so it may wait for room or fail for want of it. It
 * never grows the object. The caller settles the demand.
 */
int edge_discard(struct demand *demand, uint64_t from, uint64_t to);

/*
 * A step, under the barrier, that zeroes bytes in the last page. If that is absent, they are zeros already.
 * It asks for no room: no cleaner could make any now, and an object has only one last page.
 */
int edge_zero(struct operation *operation, struct object *object, uint64_t from, uint64_t to);

/* Whether a mapping may have stored past the object's end, into bytes that growth must show as zeros. */
bool edge_may_be_soiled(const struct object *object);

/* A step that readies an object for a write that ends at `size`. The caller settles the demand. */
int edge_before_growth(struct demand *demand, uint64_t size);

/* Whether pages past the end may be poisoned, and so need edge_clear_poison() once the object has grown. */
static inline bool edge_may_be_poisoned(const struct object *object)
{
    return object->window && object->window->poisoned;
}

/* The caller has the barrier. */
void edge_clear_poison(struct object *object, uint64_t old_size);

#endif
