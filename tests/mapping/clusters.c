/* Faults come in runs as large as the pattern repays, and stores that are guessed wrongly cost no write. */
#include "mapping/mapped.h"
#include "support/inside.h"

#include <unistd.h>

#define BUDGET (16 * MIB)
#define SIZE (2 * BUDGET)
#define PAGES (SIZE / PAGE)

static uint64_t fetched(const struct mapped *mapped)
{
    return mapped->store->tap[STORE_READ].bytes;
}

static uint64_t written(const struct mapped *mapped)
{
    return mapped->store->tap[STORE_WRITE].bytes;
}

static void touch(const struct mapped *mapped, uint64_t page)
{
    expect_mapped(*mapped, page * PAGE, 8, OLD);
}

/* How many of the faults wait for a read that is under way depends on the schedule, so this counts the reads.
 */
static void expect_clustered(struct mapped *mapped)
{
    expect_at_most(mapped->store->tap[STORE_READ].calls, PAGES / 8);
    expect_at_most(fetched(mapped), SIZE + SIZE / 10);
    end_mapped(mapped);
}

TEST(a_pass_in_either_direction_is_read_in_runs)
{
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        for (uint64_t step = 1; step <= 3; step += 2) {
            struct mapped mapped = map_store(BUDGET, SIZE);

            for (uint64_t page = 0; page < PAGES; page += step)
                touch(&mapped, is_backward ? PAGES - 1 - page : page);
            expect_clustered(&mapped);
        }
    }
}

TEST(arrays_in_step_are_read_in_runs)
{
    struct mapped mapped = map_store(BUDGET, SIZE);

    for (uint64_t page = 0; page < PAGES; page++)
        touch(&mapped, page % 4 * (PAGES / 4) + page / 4);
    expect_clustered(&mapped);
}

/* With a longer lead, its pages would be evicted before it reached them. */
TEST(an_array_whose_reads_lag_keeps_to_its_share_of_read_ahead)
{
    const uint64_t share = BUDGET / PAGE / 4 / 4;
    struct mapped mapped = map_store(BUDGET, SIZE);

    for (uint64_t page = 0; page < 4 * share; page++)
        lead_after_fault(mapped.object, page % 4 * (PAGES / 4) + page / 4);
    for (uint64_t page = share; page < 2 * share; page++)
        expect_at_most(lead_after_fault(mapped.object, page), share);
    end_mapped(&mapped);
}

TEST(touches_that_keep_to_one_place_are_read_in_runs)
{
    const uint64_t place = BUDGET / PAGE / 32;
    struct mapped mapped = map_store(BUDGET, SIZE);

    for (uint64_t page = 0; page < PAGES; page++)
        touch(&mapped, page / place * place + page * page * 37 % place);
    expect_at_most(mapped.store->tap[STORE_READ].calls, PAGES / 4);
    end_mapped(&mapped);
}

TEST(a_column_is_read_ahead_without_the_rest_of_its_rows)
{
    const uint64_t stride = 40;
    struct mapped mapped = map_store(BUDGET, SIZE);

    for (uint64_t page = 0; page < PAGES; page += stride)
        touch(&mapped, page);
    expect_at_most(fetched(&mapped), (PAGES / stride + 1) * PAGE);
    expect_at_least(counter(mapped.cache, "read_ahead_pages"), PAGES / stride / 2);
    end_mapped(&mapped);
}

TEST(random_touches_fetch_little_more_than_they_touch)
{
    struct mapped mapped = map_store(LEAST_BUDGET, SIZE);
    struct rng rng = rng_start(0);

    for (uint64_t i = 0; i < PAGES / 2; i++)
        touch(&mapped, rng_below(&rng, PAGES));
    expect_at_most(counter(mapped.cache, "read_ahead_pages"), PAGES / 2 / 50);
    end_mapped(&mapped);
}

