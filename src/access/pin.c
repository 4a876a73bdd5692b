#include "access/pin.h"

#include "access/admit.h"
#include "access/demand.h"
#include "base/error.h"
#include "object/swap_map.h"
#include "reclaim/reclaim.h"
#include "writeback/sync.h"

#include <errno.h>

struct pinning {
    const quire_object *handle;
    uint32_t lane;
    unsigned flags;
    uint64_t first, next, end; /* the pages before `next` are pinned */
    uint64_t byte_end;
    struct range covered;  /* with QUIRE_OVERWRITE, the pages that need no read */
    struct demand *demand; /* apart, since compilers clear a larger struct with a slow string instruction */
};

uint32_t pin_limit(const struct vm *vm)
{
    return (uint32_t)min_u64(vm->frames.count - vm->frames.count / 16 * 3, vm_capacity(vm));
}

uint64_t pinned_pages(const struct vm *vm)
{
    int64_t total = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        total += load_relaxed(&vm->lanes[lane].pinned);
    return total > 0 ? (uint64_t)total : 0;
}

uint32_t handle_spans(const quire_object *handle)
{
    uint32_t total = load_acquire(&handle->pins);

    for (int lane = 0; handle->column != NO_COLUMN && lane < OS_LANES; lane++)
        total += load_acquire(&handle->vm->lanes[lane].handle_pins[handle->column]);
    return total;
}

static int over_limit(const struct vm *vm)
{
    return error_cause(-ENOBUFS,
                       "that would pin more than pin_limit, %u pages; unpin some, or give the cache more",
                       pin_limit(vm));
}

/*
 * The lanes' allowances add up to no more than the limit, so a pin checks only its own. When they run short,
 * what the others have not used is taken back.
 */
static int allow_pins(struct vm *vm, uint32_t lane, uint64_t pages)
{
    struct lane *own = &vm->lanes[lane];
    int64_t wanted = load_relaxed(&own->pinned) + (int64_t)pages;

    if (!pages || wanted <= load_relaxed(&own->pin_allowance))
        return 0;
    for (int take_back = 0; take_back < 2; take_back++) {
        int64_t left = pin_limit(vm);

        for (struct lane *other = vm->lanes; other < vm->lanes + OS_LANES; other++) {
            if (take_back)
                store_relaxed(&other->pin_allowance, load_relaxed(&other->pinned));
            left -= other == own ? 0 : load_relaxed(&other->pin_allowance);
        }
        if (wanted <= left) {
            int64_t spare = (int64_t)min_u64(min_u64((uint64_t)(left - wanted), vm->frames.count / 512), 256);

            store_relaxed(&own->pin_allowance, wanted + spare);
            return 0;
        }
    }
    return over_limit(vm);
}

/* Refuses a pin that cannot fit before it reads anything. */
static int allow_range(const struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    uint64_t pages = pinning->end - pinning->next;

    if (pinning->end - pinning->first > pin_limit(vm))
        return over_limit(vm);
    for (uint64_t index = pinning->next; index < pinning->end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        pages -= id != NO_FRAME && page_is_pinned(vm, id);
    }
    return allow_pins(vm, pinning->lane, pages);
}

/* Pins resident pages from `next` on, and says what stopped it. No lock is needed. */
static enum pin_result pin_resident(struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;

    for (; pinning->next < pinning->end; pinning->next++) {
        uint32_t id = object_frame(&object->vm->frames, object, pinning->next);
        enum pin_result result =
            id == NO_FRAME ? PIN_ABSENT : pin_page(object, pinning->lane, pinning->next, id);

        if (result != PIN_TAKEN)
            return result;
        demand_note_use(pinning->handle, pinning->lane, pinning->demand->served, pinning->next, id);
    }
    return PIN_TAKEN;
}

