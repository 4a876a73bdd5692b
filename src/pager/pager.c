#include "pager/pager.h"

#include "frame/zeros.h"
#include "os/memory.h"

#include <errno.h>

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

static struct transfers *transfers_of(struct io_batch *batch)
{
    return container_of(batch, struct transfers, io);
}

static void postpone(struct io_batch *batch, struct io_request *request)
{
    request->fd = -1;
    transfers_of(batch)->postponed[transfers_of(batch)->postponed_count++] = request;
}

/* A file's partial last block is written alone, and would push the rest of its batch off the ring. */
static bool goes_last(const struct transfer *transfer)
{
    return transfer->pager->ops->descriptor && transfer->io.write && transfer->length % os_page_size();
}

static bool prepare(struct io_batch *batch, struct io_request *request)
{
    const struct transfers *own = transfers_of(batch);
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

static void perform(struct io_batch *batch, struct io_request *request)
{
    struct transfer *transfer = container_of(request, struct transfer, io);

    transfers_of(batch)->done(transfer, transfer->pager->ops->transfer(transfer->pager, transfer));
}

bool transfer_is_unsettled(const struct transfer *transfer, ssize_t ring_result)
{
    return (ring_result >= 0 && (size_t)ring_result < transfer->length) || ring_result == -EINVAL ||
           ring_result == -EINTR || ring_result == -EAGAIN || ring_result == -ECANCELED ||
           ring_result == -EOPNOTSUPP;
}

static void complete(struct io_batch *batch, struct io_request *request, ssize_t result)
{
    struct transfer *transfer = container_of(request, struct transfer, io);

    transfer->pager->ops->end(transfer->pager, transfer);
    if (transfer_is_unsettled(transfer, result))
        postpone(batch, request);
    else
        transfers_of(batch)->done(transfer, result < 0 ? (int)result : 0);
}

void transfers_begin(struct io_port *port, struct transfers *transfers)
{
    for (size_t i = 0; i < transfers->count && (transfers->count > 1 || port->expects_more); i++) {
        struct transfer *transfer = container_of(transfers->requests[i], struct transfer, io);

        if (transfer->pager->ops->descriptor)
            transfer->io.fd = transfer->pager->ops->descriptor(transfer->pager, transfer);
    }
    transfers->postponed_count = 0;
    transfers->io.requests = transfers->requests;
    transfers->io.count = transfers->count;
    transfers->io.prepare = prepare;
    transfers->io.perform = perform;
    transfers->io.complete = complete;
    io_begin(port, &transfers->io);
}

void transfers_finish(struct io_port *port, struct transfers *transfers, const struct transfers *later)
{
    struct io_port plain = {.engine = port->engine};

    io_reap(port, &transfers->io);
    if (later && (transfers->io.shared_count || transfers->postponed_count))
        io_reap(port, &later->io);
    io_finish(port, &transfers->io);
    if (!transfers->postponed_count)
        return;
    transfers->io.requests = transfers->postponed;
    transfers->io.count = transfers->postponed_count;
    transfers->io.prepare = NULL;
    io_begin(&plain, &transfers->io);
    io_finish(&plain, &transfers->io);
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
