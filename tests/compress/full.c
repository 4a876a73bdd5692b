/* When the log and swap run out or fail: the write that needs room is refused, nothing is lost, and work
 * resumes. */
#include "compress/sample.h"

#define BUDGET (8 * MIB)
#define PLENTY (128 * MIB)

/* Gives the page that was refused. */
static uint64_t write_until_refused(const struct sample *sample, uint64_t index, int error, const char *cause)
{
    int result = 0;

    while (!(result = sample_try_write(sample, index)))
        expect_at_most(++index, sample->pages - 1);
    expect_error(result, error, cause);
    sample_expect_all(sample);
    return index;
}

static void fill_then_free_and_resume(const char *settings, enum texture texture, uint64_t least, int error)
{
    quire_cache *cache = make_compressing_cache(BUDGET, settings);
    struct sample sample = sample_open(cache, PLENTY, texture, false);
    uint64_t stored = write_until_refused(&sample, 0, error, "swap_limit");

    expect_at_least(stored * PAGE, least);
    expect_at_most(counter(cache, "swap_held_pages") * PAGE, error == ENOMEM ? 0 : 4 * MIB);
    expect_equal(counter(cache, "io_errors"), 0);
    sample_discard(&sample, 0, stored / 2);
    sample_write(&sample, stored, stored + stored / 4);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(with_no_swap)
{
    fill_then_free_and_resume("compress=lz4,swap_limit=0", FOURFOLD, 22 * MIB, ENOMEM);
    fill_then_free_and_resume("compress=lz4,swap_limit=0", NOISE, 6 * MIB, ENOMEM);
}

TEST(at_swap_limit)
{
    fill_then_free_and_resume("compress=lz4,swap_limit=4M", FOURFOLD, 37 * MIB, ENOSPC);
    fill_then_free_and_resume("compress=lz4,swap_limit=4M", NOISE, 10 * MIB, ENOSPC);
}

TEST(raising_swap_limit_lets_work_resume)
{
    quire_cache *cache = make_compressing_cache(BUDGET, "compress=lz4,swap_limit=0");
    struct sample sample = sample_open(cache, 64 * MIB, FOURFOLD, false);
    uint64_t stored = write_until_refused(&sample, 0, ENOMEM, "swap_limit is 0");

    expect_ok(quire_set(cache, "swap_limit", "64M"));
    sample_write(&sample, stored, sample.pages);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(a_log_that_stops_a_shrink_names_swap_limit)
{
    quire_cache *cache = make_compressing_cache(4 * LEAST_BUDGET, "compress=lz4,swap_limit=0");
    struct sample sample = sample_open(cache, 6 * LEAST_BUDGET, FOURFOLD, false);

    sample_write(&sample, 0, sample.pages);
    /* Advice is tried once, and a page that found no frame in the log then stays. */
    await(quire_advise(sample.object, 0, QUIRE_TO_END, QUIRE_DONTNEED) == 0 &&
          counter(cache, "dirty_anonymous_pages") == 0);
    expect_error(quire_set(cache, "budget", "4M"), EBUSY, "swap_limit is 0");
    sample_expect_all(&sample);
    sample_end(&sample);
}

static void fail_swap_writes(int error, enum texture texture)
{
    struct sample sample =
        sample_open(make_compressing_cache(BUDGET, "compress=lz4"), PLENTY, texture, false);
    uint64_t step = 24 * MIB / PAGE;

    sample_write(&sample, 0, step);
    fault_inject(OS_WRITE, error, 0, FAULT_FOREVER);
    uint64_t stored = write_until_refused(&sample, step, error, "writing to swap");
    fault_clear();
    sample_write(&sample, stored, stored + step);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(when_writes_to_swap_fail)
{
    fail_swap_writes(ENOSPC, FOURFOLD);
    fail_swap_writes(EIO, FOURFOLD);
    fail_swap_writes(EIO, NOISE);
}

TEST(files_work_while_the_log_is_full)
{
    quire_cache *cache = make_compressing_cache(BUDGET, "compress=lz4,swap_limit=0");
    const char *path = scratch_file("data", BUDGET, 1);
    quire_object *file = open_file(cache, path, O_RDWR, 0);
    struct sample sample = sample_open(cache, PLENTY, FOURFOLD, false);

    write_until_refused(&sample, 0, ENOMEM, "swap_limit");
    expect_object(file, 0, BUDGET, 1);
    object_write(file, 0, BUDGET, 2);
    expect_ok(quire_close(file));
    expect_file(path, 0, BUDGET, 2);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(allocate_keeps_room_for_pages_that_are_compressed)
{
    quire_cache *cache = make_compressing_cache(BUDGET, "compress=lz4,swap_limit=14M");
    struct sample kept = sample_open(cache, 12 * MIB, FOURFOLD, false);
    struct sample other = sample_open(cache, PLENTY, FOURFOLD, false);

    sample_write(&kept, 0, kept.pages);
    expect_at_least(counter(cache, "compressed_pages"), kept.pages / 4);
    expect_ok(quire_allocate(kept.object, 0, 12 * MIB));
    expect_error(quire_allocate(other.object, 0, 4 * MIB), ENOSPC, "swap_limit");
    write_until_refused(&other, 0, ENOSPC, "swap_limit");
    sample_expect_all(&kept);
    kept.texture = NOISE;
    sample_write(&kept, 0, kept.pages);
    sample_expect_all(&kept);
    sample_expect_all(&other);
    sample_close(&other);
    sample_end(&kept);
}
