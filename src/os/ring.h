/*
 * An io_uring. One thread uses it at a time. The kernel posts a result when the thread that submitted it next
 * enters the kernel or sleeps, or has exited; any thread may then reap it.
 */
#ifndef QUIRE_OS_RING_H
#define QUIRE_OS_RING_H

#include "os/bell.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#define OS_RING_DEPTH 128

struct os_ring;

/* Sets a ring up, and proves that it takes a request. */
int os_ring_open(struct os_ring **out);
void os_ring_close(struct os_ring *ring);

/* In place of that in a forked child, which has the descriptor and not the memory. */
void os_ring_disown(struct os_ring *ring);

/* Has the bell rung for every result from now on. */
int os_ring_announce(struct os_ring *ring, struct os_bell *bell);

/* Queues one transfer; at most OS_RING_DEPTH may be queued or in flight. A failure queues nothing. */
int os_ring_queue(struct os_ring *ring, int fd, bool write, const struct iovec *iov, int count,
                  uint64_t offset, uint64_t tag);

/* Submits what is queued and waits for `results` results. What it fails to submit stays queued. */
int os_ring_submit(struct os_ring *ring, unsigned results);

/* How many queued transfers, the last ones, the kernel has not taken. */
unsigned os_ring_unsubmitted(struct os_ring *ring);

bool os_ring_has_results(struct os_ring *ring);

/* Takes one result, if there is one. */
bool os_ring_reap(struct os_ring *ring, uint64_t *tag, ssize_t *result);

#endif
