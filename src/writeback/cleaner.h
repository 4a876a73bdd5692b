/* Each object's background writer: a task that runs while the object has something to write. */
#ifndef QUIRE_WRITEBACK_CLEANER_H
#define QUIRE_WRITEBACK_CLEANER_H

#include "object/object.h"

/* Starts the cleaner if it has work: laundry, a range that was asked for, or too many dirty pages. */
void cleaner_wake(struct object *object);

/* Asks for the dirty pages of a range to be written. */
void cleaner_request(struct object *object, uint64_t first, uint64_t end);

/* Notes pages that have become dirty, and sends those of a sequential writer out behind it. */
void cleaner_follow(struct object *object, uint64_t first, uint64_t end);

/* Asks for the objects that have been dirty for dirty_age. Returns when the next one is due. */
uint64_t cleaner_age(struct vm *vm);

/*
 * For a caller who has needed this object's pages cleaned since `ticket`. Gives the error, with its cause
 * noted, if an attempt that began after that has failed; otherwise makes sure that one is under way.
 */
int cleaner_insist(struct object *object, uint64_t ticket);

/* Whether its pages can be expected to be clean soon. */
bool cleaner_is_prompt(const struct object *object, uint64_t now);

/* The dirty pages that an object may reach however full the dirty limit is. */
uint32_t cleaner_least_dirty(const struct object *object);

#endif
