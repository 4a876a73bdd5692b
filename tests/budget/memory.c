/* What the process really holds as the budget moves and as memory lies unused. Each test runs in a child. */
#include "support/inside.h"
#include "support/store.h"

#include <sys/resource.h>

#define SLACK (4 * MIB)

static void measure(void (*body)(void *argument), const char *settings)
{
    require_plain_process();
    run_in_child(body, (void *)settings);
}

static void shrink_and_refill(void *settings)
{
    struct store *store = store_new_computed(4 * GIB, 1);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(512 * MIB, settings);
    quire_object *object = store_open(store, cache, NULL);

    expect_object(object, 0, 640 * MIB, 1);
    expect_at_least(footprint_start() - before, 500 * MIB);
    expect_ok(quire_set(cache, "budget", "8M"));
    expect_at_most(footprint_start() - before, 8 * MIB + SLACK);
    expect_object(object, GIB, 64 * MIB, 1);
    expect_at_most(footprint_peak() - before, 8 * MIB + SLACK);

    expect_ok(quire_set(cache, "budget", "100M"));
    expect_object(object, 2 * GIB, 300 * MIB, 1);
    expect_at_least(footprint_peak() - before, 95 * MIB);
    expect_at_most(footprint_peak() - before, 100 * MIB + SLACK);
    end_both(cache, object);
}

TEST(shrinking_returns_pages_and_bookkeeping_and_the_new_budget_is_hard)
{
    measure(shrink_and_refill, NULL);
}

TEST(so_it_is_with_large_pages_and_a_far_max_budget)
{
    measure(shrink_and_refill, "page_size=64k,max_budget=1T");
}

static void fill_small_cache(void *settings)
{
    struct store *store = store_new_computed(GIB, 1);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(16 * MIB, settings);
    quire_object *object = store_open(store, cache, NULL);

    expect_object(object, 0, 64 * MIB, 1);
    expect_at_most(footprint_peak() - before, 16 * MIB + SLACK);
    end_both(cache, object);
}

TEST(max_budget_costs_no_memory)
{
    measure(fill_small_cache, "max_budget=1T");
}

static void grow_under_a_limit_on_data(void *settings)
{
    rlim_t most = proc_number("/proc/self/status", "VmData", 10) * KIB + 256 * MIB;

    expect_ok(setrlimit(RLIMIT_DATA, &(struct rlimit){most, most}));
    quire_cache *cache = make_cache(8 * MIB, settings);
    expect_ok(quire_set(cache, "budget", "64M"));
    expect_error(quire_set(cache, "budget", "1G"), ENOMEM, "ulimit -d");
    expect_equal(counter(cache, "budget_now"), 64 * MIB);
    end_cache(cache);
}

TEST(max_budget_is_no_data_until_the_budget_grows_into_it)
{
    measure(grow_under_a_limit_on_data, "max_budget=64G");
}

static void shrink_round_pins(void *settings)
{
    struct store *store = store_new_computed(GIB, 1);
    struct quire_span spans[100];
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(256 * MIB, settings);
    quire_object *object = store_open(store, cache, NULL);

    expect_object(object, 0, 240 * MIB, 1);
    for (uint64_t i = 0; i < COUNT_OF(spans); i++)
        spans[i] = pin_whole(object, (i * 600 + 7) * 4 * KIB, 1, 0);
    expect_ok(quire_set(cache, "budget", "16M"));
    footprint_start();
    expect_object(object, 256 * MIB, 64 * MIB, 1);
    for (uint64_t i = 0; i < COUNT_OF(spans); i++)
        quire_unpin(&spans[i]);
    expect_object(object, 512 * MIB, 64 * MIB, 1);
    expect_at_most(footprint_peak() - before, 16 * MIB + SLACK);
    end_both(cache, object);
}

TEST(scattered_pins_are_paid_for)
{
    measure(shrink_round_pins, NULL);
}

static void close_and_wait(void *settings)
{
    struct store *store = store_new_computed(GIB, 1);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(256 * MIB, settings);

    for (int round = 0; round < 2; round++) {
        quire_object *object = store_open(store, cache, NULL);
        quire_object *memory = NULL;

        expect_ok(quire_open_anonymous(cache, 32 * MIB, NULL, &memory));
        for (uint64_t at = 0; at < 32 * MIB; at += PAGE)
            object_write(memory, at, 8, 2);
        expect_object(object, 0, 300 * MIB, 1);
        expect_at_least(footprint_start() - before, 240 * MIB);
        expect_ok(quire_close(memory));
        expect_ok(quire_close(object));
        await(footprint_start() - before <= SLACK);
        check_cache(cache);
    }
    end_cache(cache);
}

TEST(memory_goes_back_after_the_last_close)
{
    measure(close_and_wait, "release_after=50ms");
}

static void close_one_of_two(void *settings)
{
    struct store *stores[] = {store_new_computed(GIB, 1), store_new_computed(GIB, 1)};
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(128 * MIB, settings);
    quire_object *kept = store_open(stores[0], cache, NULL);
    quire_object *closed = store_open(stores[1], cache, NULL);

    for (uint64_t at = 0; at < 56 * MIB; at += PAGE) {
        expect_object(kept, at, 8, 1);
        expect_object(closed, at, 8, 1);
    }
    expect_ok(quire_close(closed));
    await(is_left_alone(kept));
    expect_at_least(footprint_start() - before, 112 * MIB);
    expect_ok(quire_set(cache, "release_after", "50ms"));
    await(footprint_start() - before <= 60 * MIB + SLACK);
    await(is_left_alone(kept));

    uint64_t misses = counter(cache, "misses");
    expect_object(kept, 0, 56 * MIB, 1);
    expect_equal(counter(cache, "misses"), misses);
    end_both(cache, kept);
}

TEST(free_frames_between_used_ones_go_back_and_then_the_daemon_sleeps)
{
    measure(close_one_of_two, "release_after=off,read_ahead=0");
}

static void grow_and_fill(void *cache)
{
    quire_object *memory = NULL;

    expect_ok(quire_set(cache, "budget", "64M"));
    expect_ok(quire_open_anonymous(cache, 56 * MIB, NULL, &memory));
    object_write(memory, 0, 56 * MIB, 2);
    expect_ok(quire_set(cache, "budget", "8M"));
    expect_object(memory, 0, 56 * MIB, 2);
}

TEST(a_forked_child_has_all_of_an_arena_that_was_trimmed_later)
{
    require_plain_process();
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(64 * MIB, "fork=copy");
    quire_object *object = store_open(store, cache, NULL);

    expect_object(object, 0, 60 * MIB, 1);
    struct quire_span span = pin_whole(object, 56 * MIB, 1, 0);
    expect_ok(quire_set(cache, "budget", "16M"));
    uint64_t kept = counter(cache, "bookkeeping_pages");
    quire_unpin(&span);
    expect_ok(quire_close(object));
    await(quire_set(cache, "release_after", "10ms") == 0 && counter(cache, "bookkeeping_pages") == 0);
    expect_at_least(kept, 1);
    run_in_child(grow_and_fill, cache);
    end_cache(cache);
    store_free(store);
}
