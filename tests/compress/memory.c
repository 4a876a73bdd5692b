/* Compressed pages that stay in memory. */
#include "compress/log.h"
#include "compress/sample.h"

static void hold_160_in_64(const char *settings)
{
    uint64_t before = footprint_start();
    struct sample sample =
        sample_open(make_compressing_cache(64 * MIB, settings), 160 * MIB, FOURFOLD, false);

    fault_watch();
    sample_write(&sample, 0, sample.pages);
    sample_expect_all(&sample);
    expect_equal(fault_calls(OS_WRITE) + fault_calls(OS_READ), 0);
    expect_equal(counter(sample.cache, "swapped_pages") + counter(sample.cache, "backing_reads"), 0);
    expect_at_least(counter(sample.cache, "compressed_pages"), 96 * MIB / PAGE);
    expect_at_least(counter(sample.cache, "decompressions"), 96 * MIB / PAGE);
    if (!instrumentation())
        expect_at_most(footprint_peak() - before, 68 * MIB);
    sample_end(&sample);
}

TEST(lz4_holds_160_mib_in_64_with_no_swap)
{
    hold_160_in_64("compress=lz4,swap_limit=0");
}

TEST(zstd_holds_160_mib_in_64_with_no_swap)
{
    hold_160_in_64("compress=zstd,swap_limit=0");
}

static void expect_few_gaps(quire_cache *cache)
{
    uint64_t data = counter(cache, "compressed_data_bytes");

    expect_at_least(data, MIB);
    expect_at_least(data * 100, counter(cache, "compressed_bytes") * 85);
}

