#include "database.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/descriptors.h"
#include "absence.h"
#include "neighbours.h"
#include "result.h"

/* The start of a database's header. */
struct header {
    unsigned char magic[16];
    unsigned char page_size[2]; /* big-endian; 1 means 65,536 */
    unsigned char write_version;
    unsigned char read_version;
};

#define VERSION_WAL 2

/* The address space for a file's growth. Pages past it are copied and not pinned, until the next open. */
#define WINDOW_HEADROOM (UINT64_C(16) << 30)

int qvfs_database_open(const char *path, struct qvfs_database **out)
{
    struct qvfs_database *database = calloc(1, sizeof *database);
    if (!database)
        return SQLITE_NOMEM;

    database->first_fd =
        occupy_standard_descriptors() < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    database->fd = database->first_fd;

    struct stat status;
    if (database->fd < 0 || fstat(database->fd, &status) < 0) {
        int rc = qvfs_system_failure(SQLITE_CANTOPEN, "open", path);
        if (database->fd >= 0)
            close(database->fd);
        free(database);
        return rc;
    }
    database->device = status.st_dev;
    database->inode = status.st_ino;
    pthread_mutex_init(&database->mutex, NULL);
    *out = database;
    return SQLITE_OK;
}

int qvfs_database_make_writable(struct qvfs_database *database, const char *name)
{
    if (database->fd != database->first_fd)
        return SQLITE_OK;

    char path[sizeof "/proc/thread-self/fd/2147483647"];
    (void)snprintf(path, sizeof path, "/proc/thread-self/fd/%d", database->first_fd);
    int fd = occupy_standard_descriptors() < 0 ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0 && (errno == EACCES || errno == EPERM || errno == EROFS))
        return SQLITE_READONLY;
    if (fd < 0)
        return qvfs_system_failure(SQLITE_CANTOPEN, "open for writing", name);

    int error = database->hold == QVFS_HOLD_SHARED ? qvfs_hold_move_shared(database->first_fd, fd) : 0;
    if (error) {
        close(fd); /* the kernel is out of locks, and nothing is left to do but keep the hold that stands */
        errno = -error;
        return qvfs_system_failure(SQLITE_IOERR_LOCK, "lock", name);
    }
    database->fd = fd;
    return SQLITE_OK;
}

