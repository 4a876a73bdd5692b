/*
 * Runs one fiber at a time, on a virtual clock. Another may take over at any point: an atomic operation, a
 * copy, a system call or a wait. Every choice comes from the seed.
 */
#ifndef QUIRE_SIMULATOR_SCHEDULER_H
#define QUIRE_SIMULATOR_SCHEDULER_H

#include "simulator/fiber.h"
#include "simulator/points.h"

struct sim_run {
    uint64_t seed;
    uint64_t points_most; /* more is a livelock */
    bool prints_trace;

    /* Results */
    uint64_t points;
    uint64_t switches;
    uint64_t hash; /* of every switch, wait and transfer, in order */
};

/* Runs `body` as the first thread, to its end. By then it must have joined all others and freed everything.
 */
void sim_run(struct sim_run *run, void *(*body)(void *), void *argument);

uint64_t sim_below(uint64_t bound);
bool sim_one_in(uint64_t odds);

/* From 1 to about 2^bits, with each order of magnitude as likely as the next. */
uint64_t sim_spread(unsigned bits);

/* Adds an event to the trace. */
void sim_trace(const char *event, uint64_t first, uint64_t second);

/* `site` is the place in the code. */
void sim_point(const void *site);

/* A point that fails the run if this thread holds a lock. */
void sim_system_call(const char *name);

uint64_t sim_now(void);

struct fiber *sim_start(const char *name, void *(*run)(void *), void *argument);
void sim_join(struct fiber *fiber);

/* These three are no points, so a check and the wait that follows it are one step. `word` may be NULL. */
void sim_wait(const void *word, uint64_t deadline, const char *what);
void sim_wake(const void *word, bool all);

/* Waits until the others have passed so many points. Unlike a timer, that cannot hide a deadlock. */
void sim_wait_for_points(const void *word, uint64_t points, const char *what);

#endif