TEST(runs_are_no_longer_than_a_groups_ceiling_repays)
{
    const uint64_t ceiling = 128;
    struct quire_object_options options = window_options(QUIRE_TO_END);

    require_mappings();
    struct mapped mapped = {.cache = make_cache(BUDGET, "dirty_age=off"), .store = store_new(MIB * 8, OLD)};
    expect_ok(quire_group_create(mapped.cache, "small", "ceiling=512K", &options.group));
    mapped.object = store_open(mapped.store, mapped.cache, &options);
    mapped.bytes = try_map(mapped.object, QUIRE_WRITE);

    expect_object(mapped.object, 0, ceiling / 2 * PAGE, OLD);
    fill_mapped(mapped, 0, 33 * PAGE, OLD);
    expect_at_most(counter(mapped.cache, "dirty_pages"), 33 + ceiling / 32);
    for (uint64_t page = 0; page < 4 * ceiling; page++)
        touch(&mapped, page);
    expect_at_most(fetched(&mapped), 5 * ceiling * PAGE);
    expect_ok(quire_unmap(mapped.object));
    expect_ok(quire_close(mapped.object));
    expect_ok(quire_group_destroy(options.group));
    end_cache(mapped.cache);
    store_free(mapped.store);
}

TEST(stores_in_order_seldom_fault_and_only_what_changed_is_written)
{
    require_true_faults();
    const uint64_t pages = 301;

    for (int is_backward = 0; is_backward < 2; is_backward++) {
        struct mapped mapped = map_store(BUDGET, BUDGET / 2);
        uint64_t first = 300 * PAGE;

        expect_object(mapped.object, 0, BUDGET / 2, OLD);
        for (uint64_t i = 0; i < pages; i++)
            fill_mapped(mapped, first + (is_backward ? pages - 1 - i : i) * PAGE, PAGE, NEW);
        expect_at_most(counter(mapped.cache, "map_faults"), pages / 10);
        expect_at_least(counter(mapped.cache, "dirty_pages"), pages + 1);
        expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
        expect_equal(written(&mapped), pages * PAGE);
        expect_store(mapped.store, first, pages * PAGE, NEW);
        expect_equal(counter(mapped.cache, "dirty_pages"), 0);

        /* The pages that were spared a write are protected again. */
        fill_mapped(mapped, first - PAGE, (pages + 2) * PAGE, NEWER);
        expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
        expect_store(mapped.store, first - PAGE, (pages + 2) * PAGE, NEWER);
        end_mapped(&mapped);
    }
}

/* Leaves the page after these unprotected and unchanged. */
static uint64_t store_a_run(const struct mapped *mapped)
{
    expect_object(mapped->object, 0, MIB, OLD);
    fill_mapped(*mapped, 0, 50 * PAGE, NEW);
    expect_at_least(counter(mapped->cache, "dirty_pages"), 51);
    return 50 * PAGE;
}

TEST(a_refresh_drops_pages_that_were_only_unprotected)
{
    struct mapped mapped = map_store(BUDGET, MIB);
    uint64_t next = store_a_run(&mapped);

    store_fill(mapped.store, next, PAGE, NEWER);
    expect_ok(quire_refresh(mapped.object, 0, QUIRE_TO_END));
    expect_mapped(mapped, next, PAGE, NEWER);
    expect_mapped(mapped, 0, next, NEW);
    end_mapped(&mapped);
}

TEST(a_refresh_of_another_range_sees_the_store_shrink_under_such_pages)
{
    struct mapped mapped = map_file(BUDGET, MIB, MIB);
    uint64_t next = store_a_run(&mapped);

    expect_ok(truncate(mapped.path, (off_t)next));
    expect_ok(quire_refresh(mapped.object, 0, PAGE));
    expect_equal(quire_size(mapped.object), next);
    end_mapped(&mapped);
    expect_file(mapped.path, 0, next, NEW);
}

TEST(bytes_that_are_cut_off_and_stored_again_are_written)
{
    struct mapped mapped = map_store(BUDGET, MIB);
    uint64_t next = store_a_run(&mapped);

    expect_ok(quire_truncate(mapped.object, next + 10));
    expect_ok(quire_truncate(mapped.object, next + PAGE));
    fill_mapped(mapped, next, PAGE, OLD);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_store(mapped.store, next, PAGE, OLD);
    end_mapped(&mapped);
}

TEST(anonymous_memory_is_filled_backward_in_runs)
{
    struct mapped mapped = map_anonymous(BUDGET, SIZE);

    for (uint64_t page = PAGES; page-- > 0;)
        fill_mapped(mapped, page * PAGE, PAGE, NEW);
    expect_at_most(counter(mapped.cache, "map_faults"), PAGES / 8);
    expect_mapped(mapped, 0, SIZE, NEW);
    end_mapped(&mapped);
}
