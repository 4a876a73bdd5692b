#include "object/dirty.h"

#include "object/twins.h"
#include "object/window.h"

#include <string.h>

static void warm(const struct section *section, uint32_t id)
{
    struct page_info *info = info_of(section->vm, id);

    if (!section->object->is_anonymous && info->flags <= UINT8_MAX - PAGE_HEAT)
        info->flags += PAGE_HEAT;
}

/* For a dirty page. */
static void warm_again(const struct section *section, uint32_t id)
{
    bool was_hot = page_is_hot(section, id);

    warm(section, id);
    if (!was_hot && page_is_hot(section, id))
        section->object->dirt->hot++;
}

void page_cool(const struct section *section, uint32_t id)
{
    ASSERT(page_is(section, id, IS_DIRTY) && page_is_hot(section, id));
    info_of(section->vm, id)->flags -= PAGE_HEAT;
    if (!page_is_hot(section, id))
        section->object->dirt->hot--;
}

void page_note_dirty(const struct section *section, uint32_t id, bool is_dirty)
{
    struct object *object = section->object;
    struct vm *vm = section->vm;
    uint32_t step = is_dirty ? 1 : UINT32_MAX;

    if (is_dirty) {
        section_mark(section, page_index(vm, id), MARK_DIRTY);
        if (!object->is_anonymous)
            info_of(vm, id)->dirty_since = vm->sequence;
        warm(section, id);
    } else {
        section_unmark(section, page_index(vm, id), MARK_DIRTY);
        twin_drop(section, id);
    }
    object->dirt->pages += step;
    if (object->group) {
        group_of(object)->dirty += step;
        group_of(object)->dirty_in_files += object->is_anonymous ? 0 : step;
    }
    if (page_is_hot(section, id))
        object->dirt->hot += step;
    if (atomic_fetch_add(&object->dirty, step) + step == is_dirty) {
        if (!is_dirty)
            object->writes.error = 0;
        if (!object->is_anonymous)
            object_relist(object);
    }
    if (!is_dirty) {
        event_signal(&vm->written);
        event_signal(&vm->frames.freed);
    }
}

void page_set_changed(const struct section *section, uint32_t id)
{
    if (page_phase(section, id) == PHASE_COPIED)
        page_enter(section, id, PHASE_COPIED_DIRTY);
    else if (page_phase(section, id) == PHASE_CLEAN)
        page_enter(section, id, PHASE_DIRTY);
    ASSERT(page_is(section, id, IS_CHANGED) && !page_is(section, id, IS_SEALED));
    info_of(section->vm, id)->flags &= (uint8_t)~PAGE_UNWANTED;
    twin_drop(section, id);
    if (page_place(section->vm, id) == PLACE_CLEANED || page_place(section->vm, id) == PLACE_SHELTERED)
        page_set_place(section, id, PLACE_QUEUED);
}

bool pages_make_writable(const struct section *section, uint64_t first, uint64_t end)
{
    bool is_mapped = object_is_mapped(section->object, first);
    bool is_protected = false;

    /* Dirty first: a store may land the moment that the protection is gone. */
    for (uint64_t index = first; index < end; index++) {
        uint32_t id = section_frame(section, index);
        struct page *page = page_of(section->vm, id);
        bool is_writable = load_relaxed(&page->state) & STATE_WRITABLE;

        if (!is_writable && page_is(section, id, IS_DIRTY))
            warm_again(section, id);
        page_set_changed(section, id);
        if (is_writable)
            continue;
        is_protected = is_mapped;
        if (!is_mapped)
            atomic_fetch_or(&page->state, STATE_WRITABLE);
    }
    return !is_protected;
}

int pages_unprotect(struct section *section, uint64_t first, uint64_t end)
{
    struct vm *vm = section->vm;
    struct visit visit;

    for (uint64_t index = first; index < end; index++)
        info_of(vm, section_frame(section, index))->flags |= PAGE_UNPROTECTING;
    visit_begin(section, &visit);
    twins_fill(section, first, end);
    section_unlock(section);

    int error = window_protect(section->object, first, end, false);

    section_lock(section, section->object, first);
    for (uint64_t index = first; index < end; index++) {
        uint32_t id = section_frame(section, index);

        info_of(vm, id)->flags &= (uint8_t)~PAGE_UNPROTECTING;
        if (!error)
            atomic_fetch_or(&page_of(vm, id)->state, STATE_WRITABLE);
    }
    visit_end(section, &visit);
    event_signal(&vm->written); /* the cleaner has had to pass them over */
    event_signal(&vm->frames.freed);
    return section_leave(section, error);
}

int page_zero_part(struct section *section, uint64_t index, size_t from, size_t to)
{
    uint32_t id = section_frame(section, index);
    struct page *page = page_of(section->vm, id);

    if (!pages_make_writable(section, index, index + 1))
        return step_again_unless(pages_unprotect(section, index, index + 1));
    if (!page_try_lock(page, load_relaxed(&page->state)))
        return section_leave(section, STEP_PAUSE);
    section_unlock(section);
    memset(page_data(section->object, index, id) + from, 0, to - from);
    page_unlock(page);
    return STEP_DONE;
}

static void count_write_pinned(const struct section *section, uint32_t step)
{
    section->object->write_pinned += step;
    section->object->dirt->pinned += step;
    if (section->object->group && !section->object->is_anonymous)
        group_of(section->object)->write_pinned_in_files += step;
    event_signal(&section->vm->written);
}

void write_pin_remove(const struct section *section, uint32_t id, uint32_t unit)
{
    struct page_info *info = info_of(section->vm, id);
    uint32_t left = atomic_fetch_sub(&info->write_pins, unit) - unit;

    ASSERT_LOCKED(&section->stripe->lock);
    if (left == WRITE_NOTED && atomic_compare_exchange_strong(&info->write_pins, &left, 0))
        count_write_pinned(section, UINT32_MAX);
    if (unit & WRITE_HOLD)
        event_signal(object_event(section->object));
}

uint32_t write_pins_note(const struct section *section, uint32_t id)
{
    struct page_info *info = info_of(section->vm, id);
    uint32_t pins = info->write_pins;

    ASSERT(page_is(section, id, IS_DIRTY));
    do {
        if (!pins || (pins & WRITE_NOTED))
            return pins;
    } while (!atomic_compare_exchange_weak(&info->write_pins, &pins, pins | WRITE_NOTED));
    count_write_pinned(section, 1);
    return pins;
}
