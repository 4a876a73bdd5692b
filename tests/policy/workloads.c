/* The policy on synthetic workloads, under the conditions that a cache can put it in. */
#include "driver.h"
#include "policy/state.h"

/* Ranges of pages that do not meet. */
enum { HOT = 0, OTHER = 8 * FRAMES, JUNK = 24 * FRAMES, SCAN = 40 * FRAMES };

static const struct condition {
    uint32_t usable, burst;
} conditions[] = {{FRAMES, 1}, {FRAMES * 97 / 100, FRAMES / 50}, {FRAMES * 45 / 100, 16}};

/* What the cache held before. */
enum past { EMPTY, SCANNED, LOOPED, SKEWED, PASTS };

static void live_through(struct driver *driver, enum past past, uint32_t pages, unsigned hints)
{
    if (past == SCANNED)
        driver_cycle(driver, JUNK, 2 * pages, 1, hints);
    if (past == LOOPED)
        driver_cycle(driver, JUNK, pages * 13 / 10, 6, hints);
    for (uint32_t i = 0; past == SKEWED && i < 30 * pages; i++) {
        uint64_t bound = 1 + rng_below(&driver->rng, UINT64_C(3) * pages);

        driver_use(driver, JUNK + (uint32_t)rng_below(&driver->rng, 1 + rng_below(&driver->rng, bound)),
                   hints);
    }
}

static void in_every_state(void (*check)(struct driver *driver, uint32_t pages, unsigned hints),
                           unsigned hints)
{
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        for (enum past past = EMPTY; past < PASTS; past++) {
            struct driver *driver = driver_new(conditions[i].usable, conditions[i].burst);
            /* A window of FRAMES / 16 would be a seventh of the last condition's pages. */
            unsigned own = conditions[i].usable < FRAMES / 2 ? hints & ~(unsigned)POLICY_AHEAD : hints;

            if (test_option("verbose", 0))
                print_message("condition %zu, past %d, hints %u\n", i, past, own);
            live_through(driver, past, conditions[i].usable, own);
            check(driver, conditions[i].usable, own);
            driver_free(driver);
        }
    }
}

static void check_loops(struct driver *driver, uint32_t pages, unsigned hints)
{
    driver_cycle(driver, HOT, pages * 6 / 10, 2, hints);
    expect_percent(driver_cycle(driver, HOT, pages * 6 / 10, 4, hints), 1);
    driver_cycle(driver, OTHER, pages * 12 / 10, 2, hints);
    expect_percent(driver_cycle(driver, OTHER, pages * 12 / 10, 4, hints), 30);
    driver_cycle(driver, SCAN, pages * 16 / 10, 2, hints);
    expect_percent(driver_cycle(driver, SCAN, pages * 16 / 10, 4, hints), 50);
}

TEST(no_loop_falls_off_a_cliff)
{
    in_every_state(check_loops, 0);
    in_every_state(check_loops, POLICY_AHEAD);
}

static void check_idle_set(struct driver *driver, uint32_t pages, unsigned hints)
{
    driver_cycle(driver, HOT, pages / 2, 4, hints);
    driver_cycle(driver, SCAN, 5 * pages, 1, hints);
    expect_percent(driver_absent(driver, HOT, pages / 2), 2);
}

TEST(an_idle_hot_set_survives_a_scan)
{
    in_every_state(check_idle_set, 0);
    in_every_state(check_idle_set, POLICY_AHEAD);
}

static void check_set_beside_loop(struct driver *driver, uint32_t pages, unsigned hints)
{
    driver_cycle(driver, HOT, pages / 2, 4, hints);
    for (uint32_t i = 0; i < 9 * pages; i++) {
        driver_use(driver, SCAN + i % (pages * 3 / 2), POLICY_STREAM);
        driver_use(driver, HOT + (uint32_t)rng_below(&driver->rng, pages / 2), 0);
    }
    expect_percent(driver_absent(driver, HOT, pages / 2), 5);
}

