/* A process that is starved of time, locks its memory, or is limited in memory or address space. */
#include "support/support.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static uint64_t status_bytes(const char *name)
{
    return proc_number("/proc/self/status", name, 10) * KIB;
}

static void note_idle_thread(const char *thread, void *found)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
    char *name = file_text(path);

    if (name && strcmp(name, "quire-zero\n") == 0)
        *(pid_t *)found = (pid_t)strtol(thread, NULL, 10);
    free(name);
}

/* Sends a number down a socket, and gives the answer. */
static pid_t exchange(int socket, pid_t number)
{
    expect_equal(write(socket, &number, sizeof number), sizeof number);
    expect_equal(read(socket, &number, sizeof number), sizeof number);
    return number;
}

static void destroy_beside_a_stopped_idle_thread(void *socket)
{
    expect_ok(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
    drop_privileges();
    const uint64_t before = status_bytes("VmRSS");
    quire_cache *cache = make_cache(64 * MIB, "io=threads");
    quire_object *object;
    pid_t idle = 0;

    expect_ok(quire_open_anonymous(cache, 32 * MIB, NULL, &object));
    for (uint64_t offset = 0; offset < 32 * MIB; offset += PAGE)
        object_write(object, offset, 1, 1);
    await(each_entry("/proc/self/task", note_idle_thread, &idle) && idle);
    expect_ok(quire_close(object));
    exchange(*(int *)socket, idle);
    expect_ok(quire_destroy(cache));
    expect_at_most(status_bytes("VmRSS"), before + 8 * MIB);

    const uint64_t reserved = status_bytes("VmData");

    exchange(*(int *)socket, 0);
    await(each_entry("/proc/self/task", NULL, NULL) == 1);
    expect_at_most(status_bytes("VmData"), reserved - 32 * MIB);
}

/* A debugger's stop stands in for a machine that never has an idle core. */
TEST(destroy_does_not_wait_for_a_starved_idle_thread)
{
    int ends[2];
    pid_t idle = 0;

    require_plain_process();
    expect_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    pid_t child = child_start(destroy_beside_a_stopped_idle_thread, &ends[1]);

    close(ends[1]);
    if (read(ends[0], &idle, sizeof idle) == 0) {
        expect_equal(WEXITSTATUS(child_wait(child)), SKIP_STATUS);
        skip_because("as the child says above");
    }
    if (ptrace(PTRACE_SEIZE, idle, NULL, NULL) != 0) {
        kill(child, SIGKILL);
        child_wait(child);
        skip_because("a child cannot be traced here");
    }
    expect_ok(ptrace(PTRACE_INTERRUPT, idle, NULL, NULL));
    expect_equal(waitpid(idle, NULL, __WALL), idle);
    exchange(ends[0], 0);
    expect_ok(ptrace(PTRACE_DETACH, idle, NULL, NULL));
    expect_equal(write(ends[0], &idle, sizeof idle), sizeof idle);
    expect_ok(child_wait(child));
    close(ends[0]);
}

/* The bytes of a range that a core dump would cover. */
static uint64_t dumped_bytes(const char *start, uint64_t size)
{
    char *maps = file_text("/proc/self/smaps");
    char *rest = NULL;
    uint64_t inside = 0;
    uint64_t dumped = 0;

    for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *end = NULL;
        uint64_t first = strtoull(line, &end, 16);

        if (*end == '-')
            inside = first - (uintptr_t)start < size ? strtoull(end + 1, NULL, 16) - first : 0;
        else if (strncmp(line, "VmFlags:", 8) == 0 && !strstr(line, " dd"))
            dumped += inside;
    }
    free(maps);
    return dumped;
}

TEST(a_core_dump_leaves_windows_out)
{
    const uint64_t size = 64 * GIB;
    struct quire_object_options options = window_options(size);
    quire_object *object;
    char *base = NULL;

    require_plain_process();
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    expect_ok(quire_open_anonymous(cache, size, &options, &object));
    /* Freeing the page tables that these leave behind renews parts of the window. */
    for (uint64_t offset = 0; offset < size; offset += GIB / 2) {
        struct quire_span span = pin_whole(object, offset, 1, QUIRE_WRITE);

        base = (char *)span.data - offset;
        quire_unpin(&span);
        expect_ok(quire_discard(object, offset, PAGE));
    }
    expect_equal(dumped_bytes(base, size), 0);
    end_both(cache, object);
}

