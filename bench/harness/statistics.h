/* The arithmetic of the harness. Counts are from 1 to BENCH_MAX_ROUNDS. */
#ifndef QUIRE_BENCH_STATISTICS_H
#define QUIRE_BENCH_STATISTICS_H

#include <stddef.h>

/* A value, and the ends of its 95% confidence interval. */
struct estimate {
    double value;
    double low;
    double high;
};

double statistics_median(const double *samples, size_t count);

/*
 * The ratio of two medians. Samples with the same index come from the same round, and the bootstrap behind
 * the interval draws them together, so that noise which slowed a whole round does not widen it.
 */
struct estimate statistics_ratio(const double *numerators, const double *denominators, size_t count);

#endif
