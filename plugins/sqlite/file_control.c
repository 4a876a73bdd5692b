#include "file.h"

#include <strings.h>

#include "quire_vfs.h"

/* Counters may gain digits between measuring a report and making it. */
#define REPORT_SLACK 1024

static bool parse_format(const char *text, enum quire_format *format)
{
    if (!text || strcasecmp(text, "text") == 0)
        *format = QUIRE_FORMAT_TEXT;
    else if (strcasecmp(text, "json") == 0)
        *format = QUIRE_FORMAT_JSON;
    else if (strcasecmp(text, "prometheus") == 0)
        *format = QUIRE_FORMAT_PROMETHEUS;
    else
        return false;
    return true;
}

/* Stores the report or an error's text in `answer`, for SQLite to free. */
static int report(quire_cache *cache, enum quire_format format, char **answer)
{
    for (size_t size = 0;;) {
        ssize_t length = quire_report(cache, format, *answer, size);
        if (length >= 0 && (size_t)length < size)
            return SQLITE_OK;
        sqlite3_free(*answer);
        if (length < 0) {
            *answer = sqlite3_mprintf("%s", quire_last_error());
            return SQLITE_ERROR;
        }
        size = (size_t)length + REPORT_SLACK;
        *answer = sqlite3_malloc64(size);
        if (!*answer)
            return SQLITE_NOMEM;
    }
}

/* Answers with the budget in bytes, after changing it to `size` unless that is NULL. */
static int budget(quire_cache *cache, const char *size, char **answer)
{
    uint64_t bytes;

    if ((size && quire_set(cache, "budget", size) < 0) || quire_counter(cache, "budget", &bytes) < 0) {
        *answer = sqlite3_mprintf("%s", quire_last_error());
        return SQLITE_ERROR;
    }
    *answer = sqlite3_mprintf("%llu", (unsigned long long)bytes);
    return *answer ? SQLITE_OK : SQLITE_NOMEM;
}

/* `words` are the place for the answer, the pragma's name, and its value or NULL. */
static int pragma(const struct qvfs_file *file, char **words)
{
    enum quire_format format;

    if (strcasecmp(words[1], "quire_budget") == 0)
        return budget(file->cache, words[2], &words[0]);
    if (strcasecmp(words[1], "quire_report") != 0)
        return SQLITE_NOTFOUND;
    if (parse_format(words[2], &format))
        return report(file->cache, format, &words[0]);
    words[0] = sqlite3_mprintf("quire_report has no format %Q: use text, json or prometheus", words[2]);
    return SQLITE_ERROR;
}

/* Pins take no address space of their own, so any mmap_size but 0 is no limit. A negative one only asks. */
static int mmap_size(struct qvfs_file *file, sqlite3_int64 *size)
{
    bool was_fetching = file->fetching;

    if (*size >= 0)
        file->fetching = *size > 0;
    *size = was_fetching ? (sqlite3_int64)QUIRE_MAX_SIZE : 0;
    return SQLITE_OK;
}

int qvfs_file_control(sqlite3_file *base, int operation, void *argument)
{
    struct qvfs_file *file = qvfs_file_of(base);

    switch (operation) {
    case SQLITE_FCNTL_SYNC:
    case SQLITE_FCNTL_CKPT_DONE:
        return qvfs_file_flush(file);
    case SQLITE_FCNTL_PRAGMA:
        return pragma(file, argument);
    case SQLITE_FCNTL_MMAP_SIZE:
        return mmap_size(file, argument);
    case SQLITE_FCNTL_VFSNAME:
        *(char **)argument = sqlite3_mprintf("%s", file->uncached ? "unix" : QUIRE_VFS_NAME);
        return SQLITE_OK;
    case SQLITE_FCNTL_LOCKSTATE:
    case SQLITE_FCNTL_LAST_ERRNO:
        if (file->uncached)
            return file->stock->pMethods->xFileControl(file->stock, operation, argument);
        *(int *)argument = operation == SQLITE_FCNTL_LOCKSTATE ? file->lock : file->last_errno;
        return SQLITE_OK;
    /* Only these go to the stock file. Others, such as a size hint, would change it behind the cache. */
    case SQLITE_FCNTL_HAS_MOVED:
    case SQLITE_FCNTL_PERSIST_WAL:
    case SQLITE_FCNTL_POWERSAFE_OVERWRITE:
    case SQLITE_FCNTL_TEMPFILENAME:
        return file->stock->pMethods->xFileControl(file->stock, operation, argument);
    default:
        return SQLITE_NOTFOUND;
    }
}
