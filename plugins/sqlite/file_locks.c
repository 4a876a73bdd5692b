/* Once the database is held, its connections lock against each other in memory, with no system call. */
#include "file.h"

#include <errno.h>

#include "absence.h"
#include "result.h"

/* Above all, a child that closes the parent's connection must not think itself the last, and end its log. */
static int refuse_inherited(const struct qvfs_file *file, int code)
{
    sqlite3_log(code, "quire: a connection cannot cross fork(); open a new one to %s", file->name);
    return code;
}

int qvfs_file_enter_cache(struct qvfs_file *file)
{
    if (file->object)
        return SQLITE_OK;
    quire_object *object;
    int rc = qvfs_database_open_handle(file->database, file->cache, &object);
    if (rc == SQLITE_OK) {
        file->object = object;
        file->largest_pin = file->database->largest_pin;
    }
    return rc;
}

/* The connection has read nothing through the cache, though it may have had a handle. */
static void bypass_cache(struct qvfs_file *file)
{
    sqlite3_log(SQLITE_WARNING, "quire: not cached, being in WAL mode and not writable: %s", file->name);
    if (file->object)
        qvfs_database_close_handle(file->database, file->object);
    file->object = NULL;
    file->largest_pin = 0;
    file->uncached = true;
}

static int lock_held(struct qvfs_file *file, int level)
{
    struct qvfs_database *database = file->database;

    if (file->read_only && level > SQLITE_LOCK_SHARED)
        return SQLITE_READONLY;
    pthread_mutex_lock(&database->mutex);
    int rc = qvfs_database_hold(database, file->name, file->read_only);
    if (rc == QVFS_CANNOT_HOLD)
        bypass_cache(file);
    if (rc == SQLITE_OK)
        rc = qvfs_file_enter_cache(file);
    if (rc == SQLITE_OK)
        rc = qvfs_locks_raise(&database->locks, &file->lock, level);
    pthread_mutex_unlock(&database->mutex);
    if (rc == SQLITE_OK)
        qvfs_absence_watch(file->journal_name, file->log_name);
    return rc;
}

int qvfs_file_lock(sqlite3_file *base, int level)
{
    struct qvfs_file *file = qvfs_file_of(base);

    if (file->database->inherited)
        return refuse_inherited(file, SQLITE_IOERR_LOCK);
    int rc = file->uncached ? QVFS_CANNOT_HOLD : lock_held(file, level);
    return rc == QVFS_CANNOT_HOLD ? file->stock->pMethods->xLock(file->stock, level) : rc;
}

int qvfs_file_unlock(sqlite3_file *base, int level)
{
    struct qvfs_file *file = qvfs_file_of(base);
    struct qvfs_database *database = file->database;

    if (database->inherited)
        return SQLITE_OK;
    if (file->uncached)
        return file->stock->pMethods->xUnlock(file->stock, level);
    pthread_mutex_lock(&database->mutex);
    qvfs_locks_lower(&database->locks, &file->lock, level);
    database->has_served |= file->has_read;
    qvfs_database_yield(database);
    pthread_mutex_unlock(&database->mutex);
    return SQLITE_OK;
}

int qvfs_file_check_reserved_lock(sqlite3_file *base, int *reserved)
{
    struct qvfs_file *file = qvfs_file_of(base);
    struct qvfs_database *database = file->database;

    if (database->inherited)
        return refuse_inherited(file, SQLITE_IOERR_CHECKRESERVEDLOCK);
    if (file->uncached)
        return file->stock->pMethods->xCheckReservedLock(file->stock, reserved);
    pthread_mutex_lock(&database->mutex);
    int found = database->hold == QVFS_HOLD_EXCLUSIVE ? database->locks.writer != SQLITE_LOCK_NONE
                                                      : qvfs_hold_sees_writer(database->fd);
    pthread_mutex_unlock(&database->mutex);
    if (found < 0) {
        errno = -found;
        return qvfs_system_failure(SQLITE_IOERR_CHECKRESERVEDLOCK, "test the locks of", file->name);
    }
    *reserved = found;
    return SQLITE_OK;
}

int qvfs_file_shm_map(sqlite3_file *base, int region, int size, int extend, void volatile **out)
{
    struct qvfs_file *file = qvfs_file_of(base);
    struct qvfs_database *database = file->database;

    *out = NULL;
    if (database->inherited)
        return refuse_inherited(file, SQLITE_IOERR_SHMMAP);
    if (file->uncached)
        return file->stock->pMethods->xShmMap(file->stock, region, size, extend, out);
    pthread_mutex_lock(&database->mutex);
    int rc = SQLITE_IOERR_SHMMAP; /* under a lesser hold, others could have an index of their own */
    if (database->hold == QVFS_HOLD_EXCLUSIVE)
        rc = qvfs_wal_index_map(&database->wal_index, &file->wal_user, (size_t)region, (size_t)size, extend,
                                out);
    pthread_mutex_unlock(&database->mutex);
    return rc;
}

int qvfs_file_shm_lock(sqlite3_file *base, int first, int count, int flags)
{
    struct qvfs_file *file = qvfs_file_of(base);
    struct qvfs_database *database = file->database;

    if (database->inherited)
        return flags & SQLITE_SHM_UNLOCK ? SQLITE_OK : refuse_inherited(file, SQLITE_IOERR_SHMLOCK);
    if (file->uncached)
        return file->stock->pMethods->xShmLock(file->stock, first, count, flags);
    pthread_mutex_lock(&database->mutex);
    int rc = qvfs_wal_index_lock(&database->wal_index, &file->wal_user, first, count, flags);
    pthread_mutex_unlock(&database->mutex);
    return rc;
}

void qvfs_file_shm_barrier(sqlite3_file *base)
{
    (void)base;
    /* Orders SQLite's plain accesses to the two copies of the index's header. */
    __sync_synchronize();
}

int qvfs_file_shm_unmap(sqlite3_file *base, int delete_file)
{
    struct qvfs_file *file = qvfs_file_of(base);
    struct qvfs_database *database = file->database;

    if (database->inherited)
        return SQLITE_OK;
    if (file->uncached)
        return file->stock->pMethods->xShmUnmap(file->stock, delete_file);
    pthread_mutex_lock(&database->mutex);
    qvfs_wal_index_leave(&database->wal_index, &file->wal_user);
    pthread_mutex_unlock(&database->mutex);
    return SQLITE_OK;
}
