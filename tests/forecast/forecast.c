/* quire_forecast(), against real caches of the budgets that it speaks of. */
#include "forecast/traffic.h"

#include "forecast/inside.h"

#define PAGES UINT64_C(4096)
#define BUDGET (PAGES * PAGE)
#define PLAIN "forecast=on,read_ahead=0"

/* Ratios are compared in thousandths. */
#define TOLERANCE 30

static int64_t forecast(quire_cache *cache, uint64_t budget)
{
    double ratio = -1;

    expect_ok(quire_forecast(cache, budget, &ratio));
    return (int64_t)(1000 * ratio + 0.5);
}

typedef void workload(quire_object *object, uint64_t pages, struct rng *rng);

static void loop(quire_object *object, uint64_t pages, struct rng *rng)
{
    (void)rng;
    read_loop(object, pages, (unsigned)(20 * PAGES / pages));
}

static void skew(quire_object *object, uint64_t pages, struct rng *rng)
{
    read_skewed(object, pages, 20 * PAGES, rng);
}

/* The miss ratio of a second round. */
static int64_t measure(struct site site, workload *work, uint64_t pages)
{
    struct rng rng = rng_start(0);

    work(site.object, pages, &rng);
    uint64_t before = accesses(site.cache);
    uint64_t misses = counter(site.cache, "misses");
    work(site.object, pages, &rng);
    return (int64_t)(1000 * (counter(site.cache, "misses") - misses) / (accesses(site.cache) - before));
}

static void expect_near_real_caches(workload *work, uint64_t pages)
{
    const uint64_t others[] = {BUDGET / 4, BUDGET / 2, BUDGET * 5 / 4, 2 * BUDGET};
    struct site watched = site_start(BUDGET, PLAIN);

    measure(watched, work, pages);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct site real = site_start(others[i], PLAIN);

        expect_at_most(llabs(measure(real, work, pages) - forecast(watched.cache, others[i])), TOLERANCE);
        site_end(real);
    }
    site_end(watched);
}

TEST(loops_are_forecast_within_three_points)
{
    expect_near_real_caches(loop, PAGES * 3 / 4);
    expect_near_real_caches(loop, PAGES * 3);
}

TEST(skewed_reads_are_forecast_within_three_points)
{
    expect_near_real_caches(skew, PAGES * 8);
}

TEST(a_stream_leaves_room_for_read_ahead)
{
    struct site plain = site_start(BUDGET, PLAIN);
    struct site ahead = site_start(BUDGET, "forecast=on");

    measure(plain, loop, PAGES * 3 / 4);
    measure(ahead, loop, PAGES * 3 / 4);
    /* An eighth of half the budget is a twelfth of the loop. */
    int64_t cost = forecast(ahead.cache, BUDGET / 2) - forecast(plain.cache, BUDGET / 2);
    expect_at_least(cost, 50);
    expect_at_most(cost, 110);
    expect_equal(forecast(ahead.cache, 2 * BUDGET), 0);
    site_end(plain);
    site_end(ahead);
}

TEST(it_follows_a_change_of_workload)
{
    struct site site = site_start(BUDGET, PLAIN);

    read_loop(site.object, 3 * PAGES, 16);
    expect_at_least(forecast(site.cache, BUDGET / 2), 800);
    read_loop(site.object, PAGES / 4, 4 * 36);
    expect_at_most(forecast(site.cache, BUDGET / 2), TOLERANCE);
    read_loop(site.object, 3 * PAGES, 12);
    expect_at_least(forecast(site.cache, BUDGET / 2), 800);
    site_end(site);
}

TEST(small_reads_of_a_page_count_as_the_counters_do)
{
    struct site site = site_start(BUDGET, PLAIN);

    for (uint64_t i = 0; i < 8 * 4 * PAGES; i++)
        read_page(site.object, i / 4);
    expect_at_most(llabs(forecast(site.cache, 2 * BUDGET) - 250), 10);
    site_end(site);
}

TEST(a_closed_object_leaves_the_forecast_too)
{
    struct site site = site_start(BUDGET, PLAIN);

    /* Each is used enough to earn a place, which the next would have to fight for. */
    for (int round = 0; round < 16; round++) {
        quire_object *object = open_idle(site.cache);

        read_loop(object, PAGES * 3 / 4, 4);
        expect_ok(quire_close(object));
    }
    expect_at_most(llabs(forecast(site.cache, BUDGET) - 250), 15);
    site_end(site);
}

TEST(it_rests_among_hits_and_misses_wake_it)
{
    struct site site = site_start(BUDGET, PLAIN);
    uint64_t resting = 0;

    for (int pass = 0; pass < 1000 && !rests(site.cache); pass++)
        read_loop(site.object, PAGES * 3 / 4, 1);
    int64_t before = forecast(site.cache, BUDGET / 2);
    for (int pass = 0; pass < 100; pass++) {
        read_loop(site.object, PAGES * 3 / 4, 1);
        resting += rests(site.cache);
    }
    expect_equal(resting, 100);
    expect_equal(forecast(site.cache, BUDGET / 2), before);
    read_loop(site.object, 3 * PAGES, 1);
    expect(!rests(site.cache));
    site_end(site);
}

