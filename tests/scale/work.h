/* The experiments that `scale` runs. */
#ifndef QUIRE_SCALE_WORK_H
#define QUIRE_SCALE_WORK_H

#include "support/support.h"

#include <time.h>

struct cost {
    double seconds;
    uint64_t bytes; /* the growth of peak resident memory and page tables */
    uint64_t budget;
    bool is_stocking; /* `bytes` follows the idle thread's share of the processor, so only the budget bounds
                         it */
};

struct experiment {
    const char *name;
    const char *what;
    bool same_work; /* only the surroundings grow, so the cost should not */
    struct cost (*run)(uint64_t scale);
};

/* The last of each has no name. */
extern const struct experiment experiments[];
extern const struct experiment call_experiments[];

struct meter {
    quire_cache *cache;
    uint64_t budget;
    uint64_t footprint;
    struct timespec start;
    struct rng rng;
};

struct meter meter_begin(uint64_t budget);
void meter_restart(struct meter *meter);

/* The process ends after this, so nothing is closed. */
struct cost meter_finish(const struct meter *meter);

/* A pager that reads as ones and stores nothing. */
quire_object *open_sink(const struct meter *meter, uint64_t size, uint64_t map_size);

#endif
