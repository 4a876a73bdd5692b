/*
 * The lock that keeps other processes from changing a database behind the cache.
 *
 * It covers the bytes that SQLite locks, so stock SQLite answers it with SQLITE_BUSY. It belongs to an open
 * file description, not to the process as SQLite's POSIX locks do. So no close of another descriptor drops
 * it, and it also keeps out this process's own connections through other VFSs. Closing its own descriptor
 * may not drop it either: a child of posix_spawn() shares the description until it has run its program.
 */
#ifndef QVFS_HOLD_H
#define QVFS_HOLD_H

enum qvfs_hold {
    QVFS_HOLD_NONE,
    QVFS_HOLD_SHARED,    /* others may read, and cannot write through a rollback journal */
    QVFS_HOLD_EXCLUSIVE, /* others can do nothing; needs a writable descriptor */
};

/* Sets the hold without waiting. Returns 0, -EAGAIN if another's lock is in the way, or another error. */
int qvfs_hold_set(int fd, enum qvfs_hold hold);

/* Whether anyone else has begun a write transaction. Returns 0, 1 or a negative errno. */
int qvfs_hold_sees_writer(int fd);

/* Moves a shared hold to another descriptor of the file, leaving no gap. Returns 0 or a negative errno. */
int qvfs_hold_move_shared(int from, int to);

#endif
