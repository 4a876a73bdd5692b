#include "io/engine.h"

#include "base/error.h"

#include <errno.h>

/* The device sees nothing of a submission until all of it is prepared, so the first are small and the rest
 * this long. */
#define SUBMIT_STEP 4

/* The requests that no ring takes, shared out between the caller and its helpers. */
struct shared_work {
    struct task task;
    const struct io_batch *batch;
    struct io_request *requests[IO_BATCH_MOST];
    size_t count;
    atomic_size_t next;
};

int io_start(struct io_engine *engine, enum engine wanted)
{
    os_mutex_init(&engine->lock);
    if (wanted != ENGINE_THREADS) {
        engine->refusal = os_ring_open(&engine->spare[0]);
        engine->use_rings = engine->refusal == 0;
        engine->ring_count = engine->spare_count = engine->use_rings;
    }
    if (wanted == ENGINE_URING && engine->refusal)
        return error_cause(engine->refusal, "io_uring is not available (%s); set io=auto or io=threads",
                           error_text(engine->refusal));

    int error = workers_start(&engine->workers);
    if (error && engine->use_rings)
        os_ring_close(engine->spare[0]);
    return error;
}

void io_stop(struct io_engine *engine)
{
    workers_stop(&engine->workers);
    while (engine->spare_count)
        os_ring_close(engine->spare[--engine->spare_count]);
}

bool io_uses_rings(struct io_engine *engine, int *refusal)
{
    pthread_mutex_lock(&engine->lock);
    bool use_rings = engine->use_rings;
    *refusal = engine->refusal;
    pthread_mutex_unlock(&engine->lock);
    return use_rings;
}

/* A sandbox may be entered after the cache was made. Other failures pass. */
static void note_failure(struct io_engine *engine, int error)
{
    if (error == -EPERM || error == -ENOSYS || error == -EACCES) {
        engine->use_rings = false;
        engine->refusal = error;
    }
}

static struct os_ring *borrow_ring(struct io_engine *engine)
{
    struct os_ring *ring = NULL;

    pthread_mutex_lock(&engine->lock);
    if (engine->use_rings && engine->spare_count) {
        ring = engine->spare[--engine->spare_count];
    } else if (engine->use_rings && engine->ring_count < IO_RINGS_MOST) {
        note_failure(engine, os_ring_open(&ring));
        engine->ring_count += ring != NULL;
    }
    pthread_mutex_unlock(&engine->lock);
    return ring;
}

static void return_ring(struct io_engine *engine, struct os_ring *ring, int error)
{
    pthread_mutex_lock(&engine->lock);
    if (error) {
        os_ring_close(ring);
        engine->ring_count--;
        note_failure(engine, error);
    } else {
        engine->spare[engine->spare_count++] = ring;
    }
    pthread_mutex_unlock(&engine->lock);
}

static bool prepare(const struct io_batch *batch, struct io_request *request)
{
    return !batch->prepare || batch->prepare(batch, request);
}

/* Runs every request that has a descriptor. An error is the ring's: the requests still all get their call. */
static int run_on_ring(struct os_ring *ring, const struct io_batch *batch)
{
    struct io_request *queued[IO_BATCH_MOST];
    unsigned count = 0;
    int error = 0;

    for (size_t i = 0; i < batch->count; i++) {
        struct io_request *request = batch->requests[i];

        if (request->fd < 0 || !prepare(batch, request))
            continue;
        int refused = os_ring_queue(ring, request->fd, request->write, request->iov, request->iov_count,
                                    request->offset, count);
        if (refused) {
            batch->complete(batch, request, refused);
            continue;
        }
        queued[count++] = request;
        /* If this fails they stay queued, and the last submission finds out why. */
        if (i + 1 < batch->count && (count <= 2 || count % SUBMIT_STEP == 0))
            os_ring_submit(ring, 0);
    }
    for (unsigned left = count; left;) {
        uint64_t tag = 0;
        ssize_t result = 0;

        if (os_ring_reap(ring, &tag, &result)) {
            batch->complete(batch, queued[tag], result);
            left--;
        } else if (error) {
            os_sleep(100 *
                     MICROSECOND); /* what the kernel took still ends, and owns its buffers until then */
        } else {
            error = os_ring_submit(ring, 1);
            for (unsigned untaken = error ? os_ring_unsubmitted(ring) : 0; untaken; untaken--, left--)
                batch->complete(batch, queued[count - untaken], -EAGAIN);
        }
    }
    return error;
}

static void help(struct task *task)
{
    struct shared_work *work = container_of(task, struct shared_work, task);

    for (size_t i = atomic_fetch_add(&work->next, 1); i < work->count; i = atomic_fetch_add(&work->next, 1))
        work->batch->perform(work->batch, work->requests[i]);
}

void io_run(struct io_engine *engine, const struct io_batch *batch)
{
    struct shared_work work;
    struct os_ring *ring = NULL;
    size_t with_descriptor = 0;

    /* A plain system call is the quickest way to do one thing. */
    if (batch->count == 1) {
        if (prepare(batch, batch->requests[0]))
            batch->perform(batch, batch->requests[0]);
        return;
    }
    for (size_t i = 0; i < batch->count; i++)
        with_descriptor += batch->requests[i]->fd >= 0;
    if (with_descriptor)
        ring = borrow_ring(engine);
    for (size_t i = 0; !ring && i < batch->count; i++)
        batch->requests[i]->fd = -1;

    work.batch = batch;
    work.count = 0;
    atomic_init(&work.next, 0);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->requests[i]->fd < 0 && prepare(batch, batch->requests[i]))
            work.requests[work.count++] = batch->requests[i];
    if (work.count) {
        work.task = (struct task){.run = help, .group = work.requests[0]->group};
        work.task.copies = (uint16_t)min_u64(ring ? work.count : work.count - 1, WORKERS_PER_GROUP);
        workers_submit(&engine->workers, &work.task, TASK_HELP);
    }
    if (ring)
        return_ring(engine, ring, run_on_ring(ring, batch));
    if (work.count) {
        help(&work.task);
        workers_withdraw(&engine->workers, &work.task);
    }
}
