#include "access/pin.h"

#include "access/blank.h"
#include "base/error.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "reclaim/margin.h"

#include <errno.h>

static struct pinning *pinning_of(struct operation *operation)
{
    return container_of(operation, struct pinning, demand.operation);
}

static uint32_t unit_of(unsigned flags)
{
    return write_pin_unit((flags & QUIRE_HOLD) != 0);
}

uint32_t handle_spans(const struct handle *handle)
{
    return handle->column == NO_COLUMN ? load_acquire(&handle->pins)
                                       : pins_in_column(handle->vm, handle->column);
}

/* As object_frame(). Pages that came in together have frames in a row, which saves a walk of the index. */
static ALWAYS_INLINE uint32_t next_frame(const struct object *object, uint64_t index, uint32_t before)
{
    const struct frames *frames = &object->vm->frames;
    uint32_t id = before + 1;

    return id < load_relaxed(&frames->reach) && (load_acquire(&frames->pages[id].refs) & REFS_OPEN) &&
                   frame_has(&frames->pages[id], object->id, index)
               ? id
               : object_frame(frames, object, index);
}

/* ---- Ending pins ---- */

/* Passes over blanks. */
static void remove_write_pins(struct object *object, uint64_t first, uint64_t end, uint32_t unit)
{
    struct section section;

    for (uint64_t index = first; index < end; section_unlock(&section)) {
        for (section_lock(&section, object, index); index < min_u64(end, section.end); index++) {
            uint32_t id = section_frame(&section, index);

            if (page_is(&section, id, IS_VALID))
                write_pin_remove(&section, id, unit);
        }
    }
}

void unpin_range(const struct handle *handle, uint64_t first, uint64_t pages, uint32_t id, unsigned flags)
{
    struct object *object = handle->object;
    struct vm *vm = handle->vm;
    uint32_t lane = os_lane();

    if ((flags & QUIRE_WRITE) && (pages > 1 || !write_pin_try_remove(info_of(vm, id), unit_of(flags)))) {
        remove_write_pins(object, first, first + pages, unit_of(flags));
        admit_charge(object, first, first + pages);
    }
    unpin_page(vm, lane, id);
    for (uint64_t index = first + 1; index < first + pages; index++) {
        id = next_frame(object, index, id);
        if (!unpin_page_quickly(vm, lane, id))
            unpin_page(vm, lane, id);
    }
}

/* ---- Hits ---- */

bool pin_hit(struct handle *handle, uint32_t lane, uint64_t offset, size_t length, unsigned flags,
             struct quire_span *span)
{
    struct object *object = handle->object;
    uint64_t index = offset >> handle->shift;
    uint32_t id = guess_frame(handle, index);
    bool writes = flags & QUIRE_WRITE;

    if (!frame_has(&handle->pages[id], handle->owner, index) ||
        !(load_relaxed(&handle->pages[id].refs) & REFS_OPEN))
        id = find_frame(handle, index);
    if (id == NO_FRAME)
        return false;
    struct page *page = &handle->pages[id];
    __builtin_prefetch(pool_address(handle, spot_in(handle, id, length, offset)));
    if (writes && (!(load_relaxed(&page->state) & STATE_WRITABLE) ||
                   ((flags & QUIRE_HOLD) && object->writes.hold_waiters)))
        return false;
    if (pin_page(object, lane, index, id, writes ? 0 : REFS_POSTABLE) != PIN_TAKEN)
        return false;

    /* Write-back clears the bit and then counts the write pins, so one of the two sees the other. */
    bool has_write_pin = writes && write_pin_add(info_of(handle->vm, id), unit_of(flags));
    if (offset + length > object_size(object) ||
        (writes && (!has_write_pin || !(atomic_load(&page->state) & STATE_WRITABLE)))) {
        if (has_write_pin)
            remove_write_pins(object, index, index + 1, unit_of(flags));
        unpin_page(handle->vm, lane, id);
        return false;
    }
    handle_hit(handle, lane, index, id, writes ? WATCH_WRITE : 0);
    span_set(span, handle, lane, offset, length, id, flags);
    return true;
}

/* ---- Making the pinned pages writable ---- */

