#include "access/pin.h"

#include "access/admit.h"
#include "access/blank.h"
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
    struct demand *demand; /* apart, since compilers clear a larger struct with a slow string instruction */
};

uint32_t pin_limit(const struct vm *vm)
{
    return (uint32_t)min_u64(vm->frames.count - vm->frames.count / 16 * 3, vm_capacity(vm));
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
            vm->pins_allowed =
                (uint32_t)clamp_u64((uint64_t)(pin_limit(vm) - left + wanted + spare), 1, vm->frames.count);
            return 0;
        }
    }
    return over_limit(vm);
}

/* While swap has room, the wait would be for writes, which QUIRE_NOWAIT must be spared. */
static bool may_wait_for_room(const struct pinning *pinning)
{
    return !pinning->demand->no_wait || !swap_room(pinning->handle->vm);
}

/* Waits until `pages` more may be pinned, and leave frames for reads. May drop the lock. */
static int await_room(const struct pinning *pinning, uint32_t pages)
{
    struct object *object = pinning->handle->object;
    int error = reclaim_wait_room(object, TIE_PIN, pages);

    if (error == -ENOBUFS && object->is_anonymous && (pinning->flags & QUIRE_WRITE) && !swap_room(object->vm))
        return swap_exhausted(object->vm);
    return error;
}

/* Refuses a pin that cannot fit before it reads anything. May drop the lock. */
static int allow_range(const struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    uint32_t unpinned = 0;
    uint32_t untied = 0;

    if (pinning->end - pinning->first > pin_limit(vm))
        return over_limit(vm);
    for (uint64_t index = pinning->next; index < pinning->end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (id == NO_FRAME || !page_is_pinned(vm, id)) {
            unpinned++;
            untied += id == NO_FRAME || !page_is_dirty(vm, id);
        }
    }
    int error = allow_pins(vm, pinning->lane, unpinned);
    return error || !untied || !may_wait_for_room(pinning) ? error : await_room(pinning, untied);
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

static int bring_in(struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    uint64_t index = pinning->next;

    if (!object_marked(object, index, MARK_PRESENT) && may_wait_for_room(pinning) &&
        !reclaim_room(object, TIE_PIN, 1))
        return await_room(pinning, 1);
    pinning->demand->end = pinning->end;

    int error = demand_page(pinning->demand, index);
    if (error == -EAGAIN && pinning->demand->no_wait && index + 1 < pinning->demand->end)
        demand_start_rest(pinning->demand, index + 1);
    return error;
}

/* Takes one step against what kept the page at `next` from being pinned. May drop the lock. */
static int clear_obstacle(struct pinning *pinning, enum pin_result result)
{
    if (result == PIN_OVERFLOW)
        return error_cause(-ENOBUFS, "one page has too many pins");
    return result == PIN_ABSENT ? bring_in(pinning) : allow_pins(pinning->handle->vm, pinning->lane, 1);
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
        error = clear_obstacle(pinning, result);
    }
    return error;
}

