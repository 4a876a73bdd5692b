#include "os/machine.h"

#include "os/compiler.h"
#include "os/file.h"
#include "os/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { STATM_SIZE = 0, STATM_DATA = 5 };

/* What a limit leaves, given the field of /proc/self/statm that counts against it. */
static uint64_t room_under(unsigned resource, int field)
{
    struct rlimit limit;
    char text[256] = "";
    char *at = text;
    uint64_t pages = 0;

    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    os_read_text("/proc/self/statm", text, sizeof text);
    for (int i = 0; i <= field; i++)
        pages = strtoull(at, &at, 10);
    return limit.rlim_cur - min_u64(limit.rlim_cur, pages * os_page_size());
}

uint64_t os_address_room(void)
{
    return min_u64(room_under(RLIMIT_AS, STATM_SIZE), room_under(RLIMIT_DATA, STATM_DATA));
}

const char *os_address_obstacle(uint64_t size)
{
    if (room_under(RLIMIT_AS, STATM_SIZE) < size)
        return "the process's limit on address space (ulimit -v)";
    if (room_under(RLIMIT_DATA, STATM_DATA) < size)
        return "the process's limit on data (ulimit -d)";
    return os_is_out_of_mappings() ? "the process's limit on mappings (sysctl vm.max_map_count)" : NULL;
}

bool os_huge_pages_enabled(void)
{
    char mode[128];

    return os_read_text("/sys/kernel/mm/transparent_hugepage/enabled", mode, sizeof mode) == 0 &&
           !strstr(mode, "[never]") && prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) != 1;
}

unsigned os_processors(void)
{
    cpu_set_t set;

    return sched_getaffinity(0, sizeof set, &set) ? CPU_SETSIZE : (unsigned)CPU_COUNT(&set);
}

const char *os_environment(const char *name)
{
    return secure_getenv(name);
}
