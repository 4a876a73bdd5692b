#include "soak/backing.h"

#include "soak/trouble.h"
#include "support/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 4096 };

struct backing {
    const struct subject *subject;
    int fd;
    int peek_fd;
    const char *path;
    pthread_mutex_t lock; /* guards the rest, which only pagers use */
    uint64_t size;
    uint8_t *written;
    uint8_t *flushed;
    bool *unflushed; /* by block */
};

static size_t blocks_of(uint64_t bytes)
{
    return (bytes + BLOCK - 1) / BLOCK;
}

/* Sets a pager's bytes, to zeros if `source` is NULL. */
static void put(struct backing *store, const void *source, size_t length, uint64_t offset)
{
    if (source)
        memcpy(store->written + offset, source, length);
    else
        memset(store->written + offset, 0, length);
    for (size_t block = offset / BLOCK; block < blocks_of(offset + length); block++)
        store->unflushed[block] = true;
}

static void flush_blocks(struct backing *store)
{
    for (size_t block = 0; block < blocks_of(store->subject->capacity); block++) {
        if (store->unflushed[block])
            memcpy(store->flushed + block * BLOCK, store->written + block * BLOCK, BLOCK);
        store->unflushed[block] = false;
    }
}

static void require_inside(const struct backing *store, const char *call, uint64_t offset, uint64_t length)
{
    if (offset > store->size || length > store->size - offset)
        soak_fail("%s was asked to %s %#" PRIx64 " bytes at %#" PRIx64 ", but ends at %#" PRIx64,
                  store->subject->name, call, length, offset, store->size);
}

static int transfer(struct backing *store, const struct iovec *iov, int count, uint64_t offset, bool writing)
{
    for (int i = 0; i < count; offset += iov[i++].iov_len) {
        int error = trouble_visit(-EIO); /* also midway, with part of the work done */

        if (error)
            return error;
        pthread_mutex_lock(&store->lock);
        require_inside(store, writing ? "write" : "read", offset, iov[i].iov_len);
        if (writing)
            put(store, iov[i].iov_base, iov[i].iov_len, offset);
        else
            memcpy(iov[i].iov_base, store->written + offset, iov[i].iov_len);
        pthread_mutex_unlock(&store->lock);
    }
    return trouble_visit(0);
}

static int pager_read(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    return transfer(context, iov, count, offset, false);
}

static int pager_write(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    return transfer(context, iov, count, offset, true);
}

static int pager_flush(void *context)
{
    struct backing *store = context;

    pthread_mutex_lock(&store->lock);
    flush_blocks(store);
    pthread_mutex_unlock(&store->lock);
    return trouble_visit(0); /* writes that arrive during this pause are not covered */
}

static int pager_resize(void *context, uint64_t size)
{
    struct backing *store = context;
    int error = trouble_visit(-ENOSPC);

    if (error)
        return error;
    if (size > store->subject->capacity)
        soak_fail("%s was resized to %#" PRIx64 ", more than it ever held", store->subject->name, size);
    pthread_mutex_lock(&store->lock);
    if (size < store->size)
        put(store, NULL, store->size - size, size);
    store->size = size;
    pthread_mutex_unlock(&store->lock);
    return 0;
}

static int pager_discard(void *context, uint64_t offset, uint64_t length)
{
    struct backing *store = context;
    int error = trouble_visit(-EIO);

    if (error)
        return error;
    pthread_mutex_lock(&store->lock);
    require_inside(store, "discard", offset, length);
    put(store, NULL, length, offset);
    pthread_mutex_unlock(&store->lock);
    return 0;
}

static void create_file(struct backing *store)
{
    store->path = scratch_file(store->subject->name, store->subject->origin, 0);
    store->fd = open(store->path, O_RDWR | O_CLOEXEC);
    if (store->fd < 0)
        soak_fail("cannot make a file for %s: %s", store->subject->name, strerror(errno));
    /* A buffered read that races with a direct write of its page could leave the kernel a stale copy. */
    store->peek_fd = open(store->path, O_RDONLY | O_CLOEXEC | O_DIRECT);
    if (store->peek_fd < 0)
        store->peek_fd = dup(store->fd);
}

