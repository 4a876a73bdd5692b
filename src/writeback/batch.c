#include "writeback/batch.h"

#include "object/kind.h"
#include "object/packer_log.h"
#include "object/packer_store.h"
#include "object/pins.h"
#include "object/removal.h"
#include "object/twins.h"
#include "object/window.h"
#include "pager/user.h"
#include "writeback/gather.h"

#include <errno.h>
#include <string.h>

static uint32_t frame_of(const struct object *object, uint64_t index)
{
    return object_frame(&object->vm->frames, object, index);
}

static struct range pages_of(const struct cluster *cluster, uint32_t piece)
{
    uint64_t first = page_index(cluster->batch->object->vm, cluster->pieces[piece].first_id);

    return (struct range){first, first + cluster->pieces[piece].count};
}

/* Stops the writers and the stores that sealing could not. */
static int quiet_pages(const struct cluster *cluster, struct range pages)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    uint64_t end = pages.end;
    uint64_t from = pages.first;
    int error = 0;

    for (uint64_t index = from; index <= end && !error; index++) {
        uint32_t id = index < end ? frame_of(object, index) : NO_FRAME;

        /* First the writer: protected under its feet, it would fault, and wait for this very write. */
        for (unsigned turns = 0; id != NO_FRAME && page_is_locked(page_of(vm, id));)
            os_back_off(&turns);
        if (cluster->batch->is_mapped && (id == NO_FRAME || info_of(vm, id)->stays_writable)) {
            error = window_protect(object, from, min_u64(index, object->window->pages), true);
            from = index + 1;
        }
    }
    return error;
}

/* Copies the pages that have a staging frame, and lets writers at them. */
static void copy_pages(const struct cluster *cluster, struct range pages)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    struct section section;

    for (uint64_t index = pages.first; index < pages.end; index++) {
        uint32_t id = frame_of(object, index);

        if (info_of(vm, id)->staging == NO_FRAME)
            continue;
        racy_begin(); /* with the holder of a write pin, whose page stays dirty */
        memcpy(frame_data(&vm->frames, info_of(vm, id)->staging), page_data(object, index, id),
               vm->frames.page_size);
        racy_end();
        section_lock(&section, object, index);
        page_enter(&section, id, page_is(&section, id, IS_CHANGED) ? PHASE_COPIED_DIRTY : PHASE_COPIED);
        event_signal(&section.stripe->changed);
        section_unlock(&section);
    }
}

/* Fixes the bytes that a cluster will write. */
static int settle_cluster(struct transfer *transfer)
{
    struct cluster *cluster = container_of(transfer, struct cluster, transfer);

    for (uint32_t piece = 0; piece < cluster->piece_count && !cluster->error; piece++)
        cluster->error = quiet_pages(cluster, pages_of(cluster, piece));
    for (uint32_t piece = 0;
         piece < cluster->piece_count && cluster->batch->has_copies && !cluster->is_needless; piece++)
        copy_pages(cluster, pages_of(cluster, piece));
    return cluster->error;
}

static int call_hook(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    struct os_callback callback;
    int error = 0;

    size_t left = cluster->transfer.length;
    os_callback_enter(&callback, vm);
    for (uint32_t piece = 0; piece < cluster->piece_count; piece++) {
        struct range pages = pages_of(cluster, piece);

        for (uint64_t index = pages.first; index < pages.end && !error; index++) {
            size_t length = min_u64(vm->frames.page_size, left);

            error = object->hooks.before_write(
                object->hooks.context, index << vm->frames.shift,
                frame_data(&vm->frames, info_of(vm, frame_of(object, index))->staging), length);
            left -= length;
        }
    }
    os_callback_leave(&callback);
    return callback_result(error, 0);
}

static void finish_page(const struct batch *batch, const struct section *section, uint32_t id, int error,
                        struct removal *removal)
{
    struct vm *vm = section->vm;
    struct page_info *info = info_of(vm, id);
    bool has_changed = page_has_twin(section, id) && !twin_matches(section, id);
    bool is_dirty = error || has_changed || page_is(section, id, IS_CHANGED);

    twin_drop(section, id);
    if (info->staging != NO_FRAME) {
        section->object->writes.staging--;
        frames_give(&vm->frames, &info->staging, 1);
    }
    page_enter(section, id, is_dirty ? PHASE_DIRTY : PHASE_CLEAN);
    if (error)
        return;
    if (is_dirty && !section->object->is_anonymous)
        info->dirty_since = batch->sequence;
    if (!is_dirty && (info->flags & PAGE_UNWANTED) && page_close(section, id, REFS_PINS | REFS_READERS))
        page_remove(removal, section, id, false);
    else if (page_place(vm, id) == PLACE_LAUNDRY)
        page_set_place(section, id, is_dirty ? PLACE_QUEUED : PLACE_CLEANED);
}

static void finish_pages(const struct cluster *cluster, int error)
{
    struct object *object = cluster->batch->object;
    const struct transfer *transfer = &cluster->transfer;
    uint64_t length = 0;
    struct removal removal;
    struct section section;

    removal_start(&removal, object->vm);
    for (uint32_t piece = 0; piece < cluster->piece_count; piece++) {
        struct range pages = pages_of(cluster, piece);

        length = min_u64(length + ((pages.end - pages.first) << object->vm->frames.shift), transfer->length);
        section_lock(&section, object, pages.first);
        if (cluster->has_blocks && !cluster->is_needless)
            object->kind->note_write(&section, pages, transfer->io.offset + length, error);
        for (uint64_t index = pages.first; index < pages.end; index++)
            finish_page(cluster->batch, &section, section_frame(&section, index), error, &removal);
        event_signal(&section.stripe->changed);
        section_unlock(&section);
        removal_end(&removal);
    }
}

