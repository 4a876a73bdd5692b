/* One seed: a short soak round, whose plan, schedule, timings and failures all follow from it. */
#ifndef QUIRE_SIMULATOR_SEED_H
#define QUIRE_SIMULATOR_SEED_H

#include "simulator/scheduler.h"
#include "soak/soak.h"

struct seed_result {
    struct sim_run run;
    struct soak_result soak;
};

/* A failure ends the process. */
struct seed_result seed_run(uint64_t seed, bool prints_trace);

#endif