/* The pages stay clean until the whole pin has succeeded, so that a failure loses nothing. */
static int fill_blank(struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    uint64_t end = min_u64(pinning->covered.end, pinning->next + vm->limits.run);
    struct fill fill = {.object = object,
                        .first = pinning->next,
                        .count =
                            (uint32_t)(object_next(object, pinning->next, end, MARK_PRESENT) - pinning->next),
                        .kind = FILL_ZEROS,
                        .hints = reader_hints(&pinning->demand->reader)};

    if (!fill_begin(&fill))
        return demand_wait_for_frames(object);
    for (uint32_t i = 0; i < fill.count; i++)
        info_of(vm, object_frame(&vm->frames, object, fill.first + i))->flags |= PAGE_BLANK;
    vm->counters[COUNTER(misses)] += fill.count;
    pinning->demand->served = fill.first + fill.count;
    return fill_write(&fill, NULL, 0, 0);
}

static int bring_in(struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    uint64_t index = pinning->next;

    if (!object_marked(object, index, MARK_PRESENT) && !reclaim_spare(object->vm, 1) &&
        pinned_pages(object->vm) > object->vm->limits.claim) {
        if (object->is_anonymous && (pinning->flags & QUIRE_WRITE))
            return swap_exhausted(object->vm);
        return error_cause(-ENOBUFS,
                           "the budget is full of pins and of anonymous memory that has no swap to go to");
    }

    /* A last page that is covered in part may have gained bytes since the pin began. */
    if (pinning->byte_end < object_size(object))
        pinning->covered.end = min_u64(pinning->covered.end, pinning->byte_end >> object->vm->frames.shift);
    if (index >= pinning->covered.first && index < pinning->covered.end && !object->has_barrier &&
        !object_marked(object, index, MARK_PRESENT))
        return fill_blank(pinning);
    pinning->demand->end = index < pinning->covered.end ? index + 1 : pinning->end;

    int error = demand_page(pinning->demand, index);
    if (error == -EAGAIN && pinning->demand->no_wait && index + 1 < pinning->demand->end)
        demand_start_rest(pinning->demand, index + 1);
    return error;
}

static int pin_all(struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;
    int error = allow_range(pinning);

    while (!error) {
        enum pin_result result = pin_resident(pinning);

        if (pinning->byte_end > object_size(object))
            return -ERANGE;
        if (result == PIN_TAKEN)
            break;
        if (result == PIN_OVERFLOW)
            error = error_cause(-ENOBUFS, "one page has too many pins");
        else
            error = result == PIN_ABSENT ? bring_in(pinning) : allow_pins(object->vm, pinning->lane, 1);
    }
    return error;
}

/* 1 if the pinned pages can all be made writable now; 0 after waiting for something; or an error. */
static int await_writable(const struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    uint32_t unstable = NO_FRAME;
    uint32_t new_dirty = 0;

    for (uint64_t index = pinning->first; index < pinning->end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (info_of(vm, id)->write_pins == UINT16_MAX)
            return error_cause(-ENOBUFS, "one page has too many write pins");
        if (info_of(vm, id)->flags & PAGE_STABLE)
            unstable = id;
        new_dirty += !page_is_dirty(vm, id) && !(object->is_anonymous && admit_is_assured(object, index));
    }
    bool has_room = !new_dirty || (object->is_anonymous ? reclaim_anonymous_room(vm, new_dirty) >= new_dirty
                                                        : admit_room(object, pinning->first) != 0);
    if (has_room && unstable == NO_FRAME && !object->has_barrier)
        return 1;
    if (unstable != NO_FRAME && pinning->demand->no_wait)
        return error_cause(-EAGAIN, "it is being written");
    if (unstable != NO_FRAME)
        vm_wait_page(vm, unstable);
    else if (!object_await_barrier(object))
        return object->is_anonymous ? reclaim_wait_anonymous(vm, new_dirty) : admit_wait(object);
    return 0;
}

static void count_write_pins(struct object *object, uint64_t first, uint64_t end, unsigned flags, int step)
{
    struct vm *vm = object->vm;

    for (uint64_t index = first; index < end; index++) {
        struct page_info *info = info_of(vm, object_frame(&vm->frames, object, index));
        uint32_t change = info->write_pins == (step < 0) ? (uint32_t)step : 0;

        info->write_pins = (uint16_t)(info->write_pins + step);
        info->holds = (uint16_t)(info->holds + (flags & QUIRE_HOLD ? step : 0));
        object->write_pinned += change;
        vm->write_pinned_files += object->is_anonymous ? 0 : change;
    }
}

