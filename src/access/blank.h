/*
 * Blank pages: zeros in place of unread bytes, for a QUIRE_OVERWRITE pin. They are claimed and counted as
 * pinned, but get their zeros, and are seen, only once nothing can fail any more. Others wait for them as for
 * a fill, and their owner may wait meanwhile; docs/architecture.md says why that cannot deadlock.
 *
 * The caller has pinned the range's resident pages, so every other page in it is one of its blanks.
 */
#ifndef QUIRE_ACCESS_BLANK_H
#define QUIRE_ACCESS_BLANK_H

#include "access/demand.h"

/* A step that claims absent pages from `*next` on, which it moves, for a pin that ends at `byte_end`. */
int blanks_claim(struct demand *demand, uint64_t *next, uint64_t end, uint64_t byte_end);

/* Zeroes the blanks and publishes them, dirty and with this write pin; or publishes none. The object is busy.
 */
int blanks_fill(struct object *object, struct range range, unsigned hints, uint32_t write_pin);

/* Unpins a range, and removes its blanks. */
void blanks_drop(struct object *object, struct range range);

#endif
