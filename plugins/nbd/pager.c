/*
 * The pager: turns the cache's vectors of pages into transfers of the server's whole blocks.
 *
 * It has no flush. A pager's failed flush ends durable syncs for good, and an outage would fail one, so each
 * write is made durable before it returns. If that fails the page is still dirty, and nothing is lost.
 */
#include "quire-nbd.h"

#include "error.h"
#include "link.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    /* Enough that the cache's 16 workers seldom meet by chance. */
    BLOCK_LOCKS = 64,
};

struct remote {
    struct link *link;
    uint64_t block;
    /* Pages smaller than a block share it. Whoever rewrites part of a block holds its lock throughout. */
    pthread_mutex_t block_locks[BLOCK_LOCKS];
};

static uint64_t block_floor(const struct remote *remote, uint64_t offset)
{
    return offset & ~(remote->block - 1);
}

static uint64_t block_ceiling(const struct remote *remote, uint64_t offset)
{
    return block_floor(remote, offset + remote->block - 1);
}

/* A vector of pages, and the blocks that it touches. */
struct extent {
    size_t length;
    uint64_t start;
    uint64_t end;
    bool whole;      /* it starts and ends with a block */
    bool contiguous; /* its pages are adjacent in memory */
};

static struct extent measure(const struct remote *remote, const struct iovec *iov, int count, uint64_t offset)
{
    struct extent extent = {.contiguous = true};
    for (int i = 0; i < count; i++) {
        if ((uintptr_t)iov[i].iov_base != (uintptr_t)iov[0].iov_base + extent.length)
            extent.contiguous = false;
        extent.length += iov[i].iov_len;
    }
    extent.start = block_floor(remote, offset);
    extent.end = block_ceiling(remote, offset + extent.length);
    extent.whole = extent.end - extent.start == extent.length;
    return extent;
}

static int remote_read(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct remote *remote = context;
    struct extent extent = measure(remote, iov, count, offset);
    if (extent.length == 0)
        return 0;
    if (extent.whole && extent.contiguous)
        return link_transfer(remote->link, TRANSFER_READ, iov[0].iov_base, offset, extent.length);

    /* libnbd takes no vectors, and a copy is far cheaper than a request for each page. */
    char *blocks = malloc(extent.end - extent.start);
    if (!blocks)
        return -ENOMEM;
    int error = link_transfer(remote->link, TRANSFER_READ, blocks, extent.start, extent.end - extent.start);
    const char *from = blocks + (offset - extent.start);
    for (int i = 0; i < count && !error; i++) {
        memcpy(iov[i].iov_base, from, iov[i].iov_len);
        from += iov[i].iov_len;
    }
    free(blocks);
    return error;
}

/* Applies `operation` to the locks of the first and last block, in the one order that all threads use. */
static void on_edge_locks(struct remote *remote, const struct extent *extent,
                          int (*operation)(pthread_mutex_t *))
{
    uint64_t first = extent->start / remote->block % BLOCK_LOCKS;
    uint64_t last = (extent->end / remote->block - 1) % BLOCK_LOCKS;
    operation(&remote->block_locks[first < last ? first : last]);
    if (first != last)
        operation(&remote->block_locks[first < last ? last : first]);
}

/* Reads the blocks that a write covers only in part. */
static int read_edges(struct remote *remote, const struct extent *extent, uint64_t offset, char *blocks)
{
    uint64_t last = extent->end - remote->block;
    bool ragged_start = offset != extent->start;
    bool ragged_end = offset + extent->length != extent->end;
    int error = 0;
    if (ragged_start)
        error = link_transfer(remote->link, TRANSFER_READ, blocks, extent->start, remote->block);
    if (!error && ragged_end && !(ragged_start && last == extent->start))
        error =
            link_transfer(remote->link, TRANSFER_READ, blocks + (last - extent->start), last, remote->block);
    return error;
}

