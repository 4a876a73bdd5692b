#include "io/engine.h"

#include "base/error.h"

#include <errno.h>

/* The device sees nothing of a submission until all of it is prepared, so the first are small and the rest
 * this long. */
#define SUBMIT_STEP 4

int io_start(struct io_engine *engine, enum engine wanted)
{
    if (wanted != ENGINE_THREADS) {
        engine->refusal = os_ring_open(&engine->idle[0]);
        engine->use_rings = engine->refusal == 0;
        engine->ring_count = engine->idle_count = engine->use_rings;
    }
    if (wanted == ENGINE_URING && engine->refusal)
        return error_cause(engine->refusal, "io_uring is not available (%s); set io=auto or io=threads",
                           error_text(engine->refusal));

    int error = workers_start(&engine->workers);
    if (error && engine->use_rings)
        os_ring_close(engine->idle[0]);
    return error;
}

void io_stop(struct io_engine *engine)
{
    workers_stop(&engine->workers);
    while (engine->idle_count)
        os_ring_close(engine->idle[--engine->idle_count]);
}

void io_forget_parent(struct io_engine *engine)
{
    while (engine->idle_count)
        os_ring_disown(engine->idle[--engine->idle_count]);
    engine->ring_count = 0;
    engine->workers = (struct workers){.ask_for_starts = engine->workers.ask_for_starts};
}

bool io_uses_rings(struct io_engine *engine, int *refusal)
{
    lock_acquire(&engine->lock);
    bool use_rings = engine->use_rings;
    *refusal = engine->refusal;
    lock_release(&engine->lock);
    return use_rings;
}

/* A sandbox may be entered after the cache was made. Other failures pass. */
static void note_lost_ring(struct io_engine *engine, int error)
{
    lock_acquire(&engine->lock);
    engine->ring_count--;
    if (error == -EPERM || error == -ENOSYS || error == -EACCES) {
        engine->use_rings = false;
        engine->refusal = error;
    }
    lock_release(&engine->lock);
}

static struct os_ring *borrow_ring(struct io_engine *engine)
{
    lock_acquire(&engine->lock);
    struct os_ring *ring =
        engine->use_rings && engine->idle_count ? engine->idle[--engine->idle_count] : NULL;
    bool opens = !ring && engine->use_rings && engine->ring_count < IO_RINGS_MOST;
    engine->ring_count += opens;
    lock_release(&engine->lock);

    int error = opens ? os_ring_open(&ring) : 0;
    if (error)
        note_lost_ring(engine, error);
    return ring;
}

void io_port_close(struct io_port *port)
{
    struct io_engine *engine = port->engine;

    if (port->ring && port->error) {
        os_ring_close(port->ring);
        note_lost_ring(engine, port->error);
    } else if (port->ring) {
        lock_acquire(&engine->lock);
        engine->idle[engine->idle_count++] = port->ring;
        lock_release(&engine->lock);
    }
    port->ring = NULL;
    port->error = 0;
}

static bool prepare(struct io_batch *batch, struct io_request *request)
{
    request->batch = batch;
    return !batch->prepare || batch->prepare(batch, request);
}

static void complete(struct io_request *request, ssize_t result)
{
    request->batch->on_ring--;
    request->batch->complete(request->batch, request, result);
}

/* Starts every request that has a descriptor. If the ring fails, they still all get their call. */
static void begin_on_ring(struct io_port *port, struct io_batch *batch)
{
    struct io_request *queued[IO_BATCH_MOST];
    unsigned count = 0;

    for (size_t i = 0; i < batch->count; i++) {
        struct io_request *request = batch->requests[i];

        if (request->fd < 0 || !prepare(batch, request))
            continue;
        int refused = os_ring_queue(port->ring, request->fd, request->write, request->iov, request->iov_count,
                                    request->offset, (uintptr_t)request);
        batch->on_ring++;
        if (refused) {
            complete(request, refused);
            continue;
        }
        queued[count++] = request;
        /* If this fails they stay queued, and the last submission finds out why. */
        if (i + 1 < batch->count && (count <= 2 || count % SUBMIT_STEP == 0))
            os_ring_submit(port->ring, 0);
    }
    while (!port->error && os_ring_unsubmitted(port->ring))
        port->error = os_ring_submit(port->ring, port->expects_more ? 0 : 1);
    for (unsigned untaken = port->error ? os_ring_unsubmitted(port->ring) : 0; untaken && count; untaken--)
        complete(queued[--count], -EAGAIN);
}

void io_reap(struct io_port *port, const struct io_batch *batch)
{
    for (unsigned turns = 0; batch->on_ring;) {
        uint64_t tag = 0;
        ssize_t result = 0;

        if (os_ring_reap(port->ring, &tag, &result))
            complete((struct io_request *)(uintptr_t)tag, result);
        else if (port->error) /* what the kernel took still ends, and owns its buffers until then */
            os_back_off(&turns);
        else
            port->error = os_ring_submit(port->ring, 1);
    }
}

static void help(struct task *task)
{
    struct io_batch *batch = container_of(task, struct io_batch, help);

    for (uint32_t i = batch->next_shared++; i < batch->shared_count; i = batch->next_shared++)
        batch->perform(batch, batch->shared[i]);
}

void io_begin(struct io_port *port, struct io_batch *batch)
{
    /* A plain system call is the quickest way to do one thing. */
    bool is_lone = batch->count == 1 && !port->expects_more;
    bool wants_ring = false;

    ASSERT_NO_LOCK();
    for (size_t i = 0; i < batch->count; i++)
        wants_ring |= batch->requests[i]->fd >= 0;
    if (wants_ring && !is_lone && !port->ring)
        port->ring = borrow_ring(port->engine);
    bool uses_ring = wants_ring && !is_lone && port->ring && !port->error;

    batch->on_ring = batch->shared_count = 0;
    atomic_init(&batch->next_shared, 0);
    for (size_t i = 0; i < batch->count; i++) {
        struct io_request *request = batch->requests[i];

        request->fd = uses_ring ? request->fd : -1;
        if (request->fd < 0 && prepare(batch, request))
            batch->shared[batch->shared_count++] = request;
    }

    uint32_t own_part = uses_ring || port->expects_more ? 0 : 1;
    batch->has_helpers = batch->shared_count > own_part;
    if (batch->has_helpers) {
        batch->help = (struct task){.run = help, .group = batch->shared[0]->group};
        batch->help.copies = (uint16_t)min_u64(batch->shared_count - own_part, WORKERS_PER_GROUP);
        workers_submit(&port->engine->workers, &batch->help, TASK_HELP);
    }
    if (uses_ring)
        begin_on_ring(port, batch);
}

void io_finish(struct io_port *port, struct io_batch *batch)
{
    io_reap(port, batch);
    help(&batch->help);
    if (batch->has_helpers)
        workers_withdraw(&port->engine->workers, &batch->help);
}
