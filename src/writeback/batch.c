#include "writeback/batch.h"

#include "object/holes.h"
#include "object/resident.h"
#include "object/swap_map.h"
#include "pager/user.h"

#include <string.h>

/* A batch keeps a device busy for some milliseconds, and its vectors fit on a stack. */
#define BATCH_BYTES (UINT64_C(16) << 20)
#define BATCH_VECTORS 1024

/* Pages of a short write go out as copies when frames are at hand, so that their writers need not wait. */
#define SHORT_WRITE 4

/* A victim takes its dirty neighbours in this aligned group with it: they cost almost nothing more. */
#define NEIGHBOURHOOD 16

struct batch;

struct cluster {
    struct transfer transfer;
    struct batch *batch;
    uint64_t first;
    uint32_t count;
    int error; /* from its preparation */
};

struct batch {
    struct object *object;
    struct sweep *sweep;
    uint64_t ticket;
    uint64_t size;
    bool is_mapped;
    bool has_copies;
    bool lengthens;
    uint32_t pages, vectors, count;
    struct cluster clusters[IO_BATCH_MOST];
    struct iovec iov[BATCH_VECTORS];
};

static size_t bytes_in_page(const struct batch *batch, uint64_t index)
{
    const struct frames *frames = &batch->object->vm->frames;

    return batch->object->is_anonymous ? frames->page_size
                                       : min_u64(frames->page_size, batch->size - (index << frames->shift));
}

/* An object may hold as much of the reserve as it leaves, so a slow one cannot keep others from cleaning. */
static uint32_t take_staging(struct object *object, bool needed)
{
    struct frames *frames = &object->vm->frames;
    bool allowed = frames_available(frames) > object->vm->limits.claim ||
                   (needed && object->writes.staging + 1 < frames_free(frames));
    bool is_only_copy = needed && !object->vm->writing && !object->writes.staging;
    uint32_t id = allowed || is_only_copy ? frame_take(frames) : NO_FRAME;

    object->writes.staging += id != NO_FRAME;
    return id;
}

/* The cluster that a page can go into, which may be a new and empty one; NULL if the batch is full. */
static struct cluster *cluster_for(struct batch *batch, uint64_t index)
{
    struct object *object = batch->object;
    struct vm *vm = object->vm;
    struct cluster *last = batch->count ? &batch->clusters[batch->count - 1] : NULL;
    uint64_t offset = store_offset(object, index);

    if (batch->vectors == BATCH_VECTORS || (uint64_t)batch->pages << vm->frames.shift >= BATCH_BYTES)
        return NULL;
    if (last && last->first + last->count == index && last->count < vm->limits.cluster &&
        last->transfer.io.offset + last->transfer.length == offset)
        return last;
    if (batch->count == IO_BATCH_MOST)
        return NULL;

    struct cluster *cluster = &batch->clusters[batch->count];
    transfer_start(&cluster->transfer, object->pager, true, &batch->iov[batch->vectors], offset);
    cluster->batch = batch;
    cluster->first = index;
    cluster->count = 0;
    cluster->error = 0;
    return cluster;
}

/* False if the batch has no room for the page. */
static bool add_page(struct batch *batch, uint64_t index, uint32_t id)
{
    struct object *object = batch->object;
    struct vm *vm = object->vm;
    struct page_info *info = info_of(vm, id);
    struct cluster *cluster = cluster_for(batch, index);

    if (!cluster)
        return false;
    bool needs_copy = object->hooks.before_write || info->write_pins;
    bool may_copy = cluster->count < SHORT_WRITE && info->place != PLACE_LAUNDRY;
    uint32_t staging = needs_copy || may_copy ? take_staging(object, needs_copy) : NO_FRAME;
    if (needs_copy && staging == NO_FRAME)
        return false;

    if (info->place == PLACE_STUCK)
        page_set_place(vm, id, PLACE_LAUNDRY);
    atomic_fetch_and(&page_of(vm, id)->state, ~STATE_WRITABLE);
    info->flags |= PAGE_WRITEBACK | PAGE_STABLE;
    if (!info->write_pins)
        info->flags &= (uint8_t)~PAGE_DIRTY;
    info->staging = staging;
    info->stays_writable = info->write_pins != 0;

    int vectors = cluster->transfer.io.iov_count;
    transfer_add(&cluster->transfer,
                 staging == NO_FRAME ? page_data(object, index, id) : frame_data(&vm->frames, staging),
                 bytes_in_page(batch, index));
    batch->vectors += (uint32_t)(cluster->transfer.io.iov_count - vectors);
    batch->count += cluster->count++ == 0;
    batch->has_copies |= staging != NO_FRAME;
    batch->pages++;
    return true;
}

