/* What a sync writes, in which order and pieces, and what it waits for. */
#include "support/faults.h"
#include "support/inside.h"
#include "support/store.h"

#define QUIET "dirty_age=off,read_ahead=0"

/* Dirties pages [0, count) in a shuffled order, so that they look like no stream. */
static void dirty_shuffled(quire_object *object, uint64_t count, uint64_t stride)
{
    for (uint64_t i = 0; i < count; i++)
        object_write(object, i * 37 % count * stride, PAGE, 2);
}

TEST(each_level_writes_the_dirty_pages_of_its_range_and_no_others)
{
    for (int level = QUIRE_SYNC_START; level <= QUIRE_SYNC_DURABLE; level++) {
        struct rig rig = rig_start(QUIET, 64 * PAGE, NULL);

        expect_object(rig.object, 0, 64 * PAGE, 1);
        dirty_shuffled(rig.object, 8, PAGE);
        object_write(rig.object, 10 * PAGE, PAGE, 2);
        object_write(rig.object, 11 * PAGE, PAGE, 2);
        expect_ok(quire_sync(rig.object, 7 * PAGE - 1, 3 * PAGE + 2, (enum quire_sync_level)level));
        if (level == QUIRE_SYNC_START)
            await_counter(rig.cache, "dirty_pages", 0, 7);
        expect_store(rig.store, 6 * PAGE, 2 * PAGE, 2);
        expect_store(rig.store, 10 * PAGE, PAGE, 2);
        expect_equal(rig.store->tap[STORE_WRITE].bytes, 3 * PAGE);
        expect_equal(rig.store->tap[STORE_FLUSH].calls, level == QUIRE_SYNC_DURABLE);
        expect_equal(counter(rig.cache, "dirty_pages"), 7);

        expect_ok(quire_sync(rig.object, 6 * PAGE, 5 * PAGE, QUIRE_SYNC_WRITTEN));
        expect_equal(rig.store->tap[STORE_WRITE].bytes, 3 * PAGE);
        rig_end(&rig);
    }
}

TEST(neighbours_are_joined_up_to_write_cluster)
{
    const uint64_t pages = 64;

    for (uint64_t cluster = 0; cluster <= pages; cluster += 16) {
        struct rig rig = rig_start(QUIET, pages * PAGE, NULL);
        char size[24];

        snprintf(size, sizeof size, "%u", (unsigned)(cluster * PAGE));
        expect_ok(quire_set(rig.cache, "write_cluster", size));
        dirty_shuffled(rig.object, pages, PAGE);
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
        expect_equal(rig.store->tap[STORE_WRITE].largest, (cluster ? cluster : 1) * PAGE);
        expect_equal(rig.store->tap[STORE_WRITE].calls, cluster ? (pages + cluster - 1) / cluster : pages);
        expect_store(rig.store, 0, pages * PAGE, 2);
        rig_end(&rig);
    }
}

TEST(a_cluster_may_have_more_pages_than_a_vector_has_entries)
{
    quire_cache *cache = make_cache(32 * MIB, "dirty_age=off,write_cluster=8M");
    const char *path = scratch_file("data", 0, 0);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    dirty_shuffled(object, 8 * MIB / PAGE, PAGE);
    end_both(cache, object);
    expect_file(path, 0, 8 * MIB, 2);
}

/* Threads may overtake one another, but the calls so far must come to be the lowest ones. */
static bool holds_the_first_pages(struct store *store, uint64_t stride)
{
    bool first = true;

    pthread_mutex_lock(&store->lock);
    for (uint64_t i = 0; i < store->logged; i++)
        first = first && store->log[i].offset < store->logged * stride;
    pthread_mutex_unlock(&store->lock);
    return first;
}

TEST(writes_start_in_order_and_many_at_once)
{
    const uint64_t pages = 256 * 4 * KIB / PAGE;
    /* At half the limit, cleaning would begin before the last pages were dirty. */
    struct rig rig = rig_start(QUIET ",dirty_limit=80%", 2 * pages * PAGE, NULL);
    struct store_tap *writes = &rig.store->tap[STORE_WRITE];

    dirty_shuffled(rig.object, pages, 2 * PAGE);
    writes->held = true;
    expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
    await(writes->waiting >= 8);
    await(holds_the_first_pages(rig.store, 2 * PAGE));
    writes->held = false;
    await_counter(rig.cache, "dirty_pages", 0, 0);
    expect_equal(writes->bytes, pages * PAGE);
    rig_end(&rig);
}

