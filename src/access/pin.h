/* Pins. No lock is held for any of these, but for the last two. */
#ifndef QUIRE_ACCESS_PIN_H
#define QUIRE_ACCESS_PIN_H

#include "access/handle.h"

/* What a span's `reserved` words hold. */
enum { SPAN_HANDLE, SPAN_FIRST, SPAN_PAGES, SPAN_KIND };

enum pin_result { PIN_TAKEN, PIN_ABSENT, PIN_OVER_ALLOWANCE, PIN_OVERFLOW };

/* One atomic operation. The count of lives in `refs` makes it fail if the frame has changed pages. */
static ALWAYS_INLINE enum pin_result pin_page(const struct object *object, uint32_t lane, uint64_t index,
                                              uint32_t id)
{
    struct page *page = page_of(object->vm, id);
    struct lane *own = &object->vm->lanes[lane];
    uint64_t refs = load_acquire(&page->refs);

    do {
        if (unlikely(!(refs & REFS_OPEN) || !page_is(page, object, index) ||
                     (load_relaxed(&page->state) & STATE_MARKER)))
            return PIN_ABSENT;
        if (unlikely((refs & REFS_PINS) == REFS_PINS))
            return PIN_OVERFLOW;
        if (unlikely(!(refs & REFS_PINS) && load_relaxed(&own->pinned) >= load_relaxed(&own->pin_allowance)))
            return PIN_OVER_ALLOWANCE;
    } while (unlikely(!atomic_compare_exchange_weak(&page->refs, &refs, refs + REFS_PIN)));
    lane_add(lane, &own->pinned, (refs & REFS_PINS) == 0);
    return PIN_TAKEN;
}

/* False if this is the last pin of a parked page, which takes the lock to end. */
static ALWAYS_INLINE bool unpin_page(struct vm *vm, uint32_t lane, uint32_t id)
{
    struct page *page = page_of(vm, id);
    uint64_t refs = load_relaxed(&page->refs);

    do {
        if (unlikely((refs & (REFS_PINS | REFS_PARKED)) == (REFS_PIN | REFS_PARKED)))
            return false;
    } while (unlikely(!atomic_compare_exchange_weak(&page->refs, &refs, refs - REFS_PIN)));
    lane_add(lane, &vm->lanes[lane].pinned, -(int64_t)((refs & REFS_PINS) == REFS_PIN));
    return true;
}

/* Counting a span out is an unpin's last step: from then on the handle may be closed. */
static ALWAYS_INLINE void count_spans(quire_object *handle, uint32_t lane, uint32_t step)
{
    if (likely(handle->column != NO_COLUMN))
        lane_add(lane, &handle->vm->lanes[lane].handle_pins[handle->column], step);
    else
        atomic_fetch_add(&handle->pins, step);
}

/* `id` is the first page's frame. */
static ALWAYS_INLINE void span_set(struct quire_span *span, quire_object *handle, uint32_t lane,
                                   uint64_t offset, size_t length, uint32_t id, unsigned flags)
{
    const struct frames *frames = &handle->vm->frames;
    uint64_t first = offset >> frames->shift;

    span->data = page_data(handle->object, first, id) + (offset & (frames->page_size - 1));
    span->length = length;
    span->reserved[SPAN_HANDLE] = (uintptr_t)handle;
    span->reserved[SPAN_FIRST] = first;
    span->reserved[SPAN_PAGES] = (pages_in(handle->vm, offset + length) - first) << 32 | id;
    span->reserved[SPAN_KIND] = (uint64_t)flags << 32 | handle->generation;
    count_spans(handle, lane, 1);
}

/* Pins a range that is not empty, and lies in one page or in the window. */
int pin_range(quire_object *handle, uint64_t offset, size_t length, unsigned flags, struct quire_span *span);

/* Ends the pins of `pages` pages from `first`. */
void unpin_range(const quire_object *handle, uint64_t first, uint64_t pages, unsigned flags);

uint32_t pin_limit(const struct vm *vm);
uint32_t handle_spans(const quire_object *handle);

#endif
