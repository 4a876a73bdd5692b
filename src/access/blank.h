/*
 * Blank pages: zeros in place of unread bytes, for a QUIRE_OVERWRITE pin. They stay PAGE_FILLING, and so
 * unseen, until the pin has succeeded. A pin claims all of its blanks at once or none, and waits for nothing
 * while it has them, so whoever waits for one cannot be part of a cycle.
 *
 * The caller has pinned the range's resident pages, so every filling page in it is one of its blanks.
 */
#ifndef QUIRE_ACCESS_BLANK_H
#define QUIRE_ACCESS_BLANK_H

#include "object/object.h"

/* Claims and pins every absent page and returns 0. If frames run short it keeps none, and says how many more
 * it needs. */
uint32_t blanks_claim(struct object *object, struct range range, uint32_t lane, uint32_t absent);

/* Waits until `needed` frames are available, keeping others from those that it has so far. Drops the lock. */
int blanks_await_frames(struct object *object, uint32_t needed);

/* Zeroes and publishes the blanks, which the caller has write-pinned; or publishes none. Drops the lock. */
int blanks_fill(struct object *object, struct range range, unsigned hints);

/* Removes blanks that have no pin. */
void blanks_drop(struct object *object, struct range range);

#endif