TEST(a_hot_set_in_use_survives_a_loop)
{
    in_every_state(check_set_beside_loop, 0);
}

/* A stream shows itself only after its first misses, and its read-ahead then takes many victims at once. */
TEST(a_loop_that_resumes_does_not_take_hot_pages_that_are_idle_by_chance)
{
    enum { SET = FRAMES / 2, LOOP = FRAMES * 3 / 2, UNRECOGNISED = 32 };
    struct driver *driver = driver_new(FRAMES, 1);

    driver_cycle(driver, HOT, SET, 3, 0);
    for (uint32_t i = 0, misses = 0; misses < UNRECOGNISED; i++) {
        misses += i >= LOOP && driver->frame_of[SCAN + i % LOOP] == POLICY_NONE;
        driver_use(driver, SCAN + i % LOOP, i < LOOP ? POLICY_STREAM : 0);
        driver_use(driver, HOT + (uint32_t)rng_below(&driver->rng, SET), 0);
    }

    double before = driver_absent(driver, HOT, SET);

    for (uint32_t i = 0; i < FRAMES / 32; i++)
        driver_release(driver, policy_victim(driver->policy), false);
    expect_percent(driver_absent(driver, HOT, SET) - before, 0.5);
    driver_free(driver);
}

static void check_new_sets(struct driver *driver, uint32_t pages, unsigned hints)
{
    uint32_t size = pages * 8 / 10;

    driver_cycle(driver, HOT, size, 3, hints);
    expect_percent(driver_cycle(driver, HOT, size, 1, hints), 10);
    driver_scatter(driver, OTHER, size, 3, hints);
    expect_percent(driver_scatter(driver, OTHER, size, 1, hints), 10);
}

TEST(a_new_working_set_is_learnt_by_its_fourth_pass)
{
    in_every_state(check_new_sets, 0);
    in_every_state(check_new_sets, POLICY_AHEAD);
}

/* Otherwise the hand races round, and leaves old and new pages mixed, so that no later run is long enough. */
TEST(pages_last_used_beside_the_challenger_do_not_hide_an_abandoned_set)
{
    enum { SET = FRAMES * 8 / 10, TIED_ONE_IN = 16 };
    struct driver *driver = driver_new(FRAMES, 1);
    struct policy *policy = driver->policy;
    uint32_t junk = JUNK;

    for (unsigned round = 0; round < 4; round++, junk += FRAMES / 4) {
        driver_cycle(driver, HOT, SET, 1, 0);
        driver_cycle(driver, junk, FRAMES / 4, 1, 0);
    }
    driver_use(driver, OTHER, 0);
    for (uint32_t page = HOT; page < HOT + SET; page += TIED_ONE_IN)
        driver_use(driver, page, 0);
    while (driver->frame_of[OTHER] != POLICY_NONE)
        driver_use(driver, junk++, 0);
    expect_equal(length(policy, MAIN), 0); /* the set is in UNPROVEN, until the hand passes it */
    driver_use(driver, OTHER, 0);
    expect_equal(policy->nodes[driver->frame_of[OTHER]].queue, MAIN);
    expect_at_most(length(policy, MAIN), 128);
    driver_free(driver);
}

static void check_mapped_set(struct driver *driver, uint32_t pages, unsigned hints)
{
    driver_cycle(driver, HOT, pages / 2, 5, hints);

    uint64_t before = driver->misses;

    for (uint32_t piece = 0; piece < 10; piece++) {
        driver_cycle(driver, SCAN + piece * (pages / 2), pages / 2, 1, hints);
        driver_scatter(driver, HOT, pages / 2, 1, hints);
    }
    /* The part that was still on probation has to come back once to show its use. */
    expect_percent(100.0 * (double)(driver->misses - before) / (pages / 2.0) - 1000, 25);
    expect_percent(driver_absent(driver, HOT, pages / 2), 5);
}

