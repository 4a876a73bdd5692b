/* An io_uring for the baselines that drive one themselves, set up for the most speed from one thread. */
#ifndef QUIRE_BENCH_RING_H
#define QUIRE_BENCH_RING_H

#include <liburing.h>
#include <stdbool.h>

struct ring {
    struct io_uring uring;
    bool registered; /* its buffer is */
};

/*
 * Transfers name a file by its index in `fds`. With `buffer`, which must then hold every transfer, that
 * memory is registered. Returns NULL, or why this machine refuses: that text holds until the next call.
 */
const char *ring_open(struct ring *ring, unsigned depth, const int *fds, unsigned count,
                      const struct iovec *buffer);
void ring_close(struct ring *ring);

/* Queues a transfer, to start at the next submission. */
void ring_queue(struct ring *ring, bool write, int file, char *bytes, unsigned length, uint64_t offset);

/* Starts the queued transfers. */
void ring_submit(struct ring *ring);

/*
 * Returns the `bytes` of a transfer that is done, which must have moved `length`. If none is, it submits and
 * waits.
 */
char *ring_next(struct ring *ring, unsigned length);

#endif
