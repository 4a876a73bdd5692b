#include "writeback/cluster.h"

#include "object/pins.h"
#include "object/twins.h"
#include "object/window.h"
#include "pager/user.h"

#include <string.h>

static uint32_t frame_of(const struct object *object, uint64_t index)
{
    return object_frame(&object->vm->frames, object, index);
}

struct range cluster_pages(const struct cluster *cluster, uint32_t piece)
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
    if (cluster->batch->is_mapped)
        window_outdate_reports(object, pages.first);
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

int cluster_settle(struct transfer *transfer)
{
    struct cluster *cluster = container_of(transfer, struct cluster, transfer);

    for (uint32_t piece = 0; piece < cluster->piece_count && !cluster->error; piece++)
        cluster->error = quiet_pages(cluster, cluster_pages(cluster, piece));
    for (uint32_t piece = 0;
         piece < cluster->piece_count && cluster->batch->has_copies && !cluster->is_needless; piece++)
        copy_pages(cluster, cluster_pages(cluster, piece));
    return cluster->error;
}

int cluster_call_hook(const struct cluster *cluster)
{
    struct object *object = cluster->batch->object;
    struct vm *vm = object->vm;
    struct os_callback callback;
    int error = 0;

    size_t left = cluster->transfer.length;
    os_callback_enter(&callback, vm);
    for (uint32_t piece = 0; piece < cluster->piece_count; piece++) {
        struct range pages = cluster_pages(cluster, piece);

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

void batch_finish_page(const struct batch *batch, const struct section *section, uint32_t id, int error,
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
        struct range pages = cluster_pages(cluster, piece);

        length = min_u64(length + ((pages.end - pages.first) << object->vm->frames.shift), transfer->length);
        section_lock(&section, object, pages.first);
        if (cluster->has_blocks && !cluster->is_needless)
            object->kind->note_write(&section, pages, transfer->io.offset + length, error);
        for (uint64_t index = pages.first; index < pages.end; index++)
            batch_finish_page(cluster->batch, &section, section_frame(&section, index), error, &removal);
        event_signal(&section.stripe->changed);
        section_unlock(&section);
        removal_end(&removal);
    }
}

void cluster_announce_end(const struct cluster *cluster)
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

void cluster_finish(struct transfer *transfer, int error)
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
    cluster_announce_end(cluster);
}
