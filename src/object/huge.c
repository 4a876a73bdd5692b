#include "object/huge.h"

#include "frame/restock.h"
#include "os/memory.h"

/* Read-ahead may have an eighth of the cache, which has to hold a few spans. */
bool windows_can_be_huge(const struct vm *vm)
{
    return vm->has_huge_pages &&
           UINT64_C(1) << vm->frames.extent_shift <= min_u64(SPARE_FRAMES_MOST, vm->frames.count / 24);
}

bool window_can_be_huge(const struct object *object, bool is_dirty)
{
    const struct window *window = object->window;
    const struct vm *vm = object->vm;

    if (!windows_can_be_huge(vm))
        return false;
    if (!window->is_registered)
        return true;
    /* A huge page arrives in a mapping writable. A clean one may do so only if nobody is allowed to store. */
    return vm->window_ops->adopt && (is_dirty || (!window->writable_mappings && vm->frames.spares.slots));
}

bool window_is_huge(const struct object *object, uint64_t index)
{
    return object_in_window(object, index) && index_marked(&object->vm->nodes, &object->window->spans,
                                                           index >> object->window->span_shift, SPAN_HUGE);
}

void window_note_huge(struct object *object, uint64_t index)
{
    index_mark(&object->vm->nodes, &object->window->spans, index >> object->window->span_shift, SPAN_HUGE);
    store_relaxed(&object->window->had_huge, true);
}

bool window_splits_huge(const struct object *object, uint64_t first, uint64_t end)
{
    uint64_t pages = span_pages(object->window);

    return end % pages && round_down(end, pages) >= first && window_is_huge(object, end);
}

/* Splits the huge page that a boundary would cut. */
static void split_at(struct object *object, uint64_t index)
{
    if (index % span_pages(object->window) && window_is_huge(object, index)) {
        os_split_huge(window_address(object, index));
        index_unmark(&object->vm->nodes, &object->window->spans, index >> object->window->span_shift,
                     SPAN_HUGE);
    }
}

/* Keeps the huge pages that lie wholly in a range, as far as there is room. */
static void keep_spares(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct spares *spares = &vm->frames.spares;
    const struct window *window = object->window;
    uint64_t span = round_up(first, span_pages(window)) >> window->span_shift;
    uint64_t end_span = end >> window->span_shift;

    for (; span < end_span &&
           (span = index_next(&vm->nodes, &window->spans, span, end_span, SPAN_HUGE)) < end_span;
         span++) {
        uint32_t slot = frames_spare_vacancy(&vm->frames);

        if (slot == NO_SPARE)
            return;
        index_unmark(&vm->nodes, &object->window->spans, span, SPAN_HUGE);
        if (vm->window_ops->shelve(vm->window_ops, spare_data(spares, slot),
                                   window->base + span * os_table_span()))
            spares_add(spares, slot, SPARE_USED);
    }
}

void window_release_huge(struct object *object, uint64_t first, uint64_t end)
{
    split_at(object, first);
    split_at(object, end);
    keep_spares(object, first, end);
}
