/* before_write, and the rules for writing through pins. */
#include "support/store.h"

/* Pages of pattern 2 go out as pattern 3, so the store shows whether the callback saw each byte. */
static int restamp(void *error, uint64_t offset, void *page, size_t length)
{
    expect_equal(offset % PAGE, 0);
    expect_at_most(length, PAGE);
    expect_pattern(page, length, offset, 2);
    pattern_fill(page, length, offset, 3);
    return -*(atomic_int *)error;
}

static struct rig start_restamping(const char *settings, uint64_t size, uint64_t map_size, atomic_int *error)
{
    struct quire_object_options options = {
        .struct_size = sizeof options, .map_size = map_size, .context = error, .before_write = restamp};

    return rig_start(settings, size, &options);
}

TEST(before_write_gets_a_private_copy_on_every_path)
{
    enum { SYNC, START, AGE, CLOSE, PINNED, PATHS };
    const uint64_t size = 5 * PAGE + 100;
    atomic_int error = 0;

    for (int each = 0; each < 2 * PATHS; each++) {
        const int path = each / 2;
        struct rig rig = start_restamping("dirty_age=off", size, each % 2 ? GIB : 0, &error);
        struct quire_span span = {0};

        object_write(rig.object, 0, size, 2);
        if (path == PINNED)
            span = pin_whole(rig.object, PAGE, PAGE, QUIRE_WRITE);
        if (path == AGE)
            expect_ok(quire_set(rig.cache, "dirty_age", "1ms"));
        else if (path == CLOSE)
            expect_ok(quire_close(rig.object));
        else
            expect_ok(sync_all(rig.object, path == START ? QUIRE_SYNC_START : QUIRE_SYNC_WRITTEN));
        await(store_match(rig.store, 0, size, 3) == size);
        if (path == CLOSE)
            rig.object = store_open(rig.store, rig.cache, NULL);
        expect_object(rig.object, 0, size, path == CLOSE ? 3 : 2);
        quire_unpin(&span);
        rig_end(&rig);
    }
}

TEST(before_write_runs_on_eviction_throttling_and_write_behind)
{
    static const char *const settings[] = {"dirty_age=off", "dirty_age=off,dirty_limit=100%"};
    const uint64_t size = 3 * LEAST_BUDGET;
    atomic_int error = 0;

    for (uint64_t each = 0; each < 4; each++) {
        struct rig rig = start_restamping(settings[each % 2], size, 0, &error);
        const uint64_t step = each < 2 ? 1 : 37;

        for (uint64_t i = 0; i < size / PAGE; i++)
            object_write(rig.object, i * step * PAGE % size, PAGE, 2);
        expect_at_least(rig.store->tap[STORE_WRITE].bytes, size - LEAST_BUDGET);
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
        expect_store(rig.store, 0, size, 3);
        rig_end(&rig);
    }
}

TEST(before_write_sees_a_files_partial_last_page)
{
    atomic_int error = 0;
    struct quire_object_options options = {
        .struct_size = sizeof options, .context = &error, .before_write = restamp};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object;

    expect_ok(quire_open(cache, scratch_path("data"), O_RDWR | O_CREAT, &options, &object));
    object_write(object, 0, 2 * PAGE + 9, 2);
    end_both(cache, object);
    expect_equal(file_size(scratch_path("data")), 2 * PAGE + 9);
    expect_file(scratch_path("data"), 0, 2 * PAGE + 9, 3);
}

TEST(a_before_write_error_reaches_sync_and_leaves_the_page_dirty)
{
    atomic_int error = EPROTO;
    struct rig rig = start_restamping("dirty_age=off", 4 * PAGE, 0, &error);

    object_write(rig.object, 0, 4 * PAGE, 2);
    expect_error(sync_all(rig.object, QUIRE_SYNC_DURABLE), EPROTO, strerror(EPROTO));
    expect_equal(quire_close(rig.object), -EPROTO);
    expect_equal(rig.store->tap[STORE_WRITE].calls, 0);
    expect_equal(counter(rig.cache, "dirty_pages"), 4);
    error = 0;
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_store(rig.store, 0, 4 * PAGE, 3);
    rig_end(&rig);
}

/* The last byte of each page that goes out makes its bytes sum to zero. */
static unsigned char sum_of(const unsigned char *bytes, size_t length)
{
    unsigned sum = 0;

    for (size_t i = 0; i < length; i++)
        sum += bytes[i];
    return (unsigned char)sum;
}

