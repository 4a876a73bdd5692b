/* How faults are served, and what happens when they cannot be. */
#include "mapping/mapped.h"

#include <signal.h>

static int64_t try_load(void *address)
{
    return can_load(address);
}

TEST(a_failed_read_raises_sigbus_in_the_faulting_thread)
{
    require_true_faults();
    struct mapped mapped = map_store(LEAST_BUDGET, 64 * PAGE);
    uint8_t *bad = mapped.bytes + 20 * PAGE;
    struct quire_span span;
    struct task loader;

    store_aim(mapped.store, STORE_READ, 20 * PAGE, PAGE);
    mapped.store->tap[STORE_READ].error = EIO;
    task_start(&loader, try_load, bad + 7);
    expect_equal(task_finish(&loader), false);
    expect(!touch_copy(bad + 7, "x", 1));
    expect_at_most((uintptr_t)touch_failed_at() - (uintptr_t)bad, 7);
    expect_equal(quire_pin(mapped.object, 20 * PAGE, 1, 0, &span), -EIO);

    /* Its neighbours are readable, even by a stream whose read-ahead covers the bad page. */
    expect_mapped(mapped, 0, 20 * PAGE, OLD);
    expect_mapped(mapped, 21 * PAGE, 43 * PAGE, OLD);

    mapped.store->tap[STORE_READ].error = 0;
    await(can_load(bad));
    expect_mapped(mapped, 20 * PAGE, PAGE, OLD);
    expect_equal(counter(mapped.cache, "dirty_pages"), 0);
    end_mapped(&mapped);
}

TEST(other_calls_work_on_a_page_that_raised_sigbus)
{
    require_true_faults();
    struct mapped mapped = map_store(LEAST_BUDGET, 64 * PAGE);
    struct quire_span span;

    mapped.store->tap[STORE_READ].error = EIO;
    for (uint64_t page = 0; page < 30; page += 10)
        expect(!can_load(mapped.bytes + page * PAGE));
    mapped.store->tap[STORE_READ].error = 0;
    expect_object(mapped.object, 0, PAGE, OLD);
    object_write(mapped.object, 10 * PAGE, PAGE, NEW);
    expect_ok(quire_pin(mapped.object, 20 * PAGE, PAGE, 0, &span));
    expect_pattern(span.data, PAGE, 20 * PAGE, OLD);
    quire_unpin(&span);
    expect_mapped(mapped, 10 * PAGE, PAGE, NEW);
    end_mapped(&mapped);
}

static int reject_second_page(void *context, uint64_t offset, const void *page, size_t length)
{
    (void)context;
    expect_pattern(page, length, offset, OLD);
    return offset == PAGE ? -EBADMSG : 0;
}

TEST(a_page_that_fails_its_check_is_never_seen)
{
    require_true_faults();
    struct quire_object_options options = window_options(QUIRE_TO_END);

    require_mappings();
    struct mapped mapped = {.cache = make_cache(LEAST_BUDGET, NULL), .store = store_new(4 * PAGE, OLD)};
    options.after_read = reject_second_page;
    mapped.object = store_open(mapped.store, mapped.cache, &options);
    mapped.bytes = try_map(mapped.object, 0);
    expect_mapped(mapped, 0, PAGE, OLD);
    expect(!can_load(mapped.bytes + PAGE));
    expect_mapped(mapped, 2 * PAGE, 2 * PAGE, OLD);
    end_mapped(&mapped);
}

TEST(a_store_with_no_swap_left_raises_sigbus_and_loses_nothing)
{
    require_true_faults();
    struct mapped mapped = map_anonymous(LEAST_BUDGET, 4 * LEAST_BUDGET);
    uint8_t *page = test_alloc(PAGE);
    uint64_t stored = 0;

    expect_ok(quire_set(mapped.cache, "swap_limit", "0"));
    for (;; stored += PAGE) {
        expect_at_most(stored, LEAST_BUDGET);
        pattern_fill(page, PAGE, stored, NEW);
        if (!touch_copy(mapped.bytes + stored, page, PAGE))
            break;
    }
    expect_at_least(stored, LEAST_BUDGET / 4);
    expect_mapped(mapped, 0, stored, NEW);
    expect_ok(quire_set(mapped.cache, "swap_limit", "none"));
    await(touch_copy(mapped.bytes + stored, page, PAGE));
    expect_mapped(mapped, 0, stored + PAGE, NEW);
    free(page);
    end_mapped(&mapped);
}

TEST(slow_pages_hold_up_no_other_page)
{
    enum { SLOW = 6 };
    struct mapped mapped = map_store(LEAST_BUDGET, 256 * PAGE);
    struct task slow[SLOW];
    struct task same;

    store_aim(mapped.store, STORE_READ, 0, 128 * PAGE);
    mapped.store->tap[STORE_READ].held = true;
    for (uint64_t i = 0; i < SLOW; i++) {
        task_start(&slow[i], try_load, mapped.bytes + (100 - 10 * i) * PAGE);
        await(mapped.store->tap[STORE_READ].waiting == i + 1);
    }
    task_start(&same, try_load, mapped.bytes + 100 * PAGE + 1);
    expect_mapped(mapped, 200 * PAGE, PAGE, OLD);
    fill_mapped(mapped, 220 * PAGE, PAGE, NEW);
    expect(!slow[0].done && !same.done);
    mapped.store->tap[STORE_READ].held = false;
    for (size_t i = 0; i < SLOW; i++)
        expect_equal(task_finish(&slow[i]), true);
    expect_equal(task_finish(&same), true);
    expect_equal(mapped.store->tap[STORE_READ].calls, SLOW + 2);
    end_mapped(&mapped);
}

