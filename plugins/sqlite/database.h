/*
 * One database file, shared by this process's connections to it.
 *
 * Invariants:
 * 1. A connection that takes locks reads through the cache only under a hold, and whatever was cached before
 *    the hold began has been dropped.
 * 2. Pages are dirty only under an exclusive hold, which ends only after Quire has let go of the file.
 * 3. No descriptor of the file is closed while a stock connection of this process may have a lock on it.
 */
#ifndef QVFS_DATABASE_H
#define QVFS_DATABASE_H

#include <pthread.h>
#include <quire.h>
#include <stdbool.h>

#include "hold.h"
#include "locks.h"
#include "wal_index.h"

/* Fields are (c) constant, (r) guarded by the registry's mutex, or (m) guarded by `mutex`. */
struct qvfs_database {
    struct qvfs_database *next; /* (r) */
    unsigned connections;       /* (r) */
    dev_t device;               /* (c) */
    ino_t inode;                /* (c) */
    int first_fd;               /* (c) read-only: an open for writing makes overlayfs copy the whole file */
    bool inherited;             /* (c) from the parent process, and so of no use here */

    pthread_mutex_t mutex;
    int fd;                  /* (m) carries the hold: `first_fd`, or a writable one once that is needed */
    enum qvfs_hold hold;     /* (m) */
    bool has_served;         /* (m) a transaction has read a page under this hold */
    quire_object *anchor;    /* (m) keeps the pages cached between connections' handles */
    unsigned handles;        /* (m) besides the anchor */
    size_t largest_pin;      /* (m) constant while there is an anchor */
    struct qvfs_locks locks; /* (m) */
    struct qvfs_wal_index wal_index; /* (m) */
};

/* Not one of SQLite's codes: the database cannot be held, so the connection must leave the cache alone. */
#define QVFS_CANNOT_HOLD (-1)

/* Opens the file at `path` for reading. Returns an SQLite result code, as the rest do. */
int qvfs_database_open(const char *path, struct qvfs_database **out);

/* Opens it for writing too, if it is not yet. Gives SQLITE_READONLY if that is not allowed. Needs the mutex.
 */
int qvfs_database_make_writable(struct qvfs_database *database, const char *name);

/*
 * Takes the hold that a connection needs, if it is not in place. `name` is as xOpen got it. Gives
 * SQLITE_BUSY if another process is in the way, or QVFS_CANNOT_HOLD. Needs the mutex.
 */
int qvfs_database_hold(struct qvfs_database *database, const char *name, bool read_only);

/* Ends a shared hold that has been of no use, so that another process can recover the file. Needs the mutex.
 */
void qvfs_database_yield(struct qvfs_database *database);

/* Opens a connection's own handle, which has its own read-ahead. Needs the mutex. */
int qvfs_database_open_handle(struct qvfs_database *database, quire_cache *cache, quire_object **out);

/* Ends such a handle. Needs the mutex. */
void qvfs_database_close_handle(struct qvfs_database *database, quire_object *handle);

/*
 * Ends the hold of a database that has no connections, and frees it. Returns false if invariant 3 makes the
 * freeing wait: call it again later. The database may be used again meanwhile.
 */
bool qvfs_database_close(struct qvfs_database *database);

/* In a forked child: lets go of the parent's hold, which would otherwise last as long as the child. */
void qvfs_database_disown(struct qvfs_database *database);

#endif
