#include "bench/experiments/ring.h"

#include <errno.h>
#include <string.h>

#include "bench/harness.h"

static const char *refusal(const char *what, int result)
{
    static char text[128];
    (void)snprintf(text, sizeof text, "%s: %s", what, strerror(-result));
    return text;
}

const char *ring_open(struct ring *ring, unsigned depth, const int *fds, unsigned count,
                      const struct iovec *buffer)
{
    /* Linux has had these flags since 6.1. */
    int result =
        io_uring_queue_init(depth, &ring->uring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
    if (result == -EINVAL)
        result = io_uring_queue_init(depth, &ring->uring, 0);
    if (result < 0)
        return refusal("cannot make an io_uring", result);
    ring->registered = buffer != NULL;
    result = io_uring_register_files(&ring->uring, fds, count);
    if (result == 0 && buffer)
        result = io_uring_register_buffers(&ring->uring, buffer, 1);
    if (result == 0)
        return NULL;
    ring_close(ring);
    return refusal("cannot register with an io_uring", result);
}

void ring_close(struct ring *ring)
{
    io_uring_queue_exit(&ring->uring);
}

void ring_queue(struct ring *ring, bool write, int file, char *bytes, unsigned length, uint64_t offset)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(&ring->uring);
    if (!entry)
        bench_fail("an io_uring is full");
    int plain = write ? IORING_OP_WRITE : IORING_OP_READ;
    int fixed = write ? IORING_OP_WRITE_FIXED : IORING_OP_READ_FIXED;
    *entry = (struct io_uring_sqe){0};
    io_uring_prep_rw(ring->registered ? fixed : plain, entry, file, bytes, length, offset);
    io_uring_sqe_set_flags(entry, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data(entry, bytes);
}

static void enter(struct ring *ring, unsigned awaited)
{
    int result = io_uring_submit_and_wait(&ring->uring, awaited);
    if (result < 0 && result != -EINTR)
        bench_fail("%s", refusal("io_uring_enter", result));
}

void ring_submit(struct ring *ring)
{
    enter(ring, 0);
}

char *ring_next(struct ring *ring, unsigned length)
{
    struct io_uring_cqe *done = NULL;
    while (io_uring_peek_cqe(&ring->uring, &done) != 0)
        enter(ring, 1);
    if (done->res != (int)length)
        bench_fail("a transfer on an io_uring failed: %s",
                   done->res < 0 ? strerror(-done->res) : "it came up short");
    char *bytes = io_uring_cqe_get_data(done);
    io_uring_cqe_seen(&ring->uring, done);
    return bytes;
}
