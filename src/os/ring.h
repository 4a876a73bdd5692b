/* An io_uring. One thread uses it at a time, and reaps all that it submitted before handing it on. */
#ifndef QUIRE_OS_RING_H
#define QUIRE_OS_RING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#define OS_RING_DEPTH 128

struct os_ring;

/* Sets a ring up, and proves that it takes a request. */
int os_ring_open(struct os_ring **out);
void os_ring_close(struct os_ring *ring);

/* Queues one transfer; at most OS_RING_DEPTH may be queued or in flight. A failure queues nothing. */
int os_ring_queue(struct os_ring *ring, int fd, bool write, const struct iovec *iov, int count,
                  uint64_t offset, uint64_t tag);

/* Submits what is queued and waits for `results` results. What it fails to submit stays queued. */
int os_ring_submit(struct os_ring *ring, unsigned results);

/* How many queued transfers, the last ones, the kernel has not taken. */
unsigned os_ring_unsubmitted(struct os_ring *ring);

/* Takes one result, if there is one. */
bool os_ring_reap(struct os_ring *ring, uint64_t *tag, ssize_t *result);

#endif