static void churn(enum texture texture, uint64_t size)
{
    struct sample sample =
        sample_open(make_compressing_cache(16 * MIB, "compress=lz4,swap_limit=0"), size, texture, false);
    struct rng rng = rng_start(0);

    sample_write(&sample, 0, sample.pages);
    for (uint64_t round = 0; round < test_option("rounds", 10); round++) {
        for (uint64_t i = 0; i < sample.pages; i++)
            expect_ok(sample_try_write(&sample, rng_below(&rng, sample.pages)));
        await(!is_packing(sample.cache));
        expect_few_gaps(sample.cache);
    }
    sample_expect_all(&sample);
    for (uint64_t index = 0; index < sample.pages; index++)
        if (rng_below(&rng, 2))
            sample_discard(&sample, index, index + 1);
    expect_few_gaps(sample.cache);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(gaps_stay_under_15_percent_in_random_churn)
{
    churn(FOURFOLD, 32 * MIB);
    churn(MIXED, 20 * MIB);
}

TEST(truncate_discard_and_close_give_the_memory_back)
{
    quire_cache *cache = make_compressing_cache(8 * MIB, "compress=lz4,swap_limit=0");
    uint64_t bookkeeping = counter(cache, "bookkeeping_pages");
    struct sample sample = sample_open(cache, 16 * MIB, FOURFOLD, false);
    uint64_t half = sample.pages / 2;

    sample_write(&sample, 0, sample.pages);
    expect_ok(quire_truncate(sample.object, half * PAGE));
    expect_at_most(counter(cache, "compressed_pages"), half);
    expect_ok(quire_truncate(sample.object, sample.pages * PAGE));
    memset(sample.versions + half, 0, half * sizeof *sample.versions);
    sample_discard(&sample, 0, half / 2);
    expect_at_most(counter(cache, "compressed_pages"), half / 2);
    expect_at_least(counter(cache, "compressed_pages"), 1);
    sample_expect_all(&sample);
    sample_close(&sample);
    expect_equal(counter(cache, "compressed_pages") + counter(cache, "compressed_bytes"), 0);
    expect_equal(counter(cache, "bookkeeping_pages"), bookkeeping);
    end_cache(cache);
}

TEST(part_of_a_compressed_page_can_be_changed)
{
    struct sample sample =
        sample_open(make_compressing_cache(8 * MIB, "compress=lz4"), 16 * MIB, FOURFOLD, false);
    uint8_t *wanted = test_alloc(2 * PAGE);

    sample_write(&sample, 0, sample.pages);
    sample_fill(wanted, PAGE, FOURFOLD, 0, 1);
    pattern_fill(wanted + 100, 50, 100, 7);
    object_write(sample.object, 100, 50, 7);
    sample_write(&sample, 1, sample.pages);
    expect_equal(quire_read(sample.object, wanted + PAGE, PAGE, 0), PAGE);
    expect_ok(memcmp(wanted, wanted + PAGE, PAGE));
    free(wanted);
    sample_end(&sample);
}

TEST(a_page_keeps_its_record_until_it_changes)
{
    quire_cache *cache = make_compressing_cache(8 * MIB, "compress=lz4,swap_limit=0");
    struct sample sample = sample_open(cache, 16 * MIB, FOURFOLD, false);

    sample_write(&sample, 0, sample.pages);
    sample_expect_all(&sample);
    await(!is_packing(cache));
    expect_at_most(counter(cache, "compressions"), sample.pages);
    sample_write(&sample, 0, sample.pages);
    await(counter(cache, "compressed_pages") + counter(cache, "dirty_anonymous_pages") == sample.pages);
    sample_expect_all(&sample);
    sample_end(&sample);
}

/* Some of its pages leave as their records are made, to repay write-back's reserve. */
TEST(a_group_counts_all_its_evictions)
{
    quire_cache *cache = make_compressing_cache(4 * MIB, "compress=lz4");
    struct quire_object_options options = {.struct_size = sizeof options};
    char *page = test_alloc(PAGE);
    quire_object *object = NULL;
    uint64_t evictions = 0;

    expect_ok(quire_group_create(cache, "all", NULL, &options.group));
    expect_ok(quire_open_anonymous(cache, 32 * MIB, &options, &object));
    for (uint64_t index = 0; index < 32 * MIB / PAGE; index++) {
        sample_fill(page, PAGE, MIXED, index, 1);
        expect_equal(quire_write(object, page, PAGE, index * PAGE), PAGE);
    }
    expect_ok(quire_close(object));
    expect_ok(quire_group_counter(options.group, "evictions", &evictions));
    await_counter(cache, "evictions", evictions, evictions);
    expect_ok(quire_group_destroy(options.group));
    free(page);
    end_cache(cache);
}

/* A small file, all of it in memory and under the floor of a new group. */
static quire_object *open_sheltered(quire_cache *cache, quire_group **group)
{
    struct quire_object_options options = {.struct_size = sizeof options};
    quire_object *file = NULL;

    expect_ok(quire_group_create(cache, "sheltered", "floor=50%", group));
    options.group = *group;
    expect_ok(quire_open(cache, scratch_file("sheltered", 32 * PAGE, 1), O_RDONLY, &options, &file));
    expect_object(file, 0, 32 * PAGE, 1);
    return file;
}

static int64_t write_last_page(void *argument)
{
    const struct sample *sample = argument;

    return sample_try_write(sample, sample->pages - 1);
}

static void write_while_starved(const char *settings)
{
    struct sample sample = sample_open(make_compressing_cache(4 * MIB, settings), 65 * PAGE, FOURFOLD, false);
    quire_group *group = NULL;
    quire_object *file = open_sheltered(sample.cache, &group);
    uint32_t ids[1024];
    struct task writer;

    sample_write(&sample, 0, sample.pages - 1);

    uint32_t count = starve_packer(sample.cache, ids, COUNT_OF(ids));
    task_start(&writer, write_last_page, &sample);
    await(writer.done);
    expect_ok(task_finish(&writer));
    give_frames(sample.cache, ids, count);
    sample_expect_all(&sample);
    expect_ok(quire_close(file));
    expect_ok(quire_group_destroy(group));
    sample_end(&sample);
}

TEST(a_floor_gives_way_when_no_page_can_be_compressed_without_it)
{
    write_while_starved("compress=lz4");
    write_while_starved("compress=lz4,free_target=0");
}

TEST(a_cleaner_finds_frames_that_the_idle_thread_had)
{
    quire_cache *cache =
        make_compressing_cache(4 * MIB, "compress=lz4,swap_limit=0,idle_zero=off,release_after=off");
    struct sample sample = sample_open(cache, 65 * PAGE, FOURFOLD, false);
    uint32_t ids[1024];
    struct task writer;

    sample_write(&sample, 0, sample.pages - 1);

    uint32_t count = starve_packer(cache, ids, COUNT_OF(ids));
    task_start(&writer, write_last_page, &sample);
    await(cleaner_is_starved(cache));
    stock_frames(cache, ids, 2);
    await(writer.done);
    expect_ok(task_finish(&writer));
    give_frames(cache, ids + 2, count - 2);
    sample_expect_all(&sample);
    sample_end(&sample);
}

/* Most clusters take from write-back's reserve here, but repay it by themselves. */
TEST(an_idle_group_keeps_its_floor_beside_a_long_compressed_write)
{
    struct sample sample =
        sample_open(make_compressing_cache(4 * MIB, "compress=lz4"), 64 * MIB, FOURFOLD, false);
    quire_group *group = NULL;
    quire_object *file = open_sheltered(sample.cache, &group);
    uint64_t evictions = 0;

    sample_write(&sample, 0, sample.pages);
    expect_ok(quire_group_counter(group, "evictions", &evictions));
    expect_equal(evictions, 0);
    expect_ok(quire_close(file));
    expect_ok(quire_group_destroy(group));
    sample_end(&sample);
}

TEST(every_frame_of_the_log_can_be_vacated)
{
    struct sample sample =
        sample_open(make_compressing_cache(8 * MIB, "compress=lz4"), 12 * MIB, MIXED, false);
    uint64_t moved = 0;

    sample_write(&sample, 0, sample.pages);
    for (uint32_t id = 0; id < counter(sample.cache, "frames"); id++) {
        if (log_has_frame(sample.cache, id)) {
            await(log_vacate_frame(sample.cache, id));
            moved++;
        }
    }
    expect_at_least(moved, MIB / PAGE);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(a_missing_library_and_too_large_a_page_are_named)
{
    quire_cache *cache = NULL;

    fault_inject(OS_OPEN, ENOENT, 0, FAULT_FOREVER);
    expect_error(quire_create(LEAST_BUDGET, "compress=lz4", &cache), ENOENT, "liblz4.so.1");
    expect_error(quire_create(LEAST_BUDGET, "compress=zstd", &cache), ENOENT, "install libzstd1");
    fault_clear();
    expect_error(quire_create(64 * MIB, "compress=lz4,page_size=128K", &cache), EINVAL, "at most 64K");
}
