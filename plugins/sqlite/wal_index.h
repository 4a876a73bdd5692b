/*
 * The index of a write-ahead log, and its locks. No other process can use a held database, so the index
 * lives on the heap and not in a "-shm" file; SQLite rebuilds it from the log when it is new. The caller
 * serializes the calls.
 */
#ifndef QVFS_WAL_INDEX_H
#define QVFS_WAL_INDEX_H

#include <stdbool.h>
#include <stddef.h>

#include "sqlite_api.h"

struct qvfs_wal_index {
    unsigned users;
    size_t region_count;
    void **regions;
    unsigned sharers[SQLITE_SHM_NLOCK]; /* how many connections share each lock */
    unsigned exclusive;                 /* a bit for each lock that one has to itself */
};

/* One connection's part in the index. */
struct qvfs_wal_user {
    bool joined;
    unsigned shared; /* a bit for each lock */
    unsigned exclusive;
};

/* As xShmMap. */
int qvfs_wal_index_map(struct qvfs_wal_index *index, struct qvfs_wal_user *user, size_t region, size_t size,
                       bool extend, void volatile **out);

/* As xShmLock. */
int qvfs_wal_index_lock(struct qvfs_wal_index *index, struct qvfs_wal_user *user, int first, int count,
                        int flags);

/* Drops the user's locks. The index goes with its last user. */
void qvfs_wal_index_leave(struct qvfs_wal_index *index, struct qvfs_wal_user *user);

#endif
