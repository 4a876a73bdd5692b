/* A histogram of how long calls took. A quantile is high by less than 1%. */
#ifndef QUIRE_BENCH_LATENCIES_H
#define QUIRE_BENCH_LATENCIES_H

#include <stdint.h>

/* Each doubling of nanoseconds is cut into 2^LATENCY_BITS steps. */
enum { LATENCY_BITS = 7, LATENCY_STEPS = 64 << LATENCY_BITS };

/* Starts zeroed. Times are in seconds. */
struct latencies {
    uint64_t count;
    double longest;
    uint32_t steps[LATENCY_STEPS];
};

void latencies_add(struct latencies *latencies, double seconds);

/* The time within which `share` of the calls ended. */
double latencies_quantile(const struct latencies *latencies, double share);

#endif
