/* One thread's stall, or a shortage of threads, stops nobody else. */
#include "os/thread.h"
#include "support/faults.h"
#include "support/inside.h"
#include "support/store.h"

#define BUDGET (4 * LEAST_BUDGET)

static int64_t halve(void *object)
{
    return quire_truncate(object, (uint64_t)quire_size(object) / 2);
}

/* The truncation waits for a prefetch, which is queued behind a cleaner, which meets the truncation. */
TEST(one_worker_is_enough_for_a_cleaner_a_prefetch_and_a_truncation)
{
    const uint64_t dirty = 300;
    const uint64_t size = 8 * dirty * PAGE;
    struct rig rig = {make_cache(BUDGET, "dirty_age=off,dirty_limit=80%"), store_new(size, 1), NULL};
    struct store_tap *writes = &rig.store->tap[STORE_WRITE];
    struct task truncation;

    fault_inject(OS_THREAD, EAGAIN, 0, FAULT_FOREVER);
    rig.object = store_open(rig.store, rig.cache, NULL);
    for (uint64_t i = 0; i < dirty; i++)
        object_write(rig.object, 2 * i * PAGE, PAGE, 2);
    writes->held = true;
    expect_ok(sync_all(rig.object, QUIRE_SYNC_START));
    await(writes->waiting == 1);
    expect_ok(quire_advise(rig.object, 3 * dirty * PAGE, 4 * PAGE, QUIRE_WILLNEED));
    task_start(&truncation, halve, rig.object);
    await(is_object_awaited(rig.object));
    expect_equal(rig.store->tap[STORE_READ].calls, 0);

    writes->held = false;
    await(truncation.done);
    expect_ok(task_finish(&truncation));
    await_counter(rig.cache, "dirty_pages", 0, 0);
    for (uint64_t i = 0; i < dirty; i++)
        expect_store(rig.store, 2 * i * PAGE, PAGE, 2);
    expect_object(rig.object, 3 * dirty * PAGE, 4 * PAGE, 1);
    expect_at_least(fault_hits(), 1);
    rig_end(&rig);
}

static int64_t write_first_byte(void *object)
{
    return quire_write(object, "x", 1, 0);
}

/* Only a least time is checked, which no delay can break. */
TEST(a_loop_of_discards_leaves_a_turn_to_a_write_that_it_held_up)
{
    for (int round = 0; round < 20; round++) {
        struct rig rig = rig_start(NULL, PAGE, NULL);
        struct task writer;

        stall_under_barrier(rig.object, true);
        task_start(&writer, write_first_byte, rig.object);
        await(is_object_awaited(rig.object));

        uint64_t start = os_now();
        stall_under_barrier(rig.object, false);
        stall_under_barrier(rig.object, true);
        expect_at_least(os_now() - start, 100 * MICROSECOND);
        stall_under_barrier(rig.object, false);
        expect_equal(task_finish(&writer), 1);
        rig_end(&rig);
    }
}

struct opener {
    struct task task;
    quire_cache *cache;
    quire_object *objects[400];
};

static int64_t open_all(void *argument)
{
    struct opener *opener = argument;
    int error = 0;

    for (size_t i = 0; i < COUNT_OF(opener->objects) && !error; i++)
        error = quire_open_anonymous(opener->cache, PAGE, NULL, &opener->objects[i]);
    return error;
}

/* The next victims are all the stalled store's, so the opens' bookkeeping has to take clean pages. */
TEST(opens_go_on_while_another_store_takes_no_write)
{
    struct rig rig = rig_start("dirty_age=off,dirty_limit=80%", LEAST_BUDGET, NULL);
    struct rig other = {rig.cache, store_new_computed(2 * LEAST_BUDGET, 2), NULL};
    struct opener opener = {.cache = rig.cache};

    rig.store->tap[STORE_WRITE].held = true;
    other.object = store_open(other.store, other.cache, NULL);
    object_write(rig.object, 0, LEAST_BUDGET / 2, 2);
    expect_object(other.object, 0, 2 * LEAST_BUDGET, 2);
    task_start(&opener.task, open_all, &opener);
    await(opener.task.done);
    expect_ok(task_finish(&opener.task));
    rig.store->tap[STORE_WRITE].held = false;
    for (size_t i = 0; i < COUNT_OF(opener.objects); i++)
        expect_ok(quire_close(opener.objects[i]));
    expect_ok(quire_close(other.object));
    store_free(other.store);
    rig_end(&rig);
}

static int64_t close_it(void *object)
{
    return quire_close(object);
}

static int64_t truncate_it(void *object)
{
    return quire_truncate(object, 0);
}

static int64_t discard_it(void *object)
{
    return quire_discard(object, 0, QUIRE_TO_END);
}

static int64_t advise_it_away(void *object)
{
    return quire_advise(object, 0, QUIRE_TO_END, QUIRE_DONTNEED);
}

/* Stops a removal near its end. Another object then has to miss, and evict, beside it. */
static void miss_beside(int64_t (*remove)(void *object), uint64_t map_size)
{
    const uint64_t size = BUDGET / 4 * 3;
    struct quire_object_options options = window_options(map_size);
    struct rig leaving = {make_cache(BUDGET, NULL), store_new(size, 1), NULL};
    struct rig other = {leaving.cache, store_new_computed(BUDGET, 2), NULL};
    struct task removal;

    leaving.object = store_open(leaving.store, leaving.cache, &options);
    other.object = store_open(other.store, other.cache, NULL);
    expect_object(leaving.object, 0, size, 1);
    struct page *stalled = stall_in_page(leaving.object, size - PAGE);

    task_start(&removal, remove, leaving.object);
    await_counter(leaving.cache, "resident_pages", 1, 1);
    expect_object(other.object, 0, BUDGET, 2);
    expect_at_least(counter(other.cache, "evictions"), 1);
    expect(!removal.done);

    stall_end(stalled);
    expect_ok(task_finish(&removal));
    if (remove != close_it)
        expect_ok(quire_close(leaving.object));
    store_free(leaving.store);
    rig_end(&other);
}

TEST(others_miss_in_the_middle_of_a_removal)
{
    int64_t (*const removals[])(void *object) = {close_it, truncate_it, discard_it, advise_it_away};

    for (size_t i = 0; i < COUNT_OF(removals); i++) {
        miss_beside(removals[i], 0);
        miss_beside(removals[i], QUIRE_TO_END);
    }
}
