/* Writing that nobody asked for: by age, behind a stream, and at the dirty limit. */
#include "support/inside.h"
#include "support/store.h"

TEST(old_dirty_pages_are_written_and_stay_cached)
{
    struct rig rig = rig_start("dirty_age=20ms", 8 * PAGE, NULL);

    /* The second round finds the cleaner asleep. */
    for (uint64_t tag = 2; tag < 4; tag++) {
        object_write(rig.object, 3 * PAGE, PAGE, tag);
        await_counter(rig.cache, "dirty_pages", 0, 0);
        expect_store(rig.store, 3 * PAGE, PAGE, tag);
        expect_equal(counter(rig.cache, "resident_pages"), 1);
        await(is_left_alone(rig.object));
    }
    rig_end(&rig);
}

TEST(young_pages_wait_until_dirty_age_says_otherwise)
{
    static const char *const settings[] = {"dirty_age=off", "dirty_age=3600s"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct rig rig = rig_start(settings[i], PAGE, NULL);

        object_write(rig.object, 0, PAGE, 2);
        await(is_left_alone(rig.object));
        expect_equal(rig.store->tap[STORE_WRITE].calls, 0);
        expect_ok(quire_set(rig.cache, "dirty_age", "10ms"));
        await(store_match(rig.store, 0, PAGE, 2) == PAGE);
        rig_end(&rig);
    }
}

TEST(a_page_that_keeps_changing_still_ages)
{
    struct rig rig = rig_start("dirty_age=30ms", PAGE, NULL);

    await((object_write(rig.object, 0, PAGE, 2), rig.store->tap[STORE_WRITE].calls >= 2));
    rig_end(&rig);
}

TEST(a_page_changed_through_a_pin_ages_after_its_unpin)
{
    struct rig rig = rig_start("dirty_age=10ms", 3 * PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, QUIRE_WRITE | QUIRE_HOLD);

    pattern_fill(span.data, PAGE, 0, 2);
    /* The sweep that writes a later page has passed this one. */
    object_write(rig.object, 2 * PAGE, PAGE, 2);
    await(store_match(rig.store, 2 * PAGE, PAGE, 2) == PAGE);
    expect_equal(rig.store->tap[STORE_WRITE].bytes, PAGE);
    quire_unpin(&span);
    await(store_match(rig.store, 0, PAGE, 2) == PAGE);
    rig_end(&rig);
}

TEST(a_sequential_writer_is_written_behind_in_clusters)
{
    const uint64_t length = 12 * MIB;
    struct rig rig = {make_cache(64 * MIB, "dirty_age=off"), store_new(length, 0), NULL};
    const struct store_tap *writes = &rig.store->tap[STORE_WRITE];

    rig.object = store_open(rig.store, rig.cache, NULL);
    for (uint64_t offset = 0; offset < length; offset += KIB)
        object_write(rig.object, offset, KIB, 2);
    await(writes->bytes >= length / 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_at_most(writes->bytes, length * 105 / 100);
    expect_at_most(writes->calls, 4 * length / MIB);
    expect_store(rig.store, 0, length, 2);
    rig_end(&rig);
}

/* Writes every other page of a range, singly, so that nothing joins or looks like a stream. */
static int64_t write_scattered(void *argument)
{
    const struct call *call = argument;

    for (uint64_t done = 0; done < call->length; done += 2 * PAGE)
        object_write(call->object, call->offset + done, PAGE, call->tag);
    return 0;
}

TEST(writers_wait_at_the_dirty_limit)
{
    struct rig rig = rig_start("dirty_age=off,dirty_limit=25%", LEAST_BUDGET, NULL);
    struct store_tap *writes = &rig.store->tap[STORE_WRITE];
    struct call writer = {.object = rig.object, .length = LEAST_BUDGET, .tag = 2};
    const uint64_t limit = LEAST_BUDGET / PAGE / 4;

    writes->held = true;
    task_start(&writer.task, write_scattered, &writer);
    await(writes->waiting > 0);
    await_counter(rig.cache, "dirty_pages", limit / 2, limit);
    await(is_room_awaited(rig.object));
    expect(!writer.task.done);
    expect_at_most(counter(rig.cache, "dirty_pages"), limit);
    writes->held = false;
    task_finish(&writer.task);
    rig_end(&rig);
}

TEST(cleaning_starts_before_a_writer_has_to_wait)
{
    struct rig rig = rig_start("dirty_age=off", LEAST_BUDGET, NULL);
    const uint64_t nearly_the_limit = counter(rig.cache, "frames") * 4 / 10;

    rig.store->tap[STORE_WRITE].held = true;
    write_scattered(&(struct call){.object = rig.object, .length = 2 * nearly_the_limit * PAGE, .tag = 2});
    await(rig.store->tap[STORE_WRITE].waiting > 0);
    rig.store->tap[STORE_WRITE].held = false;
    rig_end(&rig);
}

TEST(pages_that_keep_changing_stay_dirty_while_others_are_cleaned)
{
    struct rig rig = rig_start("dirty_age=off,dirty_limit=25%", 4 * LEAST_BUDGET, NULL);
    const uint64_t hot = counter(rig.cache, "frames") / 8;
    const uint64_t cold = 8 * hot;

    /* Each round changes every hot page, and as many new ones as a quarter of them. */
    for (uint64_t done = 0; done < cold; done += hot / 4) {
        write_scattered(&(struct call){.object = rig.object, .length = 2 * hot * PAGE, .tag = 2 + done});
        write_scattered(&(struct call){
            .object = rig.object, .offset = 2 * (hot + done) * PAGE, .length = hot / 4 * 2 * PAGE, .tag = 2});
        await(!is_cleaning(rig.object));
    }
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_at_most(rig.store->tap[STORE_WRITE].bytes / PAGE, cold + 4 * hot);
    rig_end(&rig);
}

TEST(the_extremes_of_dirty_limit_make_progress)
{
    static const char *const settings[] = {"dirty_limit=1%", "dirty_limit=100%",
                                           "dirty_limit=1%,page_size=64k"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct rig rig = rig_start(settings[i], 2 * LEAST_BUDGET, NULL);

        expect_ok(quire_set(rig.cache, "dirty_age", "off"));
        object_write(rig.object, 1, 2 * LEAST_BUDGET, 2);
        expect_object(rig.object, 1, 2 * LEAST_BUDGET, 2);
        rig_end(&rig);
    }
}

/* Writes, ages and reads more than the budget of a healthy pager and a healthy file. */
static void work_beside(quire_cache *cache)
{
    struct store *store = store_new(2 * LEAST_BUDGET, 1);
    quire_object *objects[] = {store_open(store, cache, NULL),
                               open_file(cache, scratch_file("data", 0, 0), O_RDWR, 0)};

    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        object_write(objects[i], 0, LEAST_BUDGET + MIB, 3);
        expect_ok(sync_all(objects[i], QUIRE_SYNC_WRITTEN));
        expect_object(objects[i], 0, LEAST_BUDGET + MIB, 3);
    }
    object_write(objects[0], 0, PAGE, 4);
    await(store_match(store, 0, PAGE, 4) == PAGE);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        expect_ok(quire_close(objects[i]));
    store_free(store);
    check_cache(cache);
}