TEST(a_mapped_hot_set_survives_a_mapped_scan)
{
    in_every_state(check_mapped_set, POLICY_BLIND);
    in_every_state(check_mapped_set, POLICY_BLIND | POLICY_AHEAD);
}

static void check_new_mapped_set(struct driver *driver, uint32_t pages, unsigned hints)
{
    uint32_t size = pages * 8 / 10;

    driver_cycle(driver, OTHER, pages, 3, hints);

    uint64_t before = driver->misses;

    driver_scatter(driver, HOT, size, 20, hints);
    expect_at_most(driver->misses - before, 4 * size);
    expect_percent(driver_absent(driver, HOT, size), 1);
}

TEST(a_mapped_set_that_is_used_at_random_displaces_an_abandoned_one)
{
    in_every_state(check_new_mapped_set, POLICY_BLIND);
}

static void check_mapped_loop(struct driver *driver, uint32_t pages, unsigned hints)
{
    driver_cycle(driver, HOT, pages * 12 / 10, 4, hints);
    expect_percent(driver_cycle(driver, HOT, pages * 12 / 10, 8, hints), 45);
}

TEST(no_mapped_loop_falls_off_a_cliff)
{
    in_every_state(check_mapped_loop, POLICY_BLIND);
    in_every_state(check_mapped_loop, POLICY_BLIND | POLICY_AHEAD);
}

static void check_read_ahead(struct driver *driver, uint32_t pages, unsigned hints)
{
    static const unsigned handles[] = {0, POLICY_SEQUENTIAL, POLICY_NOREUSE, POLICY_BLIND};

    /* No page is fetched twice. */
    for (uint32_t i = 0; i < COUNT_OF(handles); i++)
        expect_percent(driver_cycle(driver, SCAN + i * 2 * pages, 2 * pages, 1, hints | handles[i]), 100);
    for (uint32_t page = 0; page < pages * 3 / 4; page++)
        driver_fetch(driver, HOT + page, POLICY_AHEAD);
    expect_percent(driver_absent(driver, HOT, pages * 3 / 4), 0);
}

TEST(pages_read_ahead_wait_for_their_reader)
{
    in_every_state(check_read_ahead, POLICY_AHEAD);
}

TEST(pages_that_nobody_reads_leave_in_the_end)
{
    struct driver *driver = driver_new(FRAMES, 1);

    for (uint32_t page = 0; page < FRAMES / 2; page++)
        driver_fetch(driver, OTHER + page, POLICY_AHEAD);
    driver_cycle(driver, SCAN, 2 * FRAMES, 1, POLICY_AHEAD);
    expect_percent(100 - driver_absent(driver, OTHER, FRAMES / 2), 0);
    driver_free(driver);
}

TEST(a_stalled_stream_does_not_make_another_flush_the_cache)
{
    struct driver *driver = driver_new(FRAMES, 1);

    driver_cycle(driver, HOT, FRAMES * 3 / 4, 2, 0);
    for (uint32_t page = 0; page < FRAMES / 16; page++)
        driver_fetch(driver, OTHER + page, POLICY_AHEAD | POLICY_STREAM);
    driver_cycle(driver, SCAN, FRAMES * 3 / 4, 1, POLICY_AHEAD);
    expect_percent(driver_absent(driver, OTHER, FRAMES / 16), 0);
    expect_percent(driver_absent(driver, HOT, FRAMES * 3 / 4), 0);
    driver_free(driver);
}

TEST(hinted_readers_spare_even_pages_that_were_read_once)
{
    static const unsigned handles[] = {POLICY_NOREUSE, POLICY_SEQUENTIAL};

    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        struct driver *driver = driver_new(FRAMES, 1);

        driver_cycle(driver, JUNK, 2 * FRAMES, 1, handles[i]);
        driver_cycle(driver, HOT, FRAMES * 95 / 100, 1, 0);
        driver_cycle(driver, SCAN, 5 * FRAMES, 1, handles[i]);
        expect_percent(driver_absent(driver, HOT, FRAMES * 95 / 100), 0.1);
        driver_free(driver);
    }
}

