/* Pins. The rules for writing through them are in the write-back tests. */
#include "support/store.h"

static void expect_no_pin(quire_object *object, uint64_t offset, size_t length, unsigned flags, int error)
{
    struct quire_span span;

    memset(&span, 0xff, sizeof span);
    expect_error(quire_pin(object, offset, length, flags, &span), error, "");
    expect_pattern(&span, sizeof span, 0, 0);
}

TEST(a_span_stops_at_its_pages_end_without_map_size)
{
    const uint64_t page = 64 * KIB;
    struct rig rig = rig_start("page_size=64k", 3 * page + 10, NULL);
    struct quire_span span;

    expect_ok(quire_pin(rig.object, page + 5000, page, 0, &span));
    expect_equal(span.length, page - 5000);
    expect_equal((uintptr_t)span.data % PAGE, (page + 5000) % PAGE);
    expect_pattern(span.data, span.length, page + 5000, 1);
    expect_equal(counter(rig.cache, "pinned_pages"), 1);
    quire_unpin(&span);
    expect_equal(counter(rig.cache, "pinned_pages"), 0);
    rig_end(&rig);
}

TEST(a_range_past_the_end_is_erange)
{
    for (uint64_t map_size = 0; map_size <= MIB; map_size += MIB) {
        struct quire_object_options options = window_options(map_size);
        struct rig rig = rig_start(NULL, PAGE + 10, &options);
        struct quire_span span = pin_whole(rig.object, PAGE, 10, 0);

        expect_no_pin(rig.object, PAGE, 11, 0, ERANGE);
        expect_no_pin(rig.object, PAGE + 10, 1, QUIRE_WRITE, ERANGE);
        expect_no_pin(rig.object, 0, 2 * PAGE, 0, ERANGE);
        expect_no_pin(rig.object, TIB, 1, 0, ERANGE);
        quire_unpin(&span);
        span = pin_whole(rig.object, 5, 0, 0);
        expect_equal(counter(rig.cache, "pinned_pages"), 0);
        quire_unpin(&span);
        rig_end(&rig);
    }
}

TEST(a_pin_stays_put_and_sees_later_writes)
{
    struct rig rig = rig_start(NULL, 3 * LEAST_BUDGET, NULL);
    struct quire_span span = pin_whole(rig.object, PAGE, PAGE, 0);

    object_write(rig.object, PAGE, PAGE, 2);
    expect_pattern(span.data, PAGE, PAGE, 2);
    expect_object(rig.object, 2 * PAGE, 3 * LEAST_BUDGET - 2 * PAGE, 1);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    struct quire_span second = pin_whole(rig.object, PAGE, PAGE, QUIRE_WRITE);

    expect(second.data == span.data);
    expect_equal(counter(rig.cache, "pinned_pages"), 1);
    pattern_fill(second.data, PAGE, PAGE, 3);
    expect_object(rig.object, PAGE, PAGE, 3);
    quire_unpin(&second);
    expect_equal(counter(rig.cache, "pinned_pages"), 1);
    quire_unpin(&span);
    rig_end(&rig);
}

static int64_t unpin(void *span)
{
    quire_unpin(span);
    return 0;
}

TEST(a_span_may_be_copied_and_unpinned_by_any_thread)
{
    struct rig rig = rig_start(NULL, PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, 0);
    struct quire_span moved = span;
    struct task task;

    memset(&span, 0xff, sizeof span);
    task_start(&task, unpin, &moved);
    task_finish(&task);
    expect_pattern(&moved, sizeof moved, 0, 0);
    quire_unpin(&moved);
    expect_equal(counter(rig.cache, "pinned_pages"), 0);
    rig_end(&rig);
}

TEST(one_page_takes_very_many_pins)
{
    const size_t most = 70000;
    struct rig rig = rig_start(NULL, PAGE, NULL);
    struct quire_span *spans = test_alloc(most * sizeof *spans);

    for (unsigned flags = 0; flags <= QUIRE_WRITE; flags++) {
        size_t count = 0;
        int result = 0;

        while (count < most && (result = quire_pin(rig.object, 0, 1, flags, &spans[count])) == 0)
            count++;
        /* A count that is full must refuse, and not wrap. */
        expect(result == 0 || (result == -ENOBUFS && count >= 1000));
        expect_equal(counter(rig.cache, "pinned_pages"), 1);
        expect_object(rig.object, 0, PAGE, 1);
        check_cache(rig.cache);
        while (count > 0)
            quire_unpin(&spans[--count]);
    }
    free(spans);
    rig_end(&rig);
}

