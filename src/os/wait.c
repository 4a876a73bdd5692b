#include "os/wait.h"

#include "os/thread.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From linux/futex.h, which not every C library's headers bring: FUTEX_WAKE and FUTEX_WAIT_BITSET, private.
 */
#define WAKE (1 | 128)
#define WAIT_UNTIL (9 | 128)

void os_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline, const char *what)
{
    struct timespec until = {.tv_sec = (time_t)(deadline / SECOND), .tv_nsec = (long)(deadline % SECOND)};
    int saved = errno;

    (void)what;
    syscall(SYS_futex, word, WAIT_UNTIL, expected, deadline == NEVER ? NULL : &until, NULL, UINT32_MAX);
    errno = saved;
}

void os_wake(_Atomic uint32_t *word, bool all)
{
    syscall(SYS_futex, word, WAKE, all ? INT_MAX : 1, NULL, NULL, 0);
}
