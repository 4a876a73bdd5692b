/*
 * Whether pages may become dirty now: they must leave frames for reads, and a file or pager has dirty_limit.
 * Room is promised before it is used, so that two threads never both count on it.
 */
#ifndef QUIRE_ACCESS_ADMIT_H
#define QUIRE_ACCESS_ADMIT_H

#include "object/section.h"

/* Starts as zeros. */
struct admission {
    uint64_t resume;    /* see throttle_pause() */
    uint32_t promised;  /* pages */
    bool is_past_limit; /* a store cannot be told of a failing file, so it may pass dirty_limit */
};

/* A step that gets a promise of 1 to `wanted` pages from `index` on, unless there is one. */
int admit_some(struct operation *operation, struct admission *admission, struct object *object,
               uint64_t index, uint32_t wanted);

/* The same for `count` pages that are pinned: for all of them, unless dirty_limit is what bounds them. */
int admit_pinned(struct operation *operation, struct admission *admission, struct object *object,
                 uint64_t index, uint32_t count);

/* Gets a promise of one page if that needs no wait. */
bool admit_at_once(struct admission *admission, struct object *object);

/* Ends the promise, once its pages are dirty or will not be. */
void admit_end(struct admission *admission, struct object *object);

/*
 * Passes on a step's result, and ends the promise unless its owner waits for frames or goes on at once. A
 * write pin does without this: it has all its pages by then, so it waits only for their writes and for the
 * barrier.
 */
static inline int admit_settle(const struct operation *operation, struct admission *admission,
                               struct object *object, int result)
{
    if (admission->promised &&
        (result <= STEP_DONE || (result == STEP_WAIT && operation->event != &object->vm->frames.freed)))
        admit_end(admission, object);
    return result;
}

/* Whether a clean anonymous page can be made dirty even when swap is full, since it has its block there. */
bool admit_is_assured(const struct section *section, uint64_t index);

/* Notes pages that have become dirty. */
void admit_charge(struct object *object, uint64_t first, uint64_t end);

#endif
