#include "os/headroom.h"

#include "os/compiler.h"
#include "os/file.h"
#include "os/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What each version of cgroups calls things. */
struct hierarchy {
    const char *controller; /* as in /proc/self/cgroup */
    const char *mount;
    const char *limits[2], *usage, *file_cache[2];
};

static const struct hierarchy hierarchies[] = {
    {"",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     {"\nactive_file ", "\ninactive_file "}},
    {"memory",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes", NULL},
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

/* A file's text after a newline, so that each of its lines has one before it. Empty if it cannot be read. */
struct lines {
    char text[4096];
};

static void read_lines(struct lines *lines, const char *directory, const char *name)
{
    char path[PATH_MAX];

    lines->text[0] = '\n';
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path ||
        os_read_text(path, lines->text + 1, sizeof lines->text - 1) != 0)
        lines->text[1] = '\0';
}

static uint64_t number_after(const struct lines *lines, const char *key, uint64_t otherwise)
{
    const char *found = strstr(lines->text, key);
    char *end = NULL;

    if (!found)
        return otherwise;
    uint64_t number = strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? otherwise : number;
}

static uint64_t number_in(const char *directory, const char *name, uint64_t otherwise)
{
    struct lines lines;

    read_lines(&lines, directory, name);
    return number_after(&lines, "\n", otherwise);
}

static void heed_group(struct os_headroom *headroom, const struct hierarchy *hierarchy, const char *directory,
                       uint64_t machine)
{
    uint64_t limit = UINT64_MAX;
    struct lines statistics;

    for (size_t i = 0; i < COUNT_OF(hierarchy->limits) && hierarchy->limits[i]; i++)
        limit = min_u64(limit, number_in(directory, hierarchy->limits[i], UINT64_MAX));
    if (limit >= machine)
        return;
    uint64_t used = number_in(directory, hierarchy->usage, 0);

    read_lines(&statistics, directory, "memory.stat");
    for (size_t i = 0; i < COUNT_OF(hierarchy->file_cache); i++)
        used -= min_u64(used, number_after(&statistics, hierarchy->file_cache[i], 0));
    headroom->limit = min_u64(headroom->limit, limit);
    headroom->room = min_u64(headroom->room, limit - min_u64(limit, used));
}

/* In a container the mount may be the group itself, which the last step reaches. */
static void heed_ancestors(struct os_headroom *headroom, const struct hierarchy *hierarchy, const char *root,
                           char *group, uint64_t machine)
{
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char directory[PATH_MAX];

        *end = '\0';
        if (snprintf(directory, sizeof directory, "%s%s%s", root, hierarchy->mount, group) <
            (int)sizeof directory)
            heed_group(headroom, hierarchy, directory, machine);
    }
}

struct os_headroom os_headroom_under(const char *root)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * os_page_size();
    struct lines lines;
    char *rest = NULL;

    read_lines(&lines, root, "proc/meminfo");
    struct os_headroom headroom = {machine, number_after(&lines, "\nMemAvailable:", machine >> 10) << 10};

    read_lines(&lines, root, "proc/self/cgroup");
    for (char *line = strtok_r(lines.text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controller = strchr(line, ':');
        char *group = controller ? strchr(++controller, ':') : NULL;

        if (!group)
            continue;
        *group++ = '\0';
        for (size_t i = 0; i < COUNT_OF(hierarchies); i++)
            if (strcmp(controller, hierarchies[i].controller) == 0)
                heed_ancestors(&headroom, &hierarchies[i], root, group, machine);
    }
    return headroom;
}

struct os_headroom os_headroom(void)
{
    return os_headroom_under("");
}
