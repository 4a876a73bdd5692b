/*
 * A preloaded library that pauses threads at random around locks and changes to memory maps, as a loaded
 * machine would once in a long while. Calls that are seldom made are paused the most.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SITES 1021U
#define LEAST_PAUSE_NS 16000L
#define PAUSE_DOUBLINGS 12U

typedef int mutex_call(pthread_mutex_t *mutex);

static uint64_t seed = 1;
static _Atomic uint64_t draws;

/* For each place that calls, as a hash: the second of its last call, above its calls in that second. */
static _Atomic uint64_t sites[SITES];

__attribute__((constructor)) static void read_seed(void)
{
    const char *text = getenv("QUIRE_TEST_SEED");

    if (text)
        seed = strtoull(text, NULL, 0);
}

static uint64_t draw_below(uint64_t bound)
{
    uint64_t bits = ((seed << 32) + draws++) * UINT64_C(0x9e3779b97f4a7c15);

    return ((bits ^ bits >> 32) * UINT64_C(0xd1b54a32d192ed03) >> 32) % bound;
}

/* Threads may lose one another's counts, which does no harm. */
static uint32_t count_call(const void *caller)
{
    _Atomic uint64_t *site = &sites[(uintptr_t)caller % SITES];
    uint64_t second = (uint32_t)time(NULL);
    uint64_t last = *site;
    uint32_t calls = last >> 32 == second ? (uint32_t)last + 1 : 1;

    *site = second << 32 | calls;
    return calls;
}

/* A place's nth call in a second is paused once in n + 1 times: for 16 microseconds to 33 ms, mostly briefly.
 */
static void jitter(const void *caller)
{
    if (draw_below(count_call(caller) + UINT64_C(1)) != 0)
        return;

    int error = errno;
    uint64_t first = draw_below(PAUSE_DOUBLINGS);
    uint64_t second = draw_below(PAUSE_DOUBLINGS);

    /* The plain system call, since nanosleep() is a cancellation point. */
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = LEAST_PAUSE_NS << (first < second ? first : second)},
            NULL);
    errno = error;
}

static mutex_call *original(_Atomic(mutex_call *) *known, const char *name)
{
    if (!*known) {
        union {
            void *address;
            mutex_call *call;
        } found = {.address = dlsym(RTLD_NEXT, name)};

        *known = found.call;
    }
    return *known;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static _Atomic(mutex_call *) known;

    jitter(__builtin_return_address(0));
    return original(&known, __func__)(mutex);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    static _Atomic(mutex_call *) known;
    int error = original(&known, __func__)(mutex);

    jitter(__builtin_return_address(0));
    return error;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;

    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    jitter(__builtin_return_address(0));
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

int madvise(void *addr, size_t len, int advice)
{
    jitter(__builtin_return_address(0));
    return (int)syscall(SYS_madvise, addr, len, advice);
}
