/*
 * A pager in memory that counts, logs, delays, holds and fails its calls. It ends the process if the library
 * breaks a pager's rules: bytes past the end, or a call after close.
 */
#ifndef QUIRE_TEST_STORE_H
#define QUIRE_TEST_STORE_H

#include "support/support.h"

enum store_call {
    STORE_READ,
    STORE_WRITE,
    STORE_FLUSH,
    STORE_RESIZE,
    STORE_DISCARD,
    STORE_CLOSE,
    STORE_CALLS
};

/* One kind of call. A test may read and set these fields at any time. */
struct store_tap {
    atomic_int error;          /* calls fail with -error */
    atomic_bool held;          /* a gate: calls wait while it is set */
    _Atomic uint64_t delay_ms; /* calls take this long */
    _Atomic uint64_t from, to; /* the three above apply to calls that touch [from, to); at first, to all */

    _Atomic uint64_t calls;   /* begun */
    _Atomic uint64_t bytes;   /* asked for */
    _Atomic uint64_t largest; /* the most bytes in one call */
    _Atomic uint64_t waiting; /* at the gate now */
};

struct store_event {
    enum store_call call;
    uint64_t offset, length;
};

enum { STORE_LOG = 4096 };

struct store {
    struct store_tap tap[STORE_CALLS];
    _Atomic uint64_t size;
    struct quire_pager pager; /* every operation; clear some before store_open() for a lesser store */
    _Atomic uint64_t logged;  /* calls so far; the first STORE_LOG are in `log`, in order of arrival */
    struct store_event log[STORE_LOG];

    pthread_mutex_t lock; /* guards the rest */
    unsigned char *bytes; /* NULL in a computed store */
    uint64_t tag;
    bool closed;
};

/* A store that holds `size` bytes of a pattern. */
struct store *store_new(uint64_t size, uint64_t tag);

/* A read-only store of any size that computes its pattern, and so takes no memory. */
struct store *store_new_computed(uint64_t size, uint64_t tag);

void store_free(struct store *store);

/* `options` may be NULL. A store may be opened again after its close. */
quire_object *store_open(struct store *store, quire_cache *cache, const struct quire_object_options *options);

/* Narrows the errors, gate and delay of one kind of call to a range. */
void store_aim(struct store *store, enum store_call call, uint64_t offset, uint64_t length);

/* These go round Quire. */
void store_fill(struct store *store, uint64_t offset, uint64_t length, uint64_t tag);
uint64_t store_match(struct store *store, uint64_t offset, uint64_t length, uint64_t tag);

#define expect_store(store, offset, length, tag) expect_equal(store_match(store, offset, length, tag), length)

/* Reads a store's object in passes, until it has enough of `rival`'s memory to miss less than a tenth. */
void expect_store_gets_cached(struct store *store, quire_object *object, quire_object *rival);

/* One object on a store, in a cache of the least budget. */
struct rig {
    quire_cache *cache;
    struct store *store;
    quire_object *object;
};

/* The store starts as `size` bytes of pattern 1. `settings` and `options` may be NULL. */
struct rig rig_start(const char *settings, uint64_t size, const struct quire_object_options *options);

/* Closes, checks and frees all three. */
void rig_end(struct rig *rig);

/* The bytes in a vector. */
uint64_t vector_length(const struct iovec *iov, int count);

#endif
