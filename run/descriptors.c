#include "run/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "run/ledger.h"

/* Quire's go just under the ledger's, so the table does not grow for them. */
enum { ROOM = 128, TRACKED = 1 << 16, WORD = 64 };

static _Atomic uint64_t own[TRACKED / WORD];
static int floor_fd;

static bool is_own(unsigned fd)
{
    return fd < TRACKED && (own[fd / WORD] >> fd % WORD & 1);
}

static void mark(unsigned fd, bool is_marked)
{
    if (fd < TRACKED && is_marked)
        own[fd / WORD] |= UINT64_C(1) << fd % WORD;
    else if (fd < TRACKED)
        own[fd / WORD] &= ~(UINT64_C(1) << fd % WORD);
}

/* A spawn's file actions, or FD_CLOEXEC, close it in a child alone. */
static bool recover_ledger(int ledger_fd)
{
    char path[64];
    char target[sizeof LEDGER_LINK] = "";

    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", getppid(), ledger_fd);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, LEDGER_LINK) != 0)
        return false;
    long fd = KERNEL(SYS_open, (uintptr_t)path, O_RDWR);
    if (fd < 0 || fd == ledger_fd)
        return fd == ledger_fd;
    bool is_back = KERNEL(SYS_dup2, (uintptr_t)fd, (uintptr_t)ledger_fd) == ledger_fd;
    KERNEL(SYS_close, (uintptr_t)fd);
    return is_back;
}

void descriptors_set_up(int ledger_fd)
{
    long seals = KERNEL(SYS_fcntl, (uintptr_t)ledger_fd, F_GET_SEALS);

    floor_fd = ledger_fd > 2 * ROOM ? ledger_fd - ROOM : ledger_fd / 2;
    /* If it was lost, the number is the program's to use. */
    mark((unsigned)ledger_fd, seals == LEDGER_SEALS || (seals == -EBADF && recover_ledger(ledger_fd)));
}

static int adopt(long fd)
{
    if (fd < 0)
        return (int)with_errno(fd);
    long moved = KERNEL(SYS_fcntl, (uintptr_t)fd, F_DUPFD_CLOEXEC, (uintptr_t)floor_fd);
    if (moved >= 0) {
        KERNEL(SYS_close, (uintptr_t)fd);
        fd = moved;
    }
    mark((unsigned)fd, true);
    return (int)fd;
}

int inner_open(const char *path, int flags, mode_t mode)
{
    long fd = KERNEL(SYS_openat, (uintptr_t)AT_FDCWD, (uintptr_t)path, (uintptr_t)flags, mode);

    /* Such a descriptor stands in for a closed standard one for a moment, and has to stay where it is. */
    return (flags & O_PATH) && fd <= STDERR_FILENO ? (int)with_errno(fd) : adopt(fd);
}

int inner_mkostemp(char *pattern, int flags)
{
    int fd = mkostemp(pattern, flags);

    return fd < 0 ? fd : adopt(fd);
}

int inner_eventfd(unsigned count, int flags)
{
    return adopt(KERNEL(SYS_eventfd2, count, (uintptr_t)flags));
}

int inner_epoll_create1(int flags)
{
    return adopt(KERNEL(SYS_epoll_create1, (uintptr_t)flags));
}

int inner_close(int fd)
{
    mark((unsigned)fd, false);
    return (int)with_errno(KERNEL(SYS_close, (uintptr_t)fd));
}

static long close_around(unsigned first, unsigned last, uintptr_t flags)
{
    if (first > last)
        return -EINVAL;
    for (unsigned fd = first; fd <= last && fd < TRACKED; fd++) {
        if (!own[fd / WORD])
            fd |= WORD - 1;
        if (!is_own(fd))
            continue;
        long error = first < fd ? KERNEL(SYS_close_range, first, fd - 1, flags) : 0;
        if (error)
            return error;
        first = fd + 1;
    }
    return first <= last ? KERNEL(SYS_close_range, first, last, flags) : 0;
}

long descriptors_perform(const struct call *call)
{
    const uintptr_t *given = call->arguments;

    if (call->number == SYS_close_range)
        return close_around((unsigned)given[0], (unsigned)given[1], given[2]);
    return is_own((unsigned)given[call->number != SYS_close]) ? -EBADF : gate_call(call);
}

static int interposed_close(int fd)
{
    return is_own((unsigned)fd) ? (int)with_errno(-EBADF) : next()->close(fd);
}
EXPORT(close, interposed_close);

static int interposed_dup2(int fd, int target)
{
    return is_own((unsigned)target) ? (int)with_errno(-EBADF) : next()->dup2(fd, target);
}
EXPORT(dup2, interposed_dup2);

static int interposed_dup3(int fd, int target, int flags)
{
    return is_own((unsigned)target) ? (int)with_errno(-EBADF) : next()->dup3(fd, target, flags);
}
EXPORT(dup3, interposed_dup3);

static int interposed_close_range(unsigned first, unsigned last, int flags)
{
    return (int)with_errno(close_around(first, last, (unsigned)flags));
}
EXPORT(close_range, interposed_close_range);

static void interposed_closefrom(int first)
{
    first = first < 0 ? 0 : first;
    if (close_around((unsigned)first, UINT32_MAX, 0) == 0)
        return;
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        interposed_close((int)fd);
}
EXPORT(closefrom, interposed_closefrom);
