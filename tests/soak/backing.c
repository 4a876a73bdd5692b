#include "soak/backing.h"

#include "os/memory.h"
#include "soak/trouble.h"
#include "soak/world.h"
#include "support/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 4096 };

struct backing {
    const struct subject *subject;
    struct world_file *file;
    struct os_mutex lock; /* guards the rest, which only pagers use */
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
        os_mutex_lock(&store->lock);
        require_inside(store, writing ? "write" : "read", offset, iov[i].iov_len);
        if (writing)
            put(store, iov[i].iov_base, iov[i].iov_len, offset);
        else
            memcpy(iov[i].iov_base, store->written + offset, iov[i].iov_len);
        os_mutex_unlock(&store->lock);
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

    os_mutex_lock(&store->lock);
    flush_blocks(store);
    os_mutex_unlock(&store->lock);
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
    os_mutex_lock(&store->lock);
    if (size < store->size)
        put(store, NULL, store->size - size, size);
    store->size = size;
    os_mutex_unlock(&store->lock);
    return 0;
}

static int pager_discard(void *context, uint64_t offset, uint64_t length)
{
    struct backing *store = context;
    int error = trouble_visit(-EIO);

    if (error)
        return error;
    os_mutex_lock(&store->lock);
    require_inside(store, "discard", offset, length);
    put(store, NULL, length, offset);
    os_mutex_unlock(&store->lock);
    return 0;
}

struct backing *backing_create(const struct subject *subject)
{
    /* Its address is in a pager's name, and so in a trace. The simulator's heap is the same in every run. */
    struct backing *store = os_allocate(sizeof *store);
    size_t blocks = blocks_of(subject->capacity);

    store->subject = subject;
    if (subject->kind == KIND_FILE) {
        store->file = world_file_create(subject->name, subject->origin);
    } else {
        store->written = test_alloc(blocks * BLOCK);
        store->flushed = test_alloc(blocks * BLOCK);
        store->unflushed = test_alloc(blocks * sizeof *store->unflushed);
    }
    return store;
}

void backing_destroy(struct backing *store)
{
    if (store->subject->kind == KIND_FILE)
        world_file_destroy(store->file);
    free(store->written);
    free(store->flushed);
    free(store->unflushed);
    os_free(store);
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
        return quire_open_fd(cache, world_file_descriptor(store->file, access), options, out);
    return quire_open(cache, world_file_path(store->file), access, options, out);
}

uint64_t backing_size(struct backing *store)
{
    if (store->subject->kind == KIND_PAGER) {
        os_mutex_lock(&store->lock);
        uint64_t size = store->size;
        os_mutex_unlock(&store->lock);
        return size;
    }
    return world_file_size(store->file) - store->subject->origin;
}

void backing_peek(struct backing *store, uint8_t *buffer, size_t length, uint64_t offset, bool durable)
{
    if (store->subject->kind == KIND_FILE) {
        world_file_peek(store->file, buffer, length, store->subject->origin + offset, durable);
        return;
    }
    os_mutex_lock(&store->lock);
    memcpy(buffer, (durable ? store->flushed : store->written) + offset, length);
    os_mutex_unlock(&store->lock);
}

void backing_poke(struct backing *store, const uint8_t *buffer, size_t length, uint64_t offset)
{
    if (store->subject->kind == KIND_FILE) {
        world_file_poke(store->file, buffer, length, store->subject->origin + offset);
        return;
    }
    os_mutex_lock(&store->lock);
    memcpy(store->written + offset, buffer, length);
    memcpy(store->flushed + offset, buffer, length);
    if (offset + length > store->size)
        store->size = offset + length;
    os_mutex_unlock(&store->lock);
}
