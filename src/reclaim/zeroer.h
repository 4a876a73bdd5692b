/* The thread that zeroes free frames when a core is idle. It never takes a lock. */
#ifndef QUIRE_RECLAIM_ZEROER_H
#define QUIRE_RECLAIM_ZEROER_H

#include "object/vm.h"

struct zeroer {
    struct frames *frames;
    os_thread thread;
    bool is_started;     /* the daemon's */
    bool may_starve;     /* it has to end, but only privilege could raise its priority */
    _Atomic int refusal; /* why the thread could not be made idle; there is no idle zeroing then */
    struct event call;
    atomic_bool is_stopping, is_wanted, bypasses_cache;
    _Atomic uint64_t rate;
    _Atomic uint64_t zeroed;
};

/* Passes the settings on. */
void zeroer_configure(struct zeroer *zeroer, const struct settings *settings);

/* Queues frames for the thread as demand calls for, and starts it on first need. True if there is more to
 * queue. */
bool zeroer_feed(struct zeroer *zeroer, struct vm *vm);

/* Tells the thread to end, once the daemon has. */
void zeroer_stop(struct zeroer *zeroer);

/* Calls `then` once it has: later and on another thread, if it is starved. */
void zeroer_join_then(struct zeroer *zeroer, void (*then)(void *), void *argument);

#endif
