/* Write protection finds exactly the pages that were stored to, and loses no store. */
#include "mapping/mapped.h"
#include "os/thread.h"
#include "support/faults.h"
#include "support/inside.h"

/* Syncs a range, and gives the bytes that reached the store. */
static uint64_t sync_bytes(const struct mapped *mapped, uint64_t offset, uint64_t length)
{
    uint64_t before = mapped->store->tap[STORE_WRITE].bytes;

    expect_ok(quire_sync(mapped->object, offset, length, QUIRE_SYNC_WRITTEN));
    return mapped->store->tap[STORE_WRITE].bytes - before;
}

TEST(only_pages_that_were_stored_to_are_written)
{
    const uint64_t stride = 7 * PAGE;
    struct mapped mapped = map_store(4 * LEAST_BUDGET, 16 * stride);

    expect_mapped(mapped, 0, 16 * stride, OLD);
    expect_equal(counter(mapped.cache, "dirty_pages"), 0);
    for (uint64_t tag = NEW; tag <= NEWER; tag++) {
        for (uint64_t i = 0; i < 16; i++)
            fill_mapped(mapped, i * stride + 5, 9, tag);
        expect_equal(counter(mapped.cache, "dirty_pages"), 16);
        expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), 16 * PAGE);
        for (uint64_t i = 0; i < 16; i++)
            expect_store(mapped.store, i * stride + 5, 9, tag);
        expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), 0);
    }
    end_mapped(&mapped);
}

TEST(sequential_stores_dirty_nothing_that_was_only_read_ahead)
{
    struct mapped mapped = map_store(4 * LEAST_BUDGET, LEAST_BUDGET);

    fill_mapped(mapped, 0, 37 * PAGE, NEW);
    expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), 37 * PAGE);
    end_mapped(&mapped);
}

TEST(a_sync_keeps_to_its_range_and_joins_neighbours)
{
    struct mapped mapped = map_store(4 * LEAST_BUDGET, 64 * PAGE);

    for (uint64_t page = 8; page-- > 0;)
        fill_mapped(mapped, page * PAGE, PAGE, NEW);
    fill_mapped(mapped, 40 * PAGE, 1, NEW);
    /* A store can land before its page's fill has ended, and a sync would then write that page apart. */
    await_counter(mapped.cache, "resident_pages", 9, 9);
    expect_equal(sync_bytes(&mapped, 0, 32 * PAGE), 8 * PAGE);
    expect_equal(mapped.store->tap[STORE_WRITE].calls, 1);
    expect_store(mapped.store, 0, 8 * PAGE, NEW);
    expect_equal(counter(mapped.cache, "dirty_pages"), 1);
    end_mapped(&mapped);
}

TEST(a_page_cleaned_after_a_write_or_a_pin_is_protected_again)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 8 * PAGE);
    struct quire_span span;

    object_write(mapped.object, 0, PAGE + 1, NEW);
    expect_ok(quire_pin(mapped.object, 4 * PAGE, PAGE, QUIRE_WRITE, &span));
    quire_unpin(&span);
    expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), 3 * PAGE);
    fill_mapped(mapped, 0, 8 * PAGE, NEWER);
    expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), 8 * PAGE);
    expect_store(mapped.store, 0, 8 * PAGE, NEWER);
    end_mapped(&mapped);
}

static int64_t store_newer(void *argument)
{
    const struct mapped *mapped = argument;

    fill_mapped(*mapped, 0, PAGE, NEWER);
    return 0;
}

TEST(a_store_during_the_pages_write_is_neither_lost_nor_part_of_it)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 8 * PAGE);
    struct call sync = {.object = mapped.object, .length = QUIRE_TO_END, .level = QUIRE_SYNC_WRITTEN};
    struct task storer;

    fill_mapped(mapped, 0, PAGE, NEW);
    mapped.store->tap[STORE_WRITE].held = true;
    task_start(&sync.task, call_sync, &sync);
    await(mapped.store->tap[STORE_WRITE].waiting == 1);
    task_start(&storer, store_newer, &mapped);
    await(storer.done || is_page_awaited(mapped.object, 0));
    mapped.store->tap[STORE_WRITE].held = false;
    expect_ok(task_finish(&sync.task));
    task_finish(&storer);
    expect_store(mapped.store, 0, PAGE, NEW);
    expect_equal(sync_bytes(&mapped, 0, QUIRE_TO_END), PAGE);
    expect_store(mapped.store, 0, PAGE, NEWER);
    end_mapped(&mapped);
}

