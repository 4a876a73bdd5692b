/* A mapping agrees with every other call, whatever the object's size does. */
#include "mapping/mapped.h"

static void go_through_all_of(struct mapped mapped, uint64_t first_tag)
{
    uint64_t size = (uint64_t)quire_size(mapped.object);

    expect_mapped(mapped, 0, size, first_tag);
    fill_mapped(mapped, 0, size, NEW);
    expect_object(mapped.object, 0, size, NEW);
    object_write(mapped.object, 0, size, NEWER);
    expect_mapped(mapped, 0, size, NEWER);
    expect_at_least(counter(mapped.cache, "map_faults"), 1);
    expect_at_least(counter(mapped.cache, "evictions"), 1);
    end_mapped(&mapped);
}

TEST(a_file_larger_than_the_budget)
{
    go_through_all_of(map_file(LEAST_BUDGET, 2 * LEAST_BUDGET, QUIRE_TO_END), OLD);
}

TEST(a_pager_larger_than_the_budget)
{
    go_through_all_of(map_store(LEAST_BUDGET, 2 * LEAST_BUDGET), OLD);
}

TEST(anonymous_memory_larger_than_the_budget)
{
    go_through_all_of(map_anonymous(LEAST_BUDGET, 2 * LEAST_BUDGET), 0);
}

TEST(pages_larger_than_the_systems)
{
    require_mappings();
    struct mapped mapped = {.cache = make_cache(8 * MIB, "page_size=128k")};

    mapped.object = open_file(mapped.cache, scratch_file("data", 12 * MIB + 5, OLD), O_RDWR, QUIRE_TO_END);
    mapped.bytes = try_map(mapped.object, QUIRE_WRITE);
    go_through_all_of(mapped, OLD);
}

TEST(pins_and_other_handles_share_the_mappings_memory)
{
    struct mapped mapped = map_file(LEAST_BUDGET, 16 * PAGE, QUIRE_TO_END);
    quire_object *other = open_file(mapped.cache, mapped.path, O_RDWR, 0);
    struct quire_span span;

    expect_ok(quire_pin(other, PAGE + 1, 2 * PAGE, QUIRE_WRITE, &span));
    expect(span.data == mapped.bytes + PAGE + 1);
    pattern_fill(span.data, span.length, PAGE + 1, NEW);
    quire_unpin(&span);
    expect_mapped(mapped, PAGE + 1, 2 * PAGE, NEW);

    expect(try_map(other, 0) == mapped.bytes);
    expect_ok(quire_unmap(other));
    fill_mapped(mapped, 8 * PAGE, PAGE, NEWER);
    expect_ok(quire_close(other));
    expect_file(mapped.path, 8 * PAGE, PAGE, NEWER);
    expect_mapped(mapped, 9 * PAGE, 7 * PAGE, OLD);
    end_mapped(&mapped);
}

TEST(unmapping_keeps_dirty_pages_and_pins)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 16 * PAGE);
    struct quire_span span;

    fill_mapped(mapped, 0, 2 * PAGE, NEW);
    expect_ok(quire_pin(mapped.object, 4 * PAGE, 2 * PAGE, QUIRE_WRITE, &span));
    expect_ok(quire_unmap(mapped.object));
    pattern_fill(span.data, span.length, 4 * PAGE, NEWER);
    quire_unpin(&span);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_store(mapped.store, 0, 2 * PAGE, NEW);
    expect_store(mapped.store, 4 * PAGE, 2 * PAGE, NEWER);
    expect(try_map(mapped.object, QUIRE_WRITE) == mapped.bytes);
    end_mapped(&mapped);
}

TEST(pages_cached_before_the_mapping_are_tracked_too)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 16 * PAGE);

    expect_ok(quire_unmap(mapped.object));
    expect_object(mapped.object, 0, 16 * PAGE, OLD);
    expect(try_map(mapped.object, QUIRE_WRITE) == mapped.bytes);
    fill_mapped(mapped, 3 * PAGE, PAGE, NEW);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_store(mapped.store, 3 * PAGE, PAGE, NEW);
    expect_equal(mapped.store->tap[STORE_WRITE].bytes, PAGE);
    end_mapped(&mapped);
}

TEST(discard_and_refresh_reach_the_mapping)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 16 * PAGE);

    expect_mapped(mapped, 0, 16 * PAGE, OLD);
    fill_mapped(mapped, 2 * PAGE, PAGE, NEW);
    expect_ok(quire_discard(mapped.object, PAGE + 9, 3 * PAGE));
    expect_mapped(mapped, 0, PAGE + 9, OLD);
    expect_mapped(mapped, PAGE + 9, 3 * PAGE, 0);
    expect_mapped(mapped, 4 * PAGE + 9, PAGE, OLD);

    store_fill(mapped.store, 8 * PAGE, 2 * PAGE, NEWER);
    expect_ok(quire_refresh(mapped.object, 8 * PAGE, 2 * PAGE));
    expect_mapped(mapped, 8 * PAGE, 2 * PAGE, NEWER);
    end_mapped(&mapped);
}

