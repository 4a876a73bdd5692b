/* Floors, ceilings and counters of groups. */
#include "support/inside.h"
#include "support/store.h"

#define BUDGET (32 * MIB)

struct tenant {
    quire_group *group;
    struct store *store;
    quire_object *object;
};

static struct tenant tenant_on(quire_cache *cache, const char *name, const char *settings,
                               struct store *store)
{
    struct quire_object_options options = window_options(0);

    if (name)
        expect_ok(quire_group_create(cache, name, settings, &options.group));
    return (struct tenant){options.group, store, store_open(store, cache, &options)};
}

static struct tenant reader(quire_cache *cache, const char *name, const char *settings)
{
    return tenant_on(cache, name, settings, store_new_computed(GIB, 1));
}

static void tenant_end(struct tenant tenant)
{
    expect_ok(quire_close(tenant.object));
    store_free(tenant.store);
    if (tenant.group)
        expect_ok(quire_group_destroy(tenant.group));
}

static uint64_t count(quire_group *group, const char *name)
{
    uint64_t value = 0;

    expect_ok(quire_group_counter(group, name, &value));
    return value;
}

static void touch(struct tenant tenant, uint64_t offset, uint64_t length)
{
    for (uint64_t at = offset; at < offset + length; at += PAGE)
        expect_object(tenant.object, at, 8, 1);
}

/* Random reads over more than the cache, which wear down whatever is not in use. */
static void churn(struct tenant tenant, uint64_t budgets)
{
    struct rng rng = rng_start(0);

    for (uint64_t i = 0; i < budgets * BUDGET / PAGE; i++)
        expect_object(tenant.object, rng_below(&rng, 2 * BUDGET / PAGE) * PAGE, 8, 1);
}

TEST(bad_arguments_are_named)
{
    quire_cache *cache = make_cache(BUDGET, NULL);
    quire_group *group = NULL;
    quire_group *other = NULL;
    uint64_t value = 0;

    expect_error(quire_group_create(cache, NULL, NULL, &group), EINVAL, "the name is NULL");
    expect_error(quire_group_create(cache, " ", NULL, &group), EINVAL, "not empty");
    expect_error(quire_group_create(cache, "a\033b", NULL, &group), EINVAL, "control");
    expect_error(quire_group_create(cache, "default", NULL, &group), EEXIST, "in no group");
    expect_error(quire_group_create(cache, "a", "roof=1", &group), EINVAL, "floor, ceiling");
    expect_error(quire_group_create(cache, "a", "floor=101%", &group), EINVAL, "bad value");
    expect_error(quire_group_create(cache, "a", "floor=8M,ceiling=4M", &group), EINVAL, "above its ceiling");
    expect_ok(quire_group_create(cache, "a", " Floor = 50% ", &group));
    expect_error(quire_group_create(cache, "a", NULL, &other), EEXIST, "of that name");
    expect_error(quire_group_create(cache, "b", "floor=13M", &other), EINVAL, "7/8");
    expect(other == NULL);
    expect_ok(quire_group_create(cache, "b", "floor=12M", &other));
    expect_error(quire_group_set(group, "floor", "51%"), EINVAL, "7/8");
    expect_equal(count(group, "floor_pages"), counter(cache, "frames") / 2);
    expect_error(quire_group_counter(group, "weight", &value), EINVAL, "resident_pages");
    expect_error(quire_group_set(NULL, "floor", "0"), EINVAL, "the group is NULL");
    end_cache(cache);
}

TEST(a_cache_has_64_and_their_numbers_are_used_again_with_new_counters)
{
    quire_cache *cache = make_cache(BUDGET, NULL);
    struct tenant first = reader(cache, "first", NULL);
    quire_group *group = NULL;
    char name[16];

    for (int i = 1; i < QUIRE_MAX_GROUPS; i++) {
        snprintf(name, sizeof name, "%d", i);
        expect_ok(quire_group_create(cache, name, NULL, &group));
    }
    expect_error(quire_group_create(cache, "more", NULL, &group), ENOSPC, "limit");
    touch(first, 0, 2 * BUDGET);
    expect_error(quire_group_destroy(first.group), EBUSY, "1 objects");
    tenant_end(first);
    expect_ok(quire_group_create(cache, "more", NULL, &group));
    expect_equal(count(group, "hits") + count(group, "misses") + count(group, "evictions"), 0);
    end_cache(cache);
}

