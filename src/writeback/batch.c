#include "writeback/batch.h"

#include "object/packer_store.h"
#include "object/window.h"
#include "writeback/cluster.h"
#include "writeback/gather.h"
#include "writeback/pack.h"

#include <string.h>

/* The frame that compression lacks may be with the idle thread, which never announces it. */
#define STARVED_PAUSE (100 * MILLISECOND)

static void begin(struct writer *writer, struct batch *batch)
{
    struct object *object = batch->object;
    struct pager *pager = object->pager;
    struct cluster *end = batch->clusters + batch->count;
    struct transfers *transfers = &batch->transfers;

    /* Protecting a mapped page takes half as long as writing it, so the device need not wait for them all. */
    bool settles_late = batch->is_mapped && !object->hooks.before_write && !pager->ops->extend;

    for (struct cluster *cluster = batch->clusters; cluster < end; cluster++)
        if ((!settles_late || cluster->is_needless) && !cluster->is_packed)
            cluster_settle(&cluster->transfer);

    /* Last first, so that the store grows once. */
    for (struct cluster *cluster = end; cluster-- > batch->clusters;)
        if (!cluster->error && !cluster->is_packed && pager->ops->extend)
            cluster->error =
                pager->ops->extend(pager, cluster->transfer.io.offset + cluster->transfer.length);
    transfers->ready = settles_late ? cluster_settle : NULL;
    transfers->done = cluster_finish;
    transfers->count = 0;
    for (struct cluster *cluster = batch->clusters; cluster < end; cluster++) {
        if (!cluster->error && !cluster->is_needless && object->hooks.before_write)
            cluster->error = cluster_call_hook(cluster);
        if (!cluster->error && cluster->has_blocks && object->is_anonymous && object->vm->packer.codec)
            packer_probe(object, cluster->transfer.io.iov[0].iov_base, cluster->count);
        if (cluster->error || cluster->is_needless)
            cluster_finish(&cluster->transfer, cluster->error);
        else if (!cluster->is_packed)
            transfers->requests[transfers->count++] = &cluster->transfer.io;
    }
    /* File systems run writes that lengthen a file one at a time. With the last first, only that one does. */
    if (transfers->count > 1 && !object->is_anonymous &&
        end[-1].transfer.io.offset + end[-1].transfer.length > object->store_size) {
        struct io_request *last = transfers->requests[transfers->count - 1];

        memmove(transfers->requests + 1, transfers->requests, (transfers->count - 1) * sizeof last);
        transfers->requests[0] = last;
    }
    transfers_begin(&writer->port, transfers);
    if (object->is_anonymous && object->vm->packer.codec)
        pack_batch(batch);
}

static void note_pace(struct writer *writer, const struct batch *batch)
{
    struct object_writes *writes = &writer->object->writes;
    uint64_t now = os_now();
    uint64_t time = min_u64((now - max_u64(batch->start, writer->last_end)) / batch->pages, UINT32_MAX);
    uint64_t usual = writes->page_time;

    /* A small batch says more about latency than about speed, and counts for less. */
    uint64_t weight = min_u64(batch->pages, 128);

    writes->page_time = (uint32_t)(usual ? (usual * (256 - weight) + time * weight) / 256 : time);
    writer->last_end = now;
}

static void finish(struct writer *writer, struct batch *batch, const struct batch *later)
{
    struct object *object = writer->object;
    struct vm *vm = object->vm;

    transfers_finish(&writer->port, &batch->transfers, later ? &later->transfers : NULL);
    int error = !batch->written && object->dirty ? batch->error : 0;
    if ((batch->written || batch->error) && atomic_exchange(&object->writes.error, error) != error) {
        event_signal(&vm->written);
        event_signal(&vm->frames.freed);
    }
    writer->error = writer->error ? writer->error : batch->error;
    if (batch->written)
        note_pace(writer, batch);
    object_end_busy(object);
}

void writer_open(struct writer *writer, struct object *object)
{
    writer->object = object;
    writer->port = (struct io_port){.engine = &object->vm->io};
    writer->in_flight = NULL;
    writer->last_end = writer->sent = 0;
    writer->error = 0;
}

bool writer_settle(struct writer *writer)
{
    struct batch *batch = writer->in_flight;

    writer->in_flight = NULL;
    if (batch)
        finish(writer, batch, NULL);
    return batch != NULL;
}

void writer_close(struct writer *writer)
{
    writer_settle(writer);
    io_port_close(&writer->port);
}

static void start_batch(struct batch *batch, struct object *object)
{
    batch->object = object;
    batch->sequence = object->vm->sequence;
    batch->is_mapped = object_is_mapped(object, 0);
    batch->has_copies = false;
    batch->pages = batch->vectors = batch->piece_count = batch->count = 0;
    atomic_init(&batch->written, 0);
    atomic_init(&batch->error, 0);
}

/* Ends the busy spell of a batch that got no page. It wakes only those whom it can have held up. */
static void give_up_batch(struct object *object)
{
    object->busy--;
    if (object_is_barred(object) || object->is_closing)
        event_signal(object_event(object));
}

int writer_send(struct operation *operation, struct writer *writer, struct sweep *sweep)
{
    struct object *object = writer->object;
    struct batch *earlier = writer->in_flight;
    struct batch *batch = &writer->batches[earlier == writer->batches];

    if (!object_begin_busy(object))
        return writer_settle(writer) ? STEP_DONE : await_barrier(operation, object);
    start_batch(batch, object);
    batch_gather(batch, sweep);
    if (!batch->pages) {
        give_up_batch(object);
        if (sweep->next >= sweep->end || writer_settle(writer))
            return STEP_DONE;
        return step_wait_until(operation, &object->vm->frames.freed,
                               object->is_anonymous ? os_now() + STARVED_PAUSE : NEVER,
                               "a frame to copy a page into");
    }

    batch->start = os_now();
    if (atomic_fetch_add(&object->writes.in_flight, batch->pages) == 0)
        store_relaxed(&object->writes.last_progress, batch->start);
    object->vm->writing += batch->pages;
    writer->sent += batch->pages;
    writer->port.expects_more = earlier || sweep->next < sweep->end;
    begin(writer, batch);
    writer->in_flight = batch;
    if (earlier)
        finish(writer, earlier, batch);
    return STEP_DONE;
}

struct settling {
    struct operation operation;
    struct object *object;
    struct sweep sweep;
};

static int settle_step(struct operation *operation)
{
    struct settling *settling = container_of(operation, struct settling, operation);
    struct writer writer;
    int result = STEP_DONE;

    writer_open(&writer, settling->object);
    while (result == STEP_DONE && settling->sweep.next < settling->sweep.end)
        result = writer_send(operation, &writer, &settling->sweep);
    writer_close(&writer);
    return result;
}

void settle_twins(struct object *object)
{
    struct settling settling = {.object = object, .sweep = sweep_over(0, NO_PAGE, MARK_DIRTY, UINT64_MAX)};

    if (object->is_anonymous || !object_is_mapped(object, 0) || !object->window->was_writable)
        return;
    /* A store goes on before its fault has ended, and until then a sweep passes over that fault's pages. */
    object_bar(object);
    object_lower_barrier(object);
    if (!object->vm->twins)
        return;
    settling.sweep.only_twins = settling.sweep.skips_pinned = true;
    operation_init(&settling.operation, settle_step);
    operation_run(&settling.operation);
}
