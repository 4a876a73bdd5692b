/* Seeded random numbers: SplitMix64. */
#include "support/support.h"

#include <inttypes.h>

static uint64_t seed = 1;

static void read_seed(void)
{
    const char *text = getenv("QUIRE_TEST_SEED");

    if (text && *text)
        seed = strtoull(text, NULL, 0);
    (void)fprintf(stderr, "replay with QUIRE_TEST_SEED=%" PRIu64 "\n", seed);
}

uint64_t test_seed(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_seed);
    return seed;
}

struct rng rng_start(uint64_t stream)
{
    struct rng rng = {test_seed()};

    rng.state = rng_next(&rng) ^ stream;
    rng.state = rng_next(&rng);
    return rng;
}

uint64_t rng_next(struct rng *rng)
{
    uint64_t bits = rng->state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return rng_next(rng) % bound;
}
