#include "locks.h"

#include "sqlite_api.h"

int qvfs_locks_raise(struct qvfs_locks *locks, int *level, int wanted)
{
    if (*level >= wanted)
        return SQLITE_OK;
    if (wanted == SQLITE_LOCK_SHARED) {
        if (locks->writer >= SQLITE_LOCK_PENDING)
            return SQLITE_BUSY;
        locks->readers++;
        *level = wanted;
        return SQLITE_OK;
    }
    if (*level == SQLITE_LOCK_SHARED && locks->writer != SQLITE_LOCK_NONE)
        return SQLITE_BUSY;
    if (wanted == SQLITE_LOCK_EXCLUSIVE && locks->readers > 1) {
        /* A writer waits at PENDING, which bars new readers. One that comes straight from SHARED has found
         * a hot journal, and must not look like the journal's living owner to the other readers. */
        if (*level == SQLITE_LOCK_RESERVED)
            locks->writer = *level = SQLITE_LOCK_PENDING;
        return SQLITE_BUSY;
    }
    locks->writer = *level = wanted;
    return SQLITE_OK;
}

void qvfs_locks_lower(struct qvfs_locks *locks, int *level, int wanted)
{
    if (*level <= wanted)
        return;
    if (*level > SQLITE_LOCK_SHARED)
        locks->writer = SQLITE_LOCK_NONE;
    if (wanted == SQLITE_LOCK_NONE)
        locks->readers--;
    *level = wanted;
}
