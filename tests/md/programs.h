/* Runs other programs for a test. None goes through a shell, and each dies with the test. */
#ifndef QUIRE_TEST_MD_PROGRAMS_H
#define QUIRE_TEST_MD_PROGRAMS_H

#include "support/support.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A formatted string that lasts for the next 64 calls. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct outcome {
    int status; /* the exit status, or 128 plus the signal */
    char out[8192];
    char err[8192];
};

/* Starts a program, with its output in scratch files. Skips the test if it is not installed. */
pid_t program_start(const char *const *words);
struct outcome program_finish(pid_t pid);

/* These two give an outcome that lasts until the next call. The second fails the test unless it is 0. */
const struct outcome *run(const char *const *words);
const struct outcome *run_ok(const char *const *words);

/* The program exits with `status`, names `cause` on standard error, and prints nothing else. */
void expect_refusal(const char *const *words, int status, const char *cause);

/* A scratch path that fits in a socket's address, with `room` bytes to spare. Skips the test if none does. */
const char *socket_path(const char *name, size_t room);

/* Starts nbdkit with `words` on the scratch socket "store", replacing any that is there, and waits for it. */
pid_t store_start(const char *const *words);
const char *store_uri(void);
void store_kill(pid_t store);

/* Stops a child, and waits until all its threads stand still. */
void freeze(pid_t child);

#endif
