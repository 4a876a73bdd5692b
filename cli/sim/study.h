/* One trace, replayed through several policies at several sizes. */
#ifndef QUIRE_CLI_SIM_STUDY_H
#define QUIRE_CLI_SIM_STUDY_H

#include <stdio.h>

#include "sim/model.h"
#include "sim/optimum.h"

enum study_policy { STUDY_QUIRE, STUDY_LRU, STUDY_OPTIMUM, STUDY_POLICIES };
enum { STUDY_MAX_SIZES = 256, STUDY_BATCH = 32768 };

/* Zero it, and fill in the policies and sizes. With no sizes, it chooses those of a curve. */
struct study {
    enum study_policy policies[STUDY_POLICIES];
    size_t policy_count;
    uint32_t sizes[STUDY_MAX_SIZES];
    size_t size_count;

    uint64_t requests;
    uint64_t misses[STUDY_POLICIES][STUDY_MAX_SIZES]; /* in the order of the two lists */
    char error[256];

    struct model *models[STUDY_POLICIES][STUDY_MAX_SIZES];
    struct optimum optimum;
    FILE *spool;           /* a curve's sizes depend on the whole trace, so its keys wait here */
    struct key_index seen; /* for a curve: every page */
    size_t batched;
    uint64_t batch[STUDY_BATCH];
};

/* Each gives false, and says why in `error`, on failure. */
bool study_start(struct study *study);
bool study_add(void *context, uint64_t first, uint64_t count); /* a trace_sink, whose context is the study */
bool study_finish(struct study *study);

/* Frees what the study holds. Its results stay. */
void study_end(struct study *study);

#endif
