/* What the engine's files share. */
#ifndef QUIRE_SOAK_ROUND_H
#define QUIRE_SOAK_ROUND_H

#include "os/thread.h"
#include "soak/claim.h"
#include "soak/promise.h"
#include "soak/soak.h"
#include "support/support.h"

#include <quire.h>
#include <stdatomic.h>

enum { STEP_MAX_BYTES = 384 * 1024, SUBJECTS = 11, OPERATIONS = 23 };

enum { SOAK_GROUPS = 2, LEAST_PAGES = 64 };

enum kind { KIND_FILE, KIND_ANONYMOUS, KIND_PAGER };

enum trait {
    TRAIT_WINDOW = 1,
    TRAIT_SHORT_WINDOW = 2, /* it can grow past its window */
    TRAIT_CALLBACKS = 4,
    TRAIT_TRANSIENT = 8, /* no standing handle: each step opens its own, so last closes race with opens */
    TRAIT_FAR = 16,      /* its bytes lie beyond gigabytes of hole, across a boundary of any radix index */
    TRAIT_NO_DISCARD = 32,
};

/* A pin that outlives its step, for any thread to check and end. */
struct parked_pin {
    struct quire_span span;
    uint64_t offset;
    bool writable;
};

/*
 * An object under test, and its model. Offsets count from `origin`.
 *
 * (r) guarded by a claim on the bytes
 * (w) changes under an exclusive claim on everything
 * (s) changes under an exclusive claim from the lesser of the two sizes to CLAIM_END
 * (p) guarded by parked_lock
 */
struct subject {
    const char *name;
    enum kind kind;
    unsigned traits;
    struct round *round;
    quire_group *group;
    uint64_t origin;
    uint64_t capacity;
    uint64_t window; /* 0: none */
    struct backing *store;
    struct claims claims;
    struct promises promises;
    uint8_t *model;        /* (r) zeros from `size` on */
    _Atomic uint64_t size; /* (s) */
    quire_object *handle;  /* (w) */
    uint8_t *mapping;      /* (w) the standing handle's, at `origin` */
    atomic_uint pins_begun;
    atomic_uint pins_ended;
    struct os_mutex parked_lock;
    struct parked_pin parked; /* (p) */
};

struct worker {
    struct round *round;
    unsigned number;
    pthread_t thread;
    struct rng rng;
    uint8_t *buffer;       /* STEP_MAX_BYTES */
    uint8_t *queued_bytes; /* as many, for operations that are pending while the buffer is used */
    quire_queue *queue;    /* NULL until it needs one */
    uint64_t bytes_compared;
    _Atomic(const char *) doing; /* NULL once it has finished */
    _Atomic uint64_t beats;
};

struct round {
    const struct soak_plan *plan;
    quire_cache *cache;
    const char *trace_path;
    uint64_t budget;
    quire_group *groups[SOAK_GROUPS + 1]; /* the last is the default */
    bool can_map;
    size_t longest_step;
    unsigned weights[OPERATIONS];
    unsigned subject_count;
    struct subject subjects[SUBJECTS];
    struct stamped *stamped[2];
    struct worker workers[SOAK_MAX_THREADS + 1]; /* the last sets up, checks invariants and tears down */
    _Atomic uint64_t steps;
    uint64_t power_cuts;
    _Atomic uint32_t stop;
};

static inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline bool one_in(struct worker *worker, uint64_t odds)
{
    return rng_below(&worker->rng, odds) == 0;
}

#endif