static int leave_as_it_is(void *context, uint64_t offset, void *page, size_t length)
{
    (void)context;
    expect_pattern(page, length, offset, 2);
    return 0;
}

static void stick_one_object(const char *settings, const struct quire_object_options *options)
{
    struct rig rig = rig_start(settings, 2 * LEAST_BUDGET, options);
    struct call writer = {.object = rig.object, .length = 2 * LEAST_BUDGET, .tag = 2};

    rig.store->tap[STORE_WRITE].held = true;
    task_start(&writer.task, write_scattered, &writer);
    await_counter(rig.cache, "dirty_pages", LEAST_BUDGET / PAGE / 4, UINT64_MAX);
    await(is_room_awaited(rig.object));
    work_beside(rig.cache);
    rig.store->tap[STORE_WRITE].held = false;
    task_finish(&writer.task);
    rig_end(&rig);
}

TEST(a_stuck_object_does_not_stop_the_others)
{
    stick_one_object("dirty_age=20ms", NULL);
    stick_one_object("dirty_age=20ms,io=threads", NULL);
}

TEST(a_stuck_object_that_writes_copies_does_not_stop_the_others)
{
    struct quire_object_options options = {.struct_size = sizeof options, .before_write = leave_as_it_is};

    stick_one_object("dirty_age=20ms", &options);
}

TEST(a_failing_object_fails_its_own_writer_and_no_other)
{
    struct rig rig = rig_start("dirty_age=20ms", 2 * LEAST_BUDGET, NULL);
    struct call writer = {.object = rig.object, .length = PAGE, .tag = 2};
    int64_t result;

    rig.store->tap[STORE_WRITE].error = EDQUOT;
    while ((result = call_write(&writer)) == (int64_t)PAGE)
        writer.offset += PAGE;
    expect_error(result, EDQUOT, strerror(EDQUOT));
    expect_at_most(writer.offset, LEAST_BUDGET);
    work_beside(rig.cache);
    expect_object(rig.object, 0, writer.offset, 2);

    /* No sync is needed: the cleaner tries again by itself. */
    rig.store->tap[STORE_WRITE].error = 0;
    await(store_match(rig.store, 0, writer.offset, 2) == writer.offset);
    object_write(rig.object, 0, 2 * LEAST_BUDGET, 3);
    rig_end(&rig);
}

TEST(a_failing_object_is_not_retried_in_a_busy_loop)
{
    struct rig rig = rig_start("dirty_age=1ms", PAGE, NULL);
    const struct store_tap *writes = &rig.store->tap[STORE_WRITE];
    uint64_t start = now_ms();

    rig.store->tap[STORE_WRITE].error = EIO;
    object_write(rig.object, 0, PAGE, 2);
    await(writes->calls >= 30);
    uint64_t calls = writes->calls;

    expect_at_most(calls, 10 + now_ms() - start);
    rig.store->tap[STORE_WRITE].error = 0;
    rig_end(&rig);
}
