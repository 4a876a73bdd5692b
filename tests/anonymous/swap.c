/* Anonymous memory beyond the budget. */
#include "anonymous/anonymous.h"

#include "support/inside.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static void note_if_in_scratch(const char *name, void *found)
{
    char link[PATH_MAX];
    char target[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%s", name);
    if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, strrchr(scratch_dir(), '/')))
        *(int *)found = (int)strtol(name, NULL, 10);
}

/* The descriptor of the only open file in the scratch directory, or -1. */
static int swap_descriptor(void)
{
    int found = -1;

    each_entry("/proc/self/fd", note_if_in_scratch, &found);
    return found;
}

static uint64_t swap_space(void)
{
    struct stat status;
    int fd = swap_descriptor();

    return fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

TEST(the_swap_file_is_private_unnamed_and_made_on_first_need)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, 2 * LEAST_BUDGET);
    struct stat status;

    object_write(object, 0, LEAST_BUDGET / 4, FIRST);
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_equal(swap_descriptor(), -1);
    expect_equal(counter(cache, "backing_writes"), 0);

    object_write(object, 0, 2 * LEAST_BUDGET, SECOND);
    expect_ok(fstat(swap_descriptor(), &status));
    expect_equal(status.st_mode & 07777, 0600);
    expect_equal(status.st_nlink, 0);
    expect_equal(fcntl(swap_descriptor(), F_GETFD), FD_CLOEXEC);
    expect_equal(each_entry(scratch_dir(), NULL, NULL), 0);
    end_both(cache, object);
    expect_equal(swap_descriptor(), -1);
}

TEST(ten_budgets_come_back_within_the_budget)
{
    const uint64_t budget = 8 * MIB;
    const uint64_t size = 10 * budget;
    struct rng rng = rng_start(0);
    uint64_t before = instrumentation() ? 0 : footprint_start();
    quire_cache *cache = make_cache(budget, NULL);
    quire_object *object = open_anonymous(cache, size);

    object_write(object, 0, size, FIRST);
    expect_at_least(counter(cache, "swapped_pages"), (size - budget) / PAGE);
    for (int i = 0; i < 1000; i++) {
        uint64_t offset = rng_below(&rng, size - 2 * PAGE);

        expect_object(object, offset, 2 * PAGE, FIRST);
        object_write(object, offset, 100, FIRST);
    }
    expect_object(object, 0, size, FIRST);
    if (!instrumentation())
        expect_at_most(footprint_peak() - before, budget + 4 * MIB);
    end_both(cache, object);
}

TEST(pages_leave_in_clusters_and_return_with_read_ahead)
{
    const uint64_t pages = 4 * 1024;
    quire_cache *cache = make_cache(pages / 2 * PAGE, NULL);
    quire_object *object = open_anonymous(cache, pages * PAGE);

    fault_watch();
    for (uint64_t page = 0; page < pages; page++)
        object_write(object, page * PAGE, PAGE, FIRST);
    for (uint64_t page = 0; page < pages; page++)
        expect_object(object, page * PAGE, PAGE, FIRST);
    expect_at_least(counter(cache, "backing_read_bytes"), pages / 2 * PAGE);
    expect_at_most(fault_calls(OS_WRITE), counter(cache, "backing_write_bytes") / PAGE / 8);
    expect_at_most(fault_calls(OS_READ), counter(cache, "backing_read_bytes") / PAGE / 8);
    end_both(cache, object);
}

TEST(a_page_that_stays_clean_is_written_once)
{
    const uint64_t size = 3 * LEAST_BUDGET;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, size);

    object_write(object, 0, size, FIRST);
    for (int pass = 0; pass < 3; pass++)
        expect_object(object, 0, size, FIRST);
    expect_at_least(counter(cache, "backing_write_bytes"), size - LEAST_BUDGET);
    expect_at_most(counter(cache, "backing_write_bytes"), size);

    /* And one that changes is written again. */
    object_write(object, 1, size - 1, SECOND);
    expect_object(object, 0, 1, FIRST);
    expect_object(object, 1, size - 1, SECOND);
    end_both(cache, object);
}

