/* Working on where io_uring, O_DIRECT or privilege is missing. */
#include "os/file.h"
#include "support/faults.h"
#include "support/support.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void expect_note(quire_cache *cache, const char *part)
{
    char *json = report_text(cache, QUIRE_FORMAT_JSON);
    char *text = report_text(cache, QUIRE_FORMAT_TEXT);

    expect_text(strstr(json, "\"notes\""), part);
    expect_text(text, part);
    free(json);
    free(text);
}

/* Reads and rewrites a file larger than the cache, with a partial last block. `note` may be NULL. */
static void exercise(quire_cache *cache, const char *note)
{
    const uint64_t size = LEAST_BUDGET + MIB + 123;
    const char *path = scratch_file("data", size, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    /* Lone transfers first: one that a ring refuses is tried again, and an injected refusal does not last. */
    expect_object(object, 0, PAGE, 1);
    object_write(object, 0, PAGE, 1);
    expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
    expect_object(object, 0, size, 1);
    object_write(object, 7, size, 2);
    expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
    expect_object(object, 7, size, 2);
    expect_equal(file_size(path), size + 7);
    expect_file(path, 7, size, 2);
    if (note)
        expect_note(cache, note);
    check_cache(cache);
    expect_ok(quire_close(object));
}

static void require_direct_io(void)
{
    int fd = open(scratch_file("probe", PAGE, 1), O_RDONLY | O_DIRECT);

    if (fd < 0)
        skip_because("this file system refuses O_DIRECT");
    bool is_ignored = os_ignores_direct(fd);
    close(fd);
    if (is_ignored)
        skip_because(
            "statx() says that this file system ignores O_DIRECT, as it always does under qemu-user");
}

static void work_without(void *system_call)
{
    quire_cache *cache;

    deny_system_call(*(long *)system_call, EPERM);
    expect_at_most(quire_create(LEAST_BUDGET, "io=uring", &cache), -1);
    expect_text(quire_last_error(), "io_uring");
    cache = make_cache(LEAST_BUDGET, NULL);
    exercise(cache, "io_uring");
    end_cache(cache);
}

TEST(threads_take_over_where_io_uring_is_denied)
{
    long system_call = SYS_io_uring_setup;

    run_in_child(work_without, &system_call);
}

TEST(threads_take_over_where_a_ring_cannot_be_entered)
{
    long system_call = SYS_io_uring_enter;

    run_in_child(work_without, &system_call);
}

TEST(threads_take_over_where_no_ring_can_be_had)
{
    fault_inject(OS_RING, ENOMEM, 0, FAULT_FOREVER);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    exercise(cache, "io_uring");
    end_cache(cache);
}

static void fall_back_on(enum os_call call)
{
    static const char *const engines[] = {"io=auto", "io=threads"};

    require_direct_io();
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, engines[i]);

        fault_inject(call, EINVAL, 0, 1);
        exercise(cache, "O_DIRECT");
        expect_equal(fault_hits(), 1);
        end_cache(cache);
    }
}

TEST(a_file_that_refuses_o_direct_at_open_is_buffered)
{
    fall_back_on(OS_DIRECT);
}

TEST(a_file_that_refuses_o_direct_at_the_first_read_is_buffered)
{
    fall_back_on(OS_READ);
}

TEST(a_file_that_refuses_o_direct_at_the_first_write_is_buffered)
{
    fall_back_on(OS_WRITE);
}

TEST(einval_that_outlasts_the_fallback_is_an_error)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);
    char byte;

    fault_inject(OS_READ, EINVAL, 0, FAULT_FOREVER);
    expect_error(quire_read(object, &byte, 1, 0), EINVAL, path);
    end_both(cache, object);
}

TEST(direct_on_does_not_fall_back_and_direct_applies_to_later_opens)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "direct=on");
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *object;

    fault_inject(OS_DIRECT, EINVAL, 0, FAULT_FOREVER);
    expect_error(quire_open(cache, path, O_RDONLY, NULL, &object), EINVAL, "O_DIRECT");
    expect_text(quire_last_error(), path);
    expect_ok(quire_set(cache, "direct", "off"));
    fault_watch();
    exercise(cache, NULL);
    expect_at_most(fault_calls(OS_DIRECT), 1);
    end_cache(cache);
}

/* The bytes of a file that the kernel's cache holds; with `drop`, after it was asked to let them go. */
static uint64_t kernel_copy(const char *path, bool drop)
{
    const uint64_t size = file_size(path);
    int fd = open(path, O_RDONLY);
    void *address = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    unsigned char *resident = test_alloc(size / PAGE);
    uint64_t bytes = 0;

    if (drop) {
        expect_ok(fdatasync(fd));
        expect_ok(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
    }
    expect_ok(mincore(address, size, resident));
    for (uint64_t page = 0; page < size / PAGE; page++)
        bytes += (resident[page] & 1U) * PAGE;
    free(resident);
    munmap(address, size);
    close(fd);
    return bytes;
}

TEST(the_kernel_keeps_no_second_copy)
{
    const uint64_t size = 16 * MIB;
    const char *path = scratch_file("data", size, 1);

    for (uint64_t refusals = 0; refusals < 2; refusals++) {
        if (kernel_copy(path, true) > 0)
            skip_because("this file system keeps files in memory");
        fault_inject(OS_DIRECT, EINVAL, 0, refusals);
        quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        expect_object(object, 0, size, 1);
        expect_at_most(kernel_copy(path, false), size / 4);
        object_write(object, 0, size, 1);
        expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
        expect_at_most(kernel_copy(path, false), size / 4);
        end_both(cache, object);
    }
}

static void work_unprivileged(void *unused)
{
    (void)unused;
    expect_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}));
    drop_privileges();
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    exercise(cache, NULL);
    end_cache(cache);
}

TEST(no_privilege_or_locked_memory_is_needed)
{
    run_in_child(work_unprivileged, NULL);
}
