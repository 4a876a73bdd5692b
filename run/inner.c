#include "run/inner.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>

#include "run/gate.h"
#include "run/holds.h"
#include "run/inner_heap.h"
#include "run/thrift.h"

#define HUGE_PAGE (UINT64_C(2) << 20)
#define POPULATE_WRITE 23 /* the advice, which glibc 2.34 does not name */

static THREAD_LOCAL uintptr_t window_address;
static THREAD_LOCAL size_t window_size;
static _Atomic uint32_t paused;

atomic_uint inner_threads_begun, inner_threads_ended;

void inner_place_window(uintptr_t address, size_t size)
{
    window_address = address;
    window_size = size;
}

void inner_pause(bool is_paused)
{
    paused = is_paused;
    if (!is_paused)
        KERNEL(SYS_futex, (uintptr_t)&paused, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void *inner_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (window_address && !address && protection == PROT_NONE && size >= window_size) {
        address = (void *)window_address;
        flags |= MAP_FIXED_NOREPLACE;
        window_address = 0;
    }
    return (void *)with_errno(KERNEL(SYS_mmap, (uintptr_t)address, size, (uintptr_t)protection,
                                     (uintptr_t)flags, (uintptr_t)fd, (uintptr_t)offset));
}

int inner_munmap(void *address, size_t size)
{
    return (int)with_errno(KERNEL(SYS_munmap, (uintptr_t)address, size));
}

int inner_mprotect(void *address, size_t size, int protection)
{
    uintptr_t end = (uintptr_t)address + size;
    long result = 0;

    if (!paused || !is_in_heap((uintptr_t)address))
        return (int)with_errno(KERNEL(SYS_mprotect, (uintptr_t)address, size, (uintptr_t)protection));
    for (uintptr_t at = (uintptr_t)address, stop = 0; at < end && !result; at = stop) {
        stop = holds_run_end(at, end);
        if (!is_held(at))
            result = KERNEL(SYS_mprotect, at, stop - at, (uintptr_t)protection);
    }
    return (int)with_errno(result);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};

    KERNEL(SYS_clock_gettime, (uintptr_t)clock, (uintptr_t)&now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * Faults in a table that Quire wants as a huge page, in small ones while those are faster to get. A cache
 * keeps its pages long enough to repay a slow start, but a job may not. Quire copes with either kind, since
 * the kernel may have no huge page to give.
 */
static long populate_table(uintptr_t address)
{
    static struct thrift thrift;
    bool is_huge = thrift_allows_huge(&thrift, read_clock(CLOCK_MONOTONIC));

    if (!is_huge)
        KERNEL(SYS_madvise, address, HUGE_PAGE, MADV_NOHUGEPAGE);
    /* By the thread's own time, so that a busy machine does not look like a slow page. */
    uint64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    long result = KERNEL(SYS_madvise, address, HUGE_PAGE, POPULATE_WRITE);
    thrift_note(&thrift, is_huge, read_clock(CLOCK_THREAD_CPUTIME_ID) - start, read_clock(CLOCK_MONOTONIC));
    return result;
}

int inner_madvise(void *address, size_t size, int advice)
{
    if (advice == POPULATE_WRITE && size == HUGE_PAGE && (uintptr_t)address % HUGE_PAGE == 0)
        return (int)with_errno(populate_table((uintptr_t)address));
    return (int)with_errno(KERNEL(SYS_madvise, (uintptr_t)address, size, (uintptr_t)advice));
}

void *inner_mremap(void *address, size_t size, size_t new_size, int flags, void *target)
{
    return (void *)with_errno(KERNEL(SYS_mremap, (uintptr_t)address, size, new_size, (uintptr_t)flags,
                                     flags & MREMAP_FIXED ? (uintptr_t)target : 0));
}

long inner_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f)
{
    /* Faults go by page protection everywhere, so that a program behaves the same in a container and outside.
     */
    return with_errno(number == SYS_userfaultfd ? -ENOSYS : KERNEL(number, a, b, c, d, e, f));
}

ssize_t inner_pread(int fd, void *buffer, size_t size, off_t offset)
{
    return with_errno(KERNEL(SYS_pread64, (uintptr_t)fd, (uintptr_t)buffer, size, (uintptr_t)offset));
}

ssize_t inner_pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
    return with_errno(KERNEL(SYS_pwrite64, (uintptr_t)fd, (uintptr_t)buffer, size, (uintptr_t)offset));
}

ssize_t inner_preadv(int fd, const struct iovec *vector, int count, off_t offset)
{
    return with_errno(
        KERNEL(SYS_preadv, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset));
}

ssize_t inner_pwritev(int fd, const struct iovec *vector, int count, off_t offset)
{
    return with_errno(
        KERNEL(SYS_pwritev, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset));
}

/* The handler in signals.c stays, and offers Quire each fault. */
int inner_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    (void)number;
    (void)action;
    if (before)
        memset(before, 0, sizeof *before);
    return 0;
}

int inner_sigaltstack(const stack_t *stack, stack_t *before)
{
    return (int)with_errno(KERNEL(SYS_sigaltstack, (uintptr_t)stack, (uintptr_t)before));
}

/* Quire only ever runs sheltered, so it has nothing more to block, and must unblock nothing. */
int inner_sigmask(int how, const sigset_t *set, sigset_t *before)
{
    (void)how;
    (void)set;
    if (before)
        sigfillset(before);
    return 0;
}

struct launch {
    void *(*run)(void *);
    void *argument;
};

static void *run_sheltered(void *argument)
{
    struct launch launch = *(struct launch *)argument;

    shelter_enter();
    inner_threads_begun++;
    while (paused)
        KERNEL(SYS_futex, (uintptr_t)&paused, FUTEX_WAIT_PRIVATE, 1, 0);
    inner_free(argument);
    void *result = launch.run(launch.argument);
    inner_threads_ended++;
    return result;
}

int inner_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                         void *argument)
{
    struct launch *launch = inner_calloc(1, sizeof *launch);

    if (!launch)
        return EAGAIN;
    *launch = (struct launch){run, argument};
    int error = next()->pthread_create(thread, attributes, run_sheltered, launch);
    if (error)
        inner_free(launch);
    return error;
}

char *inner_getenv(const char *name)
{
    return strcmp(name, "QUIRE_SETTINGS") == 0 ? getenv("QUIRE_RUN_SETTINGS") : NULL;
}