/* A signal makes a thread fault again, and the first report may be served long after the store has landed. */
TEST(a_late_report_of_a_store_hides_no_outside_write)
{
    enum { SYNCED, EVICTED, DISCARDED, CASES };

    if (maps_by_signal())
        skip_because("a thread serves its own faults, so none is late");
    for (int way = SYNCED; way < CASES; way++) {
        struct mapped mapped = map_file(LEAST_BUDGET, 8 * PAGE, QUIRE_TO_END);
        uint64_t reported = os_now();

        fill_mapped(mapped, PAGE, PAGE, NEW);
        if (way == DISCARDED)
            expect_ok(quire_discard(mapped.object, PAGE, PAGE));
        expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
        if (way == EVICTED)
            evict_mapped(&mapped);
        serve_report_of_store(mapped.object, PAGE, reported);

        file_write(mapped.path, PAGE, PAGE, NEWER);
        expect_ok(quire_refresh(mapped.object, PAGE, PAGE));
        expect_mapped(mapped, PAGE, PAGE, NEWER);
        end_mapped(&mapped);
        expect_file(mapped.path, PAGE, PAGE, NEWER);
    }
}

/* Or a loop of discards would send the store back for ever. */
TEST(a_discard_that_drops_no_change_outdates_no_report_of_a_store)
{
    if (maps_by_signal())
        skip_because("a thread serves its own faults, so none is late");
    struct mapped mapped = map_file(LEAST_BUDGET, 8 * PAGE, QUIRE_TO_END);
    uint64_t reported = os_now();

    expect_mapped(mapped, 0, 8 * PAGE, OLD);
    expect_ok(quire_discard(mapped.object, 4 * PAGE, PAGE));
    serve_report_of_store(mapped.object, PAGE, reported);
    expect_equal(counter(mapped.cache, "dirty_pages"), 1);
    end_mapped(&mapped);
}

TEST(a_failed_write_leaves_the_stores_dirty)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 8 * PAGE);

    fill_mapped(mapped, 0, 2 * PAGE, NEW);
    mapped.store->tap[STORE_WRITE].error = EIO;
    expect_equal(sync_all(mapped.object, QUIRE_SYNC_WRITTEN), -EIO);
    fill_mapped(mapped, PAGE, PAGE, NEWER);
    mapped.store->tap[STORE_WRITE].error = 0;
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_store(mapped.store, 0, PAGE, NEW);
    expect_store(mapped.store, PAGE, PAGE, NEWER);
    end_mapped(&mapped);
}

/* One instruction needs both pages writable at once, so cleaning one to make room for the other never ends.
 */
TEST(a_store_across_two_pages_ends_while_a_failing_store_holds_the_dirty_limit)
{
    struct mapped mapped = map_store(LEAST_BUDGET, 8 * PAGE);
    struct store *failing = store_new(LEAST_BUDGET, OLD);
    quire_object *stuck = store_open(failing, mapped.cache, NULL);
    struct task storer;

    failing->tap[STORE_WRITE].error = EIO;
    object_write(stuck, 0, LEAST_BUDGET / 4, NEW);
    expect_ok(quire_set(mapped.cache, "dirty_limit", "10%"));
    task_start(&storer, touch_store_across, mapped.bytes + 4 * PAGE);
    await(storer.done);
    expect_equal(task_finish(&storer), true);
    expect_at_most(counter(mapped.cache, "map_faults"), 8);
    expect_ok(quire_abandon(stuck));
    store_free(failing);
    end_mapped(&mapped);
}

enum { ADDERS = 4, ADDITIONS = 1200, HOT_PAGES = 4, BUDGETS = 6 };

struct counting {
    struct mapped mapped;
    uint64_t pages;
    _Atomic uint64_t *expected; /* by page */
    atomic_uint streams;
    atomic_bool finished;
};

