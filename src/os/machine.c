#include "os/machine.h"

#include "os/compiler.h"
#include "os/file.h"
#include "os/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STATM_SIZE = 0, STATM_DATA = 5 };

/* The least value of `file` in a cgroup and its ancestors. */
static uint64_t cgroup_limit(const char *root, const char *leaf, const char *file)
{
    uint64_t limit = UINT64_MAX;
    char group[PATH_MAX];

    (void)snprintf(group, sizeof group, "%s", leaf);
    for (;;) {
        char path[PATH_MAX];
        char text[32];
        char *end = NULL;

        if (snprintf(path, sizeof path, "%s%s/%s", root, group, file) < (int)sizeof path &&
            os_read_text(path, text, sizeof text) == 0) {
            uint64_t value = strtoull(text, &end, 10);

            if (end != text)
                limit = min_u64(limit, value);
        }
        end = strrchr(group, '/');
        if (!end)
            return limit;
        *end = '\0';
    }
}

uint64_t os_memory_limit(void)
{
    uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * os_page_size();
    char groups[4096];
    char *rest = NULL;

    if (os_read_text("/proc/self/cgroup", groups, sizeof groups))
        return limit;
    for (char *line = strtok_r(groups, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *old = strstr(line, ":memory:");

        if (strncmp(line, "0::", 3) == 0) {
            limit = min_u64(limit, cgroup_limit("/sys/fs/cgroup", line + 3, "memory.max"));
            limit = min_u64(limit, cgroup_limit("/sys/fs/cgroup", line + 3, "memory.high"));
        } else if (old) {
            limit = min_u64(limit, cgroup_limit("/sys/fs/cgroup/memory", old + 8, "memory.limit_in_bytes"));
        }
    }
    return limit;
}

/* What a limit leaves, given the field of /proc/self/statm that counts against it. */
static uint64_t room_under(int resource, int field)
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

const char *os_environment(const char *name)
{
    return secure_getenv(name);
}
