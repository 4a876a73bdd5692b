/* The simulator's caches against the plainest statement of each rule. */
#include "sim/model.h"
#include "sim/optimum.h"
#include "support/support.h"

enum { REQUESTS = 6000, MOST_PAGES = 1500 };

/* How far off the next use of `key` is after request `at`. */
static size_t distance(const uint64_t *keys, size_t at, uint64_t key)
{
    size_t steps = 1;

    while (at + steps < REQUESTS && keys[at + steps] != key)
        steps++;
    return steps;
}

/* Evicts the page whose use is furthest off: LRU backwards, the optimum forwards. */
static uint64_t count_misses(const uint64_t *keys, uint32_t pages, bool forwards)
{
    uint64_t held[MOST_PAGES];
    size_t rank[MOST_PAGES];
    uint32_t count = 0;
    uint64_t misses = 0;

    for (size_t at = 0; at < REQUESTS; at++) {
        uint32_t slot = 0;

        while (slot < count && held[slot] != keys[at])
            slot++;
        misses += slot == count;
        if (slot == pages) {
            slot = 0;
            for (uint32_t other = 1; other < count; other++)
                slot = rank[other] > rank[slot] ? other : slot;
        }
        count += slot == count;
        held[slot] = keys[at];
        rank[slot] = forwards ? at + distance(keys, at, keys[at]) : REQUESTS - at;
    }
    return misses;
}

static uint64_t replay(enum model_policy policy, uint32_t pages, const uint64_t *keys, size_t count)
{
    struct model *model = model_new(policy, pages);

    expect(model != NULL && model_replay(model, keys, count));

    uint64_t misses = model_misses(model);

    model_free(model);
    return misses;
}

TEST(lru_and_the_optimum_are_exact_and_the_policy_never_beats_the_optimum)
{
    static const uint32_t sizes[] = {1, 2, 3, 63, 64, 500, MOST_PAGES};
    static uint64_t keys[REQUESTS];
    struct optimum optimum = {.requests = 0};
    struct rng rng = rng_start(0);

    for (size_t at = 0; at < REQUESTS; at++)
        keys[at] = mix_key(at % 3 == 0 ? at % 700 : rng_below(&rng, 1 + rng_below(&rng, 4000)));
    expect(optimum_record(&optimum, keys, 100) && optimum_record(&optimum, keys + 100, REQUESTS - 100));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t least;

        expect(optimum_misses(&optimum, sizes[i], &least));
        expect_equal(least, count_misses(keys, sizes[i], true));
        expect_equal(replay(MODEL_LRU, sizes[i], keys, REQUESTS), count_misses(keys, sizes[i], false));
        expect_at_least(replay(MODEL_QUIRE, sizes[i], keys, REQUESTS), least);
    }
    expect_equal(replay(MODEL_QUIRE, optimum.index.count, keys, REQUESTS), optimum.index.count);
    optimum_free(&optimum);
}

TEST(a_page_used_twice_running_is_used_once)
{
    static uint64_t once[REQUESTS];
    static uint64_t twice[2 * REQUESTS];
    struct rng rng = rng_start(0);

    for (size_t at = 0; at < REQUESTS; at++)
        once[at] = twice[2 * at] = twice[2 * at + 1] = mix_key(rng_below(&rng, 300));
    expect_equal(replay(MODEL_QUIRE, 100, twice, COUNT_OF(twice)), replay(MODEL_QUIRE, 100, once, REQUESTS));
}