/* A short file gives zeros. Returns false, with errno, on failure. */
static bool read_header(const struct qvfs_database *database, struct header *header)
{
    *header = (struct header){0};
    while (pread(database->fd, header, sizeof *header, 0) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

static int set_hold(struct qvfs_database *database, const char *name, enum qvfs_hold hold)
{
    int error = qvfs_hold_set(database->fd, hold);
    if (error == -EAGAIN)
        return SQLITE_BUSY;
    if (error) {
        errno = -error;
        return qvfs_system_failure(SQLITE_IOERR_LOCK, "lock", name);
    }
    database->hold = hold;
    qvfs_absence_forget(); /* under a lesser hold, another process may have left a journal */
    return SQLITE_OK;
}

static void end_hold(struct qvfs_database *database)
{
    (void)qvfs_hold_set(database->fd, QVFS_HOLD_NONE);
    database->hold = QVFS_HOLD_NONE;
    database->has_served = false;
    qvfs_absence_forget();
}

/* In WAL mode, others write and checkpoint under a mere shared lock, so a reader must keep them out too. */
static int hold_for_reading(struct qvfs_database *database, const char *name)
{
    int rc = set_hold(database, name, QVFS_HOLD_SHARED);
    if (rc != SQLITE_OK)
        return rc;

    struct header header;
    if (!read_header(database, &header))
        return qvfs_system_failure(SQLITE_IOERR_READ, "read", name);
    if (header.read_version != VERSION_WAL && access(sqlite3_filename_wal(name), F_OK) < 0)
        return SQLITE_OK;
    rc = qvfs_database_make_writable(database, name);
    if (rc != SQLITE_OK)
        return rc == SQLITE_READONLY ? QVFS_CANNOT_HOLD : rc;
    return set_hold(database, name, QVFS_HOLD_EXCLUSIVE);
}

static int drop_cached_pages(const struct qvfs_database *database)
{
    int error = database->anchor ? quire_refresh(database->anchor, 0, QUIRE_TO_END) : 0;
    if (error == -EBUSY) /* an immutable connection is in the middle of a query */
        return SQLITE_BUSY;
    return error ? qvfs_quire_failure(error, SQLITE_IOERR_READ) : SQLITE_OK;
}

int qvfs_database_hold(struct qvfs_database *database, const char *name, bool read_only)
{
    if (database->hold >= (read_only ? QVFS_HOLD_SHARED : QVFS_HOLD_EXCLUSIVE))
        return SQLITE_OK;
    if (database->hold == QVFS_HOLD_SHARED)
        return set_hold(database, name, QVFS_HOLD_EXCLUSIVE);

    int rc = read_only ? hold_for_reading(database, name) : set_hold(database, name, QVFS_HOLD_EXCLUSIVE);
    if (rc == SQLITE_OK)
        rc = drop_cached_pages(database);
    if (rc != SQLITE_OK && database->hold != QVFS_HOLD_NONE)
        end_hold(database);
    return rc;
}

void qvfs_database_yield(struct qvfs_database *database)
{
    if (database->hold == QVFS_HOLD_SHARED && !database->has_served && database->locks.readers == 0)
        end_hold(database);
}

/* The window for pins of whole database pages, or 0 if they fit in the pool, whose misses are cheaper. */
static uint64_t window_size(const struct qvfs_database *database, uint64_t cache_page_size)
{
    struct header header;
    struct stat status;

    if (!read_header(database, &header) || fstat(database->fd, &status) < 0)
        return 0;
    uint64_t page_size = (uint64_t)header.page_size[0] << 8 | (uint64_t)header.page_size[1] << 16;
    return page_size > cache_page_size ? (uint64_t)status.st_size + WINDOW_HEADROOM : 0;
}

static int open_anchor(struct qvfs_database *database, quire_cache *cache)
{
    uint64_t page_size;
    int error = quire_counter(cache, "page_size", &page_size);
    if (error)
        return error;

    struct quire_object_options options = {.struct_size = sizeof options,
                                           .map_size = window_size(database, page_size)};
    if (options.map_size && quire_open_fd(cache, database->fd, &options, &database->anchor) == 0) {
        database->largest_pin = SIZE_MAX;
        return 0;
    }
    database->largest_pin = (size_t)page_size;
    return quire_open_fd(cache, database->fd, NULL, &database->anchor);
}

int qvfs_database_open_handle(struct qvfs_database *database, quire_cache *cache, quire_object **out)
{
    int error = 0;

    if (!database->anchor)
        error = open_anchor(database, cache);
    else if (database->hold == QVFS_HOLD_NONE && database->handles == 0)
        error = quire_refresh(database->anchor, 0, QUIRE_TO_END);
    if (!error)
        error = quire_open_fd(cache, database->fd, NULL, out);
    if (error)
        return qvfs_quire_failure(error, SQLITE_CANTOPEN);
    database->handles++;
    return SQLITE_OK;
}

void qvfs_database_close_handle(struct qvfs_database *database, quire_object *handle)
{
    /* The anchor keeps any unwritten pages. */
    int error = quire_abandon(handle);
    if (error)
        (void)qvfs_quire_failure(error, SQLITE_IOERR_CLOSE);
    database->handles--;
}

static void close_anchor(struct qvfs_database *database)
{
    int error = database->anchor ? quire_close(database->anchor) : 0;
    if (error) {
        /* SQLite was told that these pages could not be written, and kept its journal or its log. */
        (void)qvfs_quire_failure(error, SQLITE_IOERR_CLOSE);
        (void)quire_abandon(database->anchor);
    }
    database->anchor = NULL;
}

static void close_descriptors(struct qvfs_database *database)
{
    if (database->fd != database->first_fd)
        close(database->fd);
    close(database->first_fd);
    database->fd = database->first_fd = -1;
}

bool qvfs_database_close(struct qvfs_database *database)
{
    /* Under an exclusive hold nobody has a lock to lose. */
    if (database->hold == QVFS_HOLD_EXCLUSIVE)
        close_anchor(database);
    else
        (void)drop_cached_pages(database);
    end_hold(database);

    if (!qvfs_neighbours_exclude(database->device, database->inode, database->first_fd))
        return false;
    close_anchor(database);
    close_descriptors(database);
    qvfs_neighbours_admit();
    pthread_mutex_destroy(&database->mutex);
    free(database);
    return true;
}

void qvfs_database_disown(struct qvfs_database *database)
{
    close_descriptors(database);
    database->inherited = true;
}
