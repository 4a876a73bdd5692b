/* Pins of any length. None of this needs userfaultfd. */
#include "mapping/mapped.h"

#include <sys/mman.h>

static quire_object *open_window(struct store *store, quire_cache *cache)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);

    return store_open(store, cache, &options);
}

static void expect_pin(quire_object *object, uint64_t offset, size_t length, uint64_t tag)
{
    struct quire_span span;

    expect_ok(quire_pin(object, offset, length, 0, &span));
    expect_equal(span.length, length);
    expect_equal((uintptr_t)span.data % PAGE, offset % PAGE);
    expect_pattern(span.data, length, offset, tag);
    quire_unpin(&span);
}

TEST(pin_is_one_span_at_any_length_and_alignment)
{
    const uint64_t size = 20 * MIB + 123;
    const uint64_t lengths[] = {1, PAGE, PAGE + 1, 3 * PAGE - 1, MIB + 7, 5 * MIB};
    quire_cache *cache = make_cache(16 * MIB, NULL);
    quire_object *object = open_file(cache, scratch_file("data", size, OLD), O_RDONLY, QUIRE_TO_END);

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        expect_pin(object, 0, lengths[i], OLD);
        expect_pin(object, 8 * MIB - 1, lengths[i], OLD);
        expect_pin(object, size - lengths[i], lengths[i], OLD);
    }
    expect_equal(counter(cache, "pinned_pages"), 0);
    end_both(cache, object);
}

TEST(pins_of_one_object_lie_at_their_offsets_and_stay_under_pressure)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct store *store = store_new(4 * LEAST_BUDGET, OLD);
    quire_object *object = open_window(store, cache);
    struct quire_span low;
    struct quire_span high;

    expect_ok(quire_pin(object, 100, 4 * PAGE, 0, &low));
    expect_ok(quire_pin(object, 2 * PAGE, 4 * PAGE, QUIRE_WRITE, &high));
    expect_equal((char *)high.data - (char *)low.data, 2 * PAGE - 100);
    pattern_fill(high.data, high.length, 2 * PAGE, NEW);
    expect_object(object, 6 * PAGE, store->size - 6 * PAGE, OLD);
    expect_ok(quire_advise(object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    expect_pattern(low.data, 2 * PAGE - 100, 100, OLD);
    expect_pattern(high.data, high.length, 2 * PAGE, NEW);
    quire_unpin(&low);
    quire_unpin(&high);
    end_both(cache, object);
    expect_store(store, 2 * PAGE, 4 * PAGE, NEW);
    store_free(store);
}

static int64_t pin_eight_mib(void *object)
{
    expect_pin(object, 0, 8 * MIB, OLD);
    return 0;
}

TEST(a_pins_misses_are_read_in_parallel)
{
    quire_cache *cache = make_cache(32 * MIB, NULL);
    struct store *store = store_new(8 * MIB, OLD);
    quire_object *object = open_window(store, cache);
    struct task pinner;

    /* A cached page in the middle, so that one read cannot serve. */
    expect_object(object, 4 * MIB, 1, OLD);
    store->tap[STORE_READ].held = true;
    task_start(&pinner, pin_eight_mib, object);
    await(store->tap[STORE_READ].waiting >= 2);
    store->tap[STORE_READ].held = false;
    task_finish(&pinner);
    end_both(cache, object);
    store_free(store);
}

TEST(a_failed_pin_is_an_error_code_and_holds_nothing)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct store *store = store_new(2 * LEAST_BUDGET, OLD);
    quire_object *object = open_window(store, cache);
    struct quire_span span;

    store_aim(store, STORE_READ, 9 * PAGE, 1);
    store->tap[STORE_READ].error = EIO;
    expect_equal(quire_pin(object, 0, 16 * PAGE, QUIRE_WRITE, &span), -EIO);
    expect(!span.data && span.length == 0);
    expect_equal(quire_pin(object, 0, LEAST_BUDGET, 0, &span), -ENOBUFS);
    expect_equal(quire_pin(object, store->size - PAGE, PAGE + 1, 0, &span), -ERANGE);
    expect_equal(counter(cache, "pinned_pages"), 0);
    store->tap[STORE_READ].error = 0;
    expect_pin(object, 0, 16 * PAGE, OLD);
    end_both(cache, object);
    store_free(store);
}

TEST(a_failed_overwriting_pin_leaves_the_old_bytes)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct store *store = store_new(16 * PAGE, OLD);
    quire_object *object = open_window(store, cache);
    struct quire_span span;

    /* Only the last, partly covered page is read. */
    store->tap[STORE_READ].error = EIO;
    expect_equal(quire_pin(object, 0, 8 * PAGE + 1, QUIRE_WRITE | QUIRE_OVERWRITE, &span), -EIO);
    store->tap[STORE_READ].error = 0;
    expect_object(object, 0, store->size, OLD);
    end_both(cache, object);
    expect_store(store, 0, store->size, OLD);
    store_free(store);
}

