#include "page_store.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* A longer log means fewer checkpoints, and a slower recovery. */
enum { LOG_LIMIT = 32 << 20 };

struct page {
    uint64_t checksum; /* of the rest; stamped on the way out, so stale in the cache */
    uint64_t number;
    uint64_t commit; /* the commit that last changed it, counted from this open */
    unsigned char content[];
};

struct record {
    uint64_t checksum; /* of the rest, images included */
    uint64_t pages;
    unsigned char images[];
};

struct page_store {
    quire_object *file;
    size_t page_size;
    bool failed;
    size_t edit_count;
    struct quire_span edits[PAGE_STORE_MOST_EDITS];
    struct record *record; /* room for the largest */

    /* A plain file, since a callback may not use the cache that called it. */
    int log;
    char log_path[PATH_MAX];
    uint64_t log_size;
    _Atomic uint64_t logged;    /* commits in the log */
    pthread_mutex_t flush_lock; /* guards the next two; never held across a Quire call */
    uint64_t flushed;           /* commits on the device */
    int flush_error;            /* final, since the kernel may have dropped what it could not write */
};

static int fail(struct page_store *store, const char *what, int error)
{
    if (error)
        fprintf(stderr, "%s: %s\n", what, strerror(error));
    else
        fprintf(stderr, "%s\n", what);
    store->failed = true;
    return -1;
}

static int check(struct page_store *store, int64_t result)
{
    return result < 0 ? fail(store, quire_last_error(), 0) : 0;
}

/* Of a page or a record, after its own checksum field. Zeros give zero, so a page never written is valid. */
static uint64_t checksum_of(const void *start, size_t length)
{
    uint64_t sum = 0;

    for (size_t at = sizeof sum; at + sizeof sum <= length; at += sizeof sum) {
        uint64_t word;

        memcpy(&word, (const char *)start + at, sizeof word);
        sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        sum ^= sum >> 32;
    }
    return sum;
}

/* Gives 0 once the log holds that commit for good, or an errno. It runs on Quire's threads too. */
static int flush_log(struct page_store *store, uint64_t commit)
{
    pthread_mutex_lock(&store->flush_lock);
    if (commit > store->flushed && !store->flush_error) {
        uint64_t logged = store->logged;

        if (fdatasync(store->log) == 0)
            store->flushed = logged;
        else
            store->flush_error = errno;
    }
    int error = store->flush_error;

    pthread_mutex_unlock(&store->flush_lock);
    return error;
}

static int before_write(void *store, uint64_t offset, void *copy, size_t length)
{
    struct page *page = copy;

    (void)offset;
    page->checksum = checksum_of(page, length);
    return -flush_log(store, page->commit);
}

static int after_read(void *context, uint64_t offset, const void *bytes, size_t length)
{
    const struct page_store *store = context;
    const struct page *page = bytes;

    if (length != store->page_size || page->checksum != checksum_of(page, length))
        return -EBADMSG;
    return page->checksum == 0 || page->number * length == offset ? 0 : -EBADMSG;
}

/* Once every page is safe in the file, the log has nothing more to say. */
static int checkpoint(struct page_store *store)
{
    if (check(store, quire_sync(store->file, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE)) < 0)
        return -1;
    if (ftruncate(store->log, 0) != 0 || fsync(store->log) != 0)
        return fail(store, store->log_path, errno);
    store->log_size = 0;
    return 0;
}

/* Reads the next record. Gives 1, or 0 at the log's end or at a record that a crash left incomplete, or -1.
 */
static int read_record(struct page_store *store)
{
    struct record *record = store->record;
    ssize_t got = pread(store->log, record, sizeof *record + PAGE_STORE_MOST_EDITS * store->page_size,
                        (off_t)store->log_size);

    if (got < 0)
        return fail(store, store->log_path, errno);
    if ((size_t)got < sizeof *record || record->pages == 0 || record->pages > PAGE_STORE_MOST_EDITS)
        return 0;
    size_t length = sizeof *record + record->pages * store->page_size;

    store->log_size += length;
    return (size_t)got >= length && record->checksum == checksum_of(record, length);
}

static int replay_log(struct page_store *store)
{
    int found;

    /* After a kill, the log may be only in the kernel's cache. It must be safe before its pages go out. */
    if (fdatasync(store->log) != 0)
        return fail(store, store->log_path, errno);
    while ((found = read_record(store)) > 0) {
        for (size_t i = 0; i < store->record->pages; i++) {
            struct page *image = (void *)(store->record->images + i * store->page_size);

            /* A write of a whole page reads nothing first, so a torn page is replaced unseen. */
            image->commit = 0;
            if (check(store, quire_write(store->file, image, store->page_size,
                                         image->number * store->page_size)) < 0)
                return -1;
        }
    }
    return found < 0 ? -1 : checkpoint(store);
}

/* A new file's name survives a power cut only once its directory is flushed. */
static int flush_directory(struct page_store *store)
{
    char path[sizeof store->log_path];
    const char *name = dirname(memcpy(path, store->log_path, sizeof path));
    int directory = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = directory < 0 || fsync(directory) != 0 ? fail(store, name, errno) : 0;

    if (directory >= 0)
        close(directory);
    return result;
}

