/* QUIRE_NOWAIT while a store stalls. The stall ends only after the calls, so one that slept would hang. */
#include "support/inside.h"
#include "support/store.h"

#define SIZE (4 * LEAST_BUDGET)
#define CACHED (SIZE - PAGE)
#define COLD (SIZE - 64 * PAGE)

static int poll_pin(quire_object *object, uint64_t offset, unsigned flags)
{
    struct quire_span span;
    int result = quire_pin(object, offset, PAGE, flags | QUIRE_NOWAIT, &span);

    quire_unpin(&span);
    return result;
}

static int poll_read(quire_object *object, uint64_t offset)
{
    char byte = 0;
    struct quire_request request = {.object = object, .buf = &byte, .length = 1, .offset = offset};

    return quire_read_batch(&request, 1, QUIRE_NOWAIT);
}

static void expect_only_hits(quire_object *object)
{
    expect_equal(poll_pin(object, COLD, QUIRE_WRITE | QUIRE_OVERWRITE), -EAGAIN);
    expect_equal(poll_pin(object, COLD + 2 * PAGE, 0), -EAGAIN);
    expect_equal(poll_read(object, COLD + 4 * PAGE), -EAGAIN);
    expect_ok(poll_pin(object, CACHED, 0));
    expect_ok(poll_read(object, CACHED));
}

/* Leaves a writer blocked behind a store that takes no write. */
static void jam(const struct rig *rig, struct call *writer)
{
    *writer = (struct call){.object = rig->object, .length = LEAST_BUDGET, .tag = 2};
    rig->store->tap[STORE_WRITE].held = true;
    task_start(&writer->task, call_write, writer);
    await(rig->store->tap[STORE_WRITE].waiting > 0 && is_room_awaited(rig->object));
}

static void unjam(const struct rig *rig, struct call *writer)
{
    rig->store->tap[STORE_READ].held = false;
    rig->store->tap[STORE_WRITE].held = false;
    expect_equal(task_finish(&writer->task), writer->length);
}

TEST(nothing_sleeps_at_the_dirty_limit)
{
    struct rig rig = rig_start("dirty_limit=25%", SIZE, NULL);
    struct quire_span cached = pin_whole(rig.object, CACHED, PAGE, 0);
    struct call writer;

    jam(&rig, &writer);
    rig.store->tap[STORE_READ].held = true;
    expect_only_hits(rig.object);
    expect_equal(poll_pin(rig.object, CACHED, QUIRE_WRITE), -EAGAIN);
    unjam(&rig, &writer);
    quire_unpin(&cached);
    await(poll_pin(rig.object, COLD, QUIRE_WRITE) == 0);
    rig_end(&rig);
}

TEST(nothing_sleeps_when_dirty_pages_and_pins_fill_the_cache)
{
    struct rig rig = rig_start("dirty_limit=87%", SIZE, NULL);
    const uint64_t pins = counter(rig.cache, "frames") / 2;
    struct quire_span *spans = test_alloc(pins * sizeof *spans);
    struct quire_span cached = pin_whole(rig.object, CACHED, PAGE, 0);
    struct call writer;

    for (uint64_t i = 0; i < pins; i++)
        spans[i] = pin_whole(rig.object, SIZE / 2 + i * PAGE, PAGE, 0);
    jam(&rig, &writer);
    rig.store->tap[STORE_READ].held = true;
    expect_only_hits(rig.object);
    /* These reads take what frames are left, and keep them. */
    for (uint64_t offset = SIZE / 4; offset < SIZE / 2; offset += 4 * PAGE)
        expect_equal(poll_read(rig.object, offset), -EAGAIN);
    expect_only_hits(rig.object);
    unjam(&rig, &writer);
    for (uint64_t i = 0; i < pins; i++)
        quire_unpin(&spans[i]);
    quire_unpin(&cached);
    free(spans);
    rig_end(&rig);
}

static int64_t lengthen(void *object)
{
    return quire_truncate(object, SIZE + PAGE);
}

TEST(nothing_sleeps_during_a_truncation)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    struct store_tap *resizes = &rig.store->tap[STORE_RESIZE];
    struct task truncation;

    expect_object(rig.object, CACHED, PAGE, 1);
    resizes->held = true;
    task_start(&truncation, lengthen, rig.object);
    await(resizes->waiting == 1);
    expect_only_hits(rig.object);
    expect_equal(poll_pin(rig.object, CACHED, QUIRE_WRITE), -EAGAIN);
    resizes->held = false;
    expect_ok(task_finish(&truncation));
    await(poll_read(rig.object, COLD) == 0);
    rig_end(&rig);
}

TEST(nothing_sleeps_behind_another_threads_read)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    struct store_tap *reads = &rig.store->tap[STORE_READ];
    struct call reader = {.object = rig.object, .offset = COLD, .length = PAGE, .tag = 1};

    reads->held = true;
    task_start(&reader.task, call_read, &reader);
    await(reads->waiting == 1);
    expect_equal(poll_read(rig.object, COLD), -EAGAIN);
    expect_equal(poll_pin(rig.object, COLD, 0), -EAGAIN);
    expect_equal(poll_pin(rig.object, COLD, QUIRE_WRITE | QUIRE_OVERWRITE), -EAGAIN);
    reads->held = false;
    expect_equal(task_finish(&reader.task), PAGE);
    expect_equal(reads->calls, 1);
    rig_end(&rig);
}

TEST(a_polled_miss_counts_as_one_miss_and_nothing_else)
{
    const uint64_t pages = 24;
    struct rig rig = rig_start(NULL, SIZE, NULL);

    for (uint64_t i = 0; i < pages; i++)
        await((i % 2 ? poll_read(rig.object, 3 * i * PAGE) : poll_pin(rig.object, 3 * i * PAGE, 0)) == 0);
    expect_equal(counter(rig.cache, "misses"), pages);
    expect_equal(counter(rig.cache, "hits"), 0);
    expect_equal(counter(rig.cache, "read_ahead_pages"), 0);
    expect_ok(poll_pin(rig.object, 0, 0));
    expect_equal(counter(rig.cache, "hits"), 1);
    rig_end(&rig);
}
