#include "bench/harness/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench/harness.h"

/* Fifty resamples in each tail of 2.5% make the interval's ends steady. */
enum { RESAMPLES = 2000, TAIL = RESAMPLES / 40 };

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double statistics_median(const double *samples, size_t count)
{
    double sorted[BENCH_MAX_ROUNDS];
    memcpy(sorted, samples, count * sizeof *samples);
    qsort(sorted, count, sizeof *sorted, compare_values);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

static double ratio_of_medians(const double *numerators, const double *denominators, size_t count)
{
    double numerator = statistics_median(numerators, count);
    double denominator = statistics_median(denominators, count);
    if (denominator == 0)
        return numerator == 0 ? 1 : INFINITY;
    return numerator / denominator;
}

struct estimate statistics_ratio(const double *numerators, const double *denominators, size_t count)
{
    double ratios[RESAMPLES];
    uint64_t seed = 1;
    for (size_t resample = 0; resample < RESAMPLES; resample++) {
        double above[BENCH_MAX_ROUNDS];
        double below[BENCH_MAX_ROUNDS];
        for (size_t i = 0; i < count; i++) {
            uint64_t round = bench_below(&seed, count);
            above[i] = numerators[round];
            below[i] = denominators[round];
        }
        ratios[resample] = ratio_of_medians(above, below, count);
    }
    qsort(ratios, RESAMPLES, sizeof *ratios, compare_values);
    return (struct estimate){ratio_of_medians(numerators, denominators, count), ratios[TAIL],
                             ratios[RESAMPLES - 1 - TAIL]};
}
