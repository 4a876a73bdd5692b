/*
 * Watches a cache's traffic, for the forecast and the trace. Whoever counts a hit or a miss tells it here
 * too, under any lock above RANK_WATCH, so both agree with the counters.
 */
#ifndef QUIRE_OBJECT_WATCH_H
#define QUIRE_OBJECT_WATCH_H

#include "base/settings.h"
#include "object/watch_forecast.h"
#include "object/watch_trace.h"

/* The forecast counts hits in steps of this many, so that threads seldom store to its count. */
#define WATCH_TICK 64U

/* The same while it rests, and looks at no other hit. */
#define WATCH_RESTING_TICK 4096U

/* With a use's POLICY_SEQUENTIAL and POLICY_NOREUSE. */
enum { WATCH_WRITE = 0x100, WATCH_RANDOM = 0x200 /* nothing is read ahead for it */ };

struct object;
struct vm;

struct watch {
    /* (R) What a hit reads. It goes on only if its lane's count of hits has none of `gate`'s bits. */
    _Alignas(CACHE_LINE) _Atomic uint64_t gate;
    _Atomic uint64_t bound;        /* (R) the largest forecast_hash() that anybody wants */
    _Atomic uint64_t sampled;      /* (R) forecast_bound(), or 0 */
    atomic_bool forecasts, traces; /* (R) */

    _Atomic uint32_t read_ahead; /* (A) the setting in pages, which another budget would limit otherwise */

    struct os_mutex changing;   /* held while a forecast or a trace is made or ended */
    atomic_bool wants_forecast; /* changes under that */
    uint64_t budget;            /* under that: the last one that the forecast was found to suit */

    _Alignas(CACHE_LINE) struct lock lock;
    struct forecast *forecast;     /* (L) or NULL; it changes under both */
    _Atomic uint64_t hits, misses; /* (A) that it has not been told of */

    struct trace trace;
};

/* Heap memory that is charged to the budget, and may be waited for. On failure it stores the error. */
typedef void *watch_allocator(struct vm *vm, size_t size, int *error);

/* Takes on the settings that the cache is about to get. A failure changes nothing. */
int watch_configure(struct vm *vm, const struct settings *settings, watch_allocator *allocate);

/* The budget has changed. */
void watch_resize(struct vm *vm);

/* The daemon's part. Returns when it is next due. */
uint64_t watch_tidy(struct vm *vm);

void watch_stop(struct vm *vm);

/* In a forked child. */
void watch_forget_parent(struct vm *vm);

/* Whether a hit that brings its lane's count to `hits` may be of interest. */
static ALWAYS_INLINE bool watch_is_open(const struct watch *watch, uint64_t hits)
{
    return unlikely(!(hits & load_relaxed(&watch->gate)));
}

/* After that: whether it is. `position` is its page's index plus its object's salt. */
static ALWAYS_INLINE bool watch_wants(const struct watch *watch, uint64_t hits, uint64_t position)
{
    return hits % WATCH_TICK == 0 || forecast_hash(position) <= load_relaxed(&watch->bound);
}

void watch_hit(const struct object *object, uint64_t index, uint64_t hits, unsigned how);
void watch_misses(const struct object *object, uint64_t first, uint64_t pages, unsigned how);

/* The object's pages have left for good. */
void watch_forget(const struct object *object);

/* Gives -ENOTSUP if there is to be no forecast, or -EAGAIN if it cannot say yet. */
int watch_curve(struct vm *vm, struct curve *curve);

#endif