static int stamp_sum(void *context, uint64_t offset, void *page, size_t length)
{
    (void)context;
    (void)offset;
    ((unsigned char *)page)[length - 1] = (unsigned char)-sum_of(page, length - 1);
    return 0;
}

static int verify_sum(void *context, uint64_t offset, const void *page, size_t length)
{
    (void)context;
    (void)offset;
    return sum_of(page, length) == 0 ? 0 : -EBADMSG;
}

TEST(checksums_hold_after_discarding_part_of_a_page)
{
    struct quire_object_options options = {
        .struct_size = sizeof options, .after_read = verify_sum, .before_write = stamp_sum};
    struct rig rig = rig_start("dirty_age=off", 0, &options);

    object_write(rig.object, 0, 6 * PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_refresh(rig.object, 0, QUIRE_TO_END));
    expect_ok(quire_discard(rig.object, 100, 2 * PAGE));
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_refresh(rig.object, 0, QUIRE_TO_END));
    expect_ok(quire_read_batch(&(struct quire_request){.object = rig.object, .length = 7 * PAGE}, 1, 0));
    rig_end(&rig);
}

TEST(a_write_pinned_page_stays_dirty_until_a_write_after_its_last_unpin)
{
    for (uint64_t map_size = 0; map_size <= MIB; map_size += MIB) {
        struct quire_object_options options = window_options(map_size);
        struct rig rig = rig_start("dirty_age=off", PAGE, &options);
        struct quire_span spans[] = {pin_whole(rig.object, 0, PAGE, QUIRE_WRITE),
                                     pin_whole(rig.object, 0, PAGE, QUIRE_WRITE)};

        for (uint64_t i = 0; i < COUNT_OF(spans); i++) {
            pattern_fill(spans[i].data, PAGE, 0, 2 + i);
            expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
            expect_store(rig.store, 0, PAGE, 2 + i);
            expect_equal(counter(rig.cache, "dirty_pages"), 1);
            pattern_fill(spans[i].data, PAGE, 0, 9);
            quire_unpin(&spans[i]);
        }
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
        expect_store(rig.store, 0, PAGE, 9);
        expect_equal(counter(rig.cache, "dirty_pages"), 0);
        rig_end(&rig);
    }
}

TEST(a_write_begun_before_the_unpin_does_not_clean_the_page)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, QUIRE_WRITE);
    struct call sync = {.object = rig.object, .length = PAGE, .level = QUIRE_SYNC_WRITTEN};

    pattern_fill(span.data, PAGE, 0, 2);
    rig.store->tap[STORE_WRITE].held = true;
    task_start(&sync.task, call_sync, &sync);
    await(rig.store->tap[STORE_WRITE].waiting == 1);
    pattern_fill(span.data, PAGE, 0, 3);
    quire_unpin(&span);
    rig.store->tap[STORE_WRITE].held = false;
    expect_ok(task_finish(&sync.task));
    expect_store(rig.store, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 0, PAGE, 3);
    rig_end(&rig);
}

TEST(a_read_pin_neither_dirties_a_page_nor_keeps_it_dirty)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, 0);

    expect_equal(counter(rig.cache, "dirty_pages"), 0);
    object_write(rig.object, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    quire_unpin(&span);
    expect_equal(counter(rig.cache, "dirty_pages"), 0);
    rig_end(&rig);
}

