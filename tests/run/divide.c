/* How the budget is divided among processes. */
#include "run/divide.h"
#include "support/support.h"

static struct ledger ledger;

static void seat(const uint64_t *wanted, uint32_t count)
{
    ledger = (struct ledger){.memory = 120 * MIB, .page_size = 64 * KIB, .seats_used = count};
    for (uint32_t i = 0; i < count; i++)
        ledger.seats[i] = (struct seat){.is_taken = true, .wanted = wanted[i] * MIB};
}

static uint64_t target(size_t index)
{
    return divide_target(&ledger, &ledger.seats[index]);
}

TEST(a_lone_process_gets_everything)
{
    seat((uint64_t[]){5}, 1);
    expect_equal(divide_grant(&ledger, &ledger.seats[0]), 120 * MIB);
}

TEST(the_hungry_share_what_the_modest_leave)
{
    seat((uint64_t[]){20, 120, 120}, 3);
    expect_equal(target(0), 20 * MIB);
    expect_equal(target(1), 50 * MIB);
    ledger.seats[2].is_taken = false;
    expect_equal(target(1), 100 * MIB);
}

TEST(memory_is_taken_only_once_it_is_given_back)
{
    seat((uint64_t[]){120, 120}, 2);
    ledger.seats[0].granted = 120 * MIB;
    expect_equal(divide_grant(&ledger, &ledger.seats[1]), divide_floor(&ledger));
    ledger.seats[0].granted = divide_grant(&ledger, &ledger.seats[0]);
    expect_equal(divide_grant(&ledger, &ledger.seats[1]), 60 * MIB);
}

TEST(targets_add_up_to_the_budget)
{
    struct rng rng = rng_start(0);

    for (int round = 0; round < 1000; round++) {
        uint64_t wanted[8];
        uint32_t count = 1 + (uint32_t)rng_below(&rng, COUNT_OF(wanted));
        uint64_t sum = 0;

        for (uint32_t i = 0; i < count; i++)
            wanted[i] = 1 + rng_below(&rng, 60);
        seat(wanted, count);
        for (uint32_t i = 0; i < count; i++)
            sum += target(i);
        expect_at_most(sum, ledger.memory);
        expect_at_least(sum, ledger.memory - count);
    }
}