static bool wants_page(struct object *object, struct sweep *sweep, uint64_t index,
                       const struct page_info *info)
{
    if (info->dirty_since >= sweep->before)
        return false;
    if (info->flags & (PAGE_FILLING | PAGE_WRITEBACK) || info->holds) {
        sweep->first_skipped = min_u64(sweep->first_skipped, index);
        sweep->met_hold |= info->holds != 0;
        return false;
    }
    if (info->write_pins && sweep->skip_pinned)
        return false;
    return !object->is_anonymous || swap_hold(object, index);
}

/* The next run of pages to look at. */
static struct range next_run(const struct object *object, const struct sweep *sweep)
{
    uint64_t first = object_next(object, sweep->next, sweep->end, sweep->mark);
    uint64_t group = round_down(first, NEIGHBOURHOOD);

    if (first == sweep->end)
        return (struct range){first, first};
    uint64_t end = object_next_without(object, first, min_u64(group + NEIGHBOURHOOD, sweep->end), MARK_DIRTY);
    while (sweep->mark == MARK_LAUNDRY && first > max_u64(group, sweep->next) &&
           object_marked(object, first - 1, MARK_DIRTY))
        first--;
    return (struct range){first, end};
}

static void gather(struct batch *batch)
{
    struct object *object = batch->object;
    struct sweep *sweep = batch->sweep;

    while (sweep->next < sweep->end) {
        struct range run = next_run(object, sweep);

        for (sweep->next = run.first; sweep->next < run.end; sweep->next++) {
            uint32_t id = object_frame(&object->vm->frames, object, sweep->next);
            struct page_info *info = info_of(object->vm, id);

            if (info->place == PLACE_LAUNDRY && info->write_pins && !(info->flags & PAGE_WRITEBACK))
                page_set_place(object->vm, id, PLACE_PARKED);
            if (wants_page(object, sweep, sweep->next, info) && !add_page(batch, sweep->next, id))
                return;
        }
    }
}

/* Stops the writers and the stores that gather() could not. No lock is held. */
static int quiet_cluster(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    uint64_t end = cluster->first + cluster->count;
    uint64_t from = cluster->first;
    int error = 0;

    for (uint64_t index = from; index <= end && !error; index++) {
        uint32_t id = index < end ? object_frame(&vm->frames, object, index) : NO_FRAME;

        /* First the writer: protected under its feet, it would fault, and wait for this very write. */
        if (id != NO_FRAME)
            page_await_writer(page_of(vm, id));
        if (cluster->batch->is_mapped && (id == NO_FRAME || info_of(vm, id)->stays_writable)) {
            error = window_protect(object, from, min_u64(index, object->window->pages), true);
            from = index + 1;
        }
    }
    return error;
}

static void copy_cluster(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;

    for (uint64_t index = cluster->first; index < cluster->first + cluster->count; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (info_of(vm, id)->staging != NO_FRAME) {
            racy_begin(); /* with the holder of a write pin, whose page stays dirty */
            memcpy(frame_data(&vm->frames, info_of(vm, id)->staging), page_data(object, index, id),
                   vm->frames.page_size);
            racy_end();
        }
    }
}