TEST(a_write_of_whole_pages_reads_nothing)
{
    struct rig rig = rig_start(QUIET, 16 * PAGE + 10, NULL);
    const struct store_tap *reads = &rig.store->tap[STORE_READ];

    object_write(rig.object, PAGE, 4 * PAGE, 2);
    object_write(rig.object, 16 * PAGE, 10, 2);
    object_write(rig.object, 20 * PAGE + 1, 10, 2);
    expect_equal(reads->calls, 0);
    object_write(rig.object, 8 * PAGE + 1, 4 * PAGE, 2);
    expect_equal(reads->bytes, 2 * PAGE);
    rig_end(&rig);
}

TEST(a_sync_of_any_range_covers_the_size)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, QUIET);
    const char *path = scratch_file("data", 0, 0);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    object_write(object, 9 * PAGE, 11, 2);
    expect_ok(quire_sync(object, 0, 1, QUIRE_SYNC_WRITTEN));
    expect_equal(file_size(path), 9 * PAGE + 11);
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_ok(quire_truncate(object, 5));
    fault_watch();
    expect_ok(quire_sync(object, 0, 1, QUIRE_SYNC_DURABLE));
    expect_equal(fault_calls(OS_FLUSH), 1);
    expect_equal(file_size(path), 5);
    end_both(cache, object);
}

