/*
 * Runs a batch of reads and writes at once, through an io_uring or on worker threads.
 *
 * The thread that starts a batch stays with it to the end. So no result is ever owed to a thread that has
 * exited or is busy elsewhere; work that nobody waits for is given to a worker, which then runs the batch.
 */
#ifndef QUIRE_IO_ENGINE_H
#define QUIRE_IO_ENGINE_H

#include "base/settings.h"
#include "io/workers.h"
#include "os/ring.h"

#define IO_BATCH_MOST OS_RING_DEPTH

/* Threads beyond this many at once use the workers. */
#define IO_RINGS_MOST 16

struct io_request {
    int fd; /* for a ring; -1 if only perform() can do it */
    bool write;
    int iov_count;
    struct iovec *iov;
    uint64_t offset;
    struct work_group *group;
};

/* Each request gets perform() or complete(), on any thread, as soon as it can. */
struct io_batch {
    struct io_request *const *requests;
    size_t count;
    /* Optional. Comes first, on the caller's thread, and as late as it can. If false, that was all.
     * A request that still has its descriptor then goes to a ring, and gets complete() on the same thread. */
    bool (*prepare)(const struct io_batch *batch, struct io_request *request);
    void (*perform)(const struct io_batch *batch, struct io_request *request);
    void (*complete)(const struct io_batch *batch, struct io_request *request, ssize_t ring_result);
};

struct io_engine {
    struct workers workers;
    pthread_mutex_t lock; /* guards the rest */
    bool use_rings;
    int refusal; /* why rings are not used although they were wanted, or 0 */
    uint32_t ring_count, spare_count;
    struct os_ring *spare[IO_RINGS_MOST];
};

int io_start(struct io_engine *engine, enum engine wanted);
void io_stop(struct io_engine *engine);

/* Whether io_uring is in use; if not, `*refusal` says why, or is 0 if it was not wanted. */
bool io_uses_rings(struct io_engine *engine, int *refusal);

void io_run(struct io_engine *engine, const struct io_batch *batch);

#endif
