#include "object/removal.h"

#include "base/error.h"
#include "frame/restock.h"
#include "object/huge.h"
#include "object/pins.h"
#include "object/stash.h"
#include "object/twins.h"

#include <errno.h>
#include <inttypes.h>

static void unindex(const struct section *section, uint32_t id)
{
    uint64_t index = page_index(section->vm, id);
    uint32_t home = section->object->is_anonymous ? info_of(section->vm, id)->home : SLOT_EMPTY;

    page_enter(section, id, PHASE_ABSENT);
    section_note_removal(section);
    index_remove(&section->vm->nodes, section->tree, section_key(section, index), home);
    event_signal(&section->stripe->changed);
}

void page_remove(struct removal *removal, const struct section *section, uint32_t id, bool remember)
{
    struct vm *vm = section->vm;
    struct page *page = page_of(vm, id);
    enum page_place place = page_place(vm, id);

    ASSERT(removal->count < COUNT_OF(removal->ids) && !info_of(vm, id)->write_pins);
    if (place == PLACE_LAUNDRY || place == PLACE_PARKED)
        page_set_place(section, id, PLACE_CHOSEN);
    ASSERT(!(page->refs & (REFS_OPEN | REFS_PINS | REFS_READERS)) &&
           !(page->state & (STATE_LOCKED | STATE_WRITABLE)));
    store_relaxed(&page->state, round_down(load_relaxed(&page->state), STATE_VERSION) + STATE_VERSION);
    store_release(&page->refs, round_down(load_relaxed(&page->refs), REFS_LIFE) + REFS_LIFE);
    fence(memory_order_release); /* a reader that sees the frame's next bytes sees this version */

    if (page_is(section, id, IS_VALID))
        store_relaxed(&section->stripe->resident, load_relaxed(&section->stripe->resident) - 1);
    if (section->object->group)
        group_of(section->object)->held--;
    removal->ids[removal->count++] = id | (remember ? REMEMBERED : 0);
    if (info_of(vm, id)->use == FRAME_LENT) {
        removal->has_changes |= page_is(section, id, IS_DIRTY);
        /* It stays in the index until its memory has gone, which also keeps its object. */
        page_enter(section, id, PHASE_LEAVING);
        removal->has_window_pages = true;
    } else {
        unindex(section, id);
    }
}

/* Finds the window pages from `from` on that are neighbours in one section, and returns where they end. */
static uint32_t find_run(const struct removal *removal, uint32_t from, struct range *run)
{
    const struct vm *vm = removal->vm;
    const struct object *object = info_of(vm, removal->ids[from] & ~REMEMBERED)->object;
    uint32_t next = from + 1;

    run->first = page_index(vm, removal->ids[from] & ~REMEMBERED);
    for (run->end = run->first + 1; next < removal->count; next++) {
        uint32_t id = removal->ids[next] & ~REMEMBERED;
        uint64_t index = page_index(vm, id);

        if (info_of(vm, id)->use != FRAME_LENT || info_of(vm, id)->object != object ||
            section_end_of(index) != section_end_of(run->first) ||
            (index != run->end && index + 1 != run->first))
            break;
        *run = (struct range){min_u64(run->first, index), max_u64(run->end, index + 1)};
    }
    return next;
}

static void leave_windows(const struct removal *removal, struct shelf *shelf)
{
    struct vm *vm = removal->vm;

    for (uint32_t from = 0, next = 1; from < removal->count; from = next++) {
        const struct page_info *info = info_of(vm, removal->ids[from] & ~REMEMBERED);
        struct section section;
        struct range run;

        if (info->use != FRAME_LENT)
            continue;
        next = find_run(removal, from, &run);
        if (!removal->keeps_memory) {
            window_shelve(info->object, run.first, run.end, shelf);
            window_clear(info->object, run.first, run.end);
        }
        if (removal->has_changes)
            window_outdate_reports(info->object, run.first);
        window_remove_pages(info->object, run.first, run.end);
        section_lock(&section, info->object, run.first);
        for (uint32_t i = from; i < next; i++)
            unindex(&section, removal->ids[i] & ~REMEMBERED);
        store_relaxed(&section.stripe->in_windows, load_relaxed(&section.stripe->in_windows) - (next - from));
        section_unlock(&section);
    }
}

