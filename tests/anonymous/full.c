/* When swap runs out or fails: the write that needs room is refused, nothing is lost, and work resumes. */
#include "anonymous/anonymous.h"

#include <sys/stat.h>

#define ROOM (2 * LEAST_BUDGET)
#define PLENTY (8 * LEAST_BUDGET)

/* Writes page after page from `offset` until one is refused with -`error`, and gives that page's offset. */
static uint64_t write_until_refused(quire_object *object, uint64_t offset, int error)
{
    expect_error(write_while_accepted(object, &offset, PLENTY, FIRST), error, "swap");
    return offset;
}

static void expect_all_readable(quire_cache *cache, quire_object *object, uint64_t stored)
{
    struct rng rng = rng_start(0);

    expect_object(object, 0, stored, FIRST);
    for (int i = 0; i < 200; i++)
        expect_object(object, rng_below(&rng, stored - 100), 100, FIRST);
    expect_object(object, stored, PLENTY - stored, 0);
    check_cache(cache);
}

static void fill_then_free_and_resume(quire_cache *cache, uint64_t least, uint64_t most, int error)
{
    quire_object *object = open_anonymous(cache, PLENTY);
    uint64_t stored = write_until_refused(object, 0, error);
    uint64_t freed = stored / 2 / PAGE * PAGE;

    expect_at_least(stored, least);
    expect_at_most(stored, most);
    expect_all_readable(cache, object, stored);

    expect_ok(quire_discard(object, 0, freed));
    object_write(object, stored, freed / 2, SECOND);
    expect_object(object, freed, stored - freed, FIRST);
    expect_object(object, stored, freed / 2, SECOND);
    end_both(cache, object);
}

static void limit_swap(quire_cache *cache, uint64_t bytes)
{
    char text[32];

    snprintf(text, sizeof text, "%llu", (unsigned long long)bytes);
    expect_ok(quire_set(cache, "swap_limit", text));
}

TEST(at_swap_limit)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    limit_swap(cache, ROOM);
    fill_then_free_and_resume(cache, ROOM, ROOM + LEAST_BUDGET, ENOSPC);
}

TEST(with_no_swap)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=0");

    fault_watch();
    fill_then_free_and_resume(cache, LEAST_BUDGET / 2, LEAST_BUDGET, ENOMEM);
    expect_equal(fault_calls(OS_WRITE), 0);
}

TEST(raising_swap_limit_lets_work_resume)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=0");
    quire_object *object = open_anonymous(cache, PLENTY);
    uint64_t in_memory = write_until_refused(object, 0, ENOMEM);

    limit_swap(cache, ROOM);
    uint64_t stored = write_until_refused(object, in_memory, ENOSPC);
    expect_at_least(stored, ROOM);
    expect_at_most(counter(cache, "swapped_pages"), ROOM / PAGE);
    expect_all_readable(cache, object, stored);
    end_both(cache, object);
}

TEST(files_work_while_swap_is_full)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=1M");
    const char *path = scratch_file("data", LEAST_BUDGET, SECOND);
    quire_object *file = open_file(cache, path, O_RDWR, 0);
    quire_object *object = open_anonymous(cache, PLENTY);
    uint64_t stored = write_until_refused(object, 0, ENOSPC);

    expect_object(file, 0, LEAST_BUDGET, SECOND);
    object_write(file, 0, LEAST_BUDGET, THIRD);
    expect_ok(quire_close(file));
    expect_file(path, 0, LEAST_BUDGET, THIRD);
    expect_all_readable(cache, object, stored);
    end_both(cache, object);
}

TEST(allocate_reserves_swap_against_other_objects)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=0");
    quire_object *careful = open_anonymous(cache, PLENTY);
    quire_object *greedy = open_anonymous(cache, PLENTY);

    expect_error(quire_allocate(careful, 0, PAGE), ENOSPC, "swap");
    limit_swap(cache, 2 * ROOM);
    expect_error(quire_allocate(careful, 0, 3 * ROOM), ENOSPC, "swap");
    expect_ok(quire_allocate(careful, 0, ROOM));
    expect_equal(quire_size(careful), PLENTY);
    expect_object(careful, 0, ROOM, 0);

    uint64_t stored = write_until_refused(greedy, 0, ENOSPC);
    expect_at_least(stored, ROOM); /* so the refused reservation kept nothing */
    object_write(careful, 0, ROOM, SECOND);
    expect_object(careful, 0, ROOM, SECOND);
    expect_all_readable(cache, greedy, stored);
    expect_ok(quire_close(greedy));
    end_both(cache, careful);
}

