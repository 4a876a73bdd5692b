/*
 * Runs batches of reads and writes, through an io_uring or on worker threads. Starting a batch is apart from
 * waiting for it, so that a thread can prepare the next while the device works.
 */
#ifndef QUIRE_IO_ENGINE_H
#define QUIRE_IO_ENGINE_H

#include "base/settings.h"
#include "io/workers.h"
#include "os/ring.h"

/* Two batches fit on a ring. */
#define IO_BATCH_MOST (OS_RING_DEPTH / 2)

/* Threads beyond this many at once use the workers. */
#define IO_RINGS_MOST 16

struct io_batch;

struct io_request {
    int fd; /* for a ring; -1 if only perform() can do it */
    bool write;
    int iov_count;
    struct iovec *iov;
    uint64_t offset;
    struct work_group *group;
    struct io_batch *batch;
};

/* Each request gets perform() or complete(), as soon as it can. */
struct io_batch {
    struct io_request *const *requests;
    size_t count;
    /* Optional. Comes first, on the caller's thread, and as late as it can. If false, that was all.
     * A request that still has its descriptor then goes to a ring, and gets complete() on the same thread. */
    bool (*prepare)(struct io_batch *batch, struct io_request *request);
    void (*perform)(struct io_batch *batch, struct io_request *request); /* on any thread */
    void (*complete)(struct io_batch *batch, struct io_request *request, ssize_t ring_result);

    /* The engine's. What no ring takes is shared out between the caller and its helpers. */
    uint32_t on_ring, shared_count;
    _Atomic uint32_t next_shared;
    bool has_helpers;
    struct task help;
    struct io_request *shared[IO_BATCH_MOST];
};

struct io_engine {
    struct workers workers;
    struct lock lock; /* guards the rest */
    bool use_rings;
    int refusal; /* why rings are not used although they were wanted, or 0 */
    uint32_t ring_count, idle_count;
    struct os_ring *idle[IO_RINGS_MOST];
};

/* One thread's way to the device. It finishes every batch that it begins, so no result is ever owed to a
 * thread that has exited. */
struct io_port {
    struct io_engine *engine;
    struct os_ring *ring; /* borrowed on first need */
    int error;            /* the ring's own */
    bool expects_more;    /* even a batch of one is to run in the background */
};

int io_start(struct io_engine *engine, enum engine wanted);
void io_stop(struct io_engine *engine);

/* For a forked child, whose parent had the lock. It has no worker until workers_start(). */
void io_forget_parent(struct io_engine *engine);

/* Whether io_uring is in use; if not, `*refusal` says why, or is 0 if it was not wanted. */
bool io_uses_rings(struct io_engine *engine, int *refusal);

/* A port has at most two batches that are begun and not finished. */
void io_begin(struct io_port *port, struct io_batch *batch);
void io_finish(struct io_port *port, struct io_batch *batch);

/* Waits until the ring has nothing of a batch. */
void io_reap(struct io_port *port, const struct io_batch *batch);

/* Gives the ring back. */
void io_port_close(struct io_port *port);

#endif
