/* Idle zeroing, seen through the counters, and the promise that no frame shows what it held before. */
#include "anonymous/anonymous.h"

#include <sched.h>
#include <sys/syscall.h>

#define BUDGET (4 * LEAST_BUDGET)
#define BURST (BUDGET / 4 / PAGE)
#define MOST_OF_A_BURST (BURST * 9 / 10)

/* Long enough for a thread that should stay asleep to give itself away, most of the time. */
enum { WATCH_MS = 100 };

/* Takes fresh pages by write pins, soils them, and frees them. Gives how many were ready. */
static uint64_t burst(quire_cache *cache)
{
    quire_object *object = open_anonymous(cache, BURST * PAGE);
    uint64_t fills = counter(cache, "zero_fills");
    uint64_t ready = counter(cache, "zero_fills_prezeroed");

    for (uint64_t page = 0; page < BURST; page++) {
        struct quire_span span;

        expect_ok(quire_pin(object, page * PAGE, PAGE, QUIRE_WRITE, &span));
        expect_pattern(span.data, PAGE, 0, 0);
        memset(span.data, 0xff, PAGE);
        quire_unpin(&span);
    }
    expect_equal(counter(cache, "zero_fills") - fills, BURST);
    expect_ok(quire_close(object));
    return counter(cache, "zero_fills_prezeroed") - ready;
}

/* A cache whose every frame has held data, so that none is zero for being new. */
static quire_cache *used_cache(const char *settings)
{
    quire_cache *cache = make_cache(BUDGET, settings);
    struct store *store = store_new_computed(2 * BUDGET, FIRST);
    quire_object *object = store_open(store, cache, NULL);

    /* On a busy machine the stock could lapse before the idle thread has zeroed it. */
    expect_ok(quire_set(cache, "release_after", "off"));
    expect_object(object, 0, 2 * BUDGET, FIRST);
    expect_ok(quire_close(object));
    store_free(store);
    return cache;
}

static void await_pool(quire_cache *cache)
{
    await_counter(cache, "zeroed_pages", MOST_OF_A_BURST, UINT64_MAX);
}

TEST(after_one_burst_the_next_finds_its_frames_ready)
{
    quire_cache *cache = used_cache(NULL);

    burst(cache);
    await_pool(cache);
    expect_ok(quire_set(cache, "idle_zero_nocache", "off"));
    expect_at_least(burst(cache), MOST_OF_A_BURST);
    await_pool(cache);
    expect_at_least(burst(cache), MOST_OF_A_BURST);
    end_cache(cache);
}

/* The frames that the thread supplies during a burst are used up by it, and must not count as the pool. */
TEST(a_burst_that_the_thread_keeps_up_with_sizes_the_pool_too)
{
    quire_cache *cache = used_cache(NULL);
    quire_object *object = open_anonymous(cache, BURST * PAGE);

    for (uint64_t page = 0; page < BURST; page++) {
        if (page == BURST / 2)
            await_counter(cache, "zeroed_pages", BURST / 4, UINT64_MAX);
        object_write(object, page * PAGE, 1, FIRST);
    }
    expect_ok(quire_close(object));
    await_pool(cache);
    end_cache(cache);
}

TEST(no_demand_means_no_zeroing)
{
    quire_cache *cache = used_cache(NULL);

    sleep_ms(WATCH_MS);
    expect_equal(counter(cache, "zero_fills"), 0);
    expect_equal(counter(cache, "idle_zeroed_pages"), 0);
    end_cache(cache);
}

TEST(idle_zero_can_be_switched_while_running)
{
    quire_cache *cache = used_cache("idle_zero=off");

    burst(cache);
    sleep_ms(WATCH_MS);
    expect_equal(burst(cache), 0);
    expect_ok(quire_set(cache, "idle_zero", "on"));
    burst(cache);
    await_pool(cache);

    expect_ok(quire_set(cache, "idle_zero", "off"));
    for (int i = 0; i < 4; i++) /* these use up what was ready */
        burst(cache);
    sleep_ms(WATCH_MS);
    expect_at_most(burst(cache), BURST / 10);
    end_cache(cache);
}

TEST(idle_zero_rate_is_a_limit_that_can_be_lifted)
{
    const uint64_t rate = 50;
    quire_cache *cache = used_cache("idle_zero_rate=50");
    uint64_t start = now_ms();
    uint64_t zeroed = burst(cache);

    await_counter(cache, "zeroed_pages", 1, UINT64_MAX);
    sleep_ms(WATCH_MS);
    zeroed += counter(cache, "zeroed_pages");
    /* A slow machine only makes this bound looser. */
    expect_at_most(zeroed, rate * (now_ms() - start + 2000) / 1000);
    expect_ok(quire_set(cache, "idle_zero_rate", "0"));
    await_pool(cache);
    end_cache(cache);
}

