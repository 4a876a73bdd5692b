/* A limit on address space that is set once paging has begun must leave room for the heap's reservation. */
#include <sys/resource.h>

#include "run/gate.h"
#include "run/process.h"

static rlim_t with_room(rlim_t limit)
{
    return limit < HEAP_SIZE ? limit + PAGED_SIZE : limit;
}

static int interposed_prlimit(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *before)
{
    struct rlimit given = limit ? *limit : (struct rlimit){0};
    struct rlimit present = {0};

    if (is_paging() && resource == RLIMIT_AS && (!pid || pid == getpid()))
        given = (struct rlimit){with_room(given.rlim_cur), with_room(given.rlim_max)};
    long result = KERNEL(SYS_prlimit64, (uintptr_t)pid, (uintptr_t)resource, limit ? (uintptr_t)&given : 0,
                         before ? (uintptr_t)&present : 0);
    if (!result && before)
        *before = present;
    return (int)with_errno(result);
}
EXPORT(prlimit, interposed_prlimit);
EXPORT(prlimit64, interposed_prlimit);

static int interposed_setrlimit(int resource, const struct rlimit *limit)
{
    return interposed_prlimit(0, resource, limit, NULL);
}
EXPORT(setrlimit, interposed_setrlimit);
EXPORT(setrlimit64, interposed_setrlimit);