/* 1 if the pages can all be made writable now; 0 after waiting for something; or an error. */
static int await_writable(const struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    struct vm *vm = object->vm;
    uint32_t unstable = NO_FRAME;
    uint32_t new_dirty = 0;

    for (uint64_t index = pinning->first; index < pinning->end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (id != NO_FRAME && info_of(vm, id)->write_pins == UINT16_MAX)
            return error_cause(-ENOBUFS, "one page has too many write pins");
        if (id != NO_FRAME && (info_of(vm, id)->flags & PAGE_STABLE))
            unstable = id;
        new_dirty += (id == NO_FRAME || !page_is_dirty(vm, id)) &&
                     !(object->is_anonymous && admit_is_assured(object, index));
    }
    bool has_room =
        !new_dirty || (object->is_anonymous ? reclaim_room(object, TIE_DIRTY_PINNED, new_dirty) >= new_dirty
                                            : admit_room(object, pinning->first) != 0);
    if (has_room && unstable == NO_FRAME && !object->has_barrier)
        return 1;
    if (unstable != NO_FRAME && pinning->demand->no_wait)
        return error_cause(-EAGAIN, "it is being written");
    if (unstable != NO_FRAME)
        vm_wait_page(vm, unstable);
    else if (!object_await_barrier(object))
        return object->is_anonymous ? reclaim_wait_room(object, TIE_DIRTY_PINNED, new_dirty)
                                    : admit_wait(object);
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

static void give_way_to_sync(const struct pinning *pinning)
{
    if ((pinning->flags & QUIRE_HOLD) && !pinning->demand->no_wait)
        sync_give_way(pinning->handle->object);
}

static int take_write_pins(const struct pinning *pinning)
{
    struct object *object = pinning->handle->object;
    int error = pages_make_writable(object, pinning->first, pinning->end);

    if (!error)
        count_write_pins(object, pinning->first, pinning->end, pinning->flags, 1);
    return error;
}

static int make_writable(const struct pinning *pinning)
{
    int ready = 0;

    give_way_to_sync(pinning);
    while (!ready)
        ready = await_writable(pinning);
    return ready < 0 ? ready : take_write_pins(pinning);
}

/* Passes over absent pages. */
static void unpin_locked(const struct object *object, uint32_t lane, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;

    for (uint64_t index = first; index < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        while (id != NO_FRAME && !unpin_page(vm, lane, id))
            page_set_place(vm, id, PLACE_QUEUED);
    }
}

static struct pinning part_of(const struct pinning *whole, uint64_t first, uint64_t end)
{
    struct pinning part = *whole;

    part.first = part.next = first;
    part.end = end;
    return part;
}

/* Pins the resident pages of a range and counts the absent ones, or says what stopped it at `next`. */
static enum pin_result pin_around_absent(struct pinning *pinning, uint32_t *absent)
{
    const struct object *object = pinning->handle->object;

    for (; pinning->next < pinning->end; pinning->next++) {
        uint32_t id = object_frame(&object->vm->frames, object, pinning->next);
        enum pin_result result =
            id == NO_FRAME ? PIN_TAKEN : pin_page(object, pinning->lane, pinning->next, id);

        if (result != PIN_TAKEN)
            return result;
        *absent += id == NO_FRAME;
    }
    return PIN_TAKEN;
}

/* The frames count against pin_limit while they are gathered, so that they leave others enough. */
static int await_frames(const struct pinning *pinning, uint32_t absent, uint32_t missing)
{
    struct vm *vm = pinning->handle->vm;

    lane_add(pinning->lane, &vm->lanes[pinning->lane].pinned, absent);
    int error = blanks_await_frames(pinning->handle->object, frames_available(&vm->frames) + missing);
    lane_add(pinning->lane, &vm->lanes[pinning->lane].pinned, -(int64_t)absent);
    return error;
}

/* The whole range is pinned, blanks included. A failure gives up the covered part. */
static int finish_overwrite(const struct pinning *whole, struct range covered, uint32_t blanks)
{
    struct object *object = whole->handle->object;
    int error = take_write_pins(whole);

    for (uint64_t index = covered.first; index < covered.end; index++) {
        uint32_t id = object_frame(&object->vm->frames, object, index);

        if (!(info_of(object->vm, id)->flags & PAGE_FILLING))
            handle_hit(whole->handle, whole->lane, id);
    }
    if (!error && blanks) {
        error = blanks_fill(object, covered, reader_hints(&whole->demand->reader));
        if (error)
            count_write_pins(object, whole->first, whole->end, whole->flags, -1);
    }
    if (error) {
        unpin_locked(object, whole->lane, covered.first, covered.end);
        blanks_drop(object, covered);
    }
    return error;
}

/* Pins all the covered pages and gives 1; or pins none, and gives an error, or 0 after clearing an obstacle.
 */
static int try_overwrite(const struct pinning *whole, struct range covered)
{
    struct object *object = whole->handle->object;
    struct pinning part = part_of(whole, covered.first, covered.end);
    uint32_t absent = 0;
    int ready = await_writable(whole);

    if (ready <= 0)
        return ready;
    enum pin_result result = pin_around_absent(&part, &absent);
    int error = result == PIN_TAKEN ? allow_pins(object->vm, part.lane, absent) : 0;
    bool may_claim = result == PIN_TAKEN && !error;
    uint32_t missing = may_claim ? blanks_claim(object, covered, part.lane, absent) : 0;

    if (may_claim && !missing) {
        error = finish_overwrite(whole, covered, absent);
        return error ? error : 1;
    }
    unpin_locked(object, part.lane, part.first, part.next);
    if (missing)
        return await_frames(whole, absent, missing);
    return error ? error : clear_obstacle(&part, result);
}

/* The end of the pages that need no read. A last page that is covered in part may gain bytes at any wait. */
static uint64_t covered_end(const struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;

    return pinning->byte_end < object_size(object) ? pinning->byte_end >> object->vm->frames.shift
                                                   : pinning->end;
}

/* The edges, which have to be read, come first: nothing is blank while anything is left to wait for. */
static int pin_overwrite(const struct pinning *whole, uint64_t covered_first)
{
    const struct object *object = whole->handle->object;
    struct pinning head = part_of(whole, whole->first, covered_first);
    struct pinning tail = part_of(whole, whole->end, whole->end);
    int result = allow_range(whole);

    if (!result)
        result = pin_all(&head);
    if (!result)
        give_way_to_sync(whole);
    while (!result) {
        if (whole->byte_end > object_size(object)) {
            result = -ERANGE;
        } else if (covered_end(whole) < tail.first) {
            tail = part_of(whole, covered_end(whole), whole->end);
            result = pin_all(&tail);
        } else {
            result = try_overwrite(whole, (struct range){covered_first, tail.first});
        }
    }
    if (result > 0)
        return 0;
    unpin_locked(object, whole->lane, head.first, head.next);
    unpin_locked(object, whole->lane, tail.first, tail.next);
    return result;
}

static int pin_plain(struct pinning *pinning)
{
    int error = pin_all(pinning);

    if (!error && (pinning->flags & QUIRE_WRITE))
        error = make_writable(pinning);
    if (error)
        unpin_locked(pinning->handle->object, pinning->lane, pinning->first, pinning->next);
    return error;
}

static int pin_locked(struct pinning *pinning, uint64_t offset)
{
    struct vm *vm = pinning->handle->vm;

    vm_lock(vm);
    int error = (pinning->flags & QUIRE_OVERWRITE) && pages_in(vm, offset) < covered_end(pinning)
                    ? pin_overwrite(pinning, pages_in(vm, offset))
                    : pin_plain(pinning);
    vm_unlock(vm);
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

    if (flags & QUIRE_WRITE || pin_resident(&pinning) != PIN_TAKEN ||
        pinning.byte_end > object_size(handle->object)) {
        int error = pin_locked(&pinning, offset);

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
