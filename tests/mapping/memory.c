/* What a mapping costs, and which of its pages stay. */
#include "mapping/mapped.h"

TEST(loads_from_untouched_anonymous_memory_take_no_frame)
{
    struct mapped mapped = map_anonymous(LEAST_BUDGET, 4 * LEAST_BUDGET);

    expect_mapped(mapped, 0, 4 * LEAST_BUDGET, 0);
    if (!maps_by_protection()) /* there they take frames, though no memory, until those are needed */
        expect_equal(counter(mapped.cache, "resident_pages"), 0);
    expect_equal(counter(mapped.cache, "swapped_pages"), 0);

    /* Each way of writing replaces the shared zeros. */
    fill_mapped(mapped, PAGE, 10, NEW);
    object_write(mapped.object, 9 * PAGE, 10, NEWER);
    expect_object(mapped.object, PAGE, 10, NEW);
    expect_mapped(mapped, 9 * PAGE, 10, NEWER);
    expect_mapped(mapped, PAGE + 10, 8 * PAGE - 10, 0);
    end_mapped(&mapped);
}

TEST(first_stores_find_zeros_in_memory_that_held_data)
{
    struct mapped mapped = map_anonymous(LEAST_BUDGET, 2 * LEAST_BUDGET);

    fill_mapped(mapped, 0, LEAST_BUDGET, OLD);
    /* Counted from here, since a fault that is served late may fill a page as soon as it is discarded. */
    uint64_t fills = counter(mapped.cache, "zero_fills");
    expect_ok(quire_discard(mapped.object, 0, QUIRE_TO_END));
    for (uint64_t offset = 0; offset < 2 * LEAST_BUDGET; offset += PAGE) {
        mapped.bytes[offset] = 1;
        expect_mapped(mapped, offset + 1, PAGE - 1, 0);
    }
    expect_at_least(counter(mapped.cache, "zero_fills") - fills, 2 * LEAST_BUDGET / PAGE);
    end_mapped(&mapped);
}

static void touch_pages(const struct mapped *mapped, uint64_t offset, uint64_t length)
{
    for (uint64_t at = offset; at < offset + length; at += PAGE)
        expect_mapped(*mapped, at, 8, OLD);
}

TEST(a_mapped_hot_set_survives_a_mapped_scan)
{
    const uint64_t budget = 16 * MIB;
    const uint64_t hot_size = budget / 2;

    require_mappings();
    struct mapped scan = map_computed(make_cache(budget, NULL), 5 * budget);
    struct mapped hot = map_computed(scan.cache, hot_size);

    for (int pass = 0; pass < 3; pass++)
        touch_pages(&hot, 0, hot_size);
    for (uint64_t at = 0; at < 5 * budget; at += budget / 8) {
        touch_pages(&scan, at, budget / 8);
        touch_pages(&hot, 0, hot_size);
    }

    /* Every page that was lost at any time was read a second time. */
    expect_at_most(hot.store->tap[STORE_READ].bytes - hot_size, hot_size / 20);
    expect_ok(quire_unmap(hot.object));
    expect_ok(quire_close(hot.object));
    store_free(hot.store);
    end_mapped(&scan);
}

TEST(read_ahead_that_the_policy_chooses_while_it_is_under_way_arrives_and_can_leave)
{
    const uint64_t held = 16 * PAGE;

    require_mappings();
    struct mapped mapped = map_computed(make_cache(LEAST_BUDGET, NULL), 4 * LEAST_BUDGET);
    struct store_tap *reads = &mapped.store->tap[STORE_READ];

    store_aim(mapped.store, STORE_READ, 0, held);
    reads->held = true;
    expect_ok(quire_advise(mapped.object, 0, held, QUIRE_WILLNEED));
    await(reads->waiting > 0);
    touch_pages(&mapped, LEAST_BUDGET, 3 * LEAST_BUDGET);
    check_cache(mapped.cache);

    reads->held = false;
    touch_pages(&mapped, 0, held);
    evict_mapped(&mapped);
    end_mapped(&mapped);
}

enum { SCATTERED_BUDGET = 8 << 20, SCATTERED_TOUCHES = 3072 };

/* Without care, each touch leaves page tables behind: 16 MiB in all. */
static void touch_scattered(struct mapped *mapped, uint64_t before, uint64_t tag, bool store)
{
    struct rng rng = rng_start(0);

    for (int i = 1; i <= SCATTERED_TOUCHES; i++) {
        uint64_t offset = rng_below(&rng, TIB / 8) * 8;

        /* Swapping scattered pages is slow, so only every third is one of the stored. */
        bool is_stored = tag == NEW && i % 3 == 0;

        if (store && is_stored)
            fill_mapped(*mapped, offset, 8, tag);
        expect_mapped(*mapped, offset, 8, is_stored || tag == OLD ? tag : 0);
        if (i % 128 == 0)
            expect_at_most(footprint_lap() - before, SCATTERED_BUDGET + 4 * MIB);
    }
}

static uint64_t begin_scattered(void)
{
    require_plain_process();
    require_mappings();
    return footprint_start();
}

TEST(scattered_loads_over_a_tebibyte_stay_within_the_budget)
{
    uint64_t before = begin_scattered();
    struct mapped mapped = map_computed(make_cache(SCATTERED_BUDGET, NULL), TIB);

    touch_scattered(&mapped, before, OLD, false);
    end_mapped(&mapped);
}

TEST(scattered_loads_of_zeros_stay_within_the_budget)
{
    uint64_t before = begin_scattered();
    struct mapped mapped = map_anonymous(SCATTERED_BUDGET, TIB);

    touch_scattered(&mapped, before, 0, false);
    end_mapped(&mapped);
}

TEST(scattered_stores_over_a_tebibyte_stay_within_the_budget)
{
    uint64_t before = begin_scattered();
    struct mapped mapped = map_anonymous(SCATTERED_BUDGET, TIB);

    touch_scattered(&mapped, before, NEW, true);
    expect_at_least(counter(mapped.cache, "swapped_pages"), 1);
    touch_scattered(&mapped, before, NEW, false);
    end_mapped(&mapped);
}
