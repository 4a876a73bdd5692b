#include "writeback/gather.h"

#include "object/dirty.h"
#include "object/packer_store.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "object/twins.h"
#include "object/window.h"

#include <errno.h>

/* A batch keeps a device busy for some milliseconds. */
#define BATCH_BYTES (UINT64_C(8) << 20)

/* All the laundry may be no more than that. In smaller batches, the next is ready before the last has ended.
 */
#define LAUNDRY_BYTES (UINT64_C(2) << 20)

/* Pages of a short write go out as copies when frames are at hand, so that their writers need not wait. */
#define SHORT_WRITE 4

/* A victim takes its dirty neighbours in this aligned group with it: they cost almost nothing more. */
#define NEIGHBOURHOOD 16

/* In swap that holds only up to this size, since a neighbour that is in use is soon dirty again. */
#define SWAP_NEIGHBOURHOOD_BYTES (UINT64_C(64) << 10)

/* Victims that go by their frames are joined within aligned rows of so many. */
#define FRAME_ROW 64

/* An object may have as much of the reserve as it leaves, so a slow one cannot keep others from cleaning. */
static uint32_t take_staging(struct object *object, bool is_needed)
{
    struct vm *vm = object->vm;
    uint32_t leave = vm->frames.reserve + vm->limits.claim;
    uint32_t id = NO_FRAME;

    if (is_needed)
        leave =
            vm->writing || object->writes.staging ? (uint32_t)min_u64(leave, object->writes.staging + 1) : 0;
    if (!frames_take(&vm->frames, &id, 1, leave))
        return NO_FRAME;
    object->writes.staging++;
    return id;
}

static struct cluster *last_cluster(struct batch *batch)
{
    return batch->count ? &batch->clusters[batch->count - 1] : NULL;
}

static bool can_join(const struct cluster *cluster, uint64_t offset)
{
    return cluster && cluster->has_blocks && cluster->count < cluster->batch->object->vm->limits.cluster &&
           cluster->transfer.io.offset + cluster->transfer.length == offset;
}

static bool can_pack_with(const struct cluster *cluster)
{
    return cluster && cluster->is_packed && cluster->count < PACK_MOST;
}

/* A file's last cluster may run on past a batch's size. Where swap will put a page is not known yet. */
static bool has_room(struct batch *batch, const struct section *section, uint64_t index)
{
    const struct object *object = batch->object;
    uint64_t bytes = (uint64_t)batch->pages << object->vm->frames.shift;

    if (batch->vectors == BATCH_VECTORS || batch->piece_count == BATCH_VECTORS)
        return false;
    if (batch->count < IO_BATCH_MOST && bytes < batch->bytes_wanted)
        return true;
    return !object->is_anonymous && bytes < 2 * batch->bytes_wanted &&
           last_cluster(batch)->is_needless == page_has_twin(section, section_frame(section, index)) &&
           can_join(last_cluster(batch), object->kind->locate(section, index));
}

/* The cluster that a page goes into, which may be a new and empty one. */
static struct cluster *cluster_for(struct batch *batch, const struct section *section, uint64_t index,
                                   bool is_needless)
{
    struct object *object = batch->object;
    uint32_t block = object->is_anonymous ? swap_place(&batch->lease, section, index) : 0;
    uint64_t offset = object->is_anonymous ? (uint64_t)block << object->vm->frames.shift
                                           : object->kind->locate(section, index);

    if (block == TO_PACKER ? can_pack_with(last_cluster(batch))
                           : block != NO_BLOCK && can_join(last_cluster(batch), offset) &&
                                 last_cluster(batch)->is_needless == is_needless)
        return last_cluster(batch);

    struct cluster *cluster = &batch->clusters[batch->count++];
    transfer_start(&cluster->transfer, object->pager, true, &batch->iov[batch->vectors], offset);
    cluster->batch = batch;
    cluster->pieces = &batch->pieces[batch->piece_count];
    cluster->count = cluster->piece_count = 0;
    cluster->is_needless = is_needless;
    cluster->is_packed = block == TO_PACKER;
    cluster->has_blocks = block != NO_BLOCK && !cluster->is_packed;
    cluster->error = block == NO_BLOCK ? -ENOMEM : 0;
    return cluster;
}

static void add_piece(struct cluster *cluster, uint64_t index, uint32_t id)
{
    struct batch *batch = cluster->batch;
    struct piece *next = &batch->pieces[batch->piece_count];

    if (cluster->piece_count && index % SECTION_PAGES &&
        page_index(batch->object->vm, next[-1].first_id) + next[-1].count == index) {
        next[-1].count++;
    } else {
        *next = (struct piece){id, 1};
        cluster->piece_count++;
        batch->piece_count++;
    }
    cluster->count++;
    batch->pages++;
}