TEST(a_buffer_may_lie_in_the_same_mapping)
{
    const uint64_t half = LEAST_BUDGET + 77;
    struct mapped mapped = map_file(LEAST_BUDGET, 3 * half, QUIRE_TO_END);
    struct quire_request request = {mapped.object, mapped.bytes + 9, half - 9, 2 * half, 0};

    mapped_stores_begin();
    expect_equal(quire_read(mapped.object, mapped.bytes + half, half, 0), half);
    expect_pattern(mapped.bytes + half, half, 0, OLD);
    expect_equal(quire_write(mapped.object, mapped.bytes + half, half, 2 * half), half);
    expect_ok(quire_read_batch(&request, 1, 0));
    expect_pattern(mapped.bytes + 9, half - 9, 0, OLD);

    /* The page that is being read or written is the one that faults. */
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_refresh(mapped.object, 0, QUIRE_TO_END));
    expect_equal(quire_read(mapped.object, mapped.bytes + 1000, 100, 9), 100);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_refresh(mapped.object, 0, QUIRE_TO_END));
    expect_equal(quire_write(mapped.object, mapped.bytes + 1000, 100, 2000), 100);
    mapped_stores_end();
    expect_pattern(mapped.bytes + 2000, 100, 0, OLD);
    end_mapped(&mapped);
}

TEST(a_size_that_is_no_multiple_of_a_page)
{
    require_true_faults();
    const uint64_t size = 2 * PAGE + 100;
    struct mapped mapped = map_file(LEAST_BUDGET, size, 8 * PAGE);

    expect_mapped(mapped, 0, size, OLD);
    expect_mapped(mapped, size, PAGE - 100, 0);
    expect(!can_load(mapped.bytes + 3 * PAGE));

    /* As with mmap(), the rest of the last page takes stores, but they never become part of the object. */
    fill_mapped(mapped, 2 * PAGE, PAGE, NEW);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_equal(file_size(mapped.path), size);
    expect_file(mapped.path, 2 * PAGE, 100, NEW);
    expect_ok(quire_truncate(mapped.object, size + 100));
    expect_mapped(mapped, size, 100, 0);
    fill_mapped(mapped, size + 100, 100, NEW);
    object_write(mapped.object, 4 * PAGE, 1, NEW);
    expect_mapped(mapped, size, 4 * PAGE - size, 0);
    end_mapped(&mapped);
    expect_file(mapped.path, size, 4 * PAGE - size, 0);
}

TEST(growth_while_mapped)
{
    require_true_faults();
    struct mapped mapped = map_file(LEAST_BUDGET, 0, GIB);

    expect(!can_load(mapped.bytes));
    expect(!can_load(mapped.bytes + 5 * PAGE));
    object_write(mapped.object, 0, PAGE + 1, NEW);
    expect_mapped(mapped, 0, PAGE + 1, NEW);
    expect_ok(quire_truncate(mapped.object, GIB));
    expect_mapped(mapped, PAGE + 1, 8 * PAGE, 0);
    fill_mapped(mapped, GIB - 10, 10, NEWER);
    end_mapped(&mapped);
    expect_file(mapped.path, GIB - 10, 10, NEWER);
}

TEST(truncation_while_mapped)
{
    require_true_faults();
    const uint64_t cut = 3 * PAGE + 50;
    struct mapped mapped = map_file(LEAST_BUDGET, 16 * PAGE, QUIRE_TO_END);

    expect_mapped(mapped, 0, 16 * PAGE, OLD);
    fill_mapped(mapped, 8 * PAGE, PAGE, NEW);
    expect_ok(quire_truncate(mapped.object, cut));
    expect_mapped(mapped, 0, cut, OLD);
    expect_mapped(mapped, cut, PAGE - 50, 0);
    expect(!can_load(mapped.bytes + 4 * PAGE));
    expect(!can_load(mapped.bytes + 8 * PAGE));
    expect_ok(quire_truncate(mapped.object, 16 * PAGE));
    expect_mapped(mapped, cut, 16 * PAGE - cut, 0);
    end_mapped(&mapped);
    expect_file(mapped.path, cut, 16 * PAGE - cut, 0);
}

TEST(misuse_is_refused)
{
    struct mapped mapped = map_file(LEAST_BUDGET, PAGE, QUIRE_TO_END);
    quire_object *reader = open_file(mapped.cache, mapped.path, O_RDONLY, 0);
    quire_object *pooled = open_file(mapped.cache, scratch_file("pooled", PAGE, OLD), O_RDWR, 0);
    void *address;

    expect_equal(quire_map(mapped.object, 0, &address), -EBUSY);
    expect_equal(quire_close(mapped.object), -EBUSY);
    expect_equal(quire_abandon(mapped.object), -EBUSY);
    expect_equal(quire_map(reader, QUIRE_WRITE, &address), -EBADF);
    expect_equal(quire_map(reader, QUIRE_HOLD, &address), -EINVAL);
    expect_equal(quire_map(reader, 0, NULL), -EINVAL);
    expect_equal(quire_unmap(reader), -EINVAL);
    expect_error(quire_map(pooled, 0, &address), EINVAL, "map_size");
    expect_ok(quire_close(reader));
    expect_ok(quire_close(pooled));
    expect_mapped(mapped, 0, PAGE, OLD);
    end_mapped(&mapped);
}
