/*
 * Locks over bookkeeping. Their holder makes no system call, allocates nothing and waits for nobody, so a
 * hold is always short. What it has to leave undone it defers, and that runs when it has released its last
 * lock.
 */
#ifndef QUIRE_BASE_LOCK_H
#define QUIRE_BASE_LOCK_H

#include "os/thread.h"
#include "os/wait.h"

/* The lock order: a thread takes only a lock of lower rank than all that it holds. */
enum lock_rank {
    RANK_LEAF,
    RANK_WORKERS,
    RANK_FRAMES,
    RANK_WATCH,
    RANK_PACKER,
    RANK_NODES,
    RANK_NODE_STASH,
    RANK_POLICY,
    RANK_STASH,
    RANK_WINDOW,
    RANK_OBJECT,
    RANK_OBJECTS,
    RANK_STRIPE,
};

/* All zeros is a free lock of RANK_LEAF. */
struct lock {
    struct os_mutex mutex;
    uint32_t rank;
};

/* Test builds check what the code takes for granted. */
#ifdef QUIRE_CHECKED
#define ASSERT(condition) (likely(condition) ? (void)0 : os_abort(__FILE__, __LINE__, #condition))
#define NOTE_RANK(lock) (os_local.ranks ^= 1U << (lock)->rank)
#else
#define ASSERT(condition) ((void)sizeof(condition))
#define NOTE_RANK(lock) ((void)0)
#endif

#define ASSERT_LOCKED(lock) \
    ASSERT((os_local.ranks >> (lock)->rank & 1) && load_relaxed(&(lock)->mutex.word) != OS_MUTEX_FREE)
#define ASSERT_NO_LOCK() ASSERT(os_local.locks == 0)

/* Calls `run` now if this thread holds no lock, and otherwise once it holds none. Repeats are dropped. */
void lock_defer(void (*run)(void *argument), void *argument);
void lock_run_deferred(void);

static ALWAYS_INLINE void lock_acquire(struct lock *lock)
{
    ASSERT((os_local.ranks & ((2U << lock->rank) - 1)) == 0);
    os_mutex_lock(&lock->mutex);
    os_local.locks++;
    NOTE_RANK(lock);
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
    ASSERT_LOCKED(lock);
    NOTE_RANK(lock);
    os_mutex_unlock(&lock->mutex);
    if (--os_local.locks == 0 && unlikely(os_local.deferred_count))
        lock_run_deferred();
}

#endif