TEST(a_durable_sync_flushes_what_was_written_earlier_or_discarded)
{
    struct rig rig = rig_start(QUIET, 4 * PAGE, NULL);

    object_write(rig.object, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_equal(rig.store->tap[STORE_FLUSH].calls, 1);
    expect_ok(quire_discard(rig.object, 0, PAGE));
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_equal(rig.store->tap[STORE_FLUSH].calls, 2);
    rig_end(&rig);
}

TEST(a_durable_sync_after_reopening_flushes_what_the_close_wrote)
{
    struct rig rig = rig_start(QUIET, PAGE, NULL);

    object_write(rig.object, 0, PAGE, 2);
    expect_ok(quire_close(rig.object));
    rig.object = store_open(rig.store, rig.cache, NULL);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_equal(rig.store->tap[STORE_FLUSH].calls, 1);
    rig_end(&rig);
}

static void start_sync(struct call *call, quire_object *object, uint64_t page, enum quire_sync_level level)
{
    *call = (struct call){.object = object, .offset = page * PAGE, .length = PAGE, .level = level};
    task_start(&call->task, call_sync, call);
}

TEST(a_sync_waits_for_a_write_that_another_began)
{
    struct rig rig = rig_start(QUIET, 4 * PAGE, NULL);
    struct store_tap *writes = &rig.store->tap[STORE_WRITE];
    struct call sync;

    store_aim(rig.store, STORE_WRITE, 0, PAGE);
    writes->held = true;
    object_write(rig.object, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
    await(writes->waiting == 1);
    start_sync(&sync, rig.object, 0, QUIRE_SYNC_DURABLE);
    /* Another range has no need to wait. */
    object_write(rig.object, 2 * PAGE, PAGE, 2);
    expect_ok(quire_sync(rig.object, PAGE, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
    expect_object(rig.object, 0, PAGE, 2);
    await(is_object_awaited(rig.object));
    expect(!sync.task.done);
    expect_equal(rig.store->tap[STORE_FLUSH].calls, 0);
    writes->held = false;
    expect_ok(task_finish(&sync.task));
    expect_store(rig.store, 0, PAGE, 2);
    rig_end(&rig);
}

TEST(bytes_in_flight_do_not_change_and_a_later_write_is_not_lost)
{
    struct rig rig = rig_start(QUIET, PAGE, NULL);
    struct store_tap *writes = &rig.store->tap[STORE_WRITE];
    struct call later = {.object = rig.object, .length = PAGE, .tag = 3};

    writes->held = true;
    object_write(rig.object, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
    await(writes->waiting == 1);
    task_start(&later.task, call_write, &later);
    await(later.task.done || is_page_awaited(rig.object, 0));
    writes->held = false;
    expect_equal(task_finish(&later.task), PAGE);
    await(store_match(rig.store, 0, PAGE, 1) < PAGE);
    expect_store(rig.store, 0, PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 0, PAGE, 3);
    rig_end(&rig);
}

TEST(durable_syncs_share_a_flush_but_not_one_that_began_too_early)
{
    struct rig rig = rig_start(QUIET, 16 * PAGE, NULL);
    struct store_tap *flushes = &rig.store->tap[STORE_FLUSH];
    struct call syncs[8];

    flushes->held = true;
    for (size_t i = 0; i < COUNT_OF(syncs); i++) {
        object_write(rig.object, 2 * i * PAGE, PAGE, 2);
        start_sync(&syncs[i], rig.object, 2 * i, QUIRE_SYNC_DURABLE);
        await(flushes->waiting > 0);
    }
    await_counter(rig.cache, "dirty_pages", 0, 0);
    await(is_object_awaited(rig.object));
    flushes->held = false;
    for (size_t i = 0; i < COUNT_OF(syncs); i++)
        expect_ok(task_finish(&syncs[i].task));
    expect_equal(flushes->calls, 2);
    rig_end(&rig);
}

struct scribbler {
    quire_object *object;
    atomic_bool over;
};

static int64_t scribble(void *argument)
{
    struct scribbler *scribbler = argument;

    while (!scribbler->over)
        object_write(scribbler->object, 0, 8 * PAGE, 2);
    return 0;
}

TEST(a_sync_ends_though_its_pages_keep_changing)
{
    struct rig rig = rig_start(QUIET, 9 * PAGE, NULL);
    struct scribbler scribbler = {.object = rig.object};
    struct task task;

    task_start(&task, scribble, &scribbler);
    for (uint64_t tag = 3; tag < 40; tag++) {
        object_write(rig.object, 8 * PAGE, PAGE, tag);
        expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
        expect_store(rig.store, 8 * PAGE, PAGE, tag);
    }
    scribbler.over = true;
    task_finish(&task);
    rig_end(&rig);
}

static int64_t cut_off(void *object)
{
    return quire_truncate(object, 0);
}

static int64_t discard_all(void *object)
{
    return quire_discard(object, 0, QUIRE_TO_END);
}

TEST(a_write_in_flight_does_not_outlive_a_truncate_or_a_discard)
{
    for (int discarding = 0; discarding < 2; discarding++) {
        struct rig rig = rig_start(QUIET, 4 * PAGE, NULL);
        struct task task;

        rig.store->tap[STORE_WRITE].held = true;
        object_write(rig.object, 0, 4 * PAGE, 2);
        expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
        await(rig.store->tap[STORE_WRITE].waiting > 0);
        task_start(&task, discarding ? discard_all : cut_off, rig.object);
        await(is_object_awaited(rig.object));
        rig.store->tap[STORE_WRITE].held = false;
        expect_ok(task_finish(&task));
        expect_ok(quire_truncate(rig.object, 4 * PAGE));
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
        expect_store(rig.store, 0, 4 * PAGE, 0);
        rig_end(&rig);
    }
}

/* Appends records to a shared file, each at a place of its own, and checks each sync from outside. */
struct appender {
    quire_object *object;
    const char *path;
    _Atomic uint64_t end;
};

static int64_t append_and_sync(void *argument)
{
    struct appender *log = argument;
    const uint64_t record = 1000;

    for (int i = 0; i < 100; i++) {
        uint64_t offset = atomic_fetch_add(&log->end, record);

        object_write(log->object, offset, record, 2);
        expect_ok(quire_sync(log->object, offset, record, QUIRE_SYNC_WRITTEN));
        uint64_t size = file_size(log->path);

        expect_at_least(size, offset + record);
        expect_at_most(size, log->end);
    }
    return 0;
}

TEST(racing_appends_never_shorten_or_pad_the_file)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct appender log = {.path = scratch_file("log", 0, 0)};
    struct task tasks[4];

    log.object = open_file(cache, log.path, O_RDWR, 0);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_start(&tasks[i], append_and_sync, &log);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_finish(&tasks[i]);
    expect_equal(file_size(log.path), log.end);
    expect_file(log.path, 0, log.end, 2);
    end_both(cache, log.object);
}