TEST(no_page_is_evicted_to_fill_the_pool)
{
    const uint64_t size = BUDGET / 16 * 13;
    const uint64_t demand = 16; /* the fewest zero fills that the thread is woken for */
    quire_cache *cache = used_cache("idle_zero=off");
    quire_object *object = open_anonymous(cache, size);
    uint64_t evictions = counter(cache, "evictions");

    for (uint64_t offset = 0; offset < size; offset += PAGE)
        object_write(object, offset, 1, FIRST);
    expect_ok(quire_set(cache, "idle_zero", "on"));
    for (uint64_t page = 0; page < demand; page++)
        object_write(object, size + page * PAGE, 1, FIRST);
    await_counter(cache, "zeroed_pages", 1, UINT64_MAX);
    sleep_ms(WATCH_MS);
    expect_equal(counter(cache, "evictions"), evictions);
    expect_equal(counter(cache, "resident_pages"), size / PAGE + demand);
    end_both(cache, object);
}

static void count_if_idle(const char *thread, void *count)
{
    *(int *)count += syscall(SYS_sched_getscheduler, strtol(thread, NULL, 10)) == SCHED_IDLE;
}

TEST(one_thread_runs_at_idle_priority)
{
    int before = 0;
    int idle = 0;

    if (syscall(SYS_sched_getscheduler, 0) == SCHED_IDLE) /* musl's wrapper always fails */
        skip_because("the whole test runs at idle priority");
    each_entry("/proc/self/task", count_if_idle, &before);
    quire_cache *cache = used_cache(NULL);
    burst(cache);
    await_counter(cache, "idle_zeroed_pages", 1, UINT64_MAX);
    each_entry("/proc/self/task", count_if_idle, &idle);
    expect_equal(idle - before, 1);
    end_cache(cache);
}

enum { TENANTS = 3, TENANCIES = 30, TENANT_PAGES = 48 };

struct tenant {
    quire_cache *cache;
    quire_object *file;
    uint64_t tag;
};

/* Gets a new page in one of the ways that must clear a frame, and requires zeros. */
static void take_fresh_page(quire_object *object, uint64_t offset, uint64_t way)
{
    static const unsigned flags[] = {0, QUIRE_WRITE, QUIRE_WRITE | QUIRE_OVERWRITE};
    struct quire_span span;

    if (way < COUNT_OF(flags)) {
        expect_ok(quire_pin(object, offset, PAGE, flags[way], &span));
        expect_pattern(span.data, PAGE, 0, 0);
        quire_unpin(&span);
    } else {
        object_write(object, offset + PAGE / 2, 1, FIRST);
        expect_object(object, offset, PAGE / 2, 0);
        expect_object(object, offset + PAGE / 2 + 1, PAGE / 2 - 1, 0);
    }
}

static int64_t come_and_go(void *argument)
{
    const struct tenant *tenant = argument;
    struct rng rng = rng_start(tenant->tag);
    const uint64_t size = TENANT_PAGES * PAGE;

    for (int i = 0; i < TENANCIES; i++) {
        quire_object *memory = open_anonymous(tenant->cache, size);
        quire_object *object = rng_below(&rng, 4) ? memory : tenant->file;

        expect_ok(quire_truncate(object, 0));
        expect_ok(quire_truncate(object, size));
        for (uint64_t offset = 0; offset < size; offset += PAGE)
            take_fresh_page(object, offset, rng_below(&rng, 4));
        object_write(object, 0, size, tenant->tag);
        sleep_ms(1); /* the zeroing thread's chance, which must not reach these pages */
        expect_object(object, 0, size, tenant->tag);
        expect_ok(quire_close(memory));
    }
    return 0;
}

static void race_tenants(const char *settings)
{
    static const char *const names[TENANTS] = {"a", "b", "c"};
    quire_cache *cache = used_cache(settings);
    struct tenant tenants[TENANTS];
    struct task tasks[TENANTS];

    for (size_t i = 0; i < TENANTS; i++) {
        tenants[i] =
            (struct tenant){cache, open_file(cache, scratch_file(names[i], 0, 0), O_RDWR, 0), SECOND + i};
        task_start(&tasks[i], come_and_go, &tenants[i]);
    }
    for (size_t i = 0; i < TENANTS; i++) {
        task_finish(&tasks[i]);
        expect_ok(quire_abandon(tenants[i].file));
    }
    end_cache(cache);
}

TEST(no_frame_shows_its_old_data)
{
    race_tenants("idle_zero=off");
    race_tenants("idle_zero_nocache=on");
    race_tenants("idle_zero_nocache=off");
}
