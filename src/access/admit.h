/* Whether a page may become dirty now: it must leave frames for reads, and a file or pager has dirty_limit.
 */
#ifndef QUIRE_ACCESS_ADMIT_H
#define QUIRE_ACCESS_ADMIT_H

#include "object/object.h"

/* How many pages from `index` on may become dirty without waiting. */
uint32_t admit_room(struct object *object, uint64_t index);

/* Whether a clean anonymous page can be made dirty even when swap is full, since it has its place there. */
bool admit_is_assured(const struct object *object, uint64_t index);

/* Waits for room for one page. Drops the lock. */
int admit_wait(struct object *object);

/* Notes pages that have become dirty. */
void admit_charge(struct object *object, uint64_t first, uint64_t end);

#endif