TEST(it_takes_under_a_hundredth_of_a_full_cache_and_gives_that_back)
{
    for (uint64_t budget = LEAST_BUDGET; budget <= 16 * LEAST_BUDGET; budget *= 4) {
        struct site site = site_start(budget, "read_ahead=0,free_target=0");

        read_loop(site.object, budget / PAGE, 1);
        uint64_t before = charged(site.cache);
        expect_ok(quire_set(site.cache, "forecast", "on"));
        expect_at_least(charged(site.cache) - before, 1);
        expect_at_most(charged(site.cache) - before, budget / 100);
        expect_ok(quire_set(site.cache, "forecast", "off"));
        expect_equal(charged(site.cache), before);
        site_end(site);
    }
}

static void set_budget(quire_cache *cache, uint64_t budget)
{
    char text[32];

    snprintf(text, sizeof text, "%zu", (size_t)budget);
    expect_ok(quire_set(cache, "budget", text));
}

TEST(it_outlasts_a_small_move_of_the_budget_and_starts_anew_after_a_large_one)
{
    struct site site = site_start(BUDGET, PLAIN ",max_budget=1G");
    double ratio = 0;

    measure(site, loop, PAGES * 3 / 4);
    int64_t foretold = forecast(site.cache, BUDGET / 2);
    set_budget(site.cache, BUDGET + BUDGET / 16);
    expect_equal(forecast(site.cache, BUDGET / 2), foretold);

    set_budget(site.cache, BUDGET / 2);
    await(quire_forecast(site.cache, BUDGET / 2, &ratio) == -EAGAIN);
    expect_error(quire_forecast(site.cache, 4 * BUDGET, &ratio), ERANGE, "4 times");
    expect_at_most(llabs(measure(site, loop, PAGES * 3 / 4) - foretold), TOLERANCE);
    expect_at_most(llabs(forecast(site.cache, BUDGET / 2) - foretold), TOLERANCE);
    expect_at_most(forecast(site.cache, BUDGET), TOLERANCE);
    site_end(site);
}

TEST(refusals_name_their_cause)
{
    struct site site = site_start(BUDGET, NULL);
    double ratio = -1;

    expect_error(quire_forecast(site.cache, BUDGET, &ratio), ENOTSUP, "forecast is off");
    expect_error(quire_set(site.cache, "forecast", "maybe"), EINVAL, "forecast");
    expect_ok(quire_set(site.cache, "forecast", "on"));
    expect_error(quire_forecast(site.cache, BUDGET, &ratio), EAGAIN, "too little traffic");
    read_loop(site.object, PAGES, 2);
    expect_error(quire_forecast(site.cache, BUDGET / 8 - 1, &ratio), ERANGE, "1/8 and 4 times");
    expect_error(quire_forecast(site.cache, 4 * BUDGET + 1, &ratio), ERANGE, "1/8 and 4 times");
    expect_error(quire_forecast(site.cache, BUDGET, NULL), EINVAL, "miss_ratio");
    expect_error(quire_forecast(NULL, BUDGET, &ratio), EINVAL, "cache");
    expect(ratio == -1);
    expect(forecast(site.cache, BUDGET / 8) > forecast(site.cache, 4 * BUDGET));
    expect_ok(quire_set(site.cache, "dirty_age", "1s")); /* no other setting starts it anew */
    expect_ok(quire_forecast(site.cache, BUDGET, &ratio));
    site_end(site);
}

TEST(each_report_has_the_curve)
{
    struct site site = site_start(BUDGET, "name=n,read_ahead=0");
    char wanted[200];

    expect(!report_has(site.cache, QUIRE_FORMAT_PROMETHEUS, "forecast"));
    expect_ok(quire_set(site.cache, "forecast", "on"));
    expect(report_has(site.cache, QUIRE_FORMAT_JSON, "],\"forecast\":{\"accesses\":0,\"curve\":[]}}\n"));
    read_loop(site.object, PAGES / 2, 80);
    snprintf(wanted, sizeof wanted, "{\"budget\":%zu,\"miss_ratio\":0.000000}]}", (size_t)(4 * BUDGET));
    expect(report_has(site.cache, QUIRE_FORMAT_JSON, wanted));
    snprintf(wanted, sizeof wanted, "\nquire_forecast_miss_ratio{name=\"n\",budget=\"%zu\"} 0.",
             (size_t)(BUDGET / 4));
    expect_at_most(llabs((int64_t)reported(site.cache, QUIRE_FORMAT_PROMETHEUS, wanted) / 1000 -
                         forecast(site.cache, BUDGET / 4)),
                   1);
    expect(report_has(site.cache, QUIRE_FORMAT_TEXT, "\n  miss ratio at "));
    site_end(site);
}
