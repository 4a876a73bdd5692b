/* The policy with as little of a cache around it as will do: pages are small numbers, and hold nothing. */
#ifndef QUIRE_TEST_POLICY_DRIVER_H
#define QUIRE_TEST_POLICY_DRIVER_H

#include "policy/policy.h"
#include "support/support.h"

enum { FRAMES = 4096, UNIVERSE = 64 * FRAMES };

struct driver {
    struct policy *policy;
    struct policy_clock clock;
    struct policy_usage marks[FRAMES];
    uint32_t page_in[FRAMES];
    uint32_t frame_of[UNIVERSE]; /* POLICY_NONE if absent */
    uint32_t free[FRAMES], free_count;
    uint32_t burst; /* victims taken when no frame is free */
    uint32_t last_page;
    uint64_t misses;
    struct rng rng;
};

/* Only `usable` of the FRAMES ever hold a page. Free it with driver_free(). */
struct driver *driver_new(uint32_t usable, uint32_t burst);
void driver_free(struct driver *driver);

/* Evicts a chosen frame, or with `forget` removes any, and frees it. */
void driver_release(struct driver *driver, uint32_t frame, bool forget);

/* Brings a page in unless it is there. */
void driver_fetch(struct driver *driver, uint32_t page, unsigned hints);

/* Refers to a page as a handle with these hints would. */
void driver_use(struct driver *driver, uint32_t page, unsigned hints);

/* These give the percentage missed. With POLICY_AHEAD, a cycle reads FRAMES / 16 pages ahead. */
double driver_cycle(struct driver *driver, uint32_t first, uint32_t count, unsigned passes, unsigned hints);
double driver_scatter(struct driver *driver, uint32_t first, uint32_t count, unsigned passes, unsigned hints);

/* The percentage of a range that is not resident. */
double driver_absent(const struct driver *driver, uint32_t first, uint32_t count);

#define expect_percent(got, most) expect_at_most(100 * (got), 100 * (most))

#endif