/* Has workers, fault threads and the daemon start one another, allocate and free. */
static void keep_many_threads_busy(quire_cache *cache, const char *path, uint64_t size)
{
    quire_object *object = open_file(cache, path, O_RDWR, GIB / 4);

    for (uint64_t offset = 0; offset < size; offset += 16 * PAGE)
        object_write(object, offset, PAGE, 1);
    expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
    expect_object(object, 0, size, 1);

    const void *mapped = try_map(object, 0);
    if (mapped) {
        expect_pattern(mapped, size, 0, 1);
        expect_ok(quire_unmap(object));
    }
    expect_ok(quire_close(object));
}

static void work_with_memory_locked(void *is_plain_user)
{
    const uint64_t budget = 16 * MIB;

    if (is_plain_user)
        drop_privileges();
    const char *path = scratch_file(is_plain_user ? "plain" : "data", 2 * budget, 1);

    if (mlockall(MCL_FUTURE) != 0)
        skip_because("mlockall: %s", strerror(errno));
    const uint64_t before = footprint_start();
    quire_cache *cache = make_cache(budget, "io=threads");

    keep_many_threads_busy(cache, path, 2 * budget);
    expect_at_most(footprint_peak() - before, budget + 4 * MIB);

    char *report = report_text(cache, QUIRE_FORMAT_TEXT);
    expect_text(report, "mlockall does not cover");
    free(report);
    end_cache(cache);
}

TEST(mlockall_keeps_to_the_budget_and_the_report_says_what_it_misses)
{
    require_plain_process();
    run_in_child(work_with_memory_locked, NULL);
}

TEST(a_cache_may_be_larger_than_the_limit_on_locked_memory)
{
    struct rlimit limit;

    require_plain_process();
    expect_ok(getrlimit(RLIMIT_MEMLOCK, &limit));
    if (limit.rlim_cur < 8 * MIB)
        skip_because("the test's own buffers need the usual limit of 8 MiB");
    run_in_child(work_with_memory_locked, (void *)"yes");
}

static void leave_room(unsigned resource, const char *name, uint64_t room)
{
    const uint64_t limit = status_bytes(name) + room;

    expect_ok(setrlimit(resource, &(struct rlimit){limit, limit}));
}

static void expect_default_budget_to_fit(uint64_t room)
{
    quire_cache *cache = make_cache(0, NULL);

    expect_at_most(counter(cache, "budget"), room / 4);
    expect_at_least(counter(cache, "budget"), room / 5);
    end_cache(cache);
}

static void meet_the_limit_on_address_space(void *unused)
{
    struct quire_object_options options = window_options(GIB);
    quire_cache *cache;
    quire_object *object;

    (void)unused;
    leave_room(RLIMIT_AS, "VmSize", 128 * MIB);
    expect_default_budget_to_fit(128 * MIB);
    expect_error(quire_create(GIB, NULL, &cache), ENOMEM, "ulimit -v");
    cache = make_cache(LEAST_BUDGET, NULL);
    expect_error(quire_open_anonymous(cache, GIB, &options, &object), ENOMEM, "ulimit -v");
    end_cache(cache);
}

static void meet_the_limit_on_data(void *unused)
{
    quire_cache *cache;

    (void)unused;
    leave_room(RLIMIT_DATA, "VmData", 128 * MIB);
    expect_default_budget_to_fit(128 * MIB);
    expect_error(quire_create(GIB, NULL, &cache), ENOMEM, "ulimit -d");
}

TEST(the_default_budget_fits_a_resource_limit_and_a_larger_one_names_it)
{
    require_plain_process();
    run_in_child(meet_the_limit_on_address_space, NULL);
    run_in_child(meet_the_limit_on_data, NULL);
}

/* Each arena but the first is the address space that glibc reserves for a thread. */
static uint64_t count_malloc_arenas(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    uint64_t count = 0;

#ifdef __GLIBC__
    expect_ok(malloc_info(0, stream));
#else
    skip_because("only glibc reserves a heap for each thread");
#endif
    expect_ok(fclose(stream));
    for (const char *at = text; (at = strstr(at, "<heap nr=")); at++)
        count++;
    free(text);
    return count;
}