static int commit_step(struct operation *operation)
{
    struct pinning *pinning = pinning_of(operation);
    struct object *object = pinning->handle->object;

    if (!pinning->has_blanks)
        return STEP_DONE;
    if (!object_begin_busy(object))
        return await_barrier(operation, object);
    int error = blanks_fill(object, (struct range){pinning->first, pinning->end},
                            reader_hints(&pinning->demand.reader), unit_of(pinning->flags));
    object_end_busy(object);
    return error;
}

/* Gives write pins to the next pages that are ready for them, up to a blank one. Releases the stripe. */
static int write_pin_run(struct pinning *pinning, struct section *section)
{
    uint64_t first = pinning->next_written;
    uint64_t end = first;
    bool has_too_many = false;

    for (; end < min_u64(pinning->end, section->end) && !has_too_many; end += !has_too_many) {
        uint32_t id = section_frame(section, end);

        if (page_is_busy(section, id))
            break;
        has_too_many = !write_pin_add(info_of(section->vm, id), unit_of(pinning->flags));
    }
    pinning->next_written = end;
    if (first == end && !has_too_many)
        return await_page(&pinning->demand.operation, section);

    bool is_writable = pages_make_writable(section, first, end);
    for (uint64_t index = first; index < end; index++)
        write_pins_note(section, section_frame(section, index));
    int error = is_writable ? section_leave(section, 0) : pages_unprotect(section, first, end);
    return has_too_many ? error_cause(-ENOBUFS, "one page has too many write pins")
                        : step_again_unless(error);
}

static int write_pin_step(struct operation *operation)
{
    struct pinning *pinning = pinning_of(operation);
    struct object *object = pinning->handle->object;
    struct section section;

    if (pinning->next_written == pinning->end) {
        operation->step = commit_step;
        return STEP_AGAIN;
    }
    section_lock(&section, object, pinning->next_written);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(operation, object));
    if (page_phase(&section, section_frame(&section, pinning->next_written)) != PHASE_BLANK)
        return write_pin_run(pinning, &section);
    while (pinning->next_written < min_u64(pinning->end, section.end) &&
           page_phase(&section, section_frame(&section, pinning->next_written)) == PHASE_BLANK)
        pinning->next_written++;
    return section_leave(&section, STEP_AGAIN);
}

/* The pages from `first` on that are absent or clean; with `for_pin`, and not pinned, or else not assured of
 * swap. */
static uint32_t count_untied(const struct pinning *pinning, uint64_t first, bool for_pin)
{
    struct section section;
    uint32_t count = 0;

    for (uint64_t index = first; index < pinning->end; section_unlock(&section)) {
        for (section_lock(&section, pinning->handle->object, index);
             index < min_u64(pinning->end, section.end); index++) {
            uint32_t id = section_frame(&section, index);

            if (id == NO_FRAME || !page_is(&section, id, IS_DIRTY))
                count += for_pin ? id == NO_FRAME || !page_is_pinned(section.vm, id)
                                 : !admit_is_assured(&section, index);
        }
    }
    return count;
}

static int admit_step(struct operation *operation)
{
    struct pinning *pinning = pinning_of(operation);
    struct object *object = pinning->handle->object;
    int result = STEP_DONE;

    if ((pinning->flags & QUIRE_HOLD) && !(pinning->flags & QUIRE_NOWAIT))
        result = sync_give_way(operation, object, &pinning->yielding);
    uint32_t count = result == STEP_DONE ? count_untied(pinning, pinning->first, false) : 0;
    if (count)
        result = admit_pinned(operation, &pinning->demand.admission, object, pinning->first, count);
    if (result == STEP_DONE)
        operation->step = write_pin_step;
    return step_again_unless(result);
}

/* ---- Pinning each page ---- */

/* STEP_DONE if `pages` more may be pinned, and leave frames for reads. */
static int need_room(struct pinning *pinning, uint32_t pages)
{
    struct object *object = pinning->handle->object;
    struct tying tying = {object, TIE_PIN, pages, 0};

    if (margin_room(&tying) >= pages)
        return STEP_DONE;
    int result = margin_await(&pinning->demand.operation, &tying);
    if (result == -ENOBUFS && object->is_anonymous && (pinning->flags & QUIRE_WRITE) &&
        !swap_room(object->vm))
        return swap_exhausted(object->vm);
    return result;
}

