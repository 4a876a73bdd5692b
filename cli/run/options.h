/* The command line of `quire run`. */
#ifndef QUIRE_CLI_RUN_OPTIONS_H
#define QUIRE_CLI_RUN_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define RUN_COMMAND "quire run"

/* As env(1) has them. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct run_options {
    uint64_t memory; /* 0: follow the container's limit */
    uint64_t swap_limit;
    const char *swap_dir;
    const char *compress; /* NULL: lz4, if it is installed */
    const char *name;
    char *globs; /* one a line, or NULL */
    bool summary;
    bool help;
    char **program;
};

/* False once it has printed why. */
bool run_options_parse(int argc, char **argv, struct run_options *options);

void run_print_help(void);

#endif
