#include "object/window.h"

#include "base/error.h"
#include "frame/ledger.h"
#include "object/huge.h"
#include "os/machine.h"
#include "os/memory.h"

#include <errno.h>
#include <inttypes.h>

_Atomic uintptr_t mapped_low = UINTPTR_MAX;
_Atomic uintptr_t mapped_high;

void window_note_mapped(const struct window *window)
{
    uintptr_t start = (uintptr_t)window->base;
    uintptr_t low = mapped_low;
    uintptr_t high = mapped_high;

    while (start < low && !atomic_compare_exchange_weak(&mapped_low, &low, start))
        continue;
    while (start + window->reserved > high &&
           !atomic_compare_exchange_weak(&mapped_high, &high, start + window->reserved))
        continue;
}

/* A region is what one table of page tables maps: 1 GiB, with 4 KiB pages. */
static uint64_t spans_per_region(void)
{
    return os_page_size() / sizeof(uint64_t);
}

static uint64_t region_size(void)
{
    return spans_per_region() * os_table_span();
}

/* A smaller window shares its upper tables with its neighbours. */
static bool has_regions(const struct window *window)
{
    return window->reserved > region_size();
}

uint64_t window_cost(uint64_t map_size)
{
    uint64_t top_tables = map_size / region_size() / spans_per_region();

    return ledger_heap_size(sizeof(struct window)) + top_tables * os_page_size();
}

int window_create(struct object *object, uint64_t map_size)
{
    struct vm *vm = object->vm;
    size_t unit = map_size > region_size() ? region_size() : os_table_span();
    size_t reserved = round_up(max_u64(map_size, 1), unit) + os_page_size(); /* a guard that reads as zeros */
    void *base = NULL;
    int error = os_reserve_window(reserved, unit, &base);
    const char *obstacle = error == -ENOMEM ? os_address_obstacle(reserved + unit) : NULL;

    if (obstacle)
        return error_cause(error, "a map_size of %" PRIu64 " bytes does not fit under %s", map_size,
                           obstacle);
    if (error)
        return error_cause(error, "cannot reserve %" PRIu64 " bytes of address space (%s); lower map_size",
                           map_size, error_text(error));
    struct window *window = os_allocate(sizeof *window);
    if (!window || !ledger_charge(&vm->frames, window_cost(map_size))) {
        os_free(window);
        os_unreserve(base, reserved);
        return -ENOMEM;
    }
    window->object = object;
    window->base = base;
    window->pages = pages_in(vm, map_size);
    window->map_size = map_size;
    window->reserved = reserved - os_page_size();
    window->span_shift = vm->frames.extent_shift;
    os_fence_raise(&window->fence, base, reserved);
    object->window = window;
    return 0;
}

/* The bytes of page tables that a span needs for itself: one more if it is alone in its region. */
static uint64_t span_cost(const struct object *object, uint64_t span)
{
    const struct window *window = object->window;
    uint64_t first = round_down(span, spans_per_region());
    uint64_t end = first + spans_per_region();
    bool is_alone = has_regions(window) &&
                    index_next(&object->vm->nodes, &window->spans, first, span, MARK_PRESENT) == span &&
                    index_next(&object->vm->nodes, &window->spans, span + 1, end, MARK_PRESENT) == end;

    return (is_alone ? 2 : 1) * os_page_size();
}

static void set_idle(struct object *object, uint64_t span, bool idle)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;

    if (idle) {
        index_mark(&vm->nodes, &window->spans, span, SPAN_IDLE);
        vm->idle_tables++;
        if (window->idle_tables++ == 0)
            list_append(&vm->idle_windows, &window->idle_link);
    } else {
        index_unmark(&vm->nodes, &window->spans, span, SPAN_IDLE);
        vm->idle_tables--;
        if (--window->idle_tables == 0)
            list_remove(&window->idle_link);
    }
}

static void forget_idle_spans(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct index *spans = &object->window->spans;

    for (uint64_t span = first; (span = index_next(&vm->nodes, spans, span, end, SPAN_IDLE)) < end;) {
        set_idle(object, span, false);
        index_unmark(&vm->nodes, spans, span, SPAN_HUGE);
        index_remove(&vm->nodes, spans, span, SLOT_EMPTY);
        ledger_refund(&vm->frames, span_cost(object, span));
    }
}

void window_destroy(struct object *object)
{
    struct window *window = object->window;

    forget_idle_spans(object, 0, NO_PAGE);
    os_fence_remove(&window->fence);
    os_unreserve(window->base, window->reserved + os_page_size());
    ledger_refund(&object->vm->frames, window_cost(window->map_size));
    os_free(window);
    object->window = NULL;
}

bool window_add_page(struct object *object, uint64_t index)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;
    uint64_t span = index >> window->span_shift;
    uint32_t value = index_peek(&vm->frames, &window->spans, span);

    if (value) {
        if (value == 1)
            set_idle(object, span, false);
        index_replace(&vm->nodes, &window->spans, span, value + 1);
        return true;
    }
    uint64_t cost = span_cost(object, span);
    if (!ledger_charge(&vm->frames, cost))
        return false;
    if (!index_insert(&vm->nodes, &window->spans, span, 2)) {
        ledger_refund(&vm->frames, cost);
        return false;
    }
    return true;
}

