#include "bench/experiments/latencies.h"

#include <math.h>

enum { PER_DOUBLING = 1 << LATENCY_BITS };

static unsigned step_of(uint64_t nanoseconds)
{
    unsigned shift = 0;
    while (nanoseconds >> shift >= 2 * PER_DOUBLING)
        shift++;
    return shift * PER_DOUBLING + (unsigned)(nanoseconds >> shift);
}

/* The least nanoseconds that fall in a step. */
static double start_of(unsigned step)
{
    unsigned shift = step < PER_DOUBLING ? 0 : step / PER_DOUBLING - 1;
    return ldexp(step - shift * PER_DOUBLING, (int)shift);
}

void latencies_add(struct latencies *latencies, double seconds)
{
    latencies->steps[step_of((uint64_t)(seconds * 1e9))]++;
    latencies->count++;
    if (seconds > latencies->longest)
        latencies->longest = seconds;
}

double latencies_quantile(const struct latencies *latencies, double share)
{
    double wanted = share * (double)latencies->count;
    unsigned step = 0;
    for (uint64_t seen = 0; (double)seen < wanted && step < LATENCY_STEPS; step++)
        seen += latencies->steps[step];
    return fmin(start_of(step) / 1e9, latencies->longest);
}