static int64_t add(void *argument)
{
    struct counting *counting = argument;
    struct rng rng = rng_start(counting->streams++);

    for (int i = 0; i < ADDITIONS; i++) {
        /* Long runs on a few pages keep stores in flight while those pages are cleaned and evicted. */
        bool hot = rng_below(&rng, 2);
        uint64_t page = rng_below(&rng, hot ? HOT_PAGES : counting->pages);
        uint64_t times = hot ? 200 : 1;
        _Atomic uint64_t *total = (void *)(counting->mapped.bytes + page * PAGE);

        mapped_stores_begin();
        for (uint64_t each = 0; each < times; each++)
            atomic_fetch_add_explicit(total, 1, memory_order_relaxed);
        mapped_stores_end();
        counting->expected[page] += times;
    }
    return 0;
}

static int64_t keep_syncing(void *argument)
{
    struct counting *counting = argument;

    while (!counting->finished)
        expect_ok(quire_sync(counting->mapped.object, 0, 64 * PAGE, QUIRE_SYNC_WRITTEN));
    return 0;
}

static int64_t keep_evicting(void *argument)
{
    struct counting *counting = argument;

    for (; !counting->finished; sleep_ms(1))
        expect_ok(quire_advise(counting->mapped.object, 0, 64 * PAGE, QUIRE_DONTNEED));
    return 0;
}

TEST(counters_add_up_while_others_sync_and_evict)
{
    struct counting counting = {.mapped = map_file(LEAST_BUDGET, 0, BUDGETS * LEAST_BUDGET),
                                .pages = BUDGETS * LEAST_BUDGET / PAGE};
    struct task adders[ADDERS];
    struct task syncer;
    struct task evictor;

    counting.expected = test_alloc(counting.pages * sizeof *counting.expected);
    expect_ok(quire_truncate(counting.mapped.object, BUDGETS * LEAST_BUDGET));
    task_start(&syncer, keep_syncing, &counting);
    task_start(&evictor, keep_evicting, &counting);
    for (size_t i = 0; i < ADDERS; i++)
        task_start(&adders[i], add, &counting);
    for (size_t i = 0; i < ADDERS; i++)
        task_finish(&adders[i]);
    counting.finished = true;
    task_finish(&syncer);
    task_finish(&evictor);
    expect_at_least(counter(counting.mapped.cache, "evictions"), 1);
    end_mapped(&counting.mapped);

    int fd = open(counting.mapped.path, O_RDONLY | O_CLOEXEC);
    for (uint64_t page = 0; page < counting.pages; page++) {
        uint64_t total;

        expect_equal(pread(fd, &total, sizeof total, (off_t)(page * PAGE)), sizeof total);
        expect_equal(total, counting.expected[page]);
    }
    close(fd);
    free(counting.expected);
}

static struct mapped half_installed;

/* Lets one page in, stores to it as another thread could, and fails the rest. */
static int fail_after_one_page(enum os_call call, size_t *length)
{
    if (call != OS_INSTALL)
        return 0;
    if (*length == 4 * PAGE) {
        *length = PAGE;
        return 0;
    }
    fill_mapped(half_installed, 100, 10, NEWER);
    return -ENOMEM;
}

TEST(a_store_to_a_run_that_fails_half_installed_is_kept)
{
    if (maps_by_protection())
        skip_because("page protection installs a run in one step");
    char *bytes = test_alloc(4 * PAGE);

    half_installed = map_store(LEAST_BUDGET, 4 * PAGE);
    pattern_fill(bytes, 4 * PAGE, 0, NEW);
    os_fault_set(fail_after_one_page);
    expect_equal(quire_write(half_installed.object, bytes, 4 * PAGE, 0), PAGE);
    os_fault_set(NULL);

    expect_ok(sync_all(half_installed.object, QUIRE_SYNC_WRITTEN));
    expect_store(half_installed.store, 100, 10, NEWER);
    expect_store(half_installed.store, PAGE, 3 * PAGE, OLD);
    free(bytes);
    end_mapped(&half_installed);
}