/* Lets writers at the pages that were copied. */
static void release_originals(const struct cluster *first, const struct cluster *end)
{
    struct object *object = first->batch->object;
    struct vm *vm = object->vm;

    vm_lock(vm);
    for (const struct cluster *cluster = first; cluster < end; cluster++) {
        for (uint64_t index = cluster->first; index < cluster->first + cluster->count; index++) {
            uint32_t id = object_frame(&vm->frames, object, index);

            if (info_of(vm, id)->staging != NO_FRAME) {
                info_of(vm, id)->flags &= (uint8_t)~PAGE_STABLE;
                page_announce(vm, id);
            }
        }
    }
    vm_unlock(vm);
}

/* Fixes the bytes that clusters will write. No lock is held. */
static void settle_clusters(struct cluster *first, struct cluster *end)
{
    bool has_copies = first->batch->has_copies;

    for (struct cluster *cluster = first; cluster < end; cluster++) {
        cluster->error = quiet_cluster(cluster);
        if (has_copies)
            copy_cluster(cluster);
    }
    if (has_copies)
        release_originals(first, end);
}

static int settle_late(struct transfer *transfer)
{
    struct cluster *cluster = container_of(transfer, struct cluster, transfer);

    settle_clusters(cluster, cluster + 1);
    return cluster->error;
}

static int call_hook(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    struct os_callback callback;
    int error = 0;

    os_callback_enter(&callback, vm);
    for (uint64_t index = cluster->first; index < cluster->first + cluster->count && !error; index++) {
        uint32_t staging = info_of(vm, object_frame(&vm->frames, object, index))->staging;

        error = object->hooks.before_write(object->hooks.context, index << vm->frames.shift,
                                           frame_data(&vm->frames, staging),
                                           bytes_in_page(cluster->batch, index));
    }
    os_callback_leave(&callback);
    return callback_result(error, 0);
}

static void finish_page(const struct batch *batch, uint64_t index, int error, struct removal *removal)
{
    struct object *object = batch->object;
    struct vm *vm = object->vm;
    uint32_t id = object_frame(&vm->frames, object, index);
    struct page_info *info = info_of(vm, id);

    if (info->staging != NO_FRAME) {
        frame_give(&vm->frames, info->staging);
        object->writes.staging--;
    }
    info->flags &= (uint8_t) ~(PAGE_WRITEBACK | PAGE_STABLE);
    page_announce(vm, id);
    if (error) {
        info->flags |= PAGE_DIRTY;
        return;
    }
    if (object->is_anonymous)
        swap_note_stored(object, index);
    if (info->flags & PAGE_DIRTY)
        info->dirty_since = batch->ticket;
    else
        page_set_clean(vm, id);
    if (info->flags == PAGE_UNWANTED && page_freeze(vm, id, false))
        page_remove(vm, id, false, removal);
    else if (info->place == PLACE_LAUNDRY)
        page_set_place(vm, id, info->flags & PAGE_DIRTY ? PLACE_QUEUED : PLACE_CLEANED);
}

/* Called without the lock, on any thread. */
static void finish_cluster(struct transfer *transfer, int error)
{
    const struct cluster *cluster = container_of(transfer, struct cluster, transfer);
    struct sweep *sweep = cluster->batch->sweep;
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    struct removal removal = {0};
    uint64_t now = os_now();

    vm_lock(vm);
    if (!object->is_anonymous) {
        holes_note_written(object, cluster->first, cluster->first + cluster->count);
        object->writes.changes++;
        object->writes.overhangs |= error && transfer->io.offset + transfer->length > object->store_size;
        if (!error)
            object->store_size = max_u64(object->store_size, transfer->io.offset + transfer->length);
    }
    for (uint64_t index = cluster->first; index < cluster->first + cluster->count; index++)
        finish_page(cluster->batch, index, error, &removal);
    removal_end(&removal);
    vm->writing -= cluster->count;
    object->writes.in_flight -= cluster->count;
    object->writes.last_progress = now;
    if (error) {
        vm->counters[COUNTER(io_errors)]++;
        sweep->failed += cluster->count;
        sweep->error = sweep->error ? sweep->error : error;
    } else {
        vm->counters[COUNTER(backing_writes)]++;
        vm->counters[COUNTER(backing_write_bytes)] += transfer->length;
        sweep->written += cluster->count;
    }
    if (vm->cleaned.count && frames_available(&vm->frames) < vm->limits.free_target / 2)
        vm_call_daemon(vm, 0);
    vm_announce(vm);
    vm_unlock(vm);
}

