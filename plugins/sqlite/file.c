#include "file.h"

#include <stdlib.h>
#include <unistd.h>

#include "absence.h"
#include "registry.h"

static void leave_database(struct qvfs_file *file)
{
    struct qvfs_database *database = file->database;

    (void)qvfs_file_shm_unmap(&file->base, 0);
    (void)qvfs_file_unlock(&file->base, SQLITE_LOCK_NONE);
    if (file->object) {
        pthread_mutex_lock(&database->mutex);
        qvfs_database_close_handle(database, file->object);
        pthread_mutex_unlock(&database->mutex);
    }
}

/* Also undoes an open that failed after it joined the registry. */
static int close_file(sqlite3_file *base)
{
    struct qvfs_file *file = qvfs_file_of(base);
    bool inherited = file->database && file->database->inherited;

    if (file->database && !inherited)
        leave_database(file);
    int rc = file->stock->pMethods ? file->stock->pMethods->xClose(file->stock) : SQLITE_OK;
    if (!inherited)
        qvfs_registry_leave(file->database);
    qvfs_absence_forget();
    free(file->pins);
    return rc;
}

static int sector_size(sqlite3_file *base)
{
    sqlite3_file *stock = qvfs_file_of(base)->stock;

    return stock->pMethods->xSectorSize(stock);
}

static int device_characteristics(sqlite3_file *base)
{
    sqlite3_file *stock = qvfs_file_of(base)->stock;

    /* An atomic batch would belong to the stock file's descriptor, which does none of the writing. */
    return stock->pMethods->xDeviceCharacteristics(stock) & ~SQLITE_IOCAP_BATCH_ATOMIC;
}

static const sqlite3_io_methods methods = {
    .iVersion = 3,
    .xClose = close_file,
    .xRead = qvfs_file_read,
    .xWrite = qvfs_file_write,
    .xTruncate = qvfs_file_truncate,
    .xSync = qvfs_file_sync,
    .xFileSize = qvfs_file_size,
    .xLock = qvfs_file_lock,
    .xUnlock = qvfs_file_unlock,
    .xCheckReservedLock = qvfs_file_check_reserved_lock,
    .xFileControl = qvfs_file_control,
    .xSectorSize = sector_size,
    .xDeviceCharacteristics = device_characteristics,
    .xShmMap = qvfs_file_shm_map,
    .xShmLock = qvfs_file_shm_lock,
    .xShmBarrier = qvfs_file_shm_barrier,
    .xShmUnmap = qvfs_file_shm_unmap,
    .xFetch = qvfs_file_fetch,
    .xUnfetch = qvfs_file_unfetch,
};

static int as_read_only(int flags)
{
    return (flags & ~(SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)) | SQLITE_OPEN_READONLY;
}

/* Needs the database's mutex. */
static int settle_access(struct qvfs_file *file, int flags, bool immutable)
{
    file->read_only = (flags & SQLITE_OPEN_READONLY) || immutable;
    if (immutable) /* the caller vouches that nobody changes the file, and SQLite will take no lock */
        return qvfs_file_enter_cache(file);
    if (file->read_only)
        return SQLITE_OK;
    int rc = qvfs_database_make_writable(file->database, file->name);
    file->read_only = rc == SQLITE_READONLY;
    return file->read_only ? SQLITE_OK : rc;
}

/* Changes `flags` to read-only where the file cannot be written. */
static int open_database(struct qvfs_file *file, sqlite3_vfs *stock_vfs, int *flags)
{
    file->pins = calloc(1, sizeof *file->pins);
    if (!file->pins)
        return SQLITE_NOMEM;
    /* SQLite asks for write access to an immutable file too, which is of use only to create it. */
    bool immutable = sqlite3_uri_boolean(file->name, "immutable", 0);
    if (immutable && access(file->name, F_OK) == 0)
        *flags = as_read_only(*flags);
    int rc = stock_vfs->xOpen(stock_vfs, file->name, file->stock, *flags, flags);
    if (rc == SQLITE_OK)
        rc = qvfs_registry_find(file->name, &file->database);
    if (rc != SQLITE_OK)
        return rc;

    pthread_mutex_lock(&file->database->mutex);
    rc = settle_access(file, *flags, immutable);
    pthread_mutex_unlock(&file->database->mutex);
    if (file->read_only)
        *flags = as_read_only(*flags);
    return rc;
}

int qvfs_file_open(sqlite3_vfs *stock_vfs, const char *name, sqlite3_file *base, int flags, int *out_flags)
{
    struct qvfs_file *file = qvfs_file_of(base);

    *file = (struct qvfs_file){.stock = (sqlite3_file *)(file + 1),
                               .name = name,
                               .journal_name = sqlite3_filename_journal(name),
                               .log_name = sqlite3_filename_wal(name)};
    file->stock->pMethods = NULL;

    /* The parameters come first, so that a bad one leaves no new file behind. */
    struct qvfs_parameters parameters;
    int rc = qvfs_parameters_read(name, &parameters);
    if (rc == SQLITE_OK)
        rc = qvfs_registry_join(&parameters, &file->cache);
    if (rc != SQLITE_OK)
        return rc;

    rc = open_database(file, stock_vfs, &flags);
    if (rc != SQLITE_OK) {
        (void)close_file(base);
        return rc;
    }
    if (out_flags)
        *out_flags = flags;
    base->pMethods = &methods;
    return SQLITE_OK;
}
