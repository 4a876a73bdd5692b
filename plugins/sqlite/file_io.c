/*
 * SQLite assumes that what xWrite accepted survives the death of the process. Here that is true only after a
 * flush, so there is one before each step that relies on it, whatever `synchronous` is:
 *
 * - A journal is retired, by a commit or a rollback, only after SQLITE_FCNTL_SYNC has succeeded.
 * - A log is restarted or removed only after a checkpoint of all its frames, which ends with an xTruncate
 *   that must succeed. SQLite ignores the result of SQLITE_FCNTL_CKPT_DONE, but pages that could not be
 *   written then stay dirty, and that xTruncate answers for them. The count of frames already copied dies
 *   with the process, so a partial checkpoint promises nothing.
 *
 * Quire may write a page sooner, as the kernel may: SQLite has journaled or logged it before xWrite.
 */
#include "file.h"

#include <errno.h>
#include <string.h>

#include "result.h"

static int fail(struct qvfs_file *file, int64_t error, int code)
{
    file->last_errno = (int)-error;
    return qvfs_quire_failure((int)error, code);
}

/* The handle itself may be writable, for another connection's sake. */
static bool may_write(struct qvfs_file *file)
{
    if (file->object && !file->read_only)
        return true;
    file->last_errno = errno = EBADF;
    return false;
}

int qvfs_file_read(sqlite3_file *base, void *buffer, int amount, sqlite3_int64 offset)
{
    struct qvfs_file *file = qvfs_file_of(base);

    if (!file->object)
        return file->stock->pMethods->xRead(file->stock, buffer, amount, offset);
    file->has_read = true;
    ssize_t count = quire_read(file->object, buffer, (size_t)amount, (uint64_t)offset);
    if (count == amount)
        return SQLITE_OK;
    if (count < 0)
        return fail(file, count, SQLITE_IOERR_READ);
    memset((char *)buffer + count, 0, (size_t)(amount - count));
    return SQLITE_IOERR_SHORT_READ;
}

int qvfs_file_write(sqlite3_file *base, const void *buffer, int amount, sqlite3_int64 offset)
{
    struct qvfs_file *file = qvfs_file_of(base);

    if (!may_write(file))
        return SQLITE_IOERR_WRITE;
    /* After a short write, the next one gives the cause. */
    for (ssize_t done = 0, count; done < amount; done += count) {
        count = quire_write(file->object, (const char *)buffer + done, (size_t)(amount - done),
                            (uint64_t)(offset + done));
        if (count <= 0)
            return fail(file, count ? count : -EIO, SQLITE_IOERR_WRITE);
    }
    return SQLITE_OK;
}

static int sync_to(struct qvfs_file *file, enum quire_sync_level level, int code)
{
    if (!file->object)
        return SQLITE_OK;
    int error = quire_sync(file->object, 0, QUIRE_TO_END, level);
    return error ? fail(file, error, code) : SQLITE_OK;
}

int qvfs_file_flush(struct qvfs_file *file)
{
    return sync_to(file, QUIRE_SYNC_WRITTEN, SQLITE_IOERR_WRITE);
}

int qvfs_file_sync(sqlite3_file *base, int flags)
{
    (void)flags; /* they differ only on macOS */
    return sync_to(qvfs_file_of(base), QUIRE_SYNC_DURABLE, SQLITE_IOERR_FSYNC);
}

/*
 * Where several database pages share one of the cache's, a reader may have pinned the last that stays. The
 * file then keeps the rest of that cache page until the next truncation. SQLite takes the size of a database
 * from its header, and ignores such a tail.
 */
static int truncate_around_pins(const struct qvfs_file *file, uint64_t size)
{
    int error = quire_truncate(file->object, size);
    if (error != -EBUSY)
        return error;

    uint64_t page_size;
    error = quire_counter(file->cache, "page_size", &page_size);
    if (error)
        return error;
    uint64_t rounded = (size + page_size - 1) / page_size * page_size;
    return (int64_t)rounded < quire_size(file->object) ? quire_truncate(file->object, rounded) : 0;
}

int qvfs_file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    struct qvfs_file *file = qvfs_file_of(base);

    if (!may_write(file))
        return SQLITE_IOERR_TRUNCATE;
    int error = size == quire_size(file->object) ? 0 : truncate_around_pins(file, (uint64_t)size);
    return error ? fail(file, error, SQLITE_IOERR_TRUNCATE) : qvfs_file_flush(file);
}

int qvfs_file_size(sqlite3_file *base, sqlite3_int64 *size)
{
    struct qvfs_file *file = qvfs_file_of(base);

    if (!file->object)
        return file->stock->pMethods->xFileSize(file->stock, size);
    int64_t bytes = quire_size(file->object);
    if (bytes < 0)
        return fail(file, bytes, SQLITE_IOERR_FSTAT);
    *size = bytes == 1 ? 0 : bytes; /* stock SQLite takes a file of one byte for an empty database */
    return SQLITE_OK;
}

int qvfs_file_fetch(sqlite3_file *base, sqlite3_int64 offset, int amount, void **page)
{
    struct qvfs_file *file = qvfs_file_of(base);

    *page = NULL;
    /* A writer often asks for new pages that are not in the file yet, and a failed pin is slow. */
    if ((size_t)amount > file->largest_pin || offset + amount > quire_size(file->object))
        return SQLITE_OK;
    int error = qvfs_pins_take(file->pins, file->object, (uint64_t)offset, (size_t)amount, page);
    return error ? fail(file, error, SQLITE_IOERR_READ) : SQLITE_OK;
}

int qvfs_file_unfetch(sqlite3_file *base, sqlite3_int64 offset, void *page)
{
    struct qvfs_file *file = qvfs_file_of(base);

    (void)offset;
    /* NULL says that a mapping may be stale, which the cache never is. */
    if (page && !file->database->inherited)
        qvfs_pins_drop(file->pins, page);
    return SQLITE_OK;
}