static void count_what_threads_reserve(void *settings)
{
    const char *path = scratch_file("data", 32 * MIB, 1);
    const uint64_t before = count_malloc_arenas();

    leave_room(RLIMIT_AS, "VmSize", 4 * GIB);
    quire_cache *cache = make_cache(16 * MIB, settings);

    keep_many_threads_busy(cache, path, 32 * MIB);
    expect_at_most(count_malloc_arenas(), before + 1);
    end_cache(cache);
}

TEST(threads_reserve_no_heap_of_their_own_where_address_space_is_limited)
{
    require_plain_process();
    run_in_child(count_what_threads_reserve, (void *)"io=threads");
    run_in_child(count_what_threads_reserve, (void *)"io=auto");
}

static void run_out_of_mappings(void *unused)
{
    const uint64_t most = 1 << 18;
    struct quire_object_options options = window_options(MIB);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    char *range = mmap(NULL, most * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    quire_object *objects[16];
    uint64_t page = 0;

    (void)unused;
    expect(range != MAP_FAILED);
    while (page < most && mprotect(range + page * PAGE, PAGE, PROT_READ) == 0)
        page += 2;
    if (page == most)
        skip_because("vm.max_map_count is too high to reach quickly");
    /* mmap() may go one past the limit that stops mprotect(), and neighbours merge. */
    size_t count = 0;
    int result = 0;

    while (count < COUNT_OF(objects) &&
           (result = quire_open_anonymous(cache, MIB, &options, &objects[count])) == 0)
        count++;
    expect_error(result, ENOMEM, "vm.max_map_count");
    expect_ok(munmap(range, most * PAGE));
    while (count)
        expect_ok(quire_close(objects[--count]));
    expect_ok(quire_open_anonymous(cache, MIB, &options, &objects[0]));
    end_both(cache, objects[0]);
}

TEST(running_out_of_mappings_is_named)
{
#ifndef __GLIBC__
    skip_because("musl's malloc needs mappings too, and fails before a window is tried");
#endif
    require_plain_process();
    run_in_child(run_out_of_mappings, NULL);
}

static void write_limit(const char *name, const char *value)
{
    FILE *file = fopen(scratch_path(name), "w");

    expect(file && fputs(value, file) >= 0 && fclose(file) == 0);
}

/* The files are made up, in a mount that only this child sees. */
static void read_made_up_cgroup_limits(void *unused)
{
    char *groups = file_text("/proc/self/cgroup");
    bool is_unified = groups && strstr(groups, "0::");

    (void)unused;
    free(groups);
    if (!is_unified || mount(mount_small_file_system(MIB), "/sys/fs/cgroup", NULL, MS_BIND, NULL) != 0)
        skip_because("there is no cgroup v2 to stand in for");
    write_limit("mount/memory.max", "134217728\n");
    write_limit("mount/memory.high", "max\n");
    expect_default_budget_to_fit(128 * MIB);
    write_limit("mount/memory.high", "67108864\n");
    expect_default_budget_to_fit(64 * MIB);
}

TEST(the_default_budget_heeds_memory_high)
{
    run_in_child(read_made_up_cgroup_limits, NULL);
}

static void map_through_the_device(void *unused)
{
    int device = open("/dev/userfaultfd", O_RDWR);
    int ends[2];

    (void)unused;
    if (device < 0)
        skip_because("/dev/userfaultfd: %s", strerror(errno));
    deny_system_call(SYS_userfaultfd, EPERM);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", PAGE, 1), O_RDONLY, QUIRE_TO_END);
    void *address;

    expect_ok(quire_map(object, 0, &address));
    expect_ok(pipe(ends));
    expect_equal(write(ends[1], address, 100), 100); /* a fault in the kernel */
    expect_pattern(address, PAGE, 0, 1);
    expect_ok(quire_unmap(object));
    end_both(cache, object);
}

TEST(access_to_the_userfaultfd_device_is_enough_to_map)
{
    run_in_child(map_through_the_device, NULL);
}
