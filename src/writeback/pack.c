#include "writeback/pack.h"

#include "object/packer_log.h"
#include "object/packer_store.h"
#include "object/pins.h"
#include "writeback/cluster.h"

#include <errno.h>

struct packing {
    struct task help;
    struct batch *batch;
    _Atomic uint32_t next; /* cluster */
};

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

/*
 * Records that were made out of write-back's reserve pay it back at once, with their pages' frames. That goes
 * for a page under its group's floor too: if all the others are dirty, none can leave without the reserve.
 */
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
    if (section->object->group)
        group_of(section->object)->evictions++;
}

/* The pages beyond the first `count` stay dirty. */
static void finish_packed(const struct cluster *cluster, const uint32_t *names, uint32_t count)
{
    struct object *object = cluster->batch->object;
    struct removal removal;
    struct section section;

    removal_start(&removal, object->vm);
    for (uint32_t piece = 0, done = 0; piece < cluster->piece_count; piece++) {
        struct range pages = cluster_pages(cluster, piece);

        section_lock(&section, object, pages.first);
        for (uint64_t index = pages.first; index < pages.end; index++, done++) {
            uint32_t id = section_frame(&section, index);
            uint32_t removed = removal.count;

            if (done < count)
                swap_note_record(&section, index, names[done]);
            batch_finish_page(cluster->batch, &section, id, done < count ? 0 : -EAGAIN, &removal);
            if (removal.count == removed && !object_is_barred(object))
                repay_reserve(&section, id, &removal);
        }
        event_signal(&section.stripe->changed);
        section_unlock(&section);
    }
    removal_end(&removal);
}

/* A page that only lacked a frame is tried again, and is no failure.
 */
static void pack_cluster(struct cluster *cluster)
{
    struct batch *batch = cluster->batch;
    struct vm *vm = batch->object->vm;
    uint32_t names[PACK_MOST];
    int error = packer_make_room(vm);
    int none = 0;

    if (!error)
        error = cluster_settle(&cluster->transfer);
    vm->packer.loans_begun++;
    uint32_t count = make_records(cluster, names, &error);
    if (error && error != -EAGAIN)
        atomic_compare_exchange_strong(&batch->error, &none, error);
    batch->written += count;
    vm_count(vm, COUNTER(compressions), count);
    finish_packed(cluster, names, count);
    vm->packer.loans_ended++;
    cluster_announce_end(cluster);
}

static void pack_some(struct task *task)
{
    struct packing *packing = container_of(task, struct packing, help);
    struct batch *batch = packing->batch;

    for (uint32_t i = packing->next++; i < batch->count; i = packing->next++)
        if (batch->clusters[i].is_packed)
            pack_cluster(&batch->clusters[i]);
}

/* One core compresses more slowly than a device writes, and whoever needs the frames has a core to spare. */
void pack_batch(struct batch *batch)
{
    struct vm *vm = batch->object->vm;
    struct packing packing = {.help = {.run = pack_some, .group = &vm->packer.pager.group}, .batch = batch};
    uint32_t pages = 0;

    for (uint32_t i = 0; i < batch->count; i++)
        pages += batch->clusters[i].is_packed ? batch->clusters[i].count : 0;

    uint16_t helpers = (uint16_t)min_u64(vm->packer.helpers, less_or_zero(pages, 1) / PACK_MOST);
    packing.help.copies = helpers;
    if (helpers)
        workers_submit(&vm->io.workers, &packing.help, TASK_HELP);
    pack_some(&packing.help);
    if (helpers)
        workers_withdraw(&vm->io.workers, &packing.help);
}