static void pin_every_frame(uint64_t budget, const char *settings, uint64_t map_size, unsigned flags)
{
    quire_cache *cache = make_cache(budget, settings);
    struct quire_object_options options = window_options(map_size);
    struct rig rig = {cache, store_new(2 * budget, 1), NULL};
    const uint64_t page = counter(cache, "page_size");
    struct quire_span *spans = test_alloc(budget / page * sizeof *spans);
    uint64_t limit = 0;

    rig.object = store_open(rig.store, cache, &options);
    /* In a cache of few frames, the limit gives way to the index. */
    for (; limit < counter(cache, "pin_limit"); limit++)
        spans[limit] = pin_whole(rig.object, limit * page, page, flags);
    expect_at_least(limit, counter(cache, "frames") * (budget >= 16 * MIB ? 3 : 2) / 4);
    expect_equal(counter(cache, "pinned_pages"), limit);
    expect_no_pin(rig.object, limit * page, 1, flags, ENOBUFS);
    expect_text(quire_last_error(), "pin_limit");

    expect_object(rig.object, budget, budget, 1);
    expect_no_pin(rig.object, 2 * budget - 1, 1, flags, ENOBUFS);
    object_write(rig.object, budget + 1, budget - 1, 2);
    if (!(flags & QUIRE_HOLD))
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_object(rig.object, budget + 1, budget - 1, 2);
    check_cache(cache);

    quire_unpin(&spans[0]);
    spans[0] = pin_whole(rig.object, limit * page, page, flags);
    for (uint64_t i = 0; i < limit; i++) {
        expect_pattern(spans[i].data, page, (i ? i : limit) * page, 1);
        quire_unpin(&spans[i]);
    }
    free(spans);
    rig_end(&rig);
}

TEST(reads_and_writes_go_on_with_every_frame_pinned)
{
    pin_every_frame(16 * MIB, NULL, 0, 0);
    pin_every_frame(LEAST_BUDGET, NULL, 0, 0);
    pin_every_frame(LEAST_BUDGET, "page_size=64k", 0, 0);
    pin_every_frame(LEAST_BUDGET, NULL, GIB, 0);
}

TEST(reads_and_writes_go_on_with_every_frame_write_pinned)
{
    pin_every_frame(LEAST_BUDGET, NULL, 0, QUIRE_WRITE);
    pin_every_frame(LEAST_BUDGET, "page_size=64k", 0, QUIRE_WRITE);
    pin_every_frame(LEAST_BUDGET, NULL, 0, QUIRE_WRITE | QUIRE_HOLD);
    pin_every_frame(LEAST_BUDGET, NULL, GIB, QUIRE_WRITE);
}

TEST(with_map_size_a_pin_is_all_or_nothing)
{
    struct quire_object_options options = window_options(2 * LEAST_BUDGET);
    struct rig rig = rig_start(NULL, 3 * LEAST_BUDGET, &options);
    struct quire_span span = pin_whole(rig.object, 77, MIB, 0);

    expect_equal((uintptr_t)span.data % PAGE, 77);
    expect_pattern(span.data, MIB, 77, 1);
    quire_unpin(&span);
    expect_no_pin(rig.object, 0, 2 * LEAST_BUDGET, 0, ENOBUFS);
    expect_no_pin(rig.object, 2 * LEAST_BUDGET - 1, 2, 0, ERANGE);
    expect_object(rig.object, 2 * LEAST_BUDGET - 1, 2, 1);
    store_aim(rig.store, STORE_READ, LEAST_BUDGET + 9 * PAGE, PAGE);
    rig.store->tap[STORE_READ].error = EIO;
    expect_no_pin(rig.object, LEAST_BUDGET, 12 * PAGE, QUIRE_WRITE, EIO);
    expect_equal(counter(rig.cache, "pinned_pages"), 0);
    rig_end(&rig);
}

TEST(a_nowait_pin_starts_the_read)
{
    struct rig rig = rig_start(NULL, PAGE, NULL);
    struct quire_span span;

    rig.store->tap[STORE_READ].held = true;
    expect_no_pin(rig.object, 0, PAGE, QUIRE_NOWAIT, EAGAIN);
    await(rig.store->tap[STORE_READ].waiting == 1);
    expect_no_pin(rig.object, 0, PAGE, QUIRE_NOWAIT | QUIRE_WRITE, EAGAIN);
    rig.store->tap[STORE_READ].held = false;
    await(quire_pin(rig.object, 0, PAGE, QUIRE_NOWAIT, &span) != -EAGAIN);
    expect_pattern(span.data, PAGE, 0, 1);
    expect_equal(rig.store->tap[STORE_READ].calls, 1);
    quire_unpin(&span);
    rig_end(&rig);
}