void removal_end(struct removal *removal)
{
    struct vm *vm = removal->vm;
    struct shelf shelf = {0};

    ASSERT_NO_LOCK();
    if (!removal->count)
        return;
    if (removal->has_window_pages)
        leave_windows(removal, &shelf);
    places_forget(vm, removal->ids, removal->count);
    uint32_t kept =
        removal->fills_stash && !removal->has_window_pages ? stash_fill(vm, removal->ids, removal->count) : 0;
    if (shelf.count)
        frames_give_for_spares(&vm->frames, removal->ids, removal->count, shelf.slots, shelf.count,
                               SPARE_USED);
    else
        frames_give(&vm->frames, removal->ids + kept, removal->count - kept);
    removal_start(removal, vm);
}

static bool freeze(const struct section *section, uint32_t id, bool clean_only)
{
    if (!page_is(section, id, IS_VALID))
        return page_phase(section, id) ==
               PHASE_LEAVING; /* a blank page belongs to a pin that is being taken */
    twin_drop(section, id);   /* the store is about to change */
    if (!clean_only || !page_is(section, id, IS_DIRTY))
        return page_close(section, id, REFS_PINS);
    page_count_posts(section, id);
    return !page_is_pinned(section->vm, id);
}

int pages_freeze(struct object *object, uint64_t first, uint64_t end, bool clean_only)
{
    struct section section;

    ASSERT(object_is_barred(object));
    for (uint64_t next = first; section_find(&section, object, &next, end, MARK_PRESENT);
         next = section.end) {
        section_each (index, &section, next, end, MARK_PRESENT) {
            if (!freeze(&section, section_frame(&section, index), clean_only)) {
                section_unlock(&section);
                pages_thaw(object, first, index, MARK_PRESENT);
                return error_cause(-EBUSY, "the page at offset %" PRIu64 " is pinned; unpin it first",
                                   index << object->vm->frames.shift);
            }
        }
        section_unlock(&section);
    }
    return 0;
}

void pages_thaw(struct object *object, uint64_t first, uint64_t end, enum mark mark)
{
    struct section section;

    for (; section_find(&section, object, &first, end, mark); first = section.end) {
        section_each (index, &section, first, end, mark) {
            uint32_t id = section_frame(&section, index);

            if (page_is(&section, id, IS_VALID))
                page_reopen(&section, id);
        }
        section_unlock(&section);
    }
}

/* STEP_DONE, or what the page's last reader, writer or evictor has to be given. */
static int remove_if_frozen(struct removal *removal, const struct section *section, uint32_t id)
{
    struct page *page = page_of(section->vm, id);
    uint64_t refs = load_acquire(&page->refs);

    if (page_phase(section, id) == PHASE_LEAVING)
        return STEP_WAIT;
    if (!page_is(section, id, IS_VALID) || (refs & REFS_OPEN))
        return STEP_DONE;
    if (page_is(section, id, IS_DIRTY))
        atomic_fetch_and(&page->state, ~STATE_WRITABLE);
    if ((refs & REFS_READERS) || page_is_locked(page))
        return STEP_PAUSE;
    page_remove(removal, section, id, false);
    return STEP_DONE;
}

int pages_remove_frozen(struct operation *operation, struct object *object, struct range *range)
{
    struct removal removal;
    struct section section;
    int result = STEP_DONE;

    removal_start(&removal, object->vm);
    while (result == STEP_DONE && section_find(&section, object, &range->first, range->end, MARK_PRESENT)) {
        section_each (index, &section, range->first, range->end, MARK_PRESENT) {
            result = remove_if_frozen(&removal, &section, section_frame(&section, index));
            if (result != STEP_DONE)
                break;
        }
        range->first = result == STEP_DONE ? section.end : range->first;
        result = result == STEP_WAIT ? await_page(operation, &section) : section_leave(&section, result);
        if (removal_is_full(&removal))
            removal_end(&removal);
    }
    removal_end(&removal);
    vm_note_stock(object->vm);
    return result;
}
