#include "os/ring.h"

#include "os/compiler.h"
#include "os/descriptor.h"
#include "os/fault.h"
#include "os/memory.h"

#include <errno.h>
#include <liburing.h>

#ifndef IORING_SETUP_COOP_TASKRUN
#define IORING_SETUP_COOP_TASKRUN (1U << 8)
#endif

struct os_ring {
    struct io_uring uring;
    os_claim claim;
};

static int prove(struct os_ring *ring)
{
    uint64_t tag = 0;
    ssize_t result = -EIO;

    io_uring_prep_nop(io_uring_get_sqe(&ring->uring));
    int error = os_ring_submit(ring, 1);
    if (error)
        return error;
    os_ring_reap(ring, &tag, &result);
    return (int)result;
}

static int set_up(struct io_uring *uring)
{
    for (int tries = 0; tries <= OS_FIRST_DESCRIPTOR; tries++) {
        os_plug_standard();
        /* The submitter waits for its results anyway, so the kernel need not interrupt it. */
        int error = io_uring_queue_init(OS_RING_DEPTH, uring, IORING_SETUP_COOP_TASKRUN);
        if (error == -EINVAL)
            error = io_uring_queue_init(OS_RING_DEPTH, uring, 0);
        os_unplug_standard();
        if (error || uring->ring_fd >= OS_FIRST_DESCRIPTOR)
            return error;
        io_uring_queue_exit(uring); /* another thread has closed that number just now */
    }
    return -EMFILE;
}

int os_ring_open(struct os_ring **out)
{
    int error = os_fault(OS_RING);

    if (error)
        return error;
    struct os_ring *ring = os_allocate(sizeof *ring);
    if (!ring)
        return -ENOMEM;
    error = set_up(&ring->uring);
    if (error) {
        os_free(ring);
        return error;
    }
    ring->claim = os_claim_descriptor(ring->uring.ring_fd);
    io_uring_ring_dontfork(&ring->uring);
    error = prove(ring);
    if (error)
        os_ring_close(ring);
    else
        *out = ring;
    return error;
}

void os_ring_close(struct os_ring *ring)
{
    ring->uring.ring_fd = os_claimed(ring->claim);
    io_uring_queue_exit(&ring->uring);
    os_free(ring);
}

void os_ring_disown(struct os_ring *ring)
{
    os_close_claimed(ring->claim);
    os_free(ring);
}

int os_ring_announce(struct os_ring *ring, struct os_bell *bell)
{
    return io_uring_register_eventfd(&ring->uring, os_bell_descriptor(bell));
}

int os_ring_queue(struct os_ring *ring, int fd, bool write, const struct iovec *iov, int count,
                  uint64_t offset, uint64_t tag)
{
    size_t total = 0;

    for (int i = 0; i < count; i++)
        total += iov[i].iov_len;
    size_t allowed = total;
    int error = os_fault_transfer(write ? OS_WRITE : OS_READ, &allowed);
    if (error)
        return error;

    struct io_uring_sqe *entry = io_uring_get_sqe(&ring->uring);
    if (count == 1 || allowed < total)
        io_uring_prep_rw(write ? IORING_OP_WRITE : IORING_OP_READ, entry, fd, iov[0].iov_base,
                         (unsigned)min_u64(allowed, iov[0].iov_len), offset);
    else
        io_uring_prep_rw(write ? IORING_OP_WRITEV : IORING_OP_READV, entry, fd, iov, (unsigned)count, offset);
    entry->user_data = tag;
    return 0;
}

int os_ring_submit(struct os_ring *ring, unsigned results)
{
    int result = os_claimed(ring->claim) < 0 ? -EBADF : -EINTR;

    while (result == -EINTR)
        result = io_uring_submit_and_wait(&ring->uring, results);
    return result < 0 ? result : 0;
}

unsigned os_ring_unsubmitted(struct os_ring *ring)
{
    return io_uring_sq_ready(&ring->uring);
}

bool os_ring_has_results(struct os_ring *ring)
{
    return io_uring_cq_ready(&ring->uring) != 0;
}

bool os_ring_reap(struct os_ring *ring, uint64_t *tag, ssize_t *result)
{
    struct io_uring_cqe *entry = NULL;

    if (io_uring_peek_cqe(&ring->uring, &entry) || !entry)
        return false;
    *tag = entry->user_data;
    *result = entry->res;
    io_uring_cqe_seen(&ring->uring, entry);
    return true;
}