TEST(a_file_is_in_one_group_of_its_own_cache)
{
    const char *path = scratch_file("data", MIB, 1);
    quire_cache *caches[] = {make_cache(BUDGET, NULL), make_cache(BUDGET, NULL)};
    struct quire_object_options options = window_options(0);
    struct quire_object_options plain = window_options(0);
    quire_object *objects[2] = {NULL};

    expect_ok(quire_group_create(caches[0], "a", NULL, &options.group));
    expect_error(quire_open(caches[1], path, O_RDONLY, &options, objects), EINVAL, "another cache");
    expect_ok(quire_open(caches[0], path, O_RDONLY, &options, objects));
    expect_error(quire_open(caches[0], path, O_RDONLY, &plain, objects + 1), EINVAL, "another group");
    expect_ok(quire_open(caches[0], path, O_RDONLY, NULL, objects + 1));
    expect_object(objects[1], 0, MIB, 1);
    expect_equal(count(options.group, "resident_pages"), MIB / PAGE);
    expect_ok(quire_close(objects[1]));
    end_both(caches[0], objects[0]);
    end_cache(caches[1]);
}

TEST(counters_and_reports_are_by_group)
{
    quire_cache *cache = make_cache(BUDGET, "read_ahead=0,dirty_age=off,name=main");
    struct tenant tenant = tenant_on(cache, "a \"b\"", NULL, store_new(MIB, 1));
    struct tenant rest = reader(cache, NULL, NULL);

    for (int round = 0; round < 3; round++)
        touch(tenant, 0, 10 * PAGE);
    object_write(tenant.object, 0, 8, 2);
    touch(rest, 0, 7 * PAGE);
    expect_equal(count(tenant.group, "resident_pages"), 10);
    expect_equal(count(tenant.group, "dirty_pages"), 1);
    expect_equal(count(tenant.group, "misses"), 10);
    expect_equal(count(tenant.group, "hits"), 21);
    expect_equal(counter(cache, "hits"), 21);

    char *reports[] = {report_text(cache, QUIRE_FORMAT_TEXT), report_text(cache, QUIRE_FORMAT_JSON),
                       report_text(cache, QUIRE_FORMAT_PROMETHEUS)};
    expect_text(reports[0], "group a \\\"b\\\"\n  resident_pages         10\n");
    expect_text(reports[1], "\"groups\":{\"default\":{\"resident_pages\":7,");
    expect_text(reports[2], "\nquire_group_hits_total{name=\"main\",group=\"a \\\"b\\\"\"} 21\n");
    expect_text(reports[2], "\nquire_group_misses_total{name=\"main\",group=\"default\"} 7\n");
    expect_text(reports[2], "\nquire_misses_total{name=\"main\"} 17\n");
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        free(reports[i]);
    tenant_end(tenant);
    tenant_end(rest);
    end_cache(cache);
}

TEST(a_busy_tenant_takes_all_but_a_quiet_ones_floor)
{
    quire_cache *cache = make_cache(BUDGET, "read_ahead=0");
    struct tenant quiet = reader(cache, "quiet", "floor=8M");
    struct tenant bare = reader(cache, "bare", NULL);
    struct tenant busy = reader(cache, NULL, NULL);

    touch(quiet, 0, 12 * MIB);
    touch(bare, 0, 8 * MIB);
    churn(busy, 8);
    expect_equal(count(quiet.group, "resident_pages"), 8 * MIB / PAGE);
    expect_equal(count(quiet.group, "evictions"), 4 * MIB / PAGE);
    expect_at_most(count(bare.group, "resident_pages"), MIB / PAGE);
    check_cache(cache);

    /* What it reads next takes the place of its own idle pages. */
    for (int round = 0; round < 6; round++) {
        touch(quiet, 100 * MIB, 6 * MIB);
        churn(busy, 1);
    }
    uint64_t misses = count(quiet.group, "misses");
    touch(quiet, 100 * MIB, 6 * MIB);
    expect_at_most(count(quiet.group, "misses") - misses, 6 * MIB / PAGE / 20);

    expect_ok(quire_group_set(quiet.group, "floor", "0"));
    churn(busy, 8);
    expect_at_most(count(quiet.group, "resident_pages"), MIB / PAGE);
    tenant_end(quiet);
    tenant_end(bare);
    tenant_end(busy);
    end_cache(cache);
}

TEST(an_unused_floor_wastes_nothing_and_can_be_claimed)
{
    quire_cache *cache = make_cache(BUDGET, "read_ahead=0");
    struct tenant late = reader(cache, "late", "floor=75%");
    struct tenant busy = reader(cache, "busy", NULL);

    churn(busy, 3);
    expect_at_least(count(busy.group, "resident_pages"), counter(cache, "frames") * 95 / 100);
    touch(late, 0, 20 * MIB);
    churn(busy, 3);
    expect_equal(count(late.group, "resident_pages"), 20 * MIB / PAGE);
    tenant_end(late);
    tenant_end(busy);
    end_cache(cache);
}

