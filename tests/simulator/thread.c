/* os/thread.h and os/wait.h, on the scheduler. */
#include "simulator/thread.h"

#include "os/fault.h"
#include "os/memory.h"
#include "os/wait.h"
#include "simulator/failure.h"
#include "simulator/layout.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <limits.h>

_Thread_local struct os_local os_local;
uint32_t os_generation = 1;

static unsigned starts_left = UINT_MAX;

int os_setup(void)
{
    return 0;
}

/* Some threads get none, as when a program has more threads than there are lanes. */
uint32_t os_lane(void)
{
    if (!os_local.registered && fiber_self->number < OS_LANES && !sim_one_in(8)) {
        os_local.lane = fiber_self->number;
        os_local.fast_lane = os_local.callback ? 0 : os_local.lane;
    }
    os_local.registered = true;
    return os_local.lane;
}

void *os_scratch(size_t size)
{
    if (!os_local.scratch) {
        sim_system_call("a thread's first os_scratch");
        os_local.scratch = layout_allocate(size);
    }
    return os_local.scratch;
}

void thread_release(void)
{
    os_free(os_local.scratch);
}

void thread_allow(unsigned starts)
{
    starts_left = starts;
}

int os_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sim_system_call(__func__);
    int error = starts_left ? os_fault(OS_THREAD) : -EAGAIN;

    if (error)
        return error;
    starts_left -= starts_left != UINT_MAX;
    *thread = sim_start(name, run, argument)->number;
    sim_system_call(__func__);
    return 0;
}

void os_thread_join(pthread_t thread)
{
    sim_system_call(__func__);
    sim_join(&fibers[thread]);
}

void os_thread_abandon(pthread_t thread)
{
    sim_fail("thread %lu was abandoned, though no descriptor is ever closed behind the library", thread);
}

void os_thread_join_then(pthread_t thread, void (*then)(void *), void *argument)
{
    os_thread_join(thread);
    then(argument);
}

int os_thread_set_idle(pthread_t thread, bool idle)
{
    (void)thread;
    (void)idle;
    sim_system_call(__func__);
    return 0;
}

uint64_t os_now(void)
{
    sim_point(__builtin_return_address(0));
    return sim_now();
}

void os_sleep(uint64_t nanoseconds)
{
    sim_system_call(__func__);
    sim_wait(NULL, sim_now() + nanoseconds, "the end of a sleep");
}

bool os_spin(void)
{
    return false;
}

/* Each turn is twice as long, so that waiting out a long stall does not look like a livelock. */
void os_back_off(unsigned *turns)
{
    sim_system_call(__func__);
    sim_wait(NULL, sim_now() + (UINT64_C(50) << min_u64((*turns)++, 16)), "another thread's copy");
}

int os_cancel_defer(void)
{
    return 0;
}

void os_cancel_restore(int state)
{
    (void)state;
}

/* Whether this thread has just exchanged `word` for `value`, as a mutex does before it waits or wakes. */
static bool is_mutex(const _Atomic uint32_t *word, uint32_t value)
{
    return fiber_self->exchanged == word && fiber_self->exchanged_for == value;
}

void os_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline, const char *what)
{
    if (!is_mutex(word, OS_MUTEX_CONTENDED))
        sim_system_call(__func__);
    sim_point(__builtin_return_address(0));
    if (*word == expected && !sim_one_in(256)) /* it may return early */
        sim_wait(word, deadline, what);
}

void os_wake(_Atomic uint32_t *word, bool all)
{
    if (all || !is_mutex(word, OS_MUTEX_FREE))
        sim_system_call(__func__);
    sim_wake(word, all);
    sim_point(__builtin_return_address(0));
}

void os_abort(const char *file, int line, const char *condition)
{
    sim_fail("%s:%d: not true: %s", file, line, condition);
}
