/* Reading the limits of cgroups, from a directory that stands for /proc and /sys. in-cgroup has real ones. */
#include "support/support.h"

#include "os/headroom.h"

#include <sys/stat.h>

static void put(const char *name, const char *text)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/%s", scratch_dir(), name);
    for (char *slash = path + strlen(scratch_dir()); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        expect(mkdir(path, 0700) == 0 || errno == EEXIST);
    }
    FILE *file = fopen(path, "w");
    expect(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void expect_headroom(uint64_t limit, uint64_t room)
{
    struct os_headroom headroom = os_headroom_under(scratch_dir());

    expect_equal(headroom.limit, limit ? limit : (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE);
    expect_equal(headroom.room, room);
}

TEST(with_no_limit_it_is_what_the_machine_has_available)
{
    put("proc/meminfo", "MemTotal:  900000 kB\nMemFree:  1000 kB\nMemAvailable:     5000 kB\n");
    expect_headroom(0, 5000 * KIB);
    put("proc/self/cgroup", "0::/job\n");
    put("sys/fs/cgroup/job/memory.max", "max\n");
    put("sys/fs/cgroup/job/memory.current", "7\n");
    expect_headroom(0, 5000 * KIB);
}

TEST(version_2_heeds_max_high_and_ancestors_but_not_file_cache)
{
    put("proc/self/cgroup", "0::/pod/job:1\n");
    put("sys/fs/cgroup/pod/job:1/memory.max", "9000\n");
    put("sys/fs/cgroup/pod/job:1/memory.high", "max\n");
    put("sys/fs/cgroup/pod/job:1/memory.current", "7000\n");
    put("sys/fs/cgroup/pod/job:1/memory.stat",
        "anon 1\nfile 4000\nshmem 500\ninactive_file 3000\nactive_file 500\n");
    expect_headroom(9000, 5500);
    put("sys/fs/cgroup/pod/job:1/memory.high", "8000\n");
    expect_headroom(8000, 4500);
    put("sys/fs/cgroup/pod/memory.max", "20000\n");
    put("sys/fs/cgroup/pod/memory.current", "19000\n");
    expect_headroom(8000, 1000);
    put("sys/fs/cgroup/pod/memory.current", "21000\n");
    expect_headroom(8000, 0);
}

TEST(version_1_in_a_container_finds_its_group_at_the_mount)
{
    put("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("proc/meminfo", "MemAvailable: 100 kB\n");
    expect_headroom(0, 100 * KIB);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n");
    put("sys/fs/cgroup/memory/memory.stat",
        "inactive_file 1\ntotal_inactive_file 2000\ntotal_active_file 300\n");
    expect_headroom(9000, 3300);
}
