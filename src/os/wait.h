/* Sleeping on a word, and the one kind of lock that may be held across a system call. */
#ifndef QUIRE_OS_WAIT_H
#define QUIRE_OS_WAIT_H

#include "os/compiler.h"

#include <stdbool.h>

/*
 * Sleeps while `*word` is `expected`, until os_wake() or until os_now() reaches `deadline`, which may be
 * NEVER. It may also return early. `what` names the wait, for the simulator's report of a deadlock.
 */
void os_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline, const char *what);

/* Wakes one sleeper, or all. The word itself is not touched, so it may have been freed. */
void os_wake(_Atomic uint32_t *word, bool all);

/* All zeros is a free mutex. */
struct os_mutex {
    _Atomic uint32_t word;
};

enum { OS_MUTEX_FREE, OS_MUTEX_HELD, OS_MUTEX_CONTENDED };

void os_mutex_await(struct os_mutex *mutex);

static ALWAYS_INLINE bool os_mutex_try(struct os_mutex *mutex)
{
    uint32_t expected = OS_MUTEX_FREE;

    return atomic_compare_exchange_strong(&mutex->word, &expected, OS_MUTEX_HELD);
}

static ALWAYS_INLINE void os_mutex_lock(struct os_mutex *mutex)
{
    if (unlikely(!os_mutex_try(mutex)))
        os_mutex_await(mutex);
}

static ALWAYS_INLINE void os_mutex_unlock(struct os_mutex *mutex)
{
    if (unlikely(atomic_exchange(&mutex->word, OS_MUTEX_FREE) == OS_MUTEX_CONTENDED))
        os_wake(&mutex->word, false);
}

#endif
