/* The budget moves under pages of every kind, and none is lost. memory.c measures what the process holds. */
#include "mapping/touch.h"
#include "support/store.h"

#include <inttypes.h>

static int set_budget(quire_cache *cache, uint64_t budget)
{
    char text[32];

    snprintf(text, sizeof text, "%" PRIu64, budget);
    return quire_set(cache, "budget", text);
}

static uint64_t frames_of_new(uint64_t budget)
{
    quire_cache *cache = make_cache(budget, NULL);
    uint64_t frames = counter(cache, "frames");

    end_cache(cache);
    return frames;
}

static void expect_budget(quire_cache *cache, uint64_t budget)
{
    uint64_t frames = frames_of_new(budget);

    expect_equal(counter(cache, "budget"), budget);
    expect_equal(counter(cache, "budget_now"), budget);
    expect_at_most(counter(cache, "frames"), frames);
    expect_at_least(counter(cache, "frames"), frames - frames / 500 - 1);
    expect_at_most(counter(cache, "resident_pages"), frames);
    check_cache(cache);
}

static void touch_pages(quire_object *object, uint64_t offset, uint64_t length)
{
    for (uint64_t at = offset; at < offset + length; at += PAGE)
        expect_object(object, at, 64, 1);
}

TEST(bad_budgets_are_named_and_change_nothing)
{
    quire_cache *cache = make_cache(8 * MIB, "max_budget=16M");

    expect_error(quire_set(cache, "budget", "17M"), EINVAL, "past max_budget");
    expect_error(quire_set(cache, "budget", "1M"), EINVAL, "is not between");
    expect_error(quire_set(cache, "budget", "0"), EINVAL, "is not between");
    expect_error(quire_set(cache, "budget", "half"), EINVAL, "bad value \"half\" for budget");
    expect_error(quire_set(cache, "max_budget", "1G"), EINVAL, "only be set at creation");
    expect_error(quire_set(cache, "release_after", "soon"), EINVAL, "release_after");
    expect_error(quire_set(cache, "name", "two\nlines"), EINVAL, "control characters");
    expect_budget(cache, 8 * MIB);
    end_cache(cache);
    expect_error(quire_create(8 * MIB, "max_budget=4M", &cache), EINVAL, "past max_budget");
    expect_error(quire_create(8 * MIB, "max_budget=2T", &cache), EINVAL, "max_budget of");
}

TEST(the_first_budget_is_the_most_unless_it_is_said)
{
    quire_cache *cache = make_cache(64 * MIB, "budget=16M");

    expect_budget(cache, 16 * MIB);
    expect_ok(set_budget(cache, 8 * MIB));
    expect_ok(set_budget(cache, 16 * MIB));
    expect_error(set_budget(cache, 16 * MIB + 1), EINVAL, "max_budget");
    end_cache(cache);
}

TEST(a_larger_budget_holds_more)
{
    struct store *store = store_new_computed(48 * MIB, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, "max_budget=1G,read_ahead=0");
    quire_object *object = store_open(store, cache, NULL);

    touch_pages(object, 0, 48 * MIB);
    expect_ok(set_budget(cache, 64 * MIB));
    expect_budget(cache, 64 * MIB);
    touch_pages(object, 0, 48 * MIB);

    uint64_t misses = counter(cache, "misses");
    touch_pages(object, 0, 48 * MIB);
    expect_equal(counter(cache, "misses"), misses);
    end_both(cache, object);
    store_free(store);
}

/* The hot pages come in last, so they lie at the end of the arena. */
TEST(shrinking_keeps_the_hot_pages_wherever_they_lie)
{
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(64 * MIB, "read_ahead=0");
    quire_object *object = store_open(store, cache, NULL);

    touch_pages(object, 0, 44 * MIB);
    for (uint64_t round = 0; round < 5; round++) {
        touch_pages(object, 100 * MIB, 8 * MIB);
        touch_pages(object, 44 * MIB + round * MIB, MIB);
    }
    expect_ok(set_budget(cache, 16 * MIB));
    expect_budget(cache, 16 * MIB);
    expect_at_least(counter(cache, "resident_pages"), counter(cache, "frames") * 9 / 10);

    uint64_t misses = counter(cache, "misses");
    touch_pages(object, 100 * MIB, 8 * MIB);
    expect_at_most(counter(cache, "misses") - misses, 8 * MIB / PAGE / 100);
    end_both(cache, object);
    store_free(store);
}