TEST(discard_truncate_and_close_give_the_space_back)
{
    const uint64_t quarter = 2 * LEAST_BUDGET;
    const uint64_t slack = 2 * MIB; /* for the file system's own blocks, and for swap taken in large pieces */
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, 4 * quarter);

    object_write(object, 0, 4 * quarter, FIRST);
    await(swap_space() >= 3 * quarter);

    expect_ok(quire_discard(object, 5, 2 * quarter));
    expect_at_most(counter(cache, "swapped_pages"), 2 * quarter / PAGE + 1);
    await(swap_space() <= 2 * quarter + slack);

    expect_ok(quire_truncate(object, 3 * quarter - 5));
    expect_at_most(counter(cache, "swapped_pages"), quarter / PAGE + 1);
    await(swap_space() <= quarter + slack);

    expect_ok(quire_truncate(object, 4 * quarter));
    expect_object(object, 0, 5, FIRST);
    expect_object(object, 5, 2 * quarter, 0);
    expect_object(object, 2 * quarter + 5, quarter - 10, FIRST);
    expect_object(object, 3 * quarter - 5, quarter + 5, 0);

    expect_ok(quire_close(object));
    expect_equal(counter(cache, "swapped_pages"), 0);
    await(swap_space() <= slack);
    end_cache(cache);
}

static void expect_idle_anonymous_pages_make_way_for_a_file(void)
{
    const uint64_t size = 12 * MIB;
    quire_cache *cache = make_cache(16 * MIB, NULL);
    struct store *store = store_new_computed(size, SECOND);
    quire_object *file = store_open(store, cache, NULL);
    quire_object *memory = open_anonymous(cache, size);

    object_write(memory, 0, size, FIRST);
    expect_equal(counter(cache, "swapped_pages"), 0);
    expect_store_gets_cached(store, file, memory);
    expect_object(memory, 0, size, FIRST);
    expect_ok(quire_close(file));
    end_both(cache, memory);
    store_free(store);
}

TEST(files_and_anonymous_memory_share_the_frames)
{
    expect_idle_anonymous_pages_make_way_for_a_file();
}

static int stall_first_writes(enum os_call call, size_t *length)
{
    static atomic_int writes;

    (void)length;
    if (call == OS_WRITE && writes++ < 3)
        sleep_ms(200);
    return 0;
}

TEST(they_share_the_frames_when_swap_is_slow)
{
    os_fault_set(stall_first_writes);
    expect_idle_anonymous_pages_make_way_for_a_file();
}

TEST(swapped_pages_are_data_to_seek)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, TIB);

    expect_equal(quire_seek(object, 0, false), -ENXIO);
    object_write(object, GIB, 2 * LEAST_BUDGET, FIRST);
    expect_equal(quire_seek(object, 0, true), 0);
    expect_equal(quire_seek(object, 0, false), GIB);
    expect_equal(quire_seek(object, GIB, true), GIB + 2 * LEAST_BUDGET);
    end_both(cache, object);
}

TEST(a_failed_read_from_swap_can_be_tried_again)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, size);
    void *all = test_alloc(size);

    object_write(object, 0, size, FIRST);
    fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
    expect_error(quire_read(object, all, size, 0), EIO, "anonymous");
    fault_clear();
    await(quire_read(object, all, size, 0) == (ssize_t)size);
    expect_pattern(all, size, 0, FIRST);
    free(all);
    end_both(cache, object);
}

static bool warns_of_swap_in_memory(const char *directory)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    expect_ok(quire_set(cache, "swap_dir", directory));
    char *report = report_text(cache, QUIRE_FORMAT_JSON);
    const char *notes = strstr(report, "\"notes\"");
    expect(notes);
    bool warns = strstr(notes, "swap_dir") && strstr(notes, "memory");
    free(report);
    end_cache(cache);
    return warns;
}

static bool is_in_memory(const char *directory)
{
    struct statfs system;

    return statfs(directory, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

TEST(the_report_warns_when_swap_dir_is_in_memory)
{
    expect_equal(warns_of_swap_in_memory(scratch_dir()), is_in_memory(scratch_dir()));
    if (!is_in_memory("/dev/shm"))
        skip_because("/dev/shm is no tmpfs here");
    expect(warns_of_swap_in_memory("/dev/shm"));
}

TEST(pages_dirtied_at_random_leave_in_long_writes)
{
    const uint64_t pages = 8192;
    quire_cache *cache = make_cache(pages / 4 * PAGE, NULL);
    quire_object *object = open_anonymous(cache, pages * PAGE);

    for (unsigned pattern = FIRST; pattern <= THIRD; pattern++)
        for (uint64_t i = 0; i < pages; i++)
            object_write(object, i * 2731 % pages * PAGE, PAGE, pattern);
    expect_at_least(counter(cache, "backing_write_bytes") / counter(cache, "backing_writes"), 8 * PAGE);

    /* The blocks that pages have moved from are used again. */
    expect_at_most(swap_space(), 5 * pages * PAGE / 2);
    expect_object(object, 0, pages * PAGE, THIRD);
    end_both(cache, object);
}
