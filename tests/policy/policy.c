/* The policy's contract with the cache, and its history. */
#include "driver.h"
#include "policy/state.h"

TEST(an_empty_policy_has_no_victim)
{
    struct driver *driver = driver_new(FRAMES, 1);

    expect_equal(policy_victim(driver->policy), POLICY_NONE);
    driver_fetch(driver, 7, 0);
    driver_release(driver, driver->frame_of[7], true);
    expect_equal(policy_victim(driver->policy), POLICY_NONE);
    driver_free(driver);
}

TEST(it_takes_36_bytes_a_frame_with_marks_and_history)
{
    expect_equal(sizeof(struct policy_usage), 4);
    for (uint32_t frames = 1; frames <= UINT32_C(1) << 28; frames *= 2)
        expect_at_most(policy_size(frames) + frames * sizeof(struct policy_usage),
                       UINT64_C(36) * frames + 1024);
}

TEST(hits_in_one_epoch_store_once_and_saturate)
{
    struct policy_clock clock = {0};
    struct policy_usage mark = {0};

    policy_touch(&clock, &mark);
    expect_equal(mark.word, 0);
    for (uint32_t epoch = 1; epoch <= 5; epoch++) {
        clock.now = epoch * TICK;
        policy_touch(&clock, &mark);
        policy_touch(&clock, &mark);
        expect_equal(mark.word, epoch * TICK + (epoch < POLICY_HITS ? epoch : POLICY_HITS));
    }
}

TEST(a_touch_shows_on_a_page_chosen_in_the_epoch_of_its_last_use)
{
    for (unsigned hints = 0; hints < 2 * POLICY_BLIND; hints++) {
        struct driver *driver = driver_new(FRAMES, 1);

        driver_fetch(driver, 1, hints);

        uint32_t frame = driver->frame_of[1];

        for (int round = 0; round < 3; round++) {
            expect_equal(policy_victim(driver->policy), frame);
            expect_equal(policy_victim(driver->policy), POLICY_NONE);
            expect(!policy_touched(driver->policy, frame));
            policy_touch(&driver->clock, &driver->marks[frame]);
            expect(policy_touched(driver->policy, frame));
            policy_restore(driver->policy, frame);
        }
        driver_free(driver);
    }
}

TEST(a_mapped_page_that_is_touched_on_its_way_out_outlasts_a_scan)
{
    struct driver *driver = driver_new(FRAMES, 1);

    driver_cycle(driver, 0, 2 * FRAMES, 1, POLICY_BLIND);

    uint32_t frame = policy_victim(driver->policy);
    uint32_t page = driver->page_in[frame];

    policy_touch(&driver->clock, &driver->marks[frame]);
    policy_restore(driver->policy, frame);
    expect_equal(driver->policy->nodes[frame].queue, MAIN);
    driver_cycle(driver, 2 * FRAMES, FRAMES, 1, POLICY_BLIND);
    expect_equal(driver->frame_of[page], frame);
    driver_free(driver);
}

