#include "os/machine.h"

#include "os/compiler.h"
#include "os/file.h"
#include "os/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The least value of `file` in a cgroup and its ancestors. Shortens `group`. */
static uint64_t cgroup_limit(const char *root, char *group, const char *file)
{
    uint64_t limit = UINT64_MAX;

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

        if (strncmp(line, "0::", 3) == 0)
            limit = min_u64(limit, cgroup_limit("/sys/fs/cgroup", line + 3, "memory.max"));
        else if (old)
            limit = min_u64(limit, cgroup_limit("/sys/fs/cgroup/memory", old + 8, "memory.limit_in_bytes"));
    }
    return limit;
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
