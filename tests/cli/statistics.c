/* The harness's medians, ratios and intervals. */
#include <math.h>

#include "bench/harness/statistics.h"
#include "support/support.h"

TEST(median_of_odd_and_even_counts)
{
    const double samples[] = {9, 1, 1000, 4};
    expect(statistics_median(samples, 1) == 9);
    expect(statistics_median(samples, 3) == 9);
    expect(statistics_median(samples, 4) == 6.5);
}

TEST(noise_that_hits_a_whole_round_does_not_widen_the_interval)
{
    const double slow[] = {3, 30, 6, 300, 12};
    const double fast[] = {1, 10, 2, 100, 4};
    struct estimate ratio = statistics_ratio(slow, fast, COUNT_OF(slow));
    expect(ratio.value == 3 && ratio.low == 3 && ratio.high == 3);
}

TEST(one_wild_sample_moves_nothing)
{
    const double slow[] = {8, 8, 8, 8, 8000, 8, 8, 8, 8};
    const double fast[] = {2, 2, 2, 2, 2, 2, 2, 2, 2};
    struct estimate ratio = statistics_ratio(slow, fast, COUNT_OF(slow));
    expect(ratio.value == 4 && ratio.low == 4 && ratio.high == 4);
}

TEST(zeros_give_no_nan)
{
    const double zero[] = {0};
    const double one[] = {1};
    expect(statistics_ratio(zero, zero, 1).value == 1);
    expect(statistics_ratio(zero, one, 1).value == 0);
    expect(isinf(statistics_ratio(one, zero, 1).high));
}

/* Within 20% of `middle`, which is also the distribution's median. */
static double noisy(struct rng *rng, double middle)
{
    return middle * (0.8 + 0.4 * (double)rng_below(rng, 1000001) / 1e6);
}

TEST(the_interval_covers_the_true_ratio_and_excludes_a_false_one)
{
    enum { TRIALS = 200, ROUNDS = 9 };
    struct rng rng = rng_start(0);
    int covered = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double slow[ROUNDS];
        double fast[ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++) {
            slow[round] = noisy(&rng, 200);
            fast[round] = noisy(&rng, 100);
        }
        struct estimate ratio = statistics_ratio(slow, fast, ROUNDS);
        expect(1 < ratio.low && ratio.low <= ratio.value && ratio.value <= ratio.high);
        covered += ratio.low <= 2 && 2 <= ratio.high;
    }
    /* 95% is 190, with a standard deviation of 3. */
    expect_at_least(covered, 178);
}
