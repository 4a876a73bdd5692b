/* The thread that rewrites a cache's stats_file each second. */
#ifndef QUIRE_API_STATS_H
#define QUIRE_API_STATS_H

#include "base/event.h"

#include <limits.h>
#include <quire.h>

struct stats {
    quire_cache *cache;
    _Atomic int error;    /* of the last write */
    struct os_mutex lock; /* guards the rest, and is held while the file is written */
    struct event call;
    os_thread thread;
    bool is_started, is_stopping;
    char path[PATH_MAX]; /* empty: none */
};

void stats_init(struct stats *stats, quire_cache *cache);

/* Writes the file once, so that a bad path fails now, and keeps it fresh from then on. */
int stats_set_file(struct stats *stats, const char *path);

/* Leaves the file with the final counts. */
void stats_stop(struct stats *stats);

#endif