static int make_writable(const struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    int ready = 0;

    if ((pinning->flags & QUIRE_HOLD) && !pinning->demand->no_wait)
        sync_give_way(object);
    while (!ready)
        ready = await_writable(pinning);
    int error = ready < 0 ? ready : pages_make_writable(object, pinning->first, pinning->end);
    if (!error)
        count_write_pins(object, pinning->first, pinning->end, pinning->flags, 1);
    return error;
}

static void unpin_locked(const struct object *object, uint32_t lane, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;

    for (uint64_t index = first; index < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        while (!unpin_page(vm, lane, id))
            page_set_place(vm, id, PLACE_QUEUED);
    }
}

/* After a failure, the blank pages must not pass for the store's bytes. */
static void drop_blank_pages(const struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    struct removal removal = {0};
    uint64_t end = pinning->covered.end;

    for (uint64_t index = pinning->covered.first;
         (index = object_next(object, index, end, MARK_PRESENT)) < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (info_of(vm, id)->flags != PAGE_BLANK)
            continue;
        if (page_freeze(vm, id, true))
            page_remove(vm, id, false, &removal);
        else /* another pin has seen the zeros, so they have to become true */
            pages_make_writable(object, index, index + 1);
    }
    removal_end(&removal);
}

static int pin_locked(struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;

    vm_lock(object->vm);
    int error = pin_all(pinning);
    if (!error && (pinning->flags & QUIRE_WRITE))
        error = make_writable(pinning);
    if (error) {
        unpin_locked(object, pinning->lane, pinning->first, pinning->next);
        drop_blank_pages(pinning);
    }
    vm_unlock(object->vm);
    return error;
}

int pin_range(quire_object *handle, uint64_t offset, size_t length, unsigned flags, struct quire_span *span)
{
    struct vm *vm = handle->vm;
    struct demand demand = {
        .reader = reader_of(handle), .needs_frames = true, .no_wait = (flags & QUIRE_NOWAIT) != 0};
    struct pinning pinning = {
        .handle = handle,
        .lane = os_lane(),
        .flags = flags,
        .first = offset >> vm->frames.shift,
        .next = offset >> vm->frames.shift,
        .end = pages_in(vm, offset + length),
        .byte_end = offset + length,
        .demand = &demand,
    };

    if (flags & QUIRE_OVERWRITE) {
        bool reaches_end = pinning.byte_end == object_size(handle->object);

        pinning.covered = (struct range){pages_in(vm, offset),
                                         reaches_end ? pinning.end : pinning.byte_end >> vm->frames.shift};
    }
    if (flags & QUIRE_WRITE || pin_resident(&pinning) != PIN_TAKEN ||
        pinning.byte_end > object_size(handle->object)) {
        int error = pin_locked(&pinning);

        if (error)
            return error;
    }
    span_set(span, handle, pinning.lane, offset, length,
             object_frame(&vm->frames, handle->object, pinning.first), flags & (QUIRE_WRITE | QUIRE_HOLD));
    return 0;
}

void unpin_range(const quire_object *handle, uint64_t first, uint64_t pages, unsigned flags)
{
    struct object *object = handle->object;
    struct vm *vm = handle->vm;
    uint32_t lane = os_lane();
    uint64_t end = first + pages;

    while (!(flags & QUIRE_WRITE) && first < end &&
           unpin_page(vm, lane, object_frame(&vm->frames, object, first)))
        first++;
    if (first == end)
        return;
    vm_lock(vm);
    if (flags & QUIRE_WRITE) {
        count_write_pins(object, first, end, flags, -1);
        admit_charge(object, first, end);
    }
    unpin_locked(object, lane, first, end);
    vm_announce(vm);
    vm_unlock(vm);
}