TEST(a_crowd_on_one_slow_page_holds_up_no_other_page)
{
    enum { CROWD = 64 }; /* more than there are fault threads */
    struct mapped mapped = map_store(LEAST_BUDGET, 256 * PAGE);
    struct task crowd[CROWD];

    store_aim(mapped.store, STORE_READ, 0, PAGE);
    mapped.store->tap[STORE_READ].held = true;
    for (size_t i = 0; i < CROWD; i++)
        task_start(&crowd[i], try_load, mapped.bytes + i);
    await(counter(mapped.cache, "map_faults") >= CROWD);
    expect_mapped(mapped, 200 * PAGE, PAGE, OLD);
    mapped.store->tap[STORE_READ].held = false;
    for (size_t i = 0; i < CROWD; i++)
        expect_equal(task_finish(&crowd[i]), true);
    end_mapped(&mapped);
}

TEST(mappings_share_their_threads)
{
    enum { MAPPINGS = 200 };
    struct mapped mapped = map_anonymous(16 * MIB, PAGE);
    size_t before = each_entry("/proc/self/task", NULL, NULL);
    quire_object *objects[MAPPINGS];

    for (uint64_t i = 0; i < MAPPINGS; i++) {
        objects[i] = open_anonymous_window(mapped.cache, PAGE);
        pattern_fill(try_map(objects[i], QUIRE_WRITE), PAGE, 0, NEW + i);
    }
    expect_at_most(each_entry("/proc/self/task", NULL, NULL), before + MAPPINGS / 10);
    for (uint64_t i = 0; i < MAPPINGS; i++) {
        expect_object(objects[i], 0, PAGE, NEW + i);
        expect_ok(quire_unmap(objects[i]));
        expect_ok(quire_close(objects[i]));
    }
    end_mapped(&mapped);
}

TEST(sequential_faults_install_whole_runs)
{
    const uint64_t pages = 2048;
    struct mapped mapped = map_store(2 * pages * PAGE, pages * PAGE);

    expect_mapped(mapped, 0, pages * PAGE, OLD);
    expect_at_most(counter(mapped.cache, "map_faults"), pages / 8);
    expect_at_most(mapped.store->tap[STORE_READ].calls, pages / 8);
    expect_equal(mapped.store->tap[STORE_READ].bytes, pages * PAGE);
    end_mapped(&mapped);
}

TEST(random_faults_fetch_one_page)
{
    const uint64_t pages = 4096;
    const uint64_t touches = 400;
    struct mapped mapped = map_store(pages * PAGE, pages * PAGE);
    struct rng rng = rng_start(0);

    for (uint64_t i = 0; i < touches; i++) {
        uint64_t offset = rng_below(&rng, pages) * PAGE;

        expect_mapped(mapped, offset, 8, OLD);
    }
    expect_at_most(mapped.store->tap[STORE_READ].bytes, touches * PAGE * 105 / 100);
    end_mapped(&mapped);
}

static atomic_int signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

TEST(the_hosts_signal_handlers_are_left_alone)
{
    if (maps_by_signal())
        skip_because("faults=signal asks for a handler");
    static const int numbers[] = {SIGBUS, SIGSEGV, SIGUSR1};
    struct sigaction ours = {.sa_handler = count_signal};
    struct sigaction saved[COUNT_OF(numbers)];
    struct task loader;

    require_mappings();
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        expect_ok(sigaction(numbers[i], &ours, &saved[i]));
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct mapped mapped = {.cache = make_cache(LEAST_BUDGET, NULL), .store = store_new(8 * PAGE, OLD)};
    mapped.object = store_open(mapped.store, mapped.cache, &options);
    mapped.bytes = try_map(mapped.object, 0);

    /* A signal interrupts a thread that waits in a fault, and the load then goes on. */
    mapped.store->tap[STORE_READ].held = true;
    task_start(&loader, try_load, mapped.bytes + 4 * PAGE);
    await(mapped.store->tap[STORE_READ].waiting == 1);
    expect_ok(pthread_kill(loader.thread, SIGUSR1));
    if (!instrumentation()) /* ThreadSanitizer defers it */
        await(signals_seen == 1);
    mapped.store->tap[STORE_READ].held = false;
    expect_equal(task_finish(&loader), true);
    expect_mapped(mapped, 0, 8 * PAGE, OLD);
    expect_equal(signals_seen, 1);

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction found;

        expect_ok(sigaction(numbers[i], &saved[i], &found));
        expect(found.sa_handler == count_signal);
    }
    end_mapped(&mapped);
}
