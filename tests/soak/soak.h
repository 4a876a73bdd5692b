/*
 * The random-operation engine: threads work on files, anonymous memory and pagers in one small cache, and
 * every result is compared with a plain copy. A seed fixes each thread's choices, and in the simulator
 * their interleaving too.
 */
#ifndef QUIRE_SOAK_SOAK_H
#define QUIRE_SOAK_SOAK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SOAK_MAX_THREADS = 64, SOAK_PATIENCE = 120 };

/* One round: one cache, from its creation to its end. */
struct soak_plan {
    uint64_t seed;
    uint64_t budget; /* 0: the least */
    size_t page_size;
    const char *io;
    const char *direct;
    const char *compress; /* NULL: off */
    unsigned threads;
    unsigned subjects;     /* how many kinds of object share the work; 0: all */
    bool lopsided;         /* leave some operations out and favour others, by the seed */
    bool faults;           /* fail system calls, pagers and callbacks at random */
    bool resizes;          /* move the budget at random, never below `budget` */
    bool has_groups;       /* put objects in groups, and move their floors and ceilings */
    uint64_t steps;        /* of all threads together */
    unsigned milliseconds; /* stop early after this long; 0: never */
    unsigned patience;     /* the seconds after which one step is a hang */
};

struct soak_result {
    uint64_t steps;
    uint64_t bytes_compared;
    uint64_t faults_injected;
    uint64_t evictions;
    uint64_t map_faults;
    uint64_t power_cuts; /* those that had durable bytes to check */
    char refusal[512];   /* why the round could not start */
};

/*
 * Runs a round. Returns false if this machine refuses the plan's `io` or `direct`. A wrong result or a hang
 * is described on stderr and aborts the process, since the other threads cannot be unwound.
 */
bool soak_run(const struct soak_plan *plan, struct soak_result *result);

#endif
