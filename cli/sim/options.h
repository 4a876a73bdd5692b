/* The command line of `quire sim`. */
#ifndef QUIRE_CLI_SIM_OPTIONS_H
#define QUIRE_CLI_SIM_OPTIONS_H

#include "sim/study.h"
#include "sim/trace.h"

#define SIM_COMMAND "quire sim"

extern const char *const sim_policy_names[STUDY_POLICIES];

struct sim_request {
    const char *path, *pages, *policies;
    struct trace_options trace;
    bool json;
};

/* Fills in the study's policies and sizes too. Gives an exit status, and a path only if there is work to do.
 */
int sim_parse_options(int argc, char **argv, struct sim_request *request, struct study *study);

#endif
