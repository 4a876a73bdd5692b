/* Threads, locks, the clock, and what each thread keeps for itself. */
#ifndef QUIRE_OS_THREAD_H
#define QUIRE_OS_THREAD_H

#include "os/compiler.h"

#include <pthread.h>
#include <stdbool.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

/* Threads that get per-thread counters. Lane 0 is shared by all the others. */
#define OS_LANES 128

/* A callback that this thread is running for `owner`. */
struct os_callback {
    const void *owner;
    struct os_callback *outer;
};

/* What a holder of locks has left to be done; see base/lock.h. */
#define OS_DEFERRED_MOST 10

struct os_deferred {
    void (*run)(void *argument);
    void *argument;
};

typedef pthread_t os_thread;

/* Small enough for the static TLS that dlopen() keeps spare, so that reaching it is one load. */
struct os_local {
    uint32_t fast_lane; /* `lane`, or 0 inside a callback, which sends every call down the checked path */
    uint32_t lane;
    uint32_t locks; /* how many of base/lock.h's it holds; it makes no system call until that is 0 */
    uint32_t deferred_count;
    uint32_t ranks;   /* of those locks, in test builds */
    uint32_t traps;   /* the page faults that it is serving in a signal handler */
    uint32_t hurries; /* the calls that it is in which must not wait for the trace */
    bool registered;
    uint16_t trap_repeats; /* at `last_trap` */
    uintptr_t last_trap;
    struct os_callback *callback;
    void *scratch; /* heap memory that is freed when the thread exits */
    struct os_deferred deferred[OS_DEFERRED_MOST];
};

extern HIDDEN _Thread_local struct os_local os_local FAST_TLS;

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
int os_thread_start(os_thread *thread, const char *name, void *(*run)(void *), void *argument);
void os_thread_join(os_thread thread);

/* In place of a join, for a thread that can never be woken. */
void os_thread_abandon(os_thread thread);

/* Joins a thread that may be starved, and then calls `then`. If that takes long, both finish in the
 * background. */
void os_thread_join_then(os_thread thread, void (*then)(void *), void *argument);

/* Lets a thread run only when a core has nothing else to do, or ends that where the kernel allows. */
int os_thread_set_idle(os_thread thread, bool idle);

/* Ends a test build in which an assertion has failed. */
_Noreturn void os_abort(const char *file, int line, const char *condition);

/* Monotonic nanoseconds. */
uint64_t os_now(void);
void os_sleep(uint64_t nanoseconds);

/* Tells the processor that this is a busy loop. False where spinning cannot help. */
bool os_spin(void);

/* One turn of a wait for another thread's short copy: spins at first, then gives up the core. It sleeps
 * only after OS_WAKEFUL_TURNS. */
#define OS_WAKEFUL_TURNS 128
void os_back_off(unsigned *turns);

/* Keeps pthread_cancel() from ending this thread inside the library. Returns the state to restore. */
int os_cancel_defer(void);
void os_cancel_restore(int state);

#endif
