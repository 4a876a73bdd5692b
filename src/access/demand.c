#include "access/demand.h"

#include "access/prefetch.h"
#include "base/error.h"
#include "object/holes.h"
#include "reclaim/reclaim.h"

#include <errno.h>

uint64_t fill_set_room(const struct vm *vm, const struct fill_set *set)
{
    /* With its last fill, a set stays small enough to survive until its reader has copied it. */
    uint64_t pages = vm->frames.count / 24 + 1;

    if (set->count == FILLS_MOST || set->pages >= pages)
        return 0;
    return FILL_VECTORS - set->vectors;
}

/* False for a page that has to be waited for, or that continues a stream. */
static bool serve_resident(const struct demand *demand, uint64_t index, uint32_t id)
{
    struct vm *vm = demand->reader.object->vm;

    if ((load_relaxed(&page_of(vm, id)->state) & (STATE_VALID | STATE_MARKER)) != STATE_VALID)
        return false;
    if (index >= demand->served) {
        vm->counters[COUNTER(hits)]++;
        if (!demand->reader.no_reuse)
            policy_touch(&vm->clock, &page_of(vm, id)->mark);
        else
            policy_pass(&page_of(vm, id)->mark);
    }
    return true;
}

/* Starts a fill of pages up to `end`. Returns how many, or an error. */
static int64_t add_fill(struct demand *demand, uint64_t index, uint64_t end, enum source source,
                        struct fill_set *set)
{
    struct object *object = demand->reader.object;
    struct fill *fill = &set->fills[set->count];
    uint64_t room = fill_set_room(object->vm, set);

    if (!room)
        return 0;
    /* One by one: clearing the whole would be a twentieth of a first touch. */
    fill->object = object;
    fill->first = index;
    fill->count = (uint32_t)min_u64(min_u64(end - index, room), window_run(object, index));
    fill->kind = source == SOURCE_ZEROS ? FILL_ZEROS : FILL_READ;
    fill->hints = reader_hints(&demand->reader);
    fill->is_dirty = demand->dirties;
    fill->new_size = 0;
    if (!fill_begin(fill))
        return 0;
    object->vm->counters[COUNTER(misses)] += fill->count;
    demand->brought_in = true;
    set->pages += fill->count;
    if (fill->kind == FILL_ZEROS)
        return fill_write(fill, NULL, 0, 0) ? fill->error : (int64_t)fill->count;
    set->vectors += fill_vectors(fill);
    set->count++;
    return fill->count;
}

int demand_gather(struct demand *demand, uint64_t first, struct fill_set *set)
{
    struct object *object = demand->reader.object;
    uint64_t index = first;
    int64_t added = 1;

    while (added > 0 && !object->has_barrier) {
        uint64_t end = min_u64(demand->end, object_pages(object));
        uint32_t id = object_frame(&object->vm->frames, object, index);

        if (index >= end)
            break;
        if (id != NO_FRAME) {
            added = serve_resident(demand, index, id);
        } else {
            enum source source = holes_classify(object, index, &end);

            if (source == SOURCE_UNKNOWN) {
                holes_probe(object, index, end);
                continue;
            }
            if (source == SOURCE_ZEROS && !demand->needs_frames) {
                /* Only one hole is remembered, so the caller may not be able to find this one again. */
                demand->zeros_end = index == first ? end : demand->zeros_end;
                added = index == first && !set->count ? 0 : (int64_t)(end - index);
            } else {
                added =
                    source == SOURCE_STORE && demand->no_wait ? 0 : add_fill(demand, index, end, source, set);
            }
        }
        index += added > 0 ? (uint64_t)added : 0;
    }
    demand->served = max_u64(demand->served, index);
    demand->reached = index;
    return added < 0 ? (int)added : 0;
}

void fill_set_run(struct vm *vm, struct fill_set *set)
{
    struct fill *fills[FILLS_MOST];

    if (!set->count)
        return;
    for (uint32_t i = 0; i < set->count; i++)
        fills[i] = &set->fills[i];
    vm_unlock(vm);
    fills_read(fills, set->count);
    vm_lock(vm);
}

int demand_wait_for_frames(struct object *object)
{
    struct vm *vm = object->vm;

    /* With that many free, the claim failed in the race with the idle thread, or on a very deep index. */
    return reclaim_wait(vm, reclaim_is_enough(vm) ? frames_available(&vm->frames) + 1 : vm->limits.claim,
                        object);
}

static int not_yet(void)
{
    return error_cause(-EAGAIN, "it is not in memory yet; its read has begun");
}

static int await_resident(const struct demand *demand, uint32_t id)
{
    struct object *object = demand->reader.object;
    struct vm *vm = object->vm;

    if (load_relaxed(&page_of(vm, id)->state) & STATE_MARKER) {
        streams_note_marker(&demand->reader, id);
        return 0;
    }
    if (load_relaxed(&page_of(vm, id)->refs) & REFS_OPEN)
        return 0;
    if (demand->no_wait)
        return not_yet();
    if (info_of(vm, id)->flags & PAGE_FILLING)
        prefetch_await(vm, id);
    else
        object_await_barrier(object);
    return 0;
}

void demand_start_rest(const struct demand *demand, uint64_t index)
{
    struct object *object = demand->reader.object;

    prefetch_all(object, index, min_u64(demand->end, index + vm_capacity(object->vm)),
                 reader_hints(&demand->reader));
}

static int start_without_waiting(const struct demand *demand, uint64_t index)
{
    struct object *object = demand->reader.object;
    int error = prefetch_take_error(object, index, demand->end);

    if (error)
        return error;
    object->vm->counters[COUNTER(misses)]++;
    demand_start_rest(demand, index);
    return not_yet();
}

void fill_set_follow(struct fill_set *set, const struct reader *reader, uint64_t end)
{
    struct stream *stream = streams_note_miss(reader, set->fills[0].first, end);

    if (!stream)
        return;
    for (uint32_t i = 0; i < set->count; i++)
        set->fills[i].hints |= POLICY_STREAM;
    stream_advance(reader, stream);
}

static int read_set(const struct demand *demand, struct fill_set *set)
{
    fill_set_follow(set, &demand->reader, demand->end);
    fill_set_run(demand->reader.object->vm, set);
    for (uint32_t i = 0; i < set->count; i++)
        if (set->fills[i].error)
            return set->fills[i].error;
    return 0;
}

int demand_page(struct demand *demand, uint64_t index)
{
    struct object *object = demand->reader.object;
    struct vm *vm = object->vm;
    uint32_t id = object_frame(&vm->frames, object, index);
    struct fill_set set;

    demand->zeros_end = 0;
    if (id != NO_FRAME)
        return await_resident(demand, id);
    fill_set_clear(&set);
    int error = demand_gather(demand, index, &set);
    if (set.count) {
        int read_error = read_set(demand, &set);

        return error ? error : read_error;
    }
    if (error || demand->reached > index || demand->zeros_end || index >= object_pages(object) ||
        object_frame(&vm->frames, object, index) != NO_FRAME)
        return error;
    if (demand->no_wait)
        return start_without_waiting(demand, index);
    return object_await_barrier(object) ? 0 : demand_wait_for_frames(object);
}