struct backing *backing_create(const struct subject *subject)
{
    struct backing *store = test_alloc(sizeof *store);
    size_t blocks = blocks_of(subject->capacity);

    store->subject = subject;
    pthread_mutex_init(&store->lock, NULL);
    if (subject->kind == KIND_FILE) {
        create_file(store);
    } else {
        store->written = test_alloc(blocks * BLOCK);
        store->flushed = test_alloc(blocks * BLOCK);
        store->unflushed = test_alloc(blocks * sizeof *store->unflushed);
    }
    return store;
}

void backing_destroy(struct backing *store)
{
    if (store->subject->kind == KIND_FILE) {
        close(store->peek_fd);
        close(store->fd);
    }
    pthread_mutex_destroy(&store->lock);
    free(store->written);
    free(store->flushed);
    free(store->unflushed);
    free(store);
}

int backing_open(struct backing *store, int access, bool by_descriptor,
                 const struct quire_object_options *options, quire_object **out)
{
    quire_cache *cache = store->subject->round->cache;

    if (store->subject->kind == KIND_PAGER) {
        struct quire_pager pager = {
            .struct_size = sizeof pager,
            .read = pager_read,
            .write = pager_write,
            .flush = pager_flush,
            .resize = pager_resize,
            .discard = store->subject->traits & TRAIT_NO_DISCARD ? NULL : pager_discard,
        };

        /* A new object answers only for its own writes. */
        pager_flush(store);
        return quire_open_pager(cache, &pager, store, backing_size(store), options, out);
    }
    if (by_descriptor)
        return quire_open_fd(cache, access == O_RDONLY ? store->peek_fd : store->fd, options, out);
    return quire_open(cache, store->path, access, options, out);
}

uint64_t backing_size(struct backing *store)
{
    struct stat status;

    if (store->subject->kind == KIND_PAGER) {
        pthread_mutex_lock(&store->lock);
        uint64_t size = store->size;
        pthread_mutex_unlock(&store->lock);
        return size;
    }
    if (fstat(store->fd, &status) != 0)
        soak_fail("fstat of %s: %s", store->subject->name, strerror(errno));
    return (uint64_t)status.st_size - store->subject->origin;
}

static void peek_file(const struct backing *store, uint8_t *buffer, size_t length, uint64_t offset)
{
    size_t lead = offset % BLOCK;
    size_t padded = blocks_of(lead + length) * BLOCK;
    uint8_t *aligned = test_alloc(padded);
    ssize_t got = pread(store->peek_fd, aligned, padded, (off_t)(store->subject->origin + offset - lead));

    if (got < 0)
        soak_fail("pread of %s: %s", store->subject->name, strerror(errno));
    memset(aligned + got, 0, padded - (size_t)got);
    memcpy(buffer, aligned + lead, length);
    free(aligned);
}

void backing_peek(struct backing *store, uint8_t *buffer, size_t length, uint64_t offset, bool durable)
{
    if (store->subject->kind == KIND_FILE) {
        peek_file(store, buffer, length, offset);
        return;
    }
    pthread_mutex_lock(&store->lock);
    memcpy(buffer, (durable ? store->flushed : store->written) + offset, length);
    pthread_mutex_unlock(&store->lock);
}

void backing_poke(struct backing *store, const uint8_t *buffer, size_t length, uint64_t offset)
{
    if (store->subject->kind == KIND_FILE) {
        if (pwrite(store->fd, buffer, length, (off_t)(store->subject->origin + offset)) != (ssize_t)length)
            soak_fail("pwrite to %s: %s", store->subject->name, strerror(errno));
        return;
    }
    pthread_mutex_lock(&store->lock);
    memcpy(store->written + offset, buffer, length);
    memcpy(store->flushed + offset, buffer, length);
    if (offset + length > store->size)
        store->size = offset + length;
    pthread_mutex_unlock(&store->lock);
}