TEST(nowait_pin_starts_the_reads_of_its_whole_range)
{
    quire_cache *cache = make_cache(16 * MIB, NULL);
    struct store *store = store_new(2 * MIB, OLD);
    quire_object *object = open_window(store, cache);
    struct quire_span span;

    store->tap[STORE_READ].held = true;
    expect_equal(quire_pin(object, 0, MIB, QUIRE_NOWAIT, &span), -EAGAIN);
    expect_equal(counter(cache, "pinned_pages"), 0);
    store->tap[STORE_READ].held = false;
    await(store->tap[STORE_READ].bytes >= MIB);
    await(quire_pin(object, 0, MIB, QUIRE_NOWAIT, &span) == 0);
    expect_pattern(span.data, MIB, 0, OLD);
    quire_unpin(&span);
    end_both(cache, object);
    store_free(store);
}

TEST(an_object_outgrows_its_window)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 0, 0);
    quire_object *object = open_file(cache, path, O_RDWR, 4 * PAGE);
    struct quire_span span;

    object_write(object, 0, 2 * LEAST_BUDGET, NEW);
    expect_object(object, 0, 2 * LEAST_BUDGET, NEW);
    expect_pin(object, 0, 4 * PAGE, NEW);
    expect_equal(quire_pin(object, 3 * PAGE, PAGE + 1, 0, &span), -ERANGE);
    expect_pin(object, 4 * PAGE, PAGE, NEW);
    end_both(cache, object);
    expect_file(path, 0, 2 * LEAST_BUDGET, NEW);
}

TEST(memory_moves_between_the_pool_and_a_window_both_ways)
{
    const uint64_t budget = 32 * MIB;
    uint64_t before = instrumentation() ? 0 : footprint_start();
    quire_cache *cache = make_cache(budget, NULL);
    struct store *stores[] = {store_new_computed(budget / 4 * 3, OLD),
                              store_new_computed(budget / 4 * 3, NEW)};
    quire_object *objects[] = {store_open(stores[0], cache, NULL), open_window(stores[1], cache)};

    for (size_t turn = 0; turn < 4; turn++) {
        expect_store_gets_cached(stores[turn % 2], objects[turn % 2], objects[(turn + 1) % 2]);
        check_cache(cache);
    }
    if (!instrumentation())
        expect_at_most(footprint_peak() - before, budget + 4 * MIB);
    expect_ok(quire_close(objects[0]));
    end_both(cache, objects[1]);
    store_free(stores[0]);
    store_free(stores[1]);
}

/* Each pinned pool page may hold a whole huge page back from the windows. */
TEST(scattered_pool_pins_leave_room_for_a_window)
{
    enum { PINS = 32 };
    const uint64_t budget = 32 * MIB;
    quire_cache *cache = make_cache(budget, NULL);
    struct store *pooled = store_new_computed(budget, OLD);
    struct store *windowed = store_new_computed(budget, NEW);
    quire_object *in_pool = store_open(pooled, cache, NULL);
    quire_object *in_window = open_window(windowed, cache);
    struct quire_span spans[PINS];

    for (uint64_t i = 0; i < PINS; i++) {
        expect_object(in_pool, i * (budget / PINS), budget / PINS, OLD);
        expect_ok(quire_pin(in_pool, i * (budget / PINS), PAGE, 0, &spans[i]));
    }
    expect_pin(in_window, 0, budget / 2, NEW);
    for (uint64_t i = 0; i < PINS; i++) {
        expect_pattern(spans[i].data, PAGE, i * (budget / PINS), OLD);
        quire_unpin(&spans[i]);
    }
    expect_ok(quire_close(in_pool));
    end_both(cache, in_window);
    store_free(pooled);
    store_free(windowed);
}

TEST(scattered_pins_over_a_tebibyte_stay_within_the_budget)
{
    const uint64_t budget = 8 * MIB;

    require_plain_process();
    struct rng rng = rng_start(0);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(budget, NULL);
    struct store *store = store_new_computed(TIB, OLD);
    quire_object *object = open_window(store, cache);

    for (int i = 1; i <= 3072; i++) {
        expect_pin(object, rng_below(&rng, TIB - 64), 64, OLD);
        if (i % 128 == 0)
            expect_at_most(footprint_lap() - before, budget + 4 * MIB);
    }
    end_both(cache, object);
    store_free(store);
}

static void cycle_a_window_in_locked_memory(void *unused)
{
    (void)unused;
    require_plain_process();
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0 || geteuid() != 0)
        skip_because("this process may not lock any amount of memory");
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous_window(cache, 8 * LEAST_BUDGET);
    uint64_t before = footprint_start();

    object_write(object, 0, 8 * LEAST_BUDGET, NEW);
    expect_ok(quire_discard(object, 0, LEAST_BUDGET));
    expect_pin(object, 0, MIB, 0);
    expect_pin(object, LEAST_BUDGET, MIB, NEW);
    expect_at_most(footprint_peak() - before, LEAST_BUDGET + 4 * MIB);
    end_both(cache, object);
}

/* MADV_DONTNEED fails on locked memory. */
TEST(a_window_gives_memory_back_under_mlockall)
{
    run_in_child(cycle_a_window_in_locked_memory, NULL);
}