/* No lock is held. */
static void send(struct batch *batch)
{
    struct object *object = batch->object;
    struct pager *pager = object->pager;
    struct transfer *transfers[IO_BATCH_MOST];
    size_t count = 0;

    /* Protecting a mapped page takes half as long as writing it, so the device need not wait for them all. */
    bool settles_late = batch->is_mapped && !object->hooks.before_write && !pager->ops->extend;

    if (!settles_late)
        settle_clusters(batch->clusters, batch->clusters + batch->count);

    /* Last first, so that the store grows once. */
    for (struct cluster *cluster = batch->clusters + batch->count; cluster-- > batch->clusters;)
        if (!cluster->error && pager->ops->extend)
            cluster->error =
                pager->ops->extend(pager, cluster->transfer.io.offset + cluster->transfer.length);
    for (struct cluster *cluster = batch->clusters; cluster < batch->clusters + batch->count; cluster++) {
        if (!cluster->error && object->hooks.before_write)
            cluster->error = call_hook(cluster);
        if (cluster->error)
            finish_cluster(&cluster->transfer, cluster->error);
        else
            transfers[count++] = &cluster->transfer;
    }
    /* File systems run writes that lengthen a file one at a time. With the last first, only that one does. */
    if (count > 1 && batch->lengthens) {
        struct transfer *last = transfers[count - 1];

        memmove(transfers + 1, transfers, (count - 1) * sizeof *transfers);
        transfers[0] = last;
    }
    pager_run(&object->vm->io, transfers, count, settles_late ? settle_late : NULL, finish_cluster);
}

void write_batch(struct object *object, struct sweep *sweep)
{
    struct vm *vm = object->vm;
    struct object_writes *writes = &object->writes;
    struct batch batch;

    object_await_barrier(object);
    memset(&batch, 0, offsetof(struct batch, clusters));
    batch.object = object;
    batch.sweep = sweep;
    batch.ticket = vm->ticket;
    batch.size = object_size(object);
    batch.is_mapped = object_is_mapped(object, 0);
    gather(&batch);
    if (!batch.pages) {
        if (sweep->next < sweep->end) /* for want of a staging frame, which a write in flight holds */
            vm_wait(vm, os_now() + 10 * MILLISECOND);
        return;
    }

    const struct transfer *last = &batch.clusters[batch.count - 1].transfer;
    batch.lengthens = !object->is_anonymous && last->io.offset + last->length > object->store_size;

    uint64_t written = sweep->written;
    uint64_t start = os_now();
    if (!writes->in_flight)
        writes->last_progress = start;
    writes->in_flight += batch.pages;
    vm->writing += batch.pages;
    object->busy++;
    vm_unlock(vm);
    send(&batch);
    vm_lock(vm);

    writes->error = sweep->written == written && object->dirty ? sweep->error : 0;
    if (sweep->written > written) {
        /* A small batch says more about latency than about speed, and counts for less. */
        uint64_t weight = min_u64(batch.pages, 128);
        uint64_t time = min_u64((os_now() - start) / batch.pages, UINT32_MAX);

        writes->page_time =
            (uint32_t)(writes->page_time ? (writes->page_time * (256 - weight) + time * weight) / 256 : time);
    }
    object_end_busy(object);
}