TEST(a_page_that_another_handle_uses_is_no_longer_noreuse)
{
    struct driver *driver = driver_new(FRAMES, 1);

    driver_cycle(driver, HOT, FRAMES / 2, 1, POLICY_NOREUSE | POLICY_AHEAD);
    driver_cycle(driver, HOT, FRAMES / 4, 1, 0);
    driver_cycle(driver, SCAN, 3 * FRAMES, 1, POLICY_NOREUSE);
    expect_percent(driver_absent(driver, HOT, FRAMES / 4), 0);
    expect_percent(100 - driver_absent(driver, HOT + FRAMES / 4, FRAMES / 4), 0);
    driver_free(driver);
}

/* Reads a scan, each piece after as many victims have been off the queues together. */
static void scan_in_bursts(struct driver *driver, uint32_t first, uint32_t count, uint32_t burst)
{
    uint32_t victims[FRAMES];

    for (uint32_t page = first; page < first + count; page += burst) {
        for (uint32_t i = 0; i < burst; i++)
            victims[i] = policy_victim(driver->policy);
        for (uint32_t i = 0; i < burst; i++)
            driver_release(driver, victims[i], false);
        driver_cycle(driver, page, burst, 1, 0);
    }
}

TEST(victims_that_wait_to_be_cleaned_do_not_wear_a_hot_set_down)
{
    struct driver *driver = driver_new(FRAMES, 1);

    driver_cycle(driver, HOT, FRAMES / 2, 1, POLICY_BLIND);
    driver_cycle(driver, JUNK, FRAMES / 2, 1, 0);
    for (uint32_t page = SCAN; page < SCAN + 20 * FRAMES; page += FRAMES) {
        scan_in_bursts(driver, page, FRAMES / 16, FRAMES / 16);
        driver_fetch(driver, OTHER + page / FRAMES, 0);
        scan_in_bursts(driver, page + FRAMES / 16, FRAMES - FRAMES / 16, FRAMES / 16);
    }
    expect_percent(driver_absent(driver, HOT, FRAMES / 2), 0.1);
    driver_free(driver);
}

/* Laundry and read-ahead may each take an eighth of the frames, and the frames are less than the budget. */
TEST(half_the_budget_stays_at_any_split_while_a_quarter_is_in_transit)
{
    const uint32_t hot = FRAMES * 52 / 100;

    for (unsigned percent = 10; percent <= 100 * SHARE_MOST; percent += 10) {
        struct driver *driver = driver_new(FRAMES * 97 / 100, 1);

        driver_cycle(driver, HOT, hot, 3, 0);
        driver_cycle(driver, JUNK, FRAMES, 1, 0);
        driver->policy->small_share = percent / 100.0;
        scan_in_bursts(driver, SCAN, 10 * FRAMES, FRAMES / 4);
        expect_percent(driver_absent(driver, HOT, hot), 0.1);
        driver_free(driver);
    }
}

TEST(the_small_queue_grows_for_recent_pages_and_shrinks_for_a_loop)
{
    struct driver *driver = driver_new(FRAMES, 1);

    /* A window of a quarter of the cache that slides over new pages. */
    for (uint32_t i = 0; i < 40 * FRAMES; i++)
        driver_use(driver, i / 3 + (uint32_t)rng_below(&driver->rng, FRAMES / 4), 0);
    expect(driver->policy->small_share > 2 * SHARE_FIRST);
    driver_cycle(driver, SCAN, FRAMES * 3 / 2, 10, 0);
    expect(driver->policy->small_share < SHARE_FIRST / 2);
    driver_free(driver);
}