TEST(floors_shrink_in_proportion_with_the_budget)
{
    quire_cache *cache = make_cache(BUDGET, NULL);
    struct tenant large = reader(cache, "large", "floor=16M");
    struct tenant small = reader(cache, "small", "floor=8M");

    touch(large, 0, 16 * MIB);
    touch(small, 0, 8 * MIB);
    expect_ok(quire_set(cache, "budget", "12M"));
    expect_equal(count(large.group, "floor_pages"), 7 * MIB / PAGE);
    expect_equal(count(small.group, "floor_pages"), 7 * MIB / 2 / PAGE);
    expect_at_least(count(large.group, "resident_pages"), 7 * MIB / PAGE);
    expect_at_least(count(small.group, "resident_pages"), 7 * MIB / 2 / PAGE);
    expect_ok(quire_set(cache, "budget", "32M"));
    expect_equal(count(large.group, "floor_pages"), 16 * MIB / PAGE);
    tenant_end(large);
    tenant_end(small);
    end_cache(cache);
}

TEST(a_floor_gives_way_before_a_read_fails)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(BUDGET, NULL);
    struct tenant quiet = reader(cache, "quiet", "floor=24M");
    quire_object *object = store_open(store, cache, &options);

    touch(quiet, 0, 24 * MIB);
    struct quire_span span = pin_whole(object, 0, 16 * MIB, 0);
    expect_object(object, 0, 40 * MIB, 1);
    quire_unpin(&span);
    tenant_end(quiet);
    end_both(cache, object);
    store_free(store);
}

TEST(at_its_ceiling_a_group_evicts_its_own_and_keeps_its_hot_pages)
{
    quire_cache *cache = make_cache(BUDGET, NULL);
    struct tenant capped = reader(cache, "capped", "ceiling=8M");
    struct tenant other = reader(cache, "other", NULL);

    touch(other, 0, 16 * MIB);
    expect_ok(quire_advise(capped.object, 0, 0, QUIRE_RANDOM));
    for (uint64_t round = 0; round < 4; round++) {
        touch(capped, 0, 4 * MIB);
        touch(capped, (10 + round) * MIB, MIB / 2);
    }
    expect_ok(quire_advise(capped.object, 0, 0, QUIRE_NORMAL));
    for (uint64_t at = 100 * MIB; at < 200 * MIB; at += MIB) {
        expect_object(capped.object, at, MIB, 1);
        expect_at_most(count(capped.group, "resident_pages"), 8 * MIB / PAGE);
    }
    expect_equal(count(other.group, "evictions"), 0);
    expect_at_most(capped.store->tap[STORE_READ].bytes, 112 * MIB);

    uint64_t misses = count(capped.group, "misses");
    expect_ok(quire_advise(capped.object, 0, 0, QUIRE_RANDOM));
    touch(capped, 0, 4 * MIB);
    expect_at_most(count(capped.group, "misses") - misses, 4 * MIB / PAGE / 20);

    /* A new working set gets in, though the old one fills half of the room. */
    for (int round = 0; round < 12; round++) {
        misses = count(capped.group, "misses");
        touch(capped, 300 * MIB, 6 * MIB);
    }
    expect_at_most(count(capped.group, "misses") - misses, 6 * MIB / PAGE / 10);

    expect_ok(quire_group_set(capped.group, "ceiling", "1M"));
    expect_at_most(count(capped.group, "resident_pages"), MIB / PAGE);
    tenant_end(capped);
    tenant_end(other);
    end_cache(cache);
}

TEST(a_ceiling_holds_for_writes_and_for_anonymous_memory)
{
    quire_cache *cache = make_cache(BUDGET, NULL);
    struct tenant capped = tenant_on(cache, "capped", "ceiling=2M", store_new(16 * MIB, 1));
    struct quire_object_options options = {.struct_size = sizeof options, .group = capped.group};
    quire_object *memory = NULL;

    expect_ok(quire_open_anonymous(cache, 16 * MIB, &options, &memory));
    for (uint64_t at = 0; at < 16 * MIB; at += MIB) {
        object_write(capped.object, at, MIB, 2);
        object_write(memory, at, MIB, 3);
        expect_at_most(count(capped.group, "resident_pages"), 2 * MIB / PAGE);
    }
    expect_object(capped.object, 0, 16 * MIB, 2);
    expect_object(memory, 0, 16 * MIB, 3);
    expect_ok(quire_close(memory));
    tenant_end(capped);
    end_cache(cache);
}