TEST(dirty_pages_are_written_or_moved_and_none_is_lost)
{
    const char *path = scratch_file("data", 0, 0);
    quire_cache *cache = make_cache(64 * MIB, "dirty_age=off");
    quire_object *file = open_file(cache, path, O_RDWR, 0);
    quire_object *memory = NULL;

    expect_ok(quire_open_anonymous(cache, 32 * MIB, NULL, &memory));
    object_write(memory, 0, 32 * MIB, 2);
    object_write(file, 0, 20 * MIB, 3);
    expect_ok(set_budget(cache, LEAST_BUDGET));
    expect_budget(cache, LEAST_BUDGET);
    expect_object(memory, 0, 32 * MIB, 2);
    expect_object(file, 0, 20 * MIB, 3);
    expect_ok(quire_close(memory));
    end_both(cache, file);
    expect_file(path, 0, 20 * MIB, 3);
}

TEST(pinned_pages_stay_where_they_are)
{
    enum { PINS = 24 };
    struct store *store = store_new(60 * MIB, 1);
    quire_cache *cache = make_cache(64 * MIB, NULL);
    quire_object *object = store_open(store, cache, NULL);
    struct quire_span spans[PINS];

    expect_object(object, 0, 60 * MIB, 1);
    for (uint64_t i = 0; i < PINS; i++)
        spans[i] = pin_whole(object, i * 5 * MIB / 2, PAGE, i % 2 ? QUIRE_WRITE : 0);
    for (uint64_t budget = 8 * MIB; budget <= 32 * MIB; budget *= 2) {
        expect_ok(set_budget(cache, budget));
        expect_budget(cache, budget);
        expect_object(object, 0, 60 * MIB, 1);
        for (uint64_t i = 0; i < PINS; i++)
            expect_pattern(spans[i].data, PAGE, i * 5 * MIB / 2, 1);
    }
    expect_ok(set_budget(cache, 8 * MIB));
    for (uint64_t i = 0; i < PINS; i++) {
        if (i % 2)
            pattern_fill(spans[i].data, PAGE, i * 5 * MIB / 2, 2);
        quire_unpin(&spans[i]);
    }
    end_both(cache, object);
    for (uint64_t i = 0; i < PINS; i++)
        expect_store(store, i * 5 * MIB / 2, PAGE, 1 + i % 2);
    store_free(store);
}

TEST(too_many_pins_are_ebusy_and_evict_nothing)
{
    struct store *store = store_new_computed(24 * MIB, 1);
    struct quire_object_options options = window_options(QUIRE_TO_END);
    quire_cache *cache = make_cache(32 * MIB, NULL);
    quire_object *object = store_open(store, cache, &options);
    struct quire_span span = pin_whole(object, 0, 12 * MIB, 0);

    expect_object(object, 0, 24 * MIB, 1);
    expect_error(set_budget(cache, 8 * MIB), EBUSY, "are pinned");
    expect_budget(cache, 32 * MIB);
    expect_equal(counter(cache, "evictions"), 0);
    expect_ok(set_budget(cache, 16 * MIB));
    expect_pattern(span.data, 12 * MIB, 0, 1);
    quire_unpin(&span);
    expect_ok(set_budget(cache, 8 * MIB));
    expect_error(quire_pin(object, 0, 12 * MIB, 0, &span), ENOBUFS, "pin_limit");
    end_both(cache, object);
    store_free(store);
}

TEST(pages_that_cannot_be_written_are_ebusy_and_stay)
{
    struct store *store = store_new(12 * MIB, 1);
    quire_cache *cache = make_cache(32 * MIB, "dirty_limit=90%");
    quire_object *object = store_open(store, cache, NULL);

    store->tap[STORE_WRITE].error = EIO;
    object_write(object, 0, 12 * MIB, 2);
    expect_error(set_budget(cache, 8 * MIB), EBUSY, strerror(EIO));
    expect_budget(cache, 32 * MIB);
    expect_object(object, 0, 12 * MIB, 2);
    store->tap[STORE_WRITE].error = 0;
    expect_ok(set_budget(cache, 8 * MIB));
    end_both(cache, object);
    expect_store(store, 0, 12 * MIB, 2);
    store_free(store);
}