/* The pages that an overwrite need not read. A last page that is covered in part may gain bytes at any time.
 */
static struct range covered(const struct pinning *pinning)
{
    const struct object *object = pinning->handle->object;

    if (!(pinning->flags & QUIRE_OVERWRITE))
        return (struct range){0, 0};
    return (struct range){
        pages_in(object->vm, pinning->offset),
        pinning->byte_end < object_size(object) ? pinning->byte_end >> pinning->handle->shift : pinning->end};
}

static int bring_in(struct pinning *pinning, uint64_t index, bool is_absent)
{
    struct range blanks = covered(pinning);
    int result = is_absent ? need_room(pinning, 1) : STEP_DONE;

    if (result != STEP_DONE)
        return result;
    if (is_absent && index == pinning->next && index >= blanks.first && index < blanks.end) {
        result = blanks_claim(&pinning->demand, &pinning->next,
                              min_u64(blanks.end, pinning->end - pinning->has_tail), pinning->byte_end);
        pinning->has_blanks |= pinning->next > index;
        return result;
    }
    pinning->demand.end = index < blanks.end ? index + 1 : pinning->end;
    return demand_page(&pinning->demand, index);
}

/* STEP_DONE once the page is pinned. */
static int pin_one(struct pinning *pinning, uint64_t index)
{
    struct object *object = pinning->handle->object;
    uint32_t lane = os_local.lane;
    uint32_t id = object_frame(&object->vm->frames, object, index);
    enum pin_result result = id == NO_FRAME ? PIN_ABSENT : pin_page(object, lane, index, id, 0);

    if (result == PIN_TAKEN) {
        demand_note_use(pinning->handle, lane, pinning->demand.served, index, id,
                        demand_how(&pinning->demand));
        return STEP_DONE;
    }
    if (pinning->byte_end > object_size(object))
        return -ERANGE;
    if (result == PIN_OVERFLOW)
        return error_cause(-ENOBUFS, "one page has too many pins");
    if (result == PIN_OVER_ALLOWANCE)
        return step_again_unless(pins_allow(object->vm, lane, !page_is_pinned(object->vm, id)));
    return bring_in(pinning, index, id == NO_FRAME);
}

/* Pins what is there from the next page on, up to the first that needs more. */
static void pin_resident(struct pinning *pinning)
{
    const struct handle *handle = pinning->handle;
    uint32_t lane = os_local.lane;
    uint64_t end = pinning->end - pinning->has_tail;
    uint64_t index = pinning->next;

    for (uint32_t id = NO_FRAME; index < end; index++) {
        id = next_frame(handle->object, index, id);
        if (id == NO_FRAME || pin_page(handle->object, lane, index, id, 0) != PIN_TAKEN)
            break;
        demand_note_use(handle, lane, pinning->demand.served, index, id, demand_how(&pinning->demand));
    }
    pinning->next = index;
}

static int gather_step(struct operation *operation)
{
    struct pinning *pinning = pinning_of(operation);

    os_lane();
    /* An overwrite's last edge comes before its blanks, so that nobody waits for those while it is read. */
    if (!pinning->has_tail && pinning->next == pinning->first && covered(pinning).end == pinning->end - 1 &&
        covered(pinning).first < pinning->end - 1) {
        int result = pin_one(pinning, pinning->end - 1);

        if (result != STEP_DONE)
            return result;
        pinning->has_tail = true;
        pinning->demand.served = 0;
    }
    for (pin_resident(pinning); pinning->next < pinning->end - pinning->has_tail; pin_resident(pinning)) {
        int result = pin_one(pinning, pinning->next);

        if (result != STEP_DONE)
            return result;
        pinning->next++;
    }
    pinning->next = pinning->end;
    if (pinning->byte_end > object_size(pinning->handle->object))
        return -ERANGE;
    operation->step = admit_step;
    return pinning->flags & QUIRE_WRITE ? STEP_AGAIN : STEP_DONE;
}