TEST(only_pins_take_a_group_past_its_ceiling)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct store *store = store_new_computed(GIB, 1);
    quire_cache *cache = make_cache(BUDGET, NULL);

    expect_ok(quire_group_create(cache, "capped", "ceiling=1M", &options.group));
    quire_object *object = store_open(store, cache, &options);
    struct quire_span span;
    expect_error(quire_pin(object, 0, 4 * MIB, QUIRE_NOWAIT, &span), ENOBUFS, "ceiling");
    span = pin_whole(object, 0, 4 * MIB, 0);
    expect_object(object, 0, 16 * MIB, 1);
    expect_at_most(count(options.group, "resident_pages"), 5 * MIB / PAGE);
    quire_unpin(&span);
    expect_object(object, 20 * MIB, MIB, 1);
    expect_at_most(count(options.group, "resident_pages"), MIB / PAGE);
    end_both(cache, object);
    store_free(store);
}

TEST(pins_under_a_floor_leave_frames_for_reads)
{
    enum { PINNED = 12 << 20 };
    quire_cache *cache = make_cache(BUDGET, "swap_limit=0,read_ahead=0");
    struct tenant quiet = reader(cache, "quiet", "floor=50%");
    struct tenant busy = reader(cache, NULL, NULL);
    struct quire_span *spans = test_alloc(PINNED / PAGE * sizeof *spans);
    quire_object *memory = NULL;
    uint64_t size = 0;

    touch(quiet, 0, PINNED);
    churn(busy, 6);
    for (uint64_t i = 0; i < PINNED / PAGE; i++)
        spans[i] = pin_whole(quiet.object, i * PAGE, 1, 0);
    expect_ok(quire_open_anonymous(cache, BUDGET, NULL, &memory));
    while (quire_write(memory, "x", 1, size) == 1)
        size += PAGE;
    expect_at_least(size, BUDGET / 2);
    touch(busy, 500 * MIB, MIB);
    for (uint64_t i = 0; i < PINNED / PAGE; i++)
        quire_unpin(&spans[i]);
    free(spans);
    tenant_end(quiet);
    tenant_end(busy);
    end_both(cache, memory);
}

TEST(one_group_at_the_dirty_limit_does_not_stall_another)
{
    enum { STALLED = 24 };
    quire_cache *cache = make_cache(BUDGET, "dirty_limit=16M");
    struct tenant quick = tenant_on(cache, "quick", NULL, store_new(MIB, 1));
    struct quire_object_options options = window_options(0);
    struct store *stores[STALLED];
    quire_object *objects[STALLED];

    /* Each object leaves room for the next, so many together would leave none. */
    expect_ok(quire_group_create(cache, "stalled", NULL, &options.group));
    for (size_t i = 0; i < STALLED; i++) {
        stores[i] = store_new(16 * MIB, 1);
        stores[i]->tap[STORE_WRITE].error = EIO;
        objects[i] = store_open(stores[i], cache, &options);
        for (uint64_t at = 0; at < 16 * MIB && quire_write(objects[i], "x", 1, at) == 1;)
            at += PAGE;
    }
    expect_at_least(count(options.group, "dirty_pages"), 14 * MIB / PAGE);
    expect_object(quick.object, 0, MIB, 1);
    quick.store->tap[STORE_WRITE].held = true;
    object_write(quick.object, 0, MIB / 2, 2);
    expect_at_least(count(quick.group, "dirty_pages"), MIB / 2 / PAGE);
    quick.store->tap[STORE_WRITE].held = false;
    for (size_t i = 0; i < STALLED; i++) {
        expect_ok(quire_abandon(objects[i]));
        store_free(stores[i]);
    }
    tenant_end(quick);
    end_cache(cache);
}

TEST(a_call_that_needs_two_pages_ends_in_a_group_that_is_full_of_pins)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct store *store = store_new(4 * MIB, 1);
    quire_cache *cache = make_cache(BUDGET, "read_ahead=0");

    expect_ok(quire_group_create(cache, "capped", "ceiling=1M", &options.group));
    quire_object *object = store_open(store, cache, &options);
    struct quire_span span = pin_whole(object, 0, MIB, 0);
    expect_ok(quire_discard(object, 2 * MIB + 1, MIB));
    expect_object(object, 2 * MIB + 1, MIB, 0);
    expect_object(object, 3 * MIB + 1, MIB - 1, 1);
    quire_unpin(&span);
    end_both(cache, object);
    store_free(store);
}