static void announce_end(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;

    store_relaxed(&object->writes.last_progress, os_now());
    vm->writing -= cluster->count;
    object->writes.in_flight -= cluster->count;
    if (places_count(vm, PLACE_CLEANED))
        vm_note_demand(vm);
    event_signal(&vm->written);
    event_signal(&vm->frames.freed);
    event_signal(object_event(object));
}

/* On any thread. */
static void finish_cluster(struct transfer *transfer, int error)
{
    const struct cluster *cluster = container_of(transfer, struct cluster, transfer);
    struct batch *batch = cluster->batch;
    struct vm *vm = batch->object->vm;
    int none = 0;

    if (error) {
        vm_count(vm, COUNTER(io_errors), 1);
        atomic_compare_exchange_strong(&batch->error, &none, error);
    } else if (!cluster->is_needless) {
        vm_count(vm, COUNTER(backing_writes), 1);
        vm_count(vm, COUNTER(backing_write_bytes), transfer->length);
        batch->written += cluster->count;
    }
    finish_pages(cluster, error);
    announce_end(cluster);
}

/* Makes records of a cluster's pages, and says of how many. `*error` is then why not of the next. */
static uint32_t make_records(const struct cluster *cluster, uint32_t *names, int *error)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    char *desk = desk_take(&vm->packer.codecs);
    uint32_t count = 0;

    for (int i = 0; i < cluster->transfer.io.iov_count; i++) {
        const struct iovec *iov = &cluster->transfer.io.iov[i];

        for (size_t at = 0; at < iov->iov_len && !*error; at += vm->frames.page_size) {
            *error = packer_store(object, desk, (const char *)iov->iov_base + at, &names[count]);
            count += !*error;
        }
    }
    desk_give(&vm->packer.codecs, desk);
    return count;
}

/* Records that were made out of write-back's reserve pay it back at once, with their pages' frames. */
static void repay_reserve(const struct section *section, uint32_t id, struct removal *removal)
{
    struct vm *vm = section->vm;

    if (frames_free(&vm->frames) + removal->count >= vm->frames.reserve + RECORD_FRAMES ||
        page_place(vm, id) != PLACE_CLEANED || policy_touched(vm->places.policy, id) ||
        !page_close(section, id, REFS_PINS | REFS_READERS))
        return;
    page_set_place(section, id, PLACE_CHOSEN);
    page_remove(removal, section, id, true);
    vm_count(vm, COUNTER(evictions), 1);
}

/* The pages beyond the first `count` stay dirty. */
static void finish_packed(const struct cluster *cluster, const uint32_t *names, uint32_t count)
{
    struct object *object = cluster->batch->object;
    struct removal removal;
    struct section section;

    removal_start(&removal, object->vm);
    for (uint32_t piece = 0, done = 0; piece < cluster->piece_count; piece++) {
        struct range pages = pages_of(cluster, piece);

        section_lock(&section, object, pages.first);
        for (uint64_t index = pages.first; index < pages.end; index++, done++) {
            uint32_t id = section_frame(&section, index);
            uint32_t removed = removal.count;

            if (done < count)
                swap_note_record(&section, index, names[done]);
            finish_page(cluster->batch, &section, id, done < count ? 0 : -EAGAIN, &removal);
            if (removal.count == removed && !object_is_barred(object))
                repay_reserve(&section, id, &removal);
        }
        event_signal(&section.stripe->changed);
        section_unlock(&section);
    }
    removal_end(&removal);
}

/* Compressing is this thread's own work. A page that only lacked a frame is tried again, and is no failure.
 */
static void pack_cluster(struct cluster *cluster)
{
    struct batch *batch = cluster->batch;
    struct vm *vm = batch->object->vm;
    uint32_t names[PACK_MOST];
    int error = packer_make_room(vm);
    int none = 0;

    if (!error)
        error = settle_cluster(&cluster->transfer);
    uint32_t count = make_records(cluster, names, &error);
    if (error && error != -EAGAIN)
        atomic_compare_exchange_strong(&batch->error, &none, error);
    batch->written += count;
    vm_count(vm, COUNTER(compressions), count);
    finish_packed(cluster, names, count);
    announce_end(cluster);
}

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
            settle_cluster(&cluster->transfer);

    /* Last first, so that the store grows once. */
    for (struct cluster *cluster = end; cluster-- > batch->clusters;)
        if (!cluster->error && !cluster->is_packed && pager->ops->extend)
            cluster->error =
                pager->ops->extend(pager, cluster->transfer.io.offset + cluster->transfer.length);
    transfers->ready = settles_late ? settle_cluster : NULL;
    transfers->done = finish_cluster;
    transfers->count = 0;
    for (struct cluster *cluster = batch->clusters; cluster < end; cluster++) {
        if (!cluster->error && !cluster->is_needless && object->hooks.before_write)
            cluster->error = call_hook(cluster);
        if (cluster->error || cluster->is_needless)
            finish_cluster(&cluster->transfer, cluster->error);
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
    for (struct cluster *cluster = batch->clusters; cluster < end; cluster++)
        if (cluster->is_packed)
            pack_cluster(cluster);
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
        return step_wait(operation, &object->vm->frames.freed, "a frame to copy a page into");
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

void settle_twins(struct object *object, uint64_t first, uint64_t end)
{
    struct settling settling = {.object = object, .sweep = sweep_over(first, end, MARK_DIRTY, UINT64_MAX)};

    if (!object->vm->twins || !object_is_mapped(object, first))
        return;
    settling.sweep.only_twins = settling.sweep.skips_pinned = true;
    operation_init(&settling.operation, settle_step);
    operation_run(&settling.operation);
}