/* False if the batch has no room for the page, which no writer can lock or newly pin. */
static bool add_page(struct batch *batch, const struct section *section, uint64_t index, uint32_t id,
                     bool is_pinned)
{
    struct object *object = batch->object;
    struct vm *vm = object->vm;
    struct page_info *info = info_of(vm, id);
    bool is_needless = page_has_twin(section, id);
    bool needs_copy = (object->hooks.before_write || is_pinned) && !is_needless;

    if (!has_room(batch, section, index))
        return false;
    uint32_t staging = needs_copy ? take_staging(object, true) : NO_FRAME;
    if (needs_copy && staging == NO_FRAME)
        return false;
    struct cluster *cluster = cluster_for(batch, section, index, is_needless);
    if (!needs_copy && !is_needless && !cluster->is_packed && cluster->count < SHORT_WRITE &&
        page_place(vm, id) != PLACE_LAUNDRY)
        staging = take_staging(object, false);

    /* One that has just been chosen from the stuck list may still be losing its links. */
    if (page_place(vm, id) == PLACE_STUCK || page_place(vm, id) == PLACE_CHOSEN)
        page_set_place(section, id, PLACE_LAUNDRY);
    page_enter(section, id, is_pinned ? PHASE_SEALED_DIRTY : PHASE_SEALED);
    if (!is_needless)
        info->staging = staging;
    info->stays_writable = is_pinned;

    int vectors = cluster->transfer.io.iov_count;
    transfer_add(&cluster->transfer,
                 staging == NO_FRAME ? page_data(object, index, id) : frame_data(&vm->frames, staging),
                 object->kind->write_length(object, index));
    batch->vectors += (uint32_t)(cluster->transfer.io.iov_count - vectors);
    batch->has_copies |= staging != NO_FRAME;
    add_piece(cluster, index, id);
    return true;
}

/* Whether the page is left dirty for its heat. Its next change then takes the slow path, and so is counted.
 */
static bool passes_over(const struct sweep *sweep, const struct section *section, uint32_t id)
{
    if (sweep->hot == HOT_WRITTEN || !page_is_hot(section, id) ||
        page_place(section->vm, id) == PLACE_LAUNDRY)
        return false;
    if (sweep->hot == HOT_COOLED)
        page_cool(section, id);
    if (sweep->mark == MARK_DIRTY && !object_is_mapped(section->object, 0))
        atomic_fetch_and(&page_of(section->vm, id)->state, ~STATE_WRITABLE);
    return page_is_hot(section, id);
}

/* False if the page is wanted and the batch has no room for it. */
static bool offer_page(struct batch *batch, struct sweep *sweep, const struct section *section,
                       uint64_t index)
{
    struct vm *vm = section->vm;
    uint32_t id = section_frame(section, index);
    struct page *page = page_of(vm, id);

    if (!section->object->is_anonymous && info_of(vm, id)->dirty_since >= sweep->before)
        return true;
    if (page_phase(section, id) != PHASE_DIRTY || (info_of(vm, id)->flags & PAGE_UNPROTECTING)) {
        sweep->first_skipped = min_u64(sweep->first_skipped, index);
        return true;
    }

    if (!twin_matches(section, id) && (sweep->only_twins || passes_over(sweep, section, id)))
        return true;

    /* A write pin counts itself and then tests this bit, so one of the two sees the other. */
    uint64_t writable = atomic_fetch_and(&page->state, ~STATE_WRITABLE) & STATE_WRITABLE;
    uint32_t pins = write_pins_note(section, id);
    if (pins)
        twin_drop(section, id);
    if (pins && page_place(vm, id) == PLACE_LAUNDRY)
        page_set_place(section, id, PLACE_PARKED);
    if (pins & WRITE_HOLDS) {
        sweep->first_skipped = min_u64(sweep->first_skipped, index);
        sweep->met_hold = true;
    }
    bool is_wanted = !(pins & WRITE_HOLDS) && !(pins && sweep->skips_pinned) &&
                     section->object->kind->assign(section, index);
    if (is_wanted && add_page(batch, section, index, id, pins != 0))
        return true;
    atomic_fetch_or(&page->state, writable);
    return !is_wanted;
}

/* To compress a neighbour costs as much as the victim does, and takes room for a second copy of it. */
static uint64_t neighbourhood(const struct object *object, const struct sweep *sweep)
{
    if (!object->is_anonymous || sweep->mark != MARK_LAUNDRY)
        return NEIGHBOURHOOD;
    if (object->vm->packer.codec && packer_wants_page(object))
        return 1;
    return max_u64(SWAP_NEIGHBOURHOOD_BYTES >> object->vm->frames.shift, 1);
}

