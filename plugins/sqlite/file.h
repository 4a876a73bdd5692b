/* One connection's main database file. SQLite never uses it from two threads at once. */
#ifndef QVFS_FILE_H
#define QVFS_FILE_H

#include "database.h"
#include "pins.h"
#include "sqlite_api.h"

struct qvfs_file {
    sqlite3_file base;
    /* The same file through SQLite's own VFS, which creates it, describes it, and serves the look at its
     * header that SQLite takes before any lock. */
    sqlite3_file *stock;
    const char *name; /* SQLite's, as are the next two */
    const char *journal_name;
    const char *log_name;
    quire_cache *cache;
    struct qvfs_database *database;
    quire_object *object; /* NULL until the first lock */
    struct qvfs_pins *pins;
    size_t largest_pin;
    struct qvfs_wal_user wal_user;
    int lock; /* SQLITE_LOCK_NONE to SQLITE_LOCK_EXCLUSIVE */
    int last_errno;
    bool read_only;
    bool uncached; /* the database cannot be held, so `stock` does everything */
    bool fetching; /* mmap_size is not 0 */
    bool has_read; /* through `object` */
};

static inline struct qvfs_file *qvfs_file_of(sqlite3_file *base)
{
    return (struct qvfs_file *)base;
}

/* ---- file.c: opening and closing ---- */

/* As xOpen. `base` has room for a struct qvfs_file, followed by a file of `stock_vfs`. */
int qvfs_file_open(sqlite3_vfs *stock_vfs, const char *name, sqlite3_file *base, int flags, int *out_flags);

/* ---- file_io.c: the methods that move bytes ---- */

int qvfs_file_read(sqlite3_file *base, void *buffer, int amount, sqlite3_int64 offset);
int qvfs_file_write(sqlite3_file *base, const void *buffer, int amount, sqlite3_int64 offset);
int qvfs_file_truncate(sqlite3_file *base, sqlite3_int64 size);
int qvfs_file_sync(sqlite3_file *base, int flags);
int qvfs_file_size(sqlite3_file *base, sqlite3_int64 *size);
int qvfs_file_fetch(sqlite3_file *base, sqlite3_int64 offset, int amount, void **page);
int qvfs_file_unfetch(sqlite3_file *base, sqlite3_int64 offset, void *page);

/* Makes every connection's changes to the file survive the death of this process. */
int qvfs_file_flush(struct qvfs_file *file);

/* ---- file_locks.c: the methods that order connections ---- */

int qvfs_file_lock(sqlite3_file *base, int level);
int qvfs_file_unlock(sqlite3_file *base, int level);
int qvfs_file_check_reserved_lock(sqlite3_file *base, int *reserved);
int qvfs_file_shm_map(sqlite3_file *base, int region, int size, int extend, void volatile **out);
int qvfs_file_shm_lock(sqlite3_file *base, int first, int count, int flags);
void qvfs_file_shm_barrier(sqlite3_file *base);
int qvfs_file_shm_unmap(sqlite3_file *base, int delete_file);

/* Starts reading through the cache, if the connection does not yet. Needs the database's mutex. */
int qvfs_file_enter_cache(struct qvfs_file *file);

/* ---- file_control.c: SQLite's notices and questions ---- */

int qvfs_file_control(sqlite3_file *base, int operation, void *argument);

#endif
