/* Starts a program that outlives the command, and waits until it is ready. */
#ifndef QUIRE_CLI_MD_DAEMON_H
#define QUIRE_CLI_MD_DAEMON_H

#include <sys/types.h>

struct daemon {
    const char *const *argv; /* found on PATH, and run with no shell */
    const char *package;     /* where the program comes from, for the error if it is missing */
    const char *log;         /* takes its standard error */
    const char *ready_file;  /* which it makes when it serves */
    /* Runs in the child just before the program. Descriptors that it opens are inherited. May be NULL. */
    int (*prepare)(const void *context);
    const void *context;
};

/* Returns the process id, or -1 after showing the program's last words. */
pid_t daemon_start(const struct daemon *daemon);

/* For a child that stays: leaves the caller's session, directory and descriptors, but for `count` in `kept`.
 */
void daemon_leave_caller(const char *log, const int *kept, size_t count);

/* Copies the end of a log to standard error. */
void show_log(const char *path);

/* The pause in a loop that waits for another process. */
enum { PAUSE_MS = 5 };
void pause_briefly(void);

#endif