/* The dirty pages to look at with one that has the sweep's mark. */
static struct range run_around(const struct section *section, const struct sweep *sweep, uint64_t first)
{
    uint64_t size = neighbourhood(section->object, sweep);
    uint64_t group = round_down(first, size);
    uint64_t end = section_next_without(section, first, min_u64(group + size, sweep->end), MARK_DIRTY);

    while (sweep->mark == MARK_LAUNDRY && first > max_u64(group, sweep->next) &&
           section_marked(section, first - 1, MARK_DIRTY))
        first--;
    return (struct range){first, end};
}

/*
 * Swap puts any pages side by side, and a device is far slower on many pieces of memory. So a victim with few
 * dirty neighbours in its object goes out with its neighbours in the pool instead.
 */
static bool goes_by_frame(const struct section *section, const struct sweep *sweep, uint64_t index,
                          struct range run)
{
    uint32_t id = section_frame(section, index);

    return sweep->mark == MARK_LAUNDRY && section->object->is_anonymous && !section->vm->packer.codec &&
           run.end - run.first < SHORT_WRITE && info_of(section->vm, id)->use == FRAME_POOL &&
           page_phase(section, id) == PHASE_DIRTY;
}

/* As offer_page(), for whatever page a frame has. */
static bool offer_frame(struct batch *batch, const struct sweep *sweep, uint32_t id)
{
    struct vm *vm = batch->object->vm;
    struct page_name page = page_name_of(vm, id);
    struct sweep all = sweep_over(0, NO_PAGE, sweep->mark, sweep->before);
    struct section section;
    bool has_fitted = true;

    all.skips_pinned = sweep->skips_pinned;
    if (!section_lock_page(&section, vm, page))
        return true;
    uint64_t index = page_index(vm, id);
    if (section.object == batch->object && page_place(vm, id) == PLACE_LAUNDRY &&
        goes_by_frame(&section, &all, index, run_around(&section, &all, index)))
        has_fitted = offer_page(batch, &all, &section, index);
    section_unlock(&section);
    return has_fitted;
}

/* Offers the laundry in a row round a frame, in the order of its addresses. False if the batch is full. */
static bool gather_frames(struct batch *batch, const struct sweep *sweep, uint32_t id)
{
    const struct vm *vm = batch->object->vm;
    uint32_t first = id;
    uint32_t end = id + 1;

    while (first % FRAME_ROW && page_place(vm, first - 1) == PLACE_LAUNDRY)
        first--;
    while (end % FRAME_ROW && end < vm->frames.reach && page_place(vm, end) == PLACE_LAUNDRY)
        end++;
    while (first < end && offer_frame(batch, sweep, first))
        first++;
    return first == end;
}

/* False if the batch is full. It stops at a page that goes by its frame, and gives that in `*lone`. */
static bool gather_section(struct batch *batch, struct sweep *sweep, const struct section *section,
                           uint64_t first, uint32_t *lone)
{
    uint64_t end = min_u64(sweep->end, section->end);

    for (; first < end; first = section_next(section, sweep->next, end, sweep->mark)) {
        struct range run = run_around(section, sweep, first);

        if (goes_by_frame(section, sweep, first, run)) {
            *lone = section_frame(section, first);
            sweep->next = first + 1;
            return true;
        }
        for (sweep->next = run.first; sweep->next < run.end; sweep->next++)
            if (!offer_page(batch, sweep, section, sweep->next))
                return false;
    }
    sweep->next = end;
    return true;
}

static void gather_pages(struct batch *batch, struct sweep *sweep)
{
    struct section section;
    bool goes_on = true;

    for (uint64_t first = sweep->next; goes_on; first = sweep->next) {
        uint32_t lone = NO_FRAME;

        if (!section_find(&section, batch->object, &first, sweep->end, sweep->mark)) {
            sweep->next = sweep->end;
            return;
        }
        goes_on = gather_section(batch, sweep, &section, first, &lone);
        section_unlock(&section);
        if (lone != NO_FRAME && !gather_frames(batch, sweep, lone)) {
            sweep->next--;
            return;
        }
    }
}

/* Compressing needs a frame or two to start with. The daemon evicts for it, however much laundry there is. */
static bool must_await_frames(const struct object *object)
{
    struct vm *vm = object->vm;

    if (!object->is_anonymous || !packer_is_starved(vm))
        return false;
    stashes_drain(vm, true);
    alarm_set(&vm->daemon, 0);
    return packer_is_starved(vm);
}

void batch_gather(struct batch *batch, struct sweep *sweep)
{
    if (must_await_frames(batch->object))
        return;
    batch->bytes_wanted = sweep->mark == MARK_LAUNDRY ? LAUNDRY_BYTES : BATCH_BYTES;
    if (batch->object->is_anonymous)
        lease_open(&batch->lease, batch->object->vm);
    gather_pages(batch, sweep);
    if (batch->object->is_anonymous)
        lease_close(&batch->lease);
}
