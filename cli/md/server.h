/*
 * A disk's server: nbdkit with Quire's plugin.
 *
 * No process id is ever stored. The server holds a lock on a file, and the kernel says who holds it, so a
 * dead server is never taken for a live one, nor another process for the server.
 */
#ifndef QUIRE_CLI_MD_SERVER_H
#define QUIRE_CLI_MD_SERVER_H

#include <sys/types.h>

#include "md/record.h"

/* What only the server needs to know of a new disk. The strings may be NULL. */
struct server_options {
    bool reserve;
    const char *compress;
    const char *settings;
    const char *timeout;
};

/* Finds the plugin beside this program. Returns false if it is not there. */
bool server_find_plugin(struct path *plugin);

/* Starts the server, and stores the size and budget that it settled on. 0 in those asks for the default. */
int server_start(const struct disk_home *home, struct record *record, const struct server_options *options);

/* Has the server change its budget, and waits until it has. */
int server_resize(const struct disk_home *home, uint64_t memory);

/* 0 if there is no server, and -1 if it runs in a PID namespace that cannot be seen from here. */
pid_t server_pid(const struct disk_home *home);

/* Sends the server a signal, if there is one, and waits up to `seconds` for its end; -1 waits for ever. */
enum server_fate { SERVER_ENDED, SERVER_STILL_RUNS, SERVER_UNREACHABLE };
enum server_fate server_stop(const struct disk_home *home, int signal, int seconds);

/* Whether a server that has ended wrote everything out first. */
bool server_ended_cleanly(const struct disk_home *home);

#endif