static uint64_t count_unpinned(const struct pinning *pinning)
{
    const struct vm *vm = pinning->handle->vm;
    uint64_t count = 0;

    for (uint64_t index = pinning->first; index < pinning->end; index++) {
        uint32_t id = object_frame(&vm->frames, pinning->handle->object, index);

        count += id == NO_FRAME || !page_is_pinned(vm, id);
    }
    return count;
}

/* For a pin that would bring the pinned pages to `total`. Idle page tables lower pin_limit while they last.
 */
static int refuse_over_limit(struct vm *vm, uint64_t total)
{
    int swept = total > pinnable(vm->frames.count)
                    ? STEP_DONE
                    : windows_free_idle_for(vm, less_or_zero(total, vm_capacity(vm)));

    return swept == STEP_DONE ? pins_over_limit(vm) : swept;
}

/* Refuses a pin that cannot fit before it reads anything. */
static int allow_step(struct operation *operation)
{
    struct pinning *pinning = pinning_of(operation);
    struct vm *vm = pinning->handle->vm;

    if (pinning->end - pinning->first > pin_limit(vm))
        return refuse_over_limit(vm, pinning->end - pinning->first);
    uint32_t pages = (uint32_t)(pinning->end - pinning->first);

    /* Each poll would evict what the last had brought in. */
    if ((pinning->flags & QUIRE_NOWAIT) && pages > object_frames(pinning->handle->object) &&
        count_unpinned(pinning) > object_frames(pinning->handle->object))
        return error_cause(-ENOBUFS, "that is more than its group's ceiling; pin it without QUIRE_NOWAIT");

    /* Far from the limit, it does not matter which of them are pinned already. */
    if (pages + (uint64_t)vm->pins.allowed > pin_limit(vm) / 2)
        pages = (uint32_t)count_unpinned(pinning);

    /* A refusal has counted the posts, which may be on these very pages. */
    int result = pins_allow(vm, os_lane(), pages);
    if (result && count_unpinned(pinning) < pages)
        return STEP_AGAIN;
    if (result)
        return refuse_over_limit(vm, pins_counted(vm) + pages);
    if (pages && margin_room(&(struct tying){pinning->handle->object, TIE_PIN, pages, 0}) < pages)
        result = need_room(pinning, count_untied(pinning, pinning->first, true));
    if (result != STEP_DONE)
        return result;
    operation->step = gather_step;
    return gather_step(operation);
}

void pin_start(struct pinning *pinning, struct handle *handle, uint64_t offset, size_t length, unsigned flags)
{
    pinning->handle = handle;
    pinning->flags = flags;
    pinning->offset = offset;
    pinning->byte_end = offset + length;
    pinning->first = pinning->next = pinning->next_written = offset >> handle->shift;
    pinning->end = pages_in(handle->vm, offset + length);
    pinning->has_blanks = pinning->has_tail = false;
    pinning->yielding = (struct yielding){0};
    demand_init(&pinning->demand, allow_step, reader_of(handle), pinning->end, true);
    pinning->demand.writes = flags & QUIRE_WRITE;
}

int pin_end(struct pinning *pinning, int error, struct quire_span *span)
{
    struct handle *handle = pinning->handle;
    struct object *object = handle->object;

    admit_end(&pinning->demand.admission, object);
    if (pinning->yielding.is_counted)
        sync_stop_yielding(object, &pinning->yielding);
    if (error) {
        remove_write_pins(object, pinning->first, pinning->next_written, unit_of(pinning->flags));
        blanks_drop(object, (struct range){pinning->first, pinning->next});
        if (pinning->has_tail && pinning->next < pinning->end)
            blanks_drop(object, (struct range){pinning->end - 1, pinning->end});
        return error;
    }
    span_set(span, handle, os_lane(), pinning->offset, pinning->byte_end - pinning->offset,
             object_frame(&handle->vm->frames, object, pinning->first), pinning->flags);
    return 0;
}

int pin_range(struct handle *handle, uint64_t offset, size_t length, unsigned flags, struct quire_span *span)
{
    struct pinning pinning;

    pin_start(&pinning, handle, offset, length, flags);
    int error = flags & QUIRE_NOWAIT
                    ? demand_poll(&pinning.demand, flags & QUIRE_OVERWRITE ? pinning.end : pinning.first)
                    : operation_run(&pinning.demand.operation);
    return pin_end(&pinning, error, span);
}