static int start(struct page_store *store, quire_cache *cache, const char *path, uint64_t pages)
{
    struct quire_object_options options = {.struct_size = sizeof options,
                                           .context = store,
                                           .after_read = after_read,
                                           .before_write = before_write};
    uint64_t page_size = 0;
    quire_object *file;

    if (check(store, quire_counter(cache, "page_size", &page_size)) < 0)
        return -1;
    store->page_size = page_size;
    store->record = malloc(sizeof *store->record + PAGE_STORE_MOST_EDITS * page_size);
    if (!store->record)
        return fail(store, path, ENOMEM);
    if (snprintf(store->log_path, sizeof store->log_path, "%s.log", path) >= PATH_MAX)
        return fail(store, path, ENAMETOOLONG);
    store->log = open(store->log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (store->log < 0)
        return fail(store, store->log_path, errno);
    if (flock(store->log, LOCK_EX | LOCK_NB) != 0)
        return fail(store, store->log_path, errno == EWOULDBLOCK ? EBUSY : errno);
    if (check(store, quire_open(cache, path, O_RDWR | O_CREAT, &options, &file)) < 0)
        return -1;
    store->file = file;
    if (quire_size(file) == 0 && check(store, quire_truncate(file, pages * page_size)) < 0)
        return -1;
    if ((uint64_t)quire_size(file) != pages * page_size) {
        fprintf(stderr, "%s: ", path);
        return fail(store, "this is no store of that many pages", 0);
    }
    return flush_directory(store) < 0 ? -1 : replay_log(store);
}

struct page_store *page_store_open(quire_cache *cache, const char *path, uint64_t pages)
{
    struct page_store *store = calloc(1, sizeof *store);

    if (!store) {
        perror(path);
        return NULL;
    }
    store->log = -1;
    pthread_mutex_init(&store->flush_lock, NULL);
    if (start(store, cache, path, pages) == 0)
        return store;
    page_store_close(store);
    return NULL;
}

int page_store_read(struct page_store *store, uint64_t number, void *buf, size_t length)
{
    if (length > store->page_size - sizeof(struct page))
        return fail(store, "a read of more than a page's content", 0);
    ssize_t got = quire_read(store->file, buf, length, number * store->page_size + sizeof(struct page));

    return got >= 0 && (size_t)got < length ? fail(store, "a read of a page past the last", 0)
                                            : check(store, got);
}

void *page_store_edit(struct page_store *store, uint64_t number)
{
    struct quire_span *span = &store->edits[store->edit_count];

    if (store->edit_count == PAGE_STORE_MOST_EDITS) {
        fail(store, "too many pages in one transaction", 0);
        return NULL;
    }
    if (check(store, quire_pin(store->file, number * store->page_size, store->page_size,
                               QUIRE_WRITE | QUIRE_HOLD, span)) < 0)
        return NULL;
    struct page *page = span->data;

    store->edit_count++;
    page->number = number;
    page->commit = store->logged + 1;
    return page->content;
}

static void end_edits(struct page_store *store)
{
    while (store->edit_count > 0)
        quire_unpin(&store->edits[--store->edit_count]);
}

int page_store_commit(struct page_store *store)
{
    struct record *record = store->record;
    const size_t length = sizeof *record + store->edit_count * store->page_size;

    if (store->edit_count == 0)
        return 0;
    record->pages = store->edit_count;
    for (size_t i = 0; i < store->edit_count; i++)
        memcpy(record->images + i * store->page_size, store->edits[i].data, store->page_size);
    record->checksum = checksum_of(record, length);
    for (size_t done = 0; done < length;) {
        ssize_t put = write(store->log, (const char *)record + done, length - done);

        if (put < 0)
            return fail(store, store->log_path, errno);
        done += (size_t)put;
    }
    store->log_size += length;
    store->logged++;
    end_edits(store);
    return store->log_size < LOG_LIMIT ? 0 : checkpoint(store);
}

int page_store_flush(struct page_store *store)
{
    int error = flush_log(store, store->logged);

    return error ? fail(store, store->log_path, error) : 0;
}

int page_store_close(struct page_store *store)
{
    if (store->edit_count > 0) {
        /* These pages are in no record. Once unpinned they could go out, so before_write must refuse them. */
        page_store_flush(store);
        pthread_mutex_lock(&store->flush_lock);
        store->flush_error = ECANCELED;
        pthread_mutex_unlock(&store->flush_lock);
        end_edits(store);
    } else if (!store->failed) {
        checkpoint(store);
    }
    /* Whatever is still dirty is in the log, or was never committed. */
    if (store->file)
        check(store, quire_abandon(store->file));
    int result = store->failed ? -1 : 0;

    if (store->log >= 0)
        close(store->log);
    pthread_mutex_destroy(&store->flush_lock);
    free(store->record);
    free(store);
    return result;
}
