#include "os/thread.h"

#include "os/descriptor.h"
#include "os/fence.h"
#include "os/heap.h"
#include "os/starter.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

_Thread_local struct os_local os_local;
uint32_t os_generation = 1;

static pthread_once_t setup_once = PTHREAD_ONCE_INIT;
static int setup_error;
static pthread_key_t exit_key;
static atomic_bool lane_taken[OS_LANES];

static void thread_exited(void *unused)
{
    (void)unused;
    if (os_local.lane)
        store_release(&lane_taken[os_local.lane], false);
    os_heap_give(os_local.scratch);
    os_local = (struct os_local){0};
}

static void forked(void)
{
    os_generation++;
    os_starter_forget();
    for (uint32_t lane = 1; lane < OS_LANES; lane++)
        store_relaxed(&lane_taken[lane], lane == os_local.lane);
}

static void set_up(void)
{
    setup_error = -pthread_key_create(&exit_key, thread_exited);
    if (!setup_error)
        setup_error = -pthread_atfork(NULL, NULL, forked);
    if (!setup_error)
        setup_error = os_fences_set_up();
    if (!setup_error)
        setup_error = os_descriptors_set_up();
    if (!setup_error)
        setup_error = os_heap_set_up();
}

int os_setup(void)
{
    pthread_once(&setup_once, set_up);
    return setup_error;
}

static bool register_thread(void)
{
    if (!os_local.registered)
        os_local.registered = os_setup() == 0 && pthread_setspecific(exit_key, &os_local) == 0;
    return os_local.registered;
}

uint32_t os_lane(void)
{
    if (os_local.lane || !register_thread())
        return os_local.lane;
    for (uint32_t lane = 1; lane < OS_LANES && !os_local.lane; lane++)
        if (!load_relaxed(&lane_taken[lane]) && !atomic_exchange(&lane_taken[lane], true))
            os_local.lane = lane;
    os_local.fast_lane = os_local.callback ? 0 : os_local.lane;
    return os_local.lane;
}

void *os_scratch(size_t size)
{
    if (!os_local.scratch && register_thread())
        os_local.scratch = os_heap_take(size);
    return os_local.scratch;
}

int os_thread_set_idle(os_thread thread, bool idle)
{
    const struct sched_param parameters = {0};

    return -pthread_setschedparam(thread, idle ? SCHED_IDLE : SCHED_OTHER, &parameters);
}

void os_abort(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

static struct timespec to_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / SECOND),
                             .tv_nsec = (long)(nanoseconds % SECOND)};
}

uint64_t os_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void os_sleep(uint64_t nanoseconds)
{
    struct timespec length = to_timespec(nanoseconds);

    clock_nanosleep(CLOCK_MONOTONIC, 0, &length, NULL);
}

bool os_spin(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return true;
}

void os_back_off(unsigned *turns)
{
    unsigned turn = (*turns)++;

    if (turn >= OS_WAKEFUL_TURNS) {
        os_sleep(50 * MICROSECOND); /* a yield would not let a thread of lower priority run */
    } else if (turn >= OS_WAKEFUL_TURNS / 2) {
        sched_yield();
    } else {
        os_spin();
    }
}

int os_cancel_defer(void)
{
    int state = PTHREAD_CANCEL_ENABLE;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void os_cancel_restore(int state)
{
    pthread_setcancelstate(state, NULL);
}
