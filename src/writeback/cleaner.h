/* Each object's background writer: a job that runs while the object has something to write. */
#ifndef QUIRE_WRITEBACK_CLEANER_H
#define QUIRE_WRITEBACK_CLEANER_H

#include "object/object.h"

/* A store that takes this long over a mebibyte, or shows no progress for this long, is slow. */
#define SLOW_STORE (50 * MILLISECOND)

/* Starts the cleaner if it has work: laundry, a range that was asked for, or too many dirty pages. It may be
 * called under a stripe or the lock of the cache's objects, as may cleaner_insist(). */
void cleaner_wake(struct object *object);

static inline bool cleaner_is_active(const struct object *object)
{
    return object->writes.cleaner_state != 0;
}

/* Asks for the dirty pages of a range to be written. */
void cleaner_request(struct object *object, uint64_t first, uint64_t end);

/* Notes pages that have become dirty, and sends those of a sequential writer out behind it. */
void cleaner_follow(struct object *object, uint64_t first, uint64_t end);

/* Asks for the objects that have been dirty for dirty_age. Returns when the next one is due. */
uint64_t cleaner_age(struct vm *vm);

/*
 * For a caller who has needed this object's pages cleaned since the sequence number `since`. Gives the error
 * if an attempt that began after that has failed; otherwise makes sure that one is under way.
 */
int cleaner_insist(struct object *object, uint64_t since);

/* Notes the cause of such an error, and returns it. */
int cleaner_explain(struct object *object, int error);

/* Whether its pages can be expected to be clean soon. */
bool cleaner_is_prompt(const struct object *object, uint64_t now);

/* The dirty pages that an object may reach however full the dirty limit is. */
uint32_t cleaner_least_dirty(const struct object *object);

/* Dirty pages that are not known to be write-pinned. The two counts are read at different moments. */
static inline uint32_t cleanable(uint32_t dirty, uint32_t pinned)
{
    return dirty > pinned ? dirty - pinned : 0;
}

/* The hot pages that may stay dirty. The rest of dirty_limit is for writers to run ahead in. */
static inline uint32_t hot_allowed(const struct vm *vm)
{
    return (uint32_t)min_u64(vm->files.hot, UINT64_C(3) * vm->limits.dirty / 4);
}

/* The kinds of stall that an operation meets. */
enum stall { STALL_FRAMES = 1, STALL_THROTTLE = 2, STALL_ROOM = 4 };

/* Notes a stall. True if it is the operation's first of that kind. */
static inline bool note_stall(struct operation *operation, const struct vm *vm, enum stall stall)
{
    bool is_first = !(operation->stalls & stall);

    if (!operation->stalls)
        operation->stalled_at = vm->sequence;
    operation->stalls |= stall;
    return is_first;
}

#endif
