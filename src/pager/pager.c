#include "pager/pager.h"

#include "frame/zeros.h"
#include "os/memory.h"

#include <errno.h>

/* Transfers that wait for the rest of their batch, since transfer() may wait for those that are on the ring.
 */
struct postponed {
    struct io_request *requests[IO_BATCH_MOST];
    size_t count;
};

struct pager_batch {
    struct io_batch io;
    struct postponed *postponed;
    int (*ready)(struct transfer *transfer);
    void (*done)(struct transfer *transfer, int error);
};

void transfer_start(struct transfer *transfer, struct pager *pager, bool write, struct iovec *iov,
                    uint64_t offset)
{
    *transfer = (struct transfer){
        .io = {.fd = -1, .write = write, .iov = iov, .offset = offset, .group = &pager->group},
        .pager = pager,
    };
}

void transfer_add(struct transfer *transfer, void *data, size_t length)
{
    struct iovec *iov = transfer->io.iov;
    int count = transfer->io.iov_count;

    if (count && (char *)iov[count - 1].iov_base + iov[count - 1].iov_len == data)
        iov[count - 1].iov_len += length;
    else
        iov[transfer->io.iov_count++] = (struct iovec){data, length};
    transfer->length += length;
}

static void postpone(const struct io_batch *batch, struct io_request *request)
{
    struct postponed *postponed = ((const struct pager_batch *)batch)->postponed;

    request->fd = -1;
    postponed->requests[postponed->count++] = request;
}

/* A file's partial last block is written alone, and would push the rest of its batch off the ring. */
static bool goes_last(const struct transfer *transfer)
{
    return transfer->pager->ops->descriptor && transfer->io.write && transfer->length % os_page_size();
}

static bool prepare(const struct io_batch *batch, struct io_request *request)
{
    const struct pager_batch *own = (const struct pager_batch *)batch;
    struct transfer *transfer = container_of(request, struct transfer, io);
    int error = own->ready ? own->ready(transfer) : 0;

    if (error) {
        own->done(transfer, error);
        return false;
    }
    if (request->fd < 0 ? !goes_last(transfer) : transfer->pager->ops->begin(transfer->pager, transfer))
        return true;
    postpone(batch, request);
    return false;
}

static void perform(const struct io_batch *batch, struct io_request *request)
{
    struct transfer *transfer = container_of(request, struct transfer, io);

    ((const struct pager_batch *)batch)
        ->done(transfer, transfer->pager->ops->transfer(transfer->pager, transfer));
}

static void complete(const struct io_batch *batch, struct io_request *request, ssize_t result)
{
    struct transfer *transfer = container_of(request, struct transfer, io);
    bool is_short = result >= 0 && (size_t)result < transfer->length;

    transfer->pager->ops->end(transfer->pager, transfer);
    /* These say nothing final about the store. The plain path knows how to go on, or to fall back. */
    if (is_short || result == -EINVAL || result == -EINTR || result == -EAGAIN || result == -ECANCELED ||
        result == -EOPNOTSUPP)
        postpone(batch, request);
    else
        ((const struct pager_batch *)batch)->done(transfer, result < 0 ? (int)result : 0);
}

void pager_run(struct io_engine *engine, struct transfer *const *transfers, size_t count,
               int (*ready)(struct transfer *transfer), void (*done)(struct transfer *transfer, int error))
{
    struct io_request *requests[IO_BATCH_MOST];
    struct postponed postponed;
    struct pager_batch batch = {{requests, count, prepare, perform, complete}, &postponed, ready, done};

    postponed.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct pager *pager = transfers[i]->pager;

        if (count > 1 && pager->ops->descriptor)
            transfers[i]->io.fd = pager->ops->descriptor(pager, transfers[i]);
        requests[i] = &transfers[i]->io;
    }
    if (count)
        io_run(engine, &batch.io);
    batch.io = (struct io_batch){postponed.requests, postponed.count, NULL, perform, NULL};
    if (postponed.count)
        io_run(engine, &batch.io);
}

int pager_zero(struct pager *pager, uint64_t offset, uint64_t length, uint64_t store_size)
{
    size_t zeros_size = 0;
    void *zeros = (void *)zeros_region(&zeros_size);
    uint64_t end = min_u64(offset + length, store_size);
    int error = pager->ops->discard ? pager->ops->discard(pager, offset, length) : -ENOTSUP;

    if (error != -ENOTSUP)
        return error;
    for (error = 0; offset < end && !error; offset += zeros_size) {
        struct transfer transfer;
        struct iovec iov;

        transfer_start(&transfer, pager, true, &iov, offset);
        transfer_add(&transfer, zeros, min_u64(zeros_size, end - offset));
        error = pager->ops->transfer(pager, &transfer);
    }
    return error;
}
