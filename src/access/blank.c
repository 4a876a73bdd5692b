#include "access/blank.h"

#include "access/placement.h"
#include "object/dirty.h"
#include "object/removal.h"

int blanks_claim(struct demand *demand, uint64_t *next, uint64_t end, uint64_t byte_end)
{
    struct object *object = demand->reader.object;
    struct vm *vm = object->vm;
    uint32_t lane = os_lane();
    struct section section;
    struct fill fill;

    if (object_is_barred(object))
        return await_barrier(&demand->operation, object);
    section_lock(&section, object, *next);
    end = section_next(&section, *next, min_u64(end, *next + vm->limits.run), MARK_PRESENT);
    section_unlock(&section);

    int error = pins_allow(vm, lane, end - *next);
    if (error || end == *next)
        return step_again_unless(error);
    fill_init(&fill, object, *next, end, FILL_BLANK, 0);
    fill.stays_small = true;
    fill.data_end = byte_end;

    enum fill_start start = fill_begin(&fill);
    if (start != FILL_BEGUN)
        return fill_setback(&demand->operation, &fill, start);
    for (uint32_t i = 0; i < fill.count; i++)
        atomic_fetch_add(&page_of(vm, fill_frame(&fill, i))->refs, REFS_PIN);
    lane_add(lane, &vm->lanes[lane].pinned, fill.count);
    vm->pins.blanks += fill.count;
    event_signal(&vm->frames.freed); /* one who waits for these frames may have to give up */
    *next += fill.count;
    return STEP_AGAIN;
}

/* Only its claimer makes a page valid, so this needs no stripe. */
static bool is_blank(const struct object *object, uint64_t index)
{
    return !(load_relaxed(&page_of(object->vm, object_frame(&object->vm->frames, object, index))->state) &
             STATE_VALID);
}

/* Describes the next blanks from `*index` on, within one section, and moves past them. False if there are
 * none. */
static bool next_blanks(struct object *object, uint64_t *index, uint64_t end, unsigned hints,
                        struct fill *fill)
{
    while (*index < end && !is_blank(object, *index))
        ++*index;
    uint64_t first = *index;
    while (*index < min_u64(end, section_end_of(first)) && is_blank(object, *index))
        ++*index;
    if (first == *index)
        return false;
    fill_init(fill, object, first, *index, FILL_ZEROS, hints);
    fill->stays_small = true;
    fill->first_id = object_frame(&object->vm->frames, object, first);
    fill->zeroed = 0;
    placement_choose(fill);
    return true;
}

static void count_zeroed(struct fill *fill)
{
    struct section section;

    section_lock(&section, fill->object, fill->first);
    while (fill->zeroed < fill->count &&
           (info_of(section.vm, fill_frame(fill, fill->zeroed))->flags & PAGE_ZEROED))
        fill->zeroed++;
    section_unlock(&section);
}

/* If a mapping's protection stays, a store's fault lifts it. */
static void publish(struct fill *fill, uint32_t write_pin)
{
    struct vm *vm = fill->object->vm;
    bool is_mapped = object_is_mapped(fill->object, fill->first);
    struct section section;

    object_count_misses(fill->object, fill->count);
    watch_misses(fill->object, fill->first, fill->count, fill->hints | WATCH_WRITE);
    vm->pins.blanks -= fill->count;
    fill_enlist(fill, fill->count);
    section_lock(&section, fill->object, fill->first);
    for (uint32_t i = 0; i < fill->count; i++) {
        uint32_t id = fill_frame(fill, i);

        page_enter(&section, id, PHASE_FILLING_DIRTY);
        write_pin_add(info_of(vm, id), write_pin);
        write_pins_note(&section, id);
        page_publish(&section, id, !is_mapped);
    }
    event_signal(&section.stripe->changed);
    if (is_mapped)
        pages_unprotect(&section, fill->first, fill->first + fill->count);
    else
        section_unlock(&section);
}

int blanks_fill(struct object *object, struct range range, unsigned hints, uint32_t write_pin)
{
    struct fill fill;

    /* A mapping gets the pages write-protected, so that dropping them could lose no store. */
    for (uint64_t index = range.first; next_blanks(object, &index, range.end, hints, &fill);) {
        count_zeroed(&fill);
        if (fill_put(&fill, NULL, 0) < fill.count)
            return fill.error;
    }
    for (uint64_t index = range.first; next_blanks(object, &index, range.end, hints, &fill);)
        publish(&fill, write_pin);
    return 0;
}

void blanks_drop(struct object *object, struct range range)
{
    struct vm *vm = object->vm;
    uint32_t lane = os_lane();
    struct removal removal;
    struct section section;

    removal_start(&removal, vm);
    for (uint64_t index = range.first; index < range.end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);
        bool is_dropped = is_blank(object, index);

        unpin_page(vm, lane, id);
        if (!is_dropped)
            continue;
        section_lock(&section, object, index);
        page_remove(&removal, &section, id, false);
        section_unlock(&section);
        vm->pins.blanks--;
        if (removal_is_full(&removal))
            removal_end(&removal);
    }
    removal_end(&removal);
}
