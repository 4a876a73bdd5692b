/* When the heap gets huge pages, on a clock and costs that the test makes up. */
#include "run/thrift.h"
#include "support/support.h"

#define TABLES UINT64_C(1000)
#define SAMPLES 11 /* among the first TABLES */

/* What 2 MiB costs in small pages, and as a huge page on two kinds of machine. */
#define SMALL UINT64_C(1000000)
#define FAST (SMALL / 5)
#define SLOW (3 * SMALL)

struct growth {
    struct thrift thrift;
    uint64_t now;
};

/* Grows by TABLES of 2 MiB, with `work` after each, and gives how many were small. */
static uint64_t grow(struct growth *growth, uint64_t small_cost, uint64_t huge_cost, uint64_t work)
{
    uint64_t small_count = 0;

    for (uint64_t i = 0; i < TABLES; i++) {
        bool is_huge = thrift_allows_huge(&growth->thrift, growth->now);
        uint64_t cost = is_huge ? huge_cost : small_cost;

        growth->now += cost;
        thrift_note(&growth->thrift, is_huge, cost, growth->now);
        growth->now += work;
        small_count += !is_huge;
    }
    return small_count;
}

TEST(fast_huge_pages_are_taken_but_for_a_few_samples)
{
    expect_equal(grow(&(struct growth){0}, SMALL, FAST, 0), SAMPLES);
}

TEST(slow_huge_pages_add_a_thirtieth_to_a_quick_growth)
{
    for (uint64_t cost = SLOW; cost <= 30 * SMALL; cost *= 2) {
        struct growth growth = {0};

        grow(&growth, SMALL, cost, 0);
        expect_at_most(growth.now, TABLES * SMALL + TABLES * SMALL / 30 + cost);
    }
}

TEST(a_slow_growth_can_afford_slow_huge_pages)
{
    expect_equal(grow(&(struct growth){0}, SMALL, SLOW, 100 * SMALL), SAMPLES);
}

TEST(huge_pages_come_back_once_they_are_the_faster_kind)
{
    struct growth growth = {0};

    expect_at_most(TABLES - grow(&growth, SMALL, SLOW, 0), TABLES / 50);
    struct growth other = growth;
    expect_at_most(grow(&growth, SMALL, FAST, 0), 65);
    expect_at_most(grow(&other, 2 * SLOW, SLOW, 0), 12);
}

TEST(a_baseline_that_was_too_high_is_replaced)
{
    struct growth growth = {0};

    for (int i = 0; i < 3; i++)
        thrift_note(&growth.thrift, false, 10 * SMALL, 0);
    expect_at_most(TABLES - grow(&growth, SMALL, SLOW, 0), TABLES / 50);
}

TEST(a_stall_backs_off_for_a_second_whatever_other_threads_note)
{
    struct growth growth = {0};

    grow(&growth, SMALL, FAST, 0);
    thrift_note(&growth.thrift, true, 5000 * SMALL, growth.now);
    thrift_note(&growth.thrift, true, SMALL + 1, growth.now);
    expect_equal(thrift_allows_huge(&growth.thrift, growth.now + 999 * SMALL), false);
    expect_equal(thrift_allows_huge(&growth.thrift, growth.now + 1000 * SMALL), true);
}

/* As with a coarse clock, or a kernel that refuses to populate. */
TEST(costs_that_cannot_be_seen_leave_huge_pages_on)
{
    expect_equal(grow(&(struct growth){0}, 0, 0, 0), SAMPLES);
}