static quire_cache *cache_swapping_to(const char *directory)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    expect_ok(quire_set(cache, "swap_dir", directory));
    return cache;
}

static void fill_a_small_disk(void *unused)
{
    (void)unused;
    fill_then_free_and_resume(cache_swapping_to(mount_small_file_system(ROOM)), ROOM / 2, ROOM + LEAST_BUDGET,
                              ENOSPC);
}

TEST(on_a_full_disk)
{
    run_in_child(fill_a_small_disk, NULL);
}

static void reserve_on_a_small_disk(void *unused)
{
    (void)unused;
    quire_cache *cache = cache_swapping_to(mount_small_file_system(2 * ROOM));
    quire_object *object = open_anonymous(cache, PLENTY);
    int other = open(scratch_path("mount/other"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    expect_error(quire_allocate(object, 0, 3 * ROOM), ENOSPC, "swap");
    expect_ok(quire_allocate(object, 0, ROOM));
    while (write(other, quire_zeros(NULL), PAGE) > 0)
        continue;
    expect_equal(errno, ENOSPC);
    uint64_t stored = write_until_refused(object, 0, ENOSPC);
    expect_at_least(stored, ROOM);
    expect_all_readable(cache, object, stored);

    /* Room that someone else frees counts too. */
    expect_ok(ftruncate(other, 0));
    object_write(object, stored, ROOM / 2, FIRST);
    expect_all_readable(cache, object, stored + ROOM / 2);
    end_both(cache, object);
}

TEST(allocate_reserves_disk_space_against_other_files)
{
    run_in_child(reserve_on_a_small_disk, NULL);
}

static void fail_swap_writes_midway(int error)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, PLENTY);

    object_write(object, 0, ROOM, FIRST);
    fault_inject(OS_WRITE, error, 0, FAULT_FOREVER);
    uint64_t stored = write_until_refused(object, ROOM, error);
    expect_all_readable(cache, object, stored);
    fault_clear();
    object_write(object, stored, ROOM, FIRST);
    expect_all_readable(cache, object, stored + ROOM);
    end_both(cache, object);
}

TEST(when_writes_to_swap_fail)
{
    fail_swap_writes_midway(ENOSPC);
    fail_swap_writes_midway(EIO);
}

TEST(a_swap_dir_that_has_gone_is_named)
{
    const char *directory = scratch_path("gone");

    expect_ok(mkdir(directory, 0700));
    quire_cache *cache = cache_swapping_to(directory);
    quire_object *object = open_anonymous(cache, PLENTY);
    expect_ok(rmdir(directory));
    uint64_t stored = write_until_refused(object, 0, ENOENT);
    expect_text(quire_last_error(), directory);

    expect_ok(mkdir(directory, 0700));
    object_write(object, stored, ROOM, FIRST);
    expect_all_readable(cache, object, stored + ROOM);
    end_both(cache, object);
}

/* One failure may show in several calls, but it cannot last. */
#define retry(success)                       \
    for (int tries = 1; !(success); tries++) \
    expect_at_most(tries, 4 * fault_hits())

static void swap_out_and_in(quire_cache *cache, uint8_t *data, uint64_t size)
{
    quire_object *object = NULL;

    pattern_fill(data, size, 0, FIRST);
    retry(quire_open_anonymous(cache, 0, NULL, &object) == 0);
    retry(quire_write(object, data, size, 0) == (ssize_t)size);
    retry(quire_allocate(object, 0, size) == 0);
    retry(quire_discard(object, 10, 3 * PAGE) == 0);
    retry(quire_truncate(object, size - 10) == 0);
    memset(data, 0xff, size);
    retry(quire_read(object, data, size, 0) == (ssize_t)size - 10);
    expect_pattern(data, 10, 0, FIRST);
    expect_pattern(data + 10, 3 * PAGE, 10, 0);
    expect_pattern(data + 10 + 3 * PAGE, size - 20 - 3 * PAGE, 10 + 3 * PAGE, FIRST);
    check_cache(cache);
    retry(quire_close(object) == 0);
}

TEST(each_call_of_a_swapping_workload_may_fail)
{
    const uint64_t size = LEAST_BUDGET + MIB;
    uint8_t *data = test_alloc(size);
    uint64_t nth = 0;

    do {
        quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

        fault_inject(OS_CALLS, EIO, nth++, 1);
        swap_out_and_in(cache, data, size);
        fault_clear();
        expect_equal(counter(cache, "swapped_pages"), 0);
        end_cache(cache);
    } while (fault_hits() > 0);
    expect_at_least(nth, 5);
    free(data);
}
