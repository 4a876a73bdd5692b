/* SQLite's lock levels among this process's connections to one database. The caller serializes the calls. */
#ifndef QVFS_LOCKS_H
#define QVFS_LOCKS_H

struct qvfs_locks {
    unsigned readers; /* connections at SQLITE_LOCK_SHARED or above */
    int writer;       /* the level of the one connection above that, or SQLITE_LOCK_NONE */
};

/* Raises a connection's `level` to `wanted`, as xLock does. SQLITE_BUSY may leave it at PENDING. */
int qvfs_locks_raise(struct qvfs_locks *locks, int *level, int wanted);

/* Lowers a connection's `level` to SHARED or NONE, as xUnlock does. */
void qvfs_locks_lower(struct qvfs_locks *locks, int *level, int wanted);

#endif