TEST(a_held_page_is_not_written_and_a_sync_gives_up_on_it)
{
    struct rig rig = rig_start("dirty_age=1ms", 2 * LEAST_BUDGET, NULL);
    struct quire_span span = pin_whole(rig.object, PAGE, PAGE, QUIRE_WRITE | QUIRE_HOLD);

    pattern_fill(span.data, PAGE, PAGE, 2);
    object_write(rig.object, 0, PAGE, 2);
    object_write(rig.object, 2 * PAGE, 2 * LEAST_BUDGET - 2 * PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
    expect_ok(quire_sync(rig.object, 2 * PAGE, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    uint64_t start = now_ms();

    expect_error(sync_all(rig.object, QUIRE_SYNC_DURABLE), EBUSY, "QUIRE_HOLD");
    expect_at_least(now_ms() - start, 990);
    expect_store(rig.store, PAGE, PAGE, 1);
    quire_unpin(&span);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_store(rig.store, 0, 2 * LEAST_BUDGET, 2);
    rig_end(&rig);
}

TEST(a_sync_goes_on_when_the_hold_ends_in_time)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, QUIRE_WRITE | QUIRE_HOLD);
    struct call sync = {.object = rig.object, .length = PAGE, .level = QUIRE_SYNC_WRITTEN};
    uint64_t start = now_ms();

    task_start(&sync.task, call_sync, &sync);
    sleep_ms(20);
    pattern_fill(span.data, PAGE, 0, 2);
    quire_unpin(&span);
    bool in_time = now_ms() - start < 900;
    int64_t result = task_finish(&sync.task);

    expect(result == 0 || (result == -EBUSY && !in_time));
    if (result == 0)
        expect_store(rig.store, 0, PAGE, 2);
    rig_end(&rig);
}

TEST(overwrite_skips_the_read_only_for_missing_pages_wholly_covered)
{
    struct quire_object_options options = window_options(MIB);
    struct rig rig = rig_start("dirty_age=off,read_ahead=0", 8 * PAGE, &options);

    expect_object(rig.object, 2 * PAGE, PAGE, 1);
    struct quire_span span = pin_whole(rig.object, PAGE - 1, 3 * PAGE + 2, QUIRE_WRITE | QUIRE_OVERWRITE);

    expect_equal(rig.store->tap[STORE_READ].bytes, 3 * PAGE);
    quire_unpin(&span);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    for (uint64_t page = 0; page < 8; page++)
        expect_store(rig.store, page * PAGE, PAGE, page == 1 || page == 3 ? 0 : 1);
    rig_end(&rig);

    rig = rig_start("read_ahead=0", 2 * PAGE, NULL);
    span = pin_whole(rig.object, 0, PAGE, QUIRE_WRITE | QUIRE_OVERWRITE | QUIRE_NOWAIT);
    expect_pattern(span.data, PAGE, 0, 0);
    expect_equal(rig.store->tap[STORE_READ].calls, 0);
    quire_unpin(&span);
    rig_end(&rig);
}

TEST(a_failed_overwrite_pin_zeroes_nothing)
{
    struct quire_object_options options = window_options(GIB);
    struct rig rig = rig_start("read_ahead=0", 2 * LEAST_BUDGET, &options);
    struct quire_span span;

    expect_equal(quire_pin(rig.object, 0, 2 * LEAST_BUDGET, QUIRE_WRITE | QUIRE_OVERWRITE, &span), -ENOBUFS);
    store_aim(rig.store, STORE_READ, 4 * PAGE, PAGE);
    rig.store->tap[STORE_READ].error = EIO;
    expect_equal(quire_pin(rig.object, 0, 4 * PAGE + 1, QUIRE_WRITE | QUIRE_OVERWRITE, &span), -EIO);
    rig.store->tap[STORE_READ].error = 0;
    expect_object(rig.object, 0, 2 * LEAST_BUDGET, 1);
    rig_end(&rig);
}

TEST(an_object_grows_while_its_last_page_is_write_pinned)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 0, PAGE, QUIRE_WRITE);

    pattern_fill(span.data, PAGE, 0, 2);
    quire_unpin(&span);
    expect_ok(quire_truncate(rig.object, 10));
    span = pin_whole(rig.object, 0, 10, QUIRE_WRITE);
    object_write(rig.object, 2 * PAGE, 1, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    quire_unpin(&span);
    expect_store(rig.store, 0, 10, 2);
    expect_store(rig.store, 10, 2 * PAGE - 10, 0);
    rig_end(&rig);
}

struct editor {
    quire_object *object;
    atomic_bool over;
    atomic_uint edits;
};

static int64_t edit_until_over(void *argument)
{
    struct editor *editor = argument;

    while (!editor->over) {
        struct quire_span span = pin_whole(editor->object, 0, PAGE, QUIRE_WRITE | QUIRE_HOLD);

        editor->edits++;
        sleep_ms(1);
        quire_unpin(&span);
    }
    return 0;
}

TEST(short_holds_one_after_another_do_not_starve_a_sync)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct editor editor = {.object = rig.object};
    struct task task;
    int result = 0;

    task_start(&task, edit_until_over, &editor);
    await(editor.edits > 0);
    for (int i = 0; i < 20 && result == 0; i++)
        result = sync_all(rig.object, QUIRE_SYNC_WRITTEN);
    editor.over = true;
    task_finish(&task);
    expect_ok(result);
    rig_end(&rig);
}