static int remote_write(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct remote *remote = context;
    struct extent extent = measure(remote, iov, count, offset);
    if (extent.length == 0)
        return 0;
    if (extent.whole && extent.contiguous)
        return link_transfer(remote->link, TRANSFER_WRITE, iov[0].iov_base, offset, extent.length);

    char *blocks = malloc(extent.end - extent.start);
    if (!blocks)
        return -ENOMEM;
    if (!extent.whole)
        on_edge_locks(remote, &extent, pthread_mutex_lock);
    int error = read_edges(remote, &extent, offset, blocks);
    if (!error) {
        char *to = blocks + (offset - extent.start);
        for (int i = 0; i < count; i++)
            to = mempcpy(to, iov[i].iov_base, iov[i].iov_len);
        error = link_transfer(remote->link, TRANSFER_WRITE, blocks, extent.start, extent.end - extent.start);
    }
    if (!extent.whole)
        on_edge_locks(remote, &extent, pthread_mutex_unlock);
    free(blocks);
    return error;
}

/* Zeroes less than two blocks, by writing. */
static int write_zeros(struct remote *remote, uint64_t start, uint64_t end)
{
    if (start == end)
        return 0;
    struct iovec zeros = {.iov_base = calloc(1, end - start), .iov_len = end - start};
    int error = zeros.iov_base ? remote_write(remote, &zeros, 1, start) : -ENOMEM;
    free(zeros.iov_base);
    return error;
}

/* NBD's trim promises nothing about later reads, so this is "write zeroes", which may punch a hole. */
static int remote_discard(void *context, uint64_t offset, uint64_t length)
{
    struct remote *remote = context;
    uint64_t start = block_ceiling(remote, offset);
    uint64_t end = block_floor(remote, offset + length);
    if (start >= end)
        return write_zeros(remote, offset, offset + length);
    int error = link_transfer(remote->link, TRANSFER_ZERO, NULL, start, end - start);
    if (!error)
        error = write_zeros(remote, offset, start);
    return error ? error : write_zeros(remote, end, offset + length);
}

static void remote_close(void *context)
{
    struct remote *remote = context;
    link_close(remote->link);
    for (unsigned i = 0; i < BLOCK_LOCKS; i++)
        pthread_mutex_destroy(&remote->block_locks[i]);
    free(remote);
}

static int check_arguments(const char *uri, int open_flags, const struct quire_nbd_options *options)
{
    int mode = open_flags & ~O_CLOEXEC;
    if (strnlen(uri, QUIRE_NBD_MAX_URI + 1) > QUIRE_NBD_MAX_URI)
        return remote_fail(-EINVAL, "an NBD URI has at most %d bytes", QUIRE_NBD_MAX_URI);
    if (mode != O_RDONLY && mode != O_RDWR)
        return remote_fail(-EINVAL, "open_flags must be O_RDONLY or O_RDWR");
    if (options->struct_size < sizeof *options)
        return remote_fail(-EINVAL, "set struct_size to sizeof(struct quire_nbd_options)");
    for (size_t i = sizeof *options; i < options->struct_size; i++) {
        if (((const char *)options)[i] != 0)
            return remote_fail(-EINVAL, "the options use a field that this libquire-nbd lacks");
    }
    return 0;
}

int quire_nbd_open(quire_cache *cache, const char *uri, int open_flags,
                   const struct quire_nbd_options *options, quire_object **out)
{
    static const struct quire_nbd_options defaults = {.struct_size = sizeof defaults};
    if (!cache || !uri || !out)
        return remote_fail(-EINVAL, "quire_nbd_open needs a cache, a URI and a place for the object");
    if (!options)
        options = &defaults;
    int error = check_arguments(uri, open_flags, options);
    if (error)
        return error;

    struct remote *remote = malloc(sizeof *remote);
    if (!remote)
        return remote_fail(-ENOMEM, "no memory for an NBD object");
    bool writable = (open_flags & O_ACCMODE) == O_RDWR;
    struct export_facts facts;
    error = link_open(uri, writable, options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS, &facts,
                      &remote->link);
    if (error) {
        free(remote);
        return error;
    }
    remote->block = facts.block;
    for (unsigned i = 0; i < BLOCK_LOCKS; i++)
        pthread_mutex_init(&remote->block_locks[i], NULL);

    const struct quire_pager pager = {
        .struct_size = sizeof pager,
        .read = remote_read,
        .write = writable ? remote_write : NULL,
        .discard = writable ? remote_discard : NULL,
        .close = remote_close,
    };
    error = quire_open_pager(cache, &pager, remote, facts.size, options->object, out);
    if (error) {
        remote_close(remote);
        return remote_fail(error, "%s", quire_last_error());
    }
    return 0;
}