/* Every call in any order: a victim is always a queued page, and at the end each comes out once. */
static void shake(uint32_t usable, uint32_t first_epoch)
{
    struct driver *driver = driver_new(usable, 1);
    struct rng *rng = &driver->rng;
    bool chosen[FRAMES] = {false};
    uint32_t queued = 0;

    driver->policy->admissions.units = first_epoch;
    driver->clock.now = first_epoch * TICK;
    for (uint32_t step = 0; step < 300000; step++) {
        uint32_t page = (uint32_t)rng_below(rng, 1 + rng_below(rng, UINT64_C(3) * usable));
        uint32_t frame = driver->frame_of[page];
        uint64_t choice = rng_below(rng, 16);

        if (frame == POLICY_NONE && driver->free_count > 0) {
            driver_fetch(driver, page, choice < 8 ? 0 : (unsigned)rng_below(rng, UINT64_C(2) * POLICY_BLIND));
            queued++;
        } else if (frame == POLICY_NONE) {
            frame = policy_victim(driver->policy);
            expect_equal(frame == POLICY_NONE, queued == 0);
            if (frame == POLICY_NONE)
                continue;
            expect(!chosen[frame] && driver->frame_of[driver->page_in[frame]] == frame);
            queued--;
            chosen[frame] = choice < 4;
            if (!chosen[frame])
                driver_release(driver, frame, false);
        } else if (choice == 0 || (chosen[frame] && choice < 4)) {
            driver_release(driver, frame, choice == 0);
            queued -= !chosen[frame];
            chosen[frame] = false;
        } else if (chosen[frame] && choice < 12) {
            policy_restore(driver->policy, frame);
            chosen[frame] = false;
            queued++;
        } else {
            policy_touch(&driver->clock, &driver->marks[frame]);
        }
    }
    for (; queued > 0; queued--) {
        uint32_t frame = policy_victim(driver->policy);

        expect(frame < FRAMES && !chosen[frame] && driver->frame_of[driver->page_in[frame]] == frame);
        chosen[frame] = true;
    }
    expect_equal(policy_victim(driver->policy), POLICY_NONE);
    driver_free(driver);
}

TEST(random_calls_never_lose_or_repeat_a_page)
{
    static const uint32_t sizes[] = {1, 2, 5, 64, 1000, FRAMES};

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        shake(sizes[i], 0);
    shake(1000, UINT32_MAX - 100);
}

TEST(a_wrapping_clock_changes_no_decision)
{
    uint64_t misses[2];

    for (size_t wraps = 0; wraps < 2; wraps++) {
        struct driver *driver = driver_new(FRAMES, 1);
        uint32_t epoch = wraps ? UINT32_MAX / TICK + 1 - 3 * EPOCHS : 0;

        driver->policy->admissions.units = epoch;
        driver->clock.now = driver->policy->last_return = driver->policy->challenger = epoch * TICK;
        driver_scatter(driver, 0, 2 * FRAMES, 4, 0);
        driver_cycle(driver, 3 * FRAMES, FRAMES * 3 / 2, 4, POLICY_AHEAD);
        misses[wraps] = driver->misses;
        driver_free(driver);
    }
    expect_equal(misses[1], misses[0]);
}

TEST(one_search_looks_at_few_pages_even_when_all_are_hot)
{
    struct driver *driver = driver_new(FRAMES, 1);
    uint32_t changed = 0;

    driver_cycle(driver, 0, FRAMES, 1, 0);
    for (uint32_t frame = 0; frame < FRAMES; frame++)
        driver->marks[frame].word = driver->clock.now | POLICY_HITS;
    expect(policy_victim(driver->policy) < FRAMES);
    for (uint32_t frame = 0; frame < FRAMES; frame++)
        changed += driver->marks[frame].word != (driver->clock.now | POLICY_HITS);
    expect_at_most(changed, STEPS + FRAMES / 8);
    driver_free(driver);
}

TEST(the_history_gives_a_record_back_once_and_forgets_the_oldest)
{
    enum { RECORDS = 8000 };
    void *memory = test_alloc(history_size(RECORDS));
    struct history history;
    struct history_record record;
    struct rng rng = rng_start(0);
    uint32_t found[4] = {0};

    history_init(&history, memory, RECORDS);
    for (uint32_t i = 0; i < 2 * RECORDS; i++)
        history_put(&history, rng_next(&rng), (struct history_record){i, i});
    rng = rng_start(0);
    for (uint32_t i = 0; i < 2 * RECORDS; i++) {
        uint64_t key = rng_next(&rng);

        if (history_take(&history, key, &record) && record.word == i) {
            expect_equal(record.serial, i % HISTORY_SERIALS);
            expect(!history_take(&history, key, &record) || record.word != i);
            found[i / (RECORDS / 2)]++;
        }
    }
    expect_at_most(found[0], RECORDS / 2 / 10);
    expect_at_least(found[3], RECORDS / 2 * 97 / 100);
    free(memory);
}
