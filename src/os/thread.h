/* Threads, locks, the clock, and what each thread keeps for itself. */
#ifndef QUIRE_OS_THREAD_H
#define QUIRE_OS_THREAD_H

#include "os/compiler.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

/* Threads that get per-thread counters. Lane 0 is shared, under a lock, by all the others. */
#define OS_LANES 128

/* A callback that this thread is running for `owner`. */
struct os_callback {
    const void *owner;
    struct os_callback *outer;
};

/* Small enough for the static TLS that dlopen() keeps spare, so that reaching it is one load. */
struct os_local {
    uint32_t fast_lane; /* `lane`, or 0 inside a callback, which sends every call down the checked path */
    uint32_t lane;
    uint32_t locks; /* how many of base/lock.h's it holds; it makes no system call until that is 0 */
    bool registered;
    struct os_callback *callback;
    void *scratch; /* heap memory that is freed when the thread exits */
};

extern HIDDEN _Thread_local struct os_local os_local __attribute__((tls_model("initial-exec")));

/* Differs in a forked child from its parent, and is never 0. */
extern HIDDEN uint32_t os_generation;

/* Prepares the process. Safe to call again. */
int os_setup(void);

/* This thread's lane, which it gets on first use and gives back when it exits. */
uint32_t os_lane(void);

/* This thread's block of `size` zeroed bytes, the same on each call; NULL if there is no memory. */
void *os_scratch(size_t size);

void os_callback_enter(struct os_callback *callback, const void *owner);
void os_callback_leave(const struct os_callback *callback);
bool os_in_callback(const void *owner);

/* Starts a thread with all signals blocked. `run` returns NULL. */
int os_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
void os_thread_join(pthread_t thread);

/* In place of a join, for a thread that can never be woken. */
void os_thread_abandon(pthread_t thread);

/* Joins a thread that may be starved, and then calls `then`. If that takes long, both finish in the
 * background. */
void os_thread_join_then(pthread_t thread, void (*then)(void *), void *argument);

/* Lets a thread run only when a core has nothing else to do, or ends that where the kernel allows. */
int os_thread_set_idle(pthread_t thread, bool idle);

void os_mutex_init(pthread_mutex_t *mutex);
void os_cond_init(pthread_cond_t *cond);

/* Waits for a signal, or until os_now() reaches `deadline`, which may be NEVER. */
void os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t deadline);

/* Waits for a post, or until `deadline`. */
void os_semaphore_wait(sem_t *semaphore, uint64_t deadline);

/* Monotonic nanoseconds. */
uint64_t os_now(void);
void os_sleep(uint64_t nanoseconds);

/* Tells the processor that this is a busy loop. False where spinning cannot help. */
bool os_spin(void);

/* One turn of a wait for another thread's short copy: spins at first, then gives up the core. */
void os_back_off(unsigned *turns);

/* Keeps pthread_cancel() from ending this thread inside the library. Returns the state to restore. */
int os_cancel_defer(void);
void os_cancel_restore(int state);

#endif