TEST(memory_with_no_swap_is_ebusy_and_stays)
{
    quire_cache *cache = make_cache(32 * MIB, "swap_limit=0");
    quire_object *memory = NULL;

    expect_ok(quire_open_anonymous(cache, 32 * MIB, NULL, &memory));
    object_write(memory, 0, 12 * MIB, 2);
    expect_error(set_budget(cache, 8 * MIB), EBUSY, "swap");
    expect_error(set_budget(cache, 12 * MIB + MIB / 2), EBUSY, "swap");
    expect_budget(cache, 32 * MIB);
    expect_ok(set_budget(cache, 16 * MIB));
    expect_object(memory, 0, 12 * MIB, 2);
    end_both(cache, memory);
}

TEST(a_mapping_keeps_its_bytes_and_its_dirty_pages)
{
    const char *path = scratch_file("data", 48 * MIB, 1);
    quire_cache *cache = make_cache(64 * MIB, "faults=signal");
    quire_object *object = open_file(cache, path, O_RDWR, QUIRE_TO_END);
    void *bytes = NULL;

    expect_ok(quire_map(object, QUIRE_WRITE, &bytes));
    for (uint64_t tag = 2; tag < 6; tag++) {
        expect_pattern(bytes, 48 * MIB, 0, tag - 1);
        mapped_stores_begin();
        pattern_fill(bytes, 48 * MIB, 0, tag);
        mapped_stores_end();
        expect_ok(set_budget(cache, tag % 2 ? 64 * MIB : 12 * MIB));
        check_cache(cache);
    }
    expect_ok(quire_unmap(object));
    end_both(cache, object);
    expect_file(path, 0, 48 * MIB, 5);
}

TEST(the_index_of_a_sparse_object_shrinks_too)
{
    struct store *store = store_new_computed(TIB, 1);
    quire_cache *cache = make_cache(128 * MIB, NULL);
    quire_object *object = store_open(store, cache, NULL);
    struct rng rng = rng_start(0);

    for (uint64_t i = 0; i < 128 * MIB / PAGE; i++)
        expect_object(object, rng_below(&rng, TIB / PAGE) * PAGE, 8, 1);
    expect_ok(set_budget(cache, LEAST_BUDGET));
    expect_budget(cache, LEAST_BUDGET);
    expect_at_least(counter(cache, "resident_pages"), counter(cache, "frames") / 2);
    end_both(cache, object);
    store_free(store);
}

struct load {
    quire_object *object;
    uint64_t first;
    atomic_bool *stop;
    _Atomic uint64_t steps;
    struct task task;
};

enum { LOAD_PAGES = 256 };

/* Its pages are hot, so they are moved and not evicted. */
static int64_t rewrite_and_check(void *argument)
{
    struct load *load = argument;
    struct rng rng = rng_start(load->first);
    uint64_t tags[LOAD_PAGES] = {0};

    for (; !*load->stop; load->steps++) {
        uint64_t page = rng_below(&rng, LOAD_PAGES);
        uint64_t offset = (load->first + page) * PAGE;
        struct quire_span span = pin_whole(load->object, offset, 64, 0);

        expect_pattern(span.data, 64, offset, tags[page]);
        quire_unpin(&span);
        object_write(load->object, offset, 64, ++tags[page]);
        expect_object(load->object, offset, 64, tags[page]);
    }
    return 0;
}

TEST(hits_and_writes_go_on_while_their_pages_move)
{
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(32 * MIB, NULL);
    quire_object *filler = store_open(store, cache, NULL);
    quire_object *memory = NULL;
    atomic_bool stop = false;
    struct load loads[2];

    expect_ok(quire_open_anonymous(cache, GIB, NULL, &memory));
    for (uint64_t round = 0; round < 6; round++) {
        expect_ok(set_budget(cache, 32 * MIB));
        expect_object(filler, round * 32 * MIB, 24 * MIB, 1);
        stop = false;
        for (uint64_t i = 0; i < COUNT_OF(loads); i++) {
            loads[i] = (struct load){.object = memory, .first = (2 * round + i) * LOAD_PAGES, .stop = &stop};
            task_start(&loads[i].task, rewrite_and_check, &loads[i]);
        }
        await(loads[0].steps > 4 * LOAD_PAGES && loads[1].steps > 4 * LOAD_PAGES);
        expect_ok(set_budget(cache, 8 * MIB));
        stop = true;
        expect_ok(task_finish(&loads[0].task) | task_finish(&loads[1].task));
        check_cache(cache);
    }
    expect_ok(quire_close(filler));
    end_both(cache, memory);
    store_free(store);
}

