/* What goes on to swap. */
#include "compress/sample.h"

TEST(the_oldest_go_to_swap_compressed_and_in_long_writes)
{
    quire_cache *cache = make_compressing_cache(16 * MIB, "compress=lz4");
    struct sample sample = sample_open(cache, 128 * MIB, FOURFOLD, false);

    sample_write(&sample, 0, sample.pages);
    uint64_t bytes = counter(cache, "backing_write_bytes");
    expect_at_least(counter(cache, "swapped_pages"), 64 * MIB / PAGE);
    expect_at_most(bytes, 32 * MIB);
    expect_at_least(bytes / counter(cache, "backing_writes"), 100 * KIB);
    expect_at_most(counter(cache, "compressed_bytes"), 9 * MIB);

    sample_expect(&sample, 0, sample.pages);
    expect_at_most(counter(cache, "backing_reads"), sample.pages / 6);
    sample_discard(&sample, 0, sample.pages);
    expect_equal(counter(cache, "swap_held_pages"), 0);
    sample_end(&sample);
}

TEST(each_codec_and_page_size_survives_swap)
{
    static const char *const settings[] = {"compress=lz4", "compress=lz4,page_size=64K,direct=off",
                                           "compress=zstd", "compress=zstd,page_size=64K,io=threads"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct sample sample =
            sample_open(make_compressing_cache(4 * MIB, settings[i]), 16 * MIB, MIXED, false);
        struct rng rng = rng_start(i);

        sample_write(&sample, 0, sample.pages);
        for (uint64_t j = 0; j < sample.pages; j++)
            expect_ok(sample_try_write(&sample, rng_below(&rng, sample.pages)));
        sample_expect_all(&sample);
        expect_at_least(counter(sample.cache, "spilled_pages"), sample.pages / 2);
        sample_end(&sample);
    }
}

TEST(noise_goes_straight_to_swap_until_the_data_changes)
{
    quire_cache *cache = make_compressing_cache(8 * MIB, "compress=lz4");
    struct sample sample = sample_open(cache, 64 * MIB, NOISE, false);

    sample_write(&sample, 0, sample.pages);
    uint64_t tried = counter(cache, "compressions");
    expect_at_most(tried, sample.pages / 25);
    sample_expect_all(&sample);

    sample.texture = FOURFOLD;
    sample_write(&sample, 0, sample.pages);
    expect_at_least(counter(cache, "compressions") - tried, sample.pages * 3 / 4);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(the_share_follows_what_comes_back)
{
    quire_cache *cache = make_compressing_cache(8 * MIB, "compress=lz4");
    struct sample sample = sample_open(cache, 20 * MIB, FOURFOLD, false);
    const char *path = scratch_file("data", 32 * MIB, 1);
    quire_object *file = open_file(cache, path, O_RDONLY, 0);
    struct rng rng = rng_start(0);

    sample_write(&sample, 0, sample.pages);
    for (int round = 0; counter(cache, "compressed_bytes") < 4500 * KIB; round++) {
        expect_at_most(round, 100);
        for (uint64_t i = 0; i < sample.pages; i++)
            expect_ok(sample_try_write(&sample, rng_below(&rng, sample.pages)));
        sample_expect_all(&sample);
    }
    for (int round = 0; counter(cache, "compressed_bytes") > MIB; round++) {
        expect_at_most(round, 100);
        expect_object(file, 0, 32 * MIB, 1);
    }
    sample_expect_all(&sample);
    expect_ok(quire_close(file));
    sample_end(&sample);
}

TEST(a_failed_read_of_a_spilled_page_can_be_tried_again)
{
    struct sample sample =
        sample_open(make_compressing_cache(4 * MIB, "compress=lz4"), 24 * MIB, FOURFOLD, false);
    char byte = 0;
    ssize_t result = 1;

    sample_write(&sample, 0, sample.pages);
    fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
    /* Most pages are in swap, but any one may have stayed. */
    for (uint64_t i = sample.pages / 4; result == 1 && i < sample.pages / 2; i++)
        result = quire_read(sample.object, &byte, 1, i * PAGE);
    expect_equal(result, -EIO);
    fault_clear();
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(the_log_gives_way_to_pins)
{
    quire_cache *cache = make_compressing_cache(8 * MIB, "compress=lz4");
    quire_object *file = open_file(cache, scratch_file("data", 5 * MIB, 1), O_RDONLY, 5 * MIB);
    struct quire_span span = pin_whole(file, 0, 5 * MIB, 0);
    struct sample sample = sample_open(cache, 32 * MIB, FOURFOLD, false);

    sample_write(&sample, 0, sample.pages);
    sample_expect_all(&sample);
    quire_unpin(&span);
    expect_ok(quire_close(file));
    sample_end(&sample);
}

static atomic_bool is_holding, is_held;

static int hold_writes(enum os_call call, size_t *length)
{
    (void)length;
    if (call == OS_WRITE && is_holding) {
        is_held = true;
        await(!is_holding);
    }
    return 0;
}

static int64_t write_until_held(void *argument)
{
    const struct sample *sample = argument;

    for (uint64_t index = 0; index < sample->pages && !is_held; index++)
        sample_write(sample, index, index + 1);
    return 0;
}

TEST(pages_that_are_reserved_during_a_spill_keep_their_bytes)
{
    quire_cache *cache = make_compressing_cache(16 * MIB, "compress=lz4,io=threads");
    struct sample oldest = sample_open(cache, 64 * PAGE, FOURFOLD, false);
    struct sample filler = sample_open(cache, 256 * MIB, FOURFOLD, false);
    struct task task;

    sample_write(&oldest, 0, oldest.pages);
    expect_ok(quire_advise(oldest.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    await_counter(cache, "compressed_pages", oldest.pages, oldest.pages);
    await_counter(cache, "resident_pages", 0, 0);
    is_holding = true;
    os_fault_set(hold_writes);
    task_start(&task, write_until_held, &filler);
    await(is_held);

    /* The entries of the first half are free when the second half needs some. */
    sample_discard(&oldest, 0, oldest.pages / 2);
    expect_ok(quire_allocate(oldest.object, oldest.pages / 2 * PAGE, oldest.pages / 2 * PAGE));
    is_holding = false;
    expect_ok(task_finish(&task));
    await_counter(cache, "spilled_pages", 1, UINT64_MAX);
    sample_expect_all(&oldest);
    sample_close(&oldest);
    sample_end(&filler);
}

TEST(a_reservation_past_the_limit_takes_no_swap)
{
    quire_cache *cache = make_compressing_cache(16 * MIB, "compress=lz4,swap_limit=16M");
    struct sample sample = sample_open(cache, 32 * MIB, FOURFOLD, false);

    sample_write(&sample, 0, sample.pages);
    expect_error(quire_allocate(sample.object, 0, 24 * MIB), ENOSPC, "swap_limit");
    expect_at_most(counter(cache, "swap_held_pages"), 8 * MIB / PAGE);
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(a_budget_that_fills_with_bookkeeping_refuses_a_write)
{
    quire_cache *cache = make_compressing_cache(LEAST_BUDGET, "compress=lz4");
    quire_object *memory = NULL;
    uint64_t end = 0;

    expect_ok(quire_open_anonymous(cache, TIB, NULL, &memory));
    while (quire_write(memory, "x", 1, end) == 1)
        end += 64 * PAGE;
    expect_text(quire_last_error(), "bookkeeping");
    for (char byte = 0; end; byte = 0) {
        expect_equal(quire_read(memory, &byte, 1, end -= 64 * PAGE), 1);
        expect_equal(byte, 'x');
    }
    end_both(cache, memory);
}
