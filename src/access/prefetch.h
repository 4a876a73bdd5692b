/* Reads that nobody waits for. They run on the workers, and starting one waits for neither a frame nor I/O.
 */
#ifndef QUIRE_ACCESS_PREFETCH_H
#define QUIRE_ACCESS_PREFETCH_H

#include "object/object.h"

/* Starts reading the absent pages of a range. Returns how far it got. With POLICY_STREAM the first gets a
 * trigger, unless the reader is POLICY_BLIND. */
uint64_t prefetch_start(struct object *object, uint64_t first, uint64_t end, unsigned hints);

/* The same, and what cannot start now follows as those reads end. False if nothing is under way. */
bool prefetch_all(struct object *object, uint64_t first, uint64_t end, unsigned hints);

/* If a page's read is still queued for a worker, does it in this thread, which blocks. */
bool prefetch_take_over(struct object *object, uint64_t index);

/* The error of a failed prefetch that lay wholly among these pages, once. */
int prefetch_take_error(struct object *object, uint64_t index, uint64_t end);

#endif