void window_remove_page(struct object *object, uint64_t index)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;
    uint64_t span = index >> window->span_shift;
    uint32_t value = index_peek(&vm->frames, &window->spans, span) - 1;

    index_replace(&vm->nodes, &window->spans, span, value);
    if (value == 1)
        set_idle(object, span, true);
}

void window_clear(struct object *object, uint64_t first, uint64_t end)
{
    if (first >= end)
        return;
    window_release_huge(object, first, end);
    os_drop_pages(window_address(object, first), (end - first) << object->vm->frames.shift);
}

void window_clear_absent(struct object *object, uint64_t first, uint64_t end)
{
    end = min_u64(end, object->window->pages);
    while (first < end) {
        uint64_t present = object_next(object, first, end, MARK_PRESENT);

        window_clear(object, first, present);
        first = object_next_without(object, present, end, MARK_PRESENT);
    }
}

static uint64_t span_end(const struct window *window, uint64_t index, uint64_t end)
{
    return min_u64(((index >> window->span_shift) + 1) << window->span_shift, end);
}

int window_protect(struct object *object, uint64_t first, uint64_t end, bool protect)
{
    struct window_ops *ops = object->vm->window_ops;
    int error = 0;

    for (uint64_t next = 0; first < end && !error; first = next) {
        next = span_end(object->window, first, end);
        /* Linux 6.12 to 6.16 drop the protection of a page of zeros when they split its huge page. */
        if (protect && load_relaxed(&object->window->had_huge))
            os_split_huge(window_address(object, first));
        error = ops->protect(ops, window_address(object, first), (next - first) << object->vm->frames.shift,
                             protect);
    }
    return error;
}

int window_install(struct object *object, uint64_t first, const char *source, uint64_t count, bool writable,
                   size_t *installed)
{
    struct window_ops *ops = object->vm->window_ops;
    int error = 0;

    for (uint64_t end = first + count, next = 0; first < end && !error; first = next) {
        next = span_end(object->window, first, end);

        size_t size = (next - first) << object->vm->frames.shift;
        error = ops->install(ops, window_address(object, first), source, size, writable, installed);
        source += size;
    }
    return error;
}

/*
 * MADV_DONTNEED frees page tables only on new kernels, and never the tables above them. Mapping over the
 * range does, but would leave it unregistered for a moment, in which a store could be lost. So a fresh range
 * is prepared elsewhere and moved over it in one step.
 */
static int renew(struct object *object, uint64_t first_span, uint64_t end_span)
{
    struct window_ops *ops = object->vm->window_ops;
    size_t size = (end_span - first_span) * os_table_span();
    void *fresh = NULL;
    /* If it shared a page table with a neighbour, the move would make a new one at the destination. */
    int error = os_reserve_window(size, os_table_span(), &fresh);

    if (error)
        return error;
    if (object->window->is_registered)
        error = ops->attach(ops, fresh, size);
    if (!error)
        error = os_move_over(fresh, object->window->base + first_span * os_table_span(), size);
    if (error)
        os_unreserve(fresh, size);
    return error;
}

uint64_t window_run(const struct object *object, uint64_t index)
{
    if (!object_in_window(object, index) || !window_can_be_huge(object, false))
        return object->vm->limits.run;
    return span_end(object->window, index, NO_PAGE) - index;
}

bool window_prepare_huge(struct object *object, uint64_t first, uint64_t count, bool is_dirty)
{
    const struct window *window = object->window;
    uint64_t span = first >> window->span_shift;

    if (first % span_pages(window) || count != span_pages(window) || first + count > window->pages ||
        !window_can_be_huge(object, is_dirty))
        return false;
    return window->is_registered || !index_marked(&object->vm->nodes, &window->spans, span, SPAN_IDLE) ||
           renew(object, span, span + 1) == 0;
}

static void sweep(struct object *object)
{
    const struct nodes *nodes = &object->vm->nodes;
    const struct window *window = object->window;
    const struct index *spans = &window->spans;
    uint64_t count = window->reserved / os_table_span();

    for (uint64_t first = 0; (first = index_next(nodes, spans, first, count, SPAN_IDLE)) < count;) {
        uint64_t end = first + 1;
        uint64_t used = index_next(nodes, spans, end, count, MARK_PRESENT);

        /* One move serves all the idle spans before the next one in use. */
        while (used < count && index_marked(nodes, spans, used, SPAN_IDLE)) {
            end = used + 1;
            used = index_next(nodes, spans, end, count, MARK_PRESENT);
        }
        if (has_regions(window)) {
            uint64_t region = round_down(first, spans_per_region());

            if (index_next(nodes, spans, region, first, MARK_PRESENT) == first)
                first = region;
            end = min_u64(round_up(end, spans_per_region()), used);
        }
        if (renew(object, first, end))
            return;
        forget_idle_spans(object, first, end);
        first = end;
    }
}

bool windows_sweep(struct vm *vm)
{
    uint32_t before = vm->idle_tables;

    for (struct link *link = vm->idle_windows.next, *next = NULL; link != &vm->idle_windows; link = next) {
        next = link->next;
        sweep(container_of(link, struct window, idle_link)->object);
    }
    return vm->idle_tables < before;
}