TEST(a_stalled_store_does_not_hold_up_a_shrink_that_needs_only_clean_pages)
{
    struct store *stalled = store_new(16 * MIB, 1);
    struct store *clean = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(64 * MIB, NULL);
    quire_object *writer = store_open(stalled, cache, NULL);
    quire_object *reader = store_open(clean, cache, NULL);

    stalled->tap[STORE_WRITE].held = true;
    object_write(writer, 0, 12 * MIB, 2);
    expect_object(reader, 0, 128 * MIB, 1);
    expect_ok(set_budget(cache, 32 * MIB));
    stalled->tap[STORE_WRITE].held = false;
    expect_ok(quire_close(reader));
    end_both(cache, writer);
    expect_store(stalled, 0, 12 * MIB, 2);
    store_free(stalled);
    store_free(clean);
}

static void blames_bookkeeping(const char *settings, bool pins)
{
    enum { OBJECTS = 8000 };
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(128 * MIB, settings);
    quire_object *object = store_open(store, cache, NULL);
    quire_object **others = test_alloc(OBJECTS * sizeof(quire_object *));
    struct quire_span span = pin_whole(object, 0, 1, 0);
    size_t count = 0;

    if (!pins)
        quire_unpin(&span);
    while (counter(cache, "bookkeeping_pages") < LEAST_BUDGET / PAGE) {
        expect_at_most(count, OBJECTS - 1);
        expect_ok(quire_open_anonymous(cache, MIB, NULL, &others[count++]));
    }
    expect_error(set_budget(cache, LEAST_BUDGET), EBUSY, "bookkeeping");
    expect_budget(cache, 128 * MIB);
    while (count)
        expect_ok(quire_close(others[--count]));
    expect_ok(set_budget(cache, LEAST_BUDGET));
    if (pins)
        quire_unpin(&span);
    free(others);
    end_both(cache, object);
    store_free(store);
}

TEST(bookkeeping_that_stops_a_shrink_is_named_and_not_a_pin_or_swap)
{
    blames_bookkeeping(NULL, true);
    blames_bookkeeping("swap_limit=0", true);
    blames_bookkeeping("swap_limit=0", false);
}

TEST(scattered_pins_cost_nothing_once_they_have_ended)
{
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(128 * MIB, "release_after=off");
    quire_object *object = store_open(store, cache, NULL);
    struct quire_span spans[50];

    /* Each is pinned as it comes in. One that had left would come back beside the others. */
    expect_object(object, 0, 20 * MIB, 1);
    for (uint64_t i = 0; i < COUNT_OF(spans); i++) {
        expect_object(object, (20 + 2 * i) * MIB, 2 * MIB, 1);
        spans[i] = pin_whole(object, (20 + 2 * i) * MIB, 1, 0);
    }
    expect_error(set_budget(cache, LEAST_BUDGET), EBUSY, "scattered");
    expect_budget(cache, 128 * MIB);
    expect_ok(set_budget(cache, 16 * MIB));
    expect_at_least(counter(cache, "bookkeeping_pages"), MIB / PAGE);
    for (uint64_t i = 0; i < COUNT_OF(spans); i++)
        quire_unpin(&spans[i]);
    for (uint64_t at = 0, start = now_ms(); counter(cache, "bookkeeping_pages") > MIB / 4 / PAGE; at += MIB) {
        for (uint64_t i = 0; i < COUNT_OF(spans); i++)
            touch_pages(object, (20 + 2 * i) * MIB, PAGE);
        touch_pages(object, 200 * MIB + at % (64 * MIB), MIB);
        expect_at_most(now_ms() - start, PATIENCE_MS);
    }
    end_both(cache, object);
    store_free(store);
}
