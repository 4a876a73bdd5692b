#include "bench/experiments/bare_loop.h"

#include <string.h>
#include <unistd.h>

#include "bench/experiments/fixtures.h"
#include "bench/experiments/ring.h"

/* The caller's buffer, which stays in the CPU's cache. */
#define PIECE (256 * KIB)

struct loop {
    struct ring ring;
    struct bare_shape shape;
    bool writes;
    char *slots; /* one for each transfer in flight */
    char *piece;
};

static void copy_slot(const struct loop *loop, char *slot)
{
    for (char *at = slot; at < slot + loop->shape.length; at += PIECE) {
        memcpy(loop->writes ? at : loop->piece, loop->writes ? loop->piece : at, bench_opaque(PIECE));
        bench_keep(loop->piece);
    }
}

static void start_transfer(struct loop *loop, char *slot, uint64_t offset)
{
    if (loop->writes)
        copy_slot(loop, slot);
    ring_queue(&loop->ring, loop->writes, 0, slot, loop->shape.length, offset);
    ring_submit(&loop->ring);
}

/* Returns the bytes that it moved. */
static uint64_t pump(struct loop *loop, uint64_t size, double start)
{
    uint64_t length = loop->shape.length;
    uint64_t started = 0;
    for (; started + length <= size && started < loop->shape.depth * length; started += length)
        start_transfer(loop, loop->slots + started, started);
    for (uint64_t done = 0; done < started; done += length) {
        char *slot = ring_next(&loop->ring, loop->shape.length);
        if (!loop->writes)
            copy_slot(loop, slot);
        if (started + length <= size && (loop->writes || bench_now() - start < DEVICE_READ_SECONDS)) {
            start_transfer(loop, slot, started);
            started += length;
        }
    }
    return started;
}

const char *bare_loop_run(const struct device_job *job, struct bare_shape shape, double *rate)
{
    struct loop loop = {.shape = shape, .writes = job->work != DEVICE_READ};
    int fd = reopen_direct(job->fd, loop.writes ? O_WRONLY : O_RDONLY);
    if (fd < 0)
        return NO_DIRECT;
    size_t size = (size_t)shape.length * shape.depth;
    loop.slots = bench_allocate(size + PIECE);
    loop.piece = loop.slots + size;
    bench_pattern(loop.piece, PIECE, 0);

    struct iovec buffer = {loop.slots, size};
    const char *refusal = ring_open(&loop.ring, shape.depth, &fd, 1, job->registered ? &buffer : NULL);
    if (!refusal) {
        double start = bench_now();
        uint64_t moved = pump(&loop, job->size, start);
        if (job->work == DEVICE_WRITE_AND_SYNC)
            bench_system(fdatasync(fd), "fdatasync");
        *rate = mib_per_second(moved, start);
        ring_close(&loop.ring);
    }
    bench_free(loop.slots, size + PIECE);
    (void)close(fd);
    return refusal;
}
