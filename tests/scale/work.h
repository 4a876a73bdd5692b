/* The experiments that `scale` runs. */
#ifndef QUIRE_SCALE_WORK_H
#define QUIRE_SCALE_WORK_H

#include "support/support.h"

struct cost {
    double seconds;
    uint64_t bytes; /* the growth of peak resident memory and page tables */
    uint64_t budget;
};

struct experiment {
    const char *name;
    const char *what;
    bool same_work; /* only the surroundings grow, so the cost should not */
    struct cost (*run)(uint64_t scale);
};

/* The last has no name. */
extern const struct experiment experiments[];

#endif
