#include "os/thread.h"

#include "os/descriptor.h"
#include "os/fence.h"
#include "os/heap.h"
#include "os/starter.h"

#include <sched.h>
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

int os_thread_set_idle(pthread_t thread, bool idle)
{
    const struct sched_param parameters = {0};

    return -pthread_setschedparam(thread, idle ? SCHED_IDLE : SCHED_OTHER, &parameters);
}

void os_mutex_init(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
#ifdef __GLIBC__
    /* Most holds are shorter than a sleep and a wake-up. */
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
#endif
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void os_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

static struct timespec to_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / SECOND),
                             .tv_nsec = (long)(nanoseconds % SECOND)};
}

void os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t deadline)
{
    struct timespec until = to_timespec(deadline);

    if (deadline == NEVER)
        pthread_cond_wait(cond,
                          mutex); /* NOLINT(bugprone-spuriously-wake-up-functions,cert-*): callers loop */
    else
        pthread_cond_timedwait(cond, mutex, &until);
}

void os_semaphore_wait(sem_t *semaphore, uint64_t deadline)
{
    struct timespec until = to_timespec(deadline);

    if (deadline == NEVER)
        sem_wait(semaphore);
    else
        sem_clockwait(semaphore, CLOCK_MONOTONIC, &until);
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

    if (turn >= 128) {
        os_sleep(50 * MICROSECOND); /* a yield would not let a thread of lower priority run */
    } else if (turn >= 64) {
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
