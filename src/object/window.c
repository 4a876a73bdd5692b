#include "object/window.h"

#include "base/error.h"
#include "frame/ledger.h"
#include "object/huge.h"
#include "os/areas.h"
#include "os/machine.h"
#include "os/memory.h"

#include <errno.h>
#include <inttypes.h>

/* A region is what one table of page tables maps: 1 GiB, with 4 KiB pages. */
static uint64_t tables_per_region(void)
{
    return os_page_size() / sizeof(uint64_t);
}

static uint64_t region_size(void)
{
    return tables_per_region() * os_table_span();
}

/* A smaller window shares its upper tables with its neighbours. */
static bool has_regions(const struct window *window)
{
    return window->reserved > region_size();
}

uint64_t window_cost(uint64_t map_size)
{
    uint64_t top_tables = map_size / region_size() / tables_per_region();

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
    if (!window) {
        os_unreserve(base, reserved);
        return -ENOMEM;
    }
    window->object = object;
    window->lock.rank = RANK_WINDOW;
    window->base = base;
    window->pages = pages_in(vm, map_size);
    window->map_size = map_size;
    window->reserved = reserved - os_page_size();
    window->table_shift = vm->frames.huge_shift;
    os_fence_raise(&window->fence, base, reserved);
    object->window = window;
    windows_offer_spares(vm);
    return 0;
}

/* The bytes of page tables that a table needs for itself: one more if it is alone in its region. */
static uint64_t table_cost(const struct object *object, uint64_t table)
{
    const struct window *window = object->window;
    uint64_t first = round_down(table, tables_per_region());
    uint64_t end = first + tables_per_region();
    bool is_alone = has_regions(window) &&
                    index_next(&object->vm->nodes, &window->tables, first, table, MARK_PRESENT) == table &&
                    index_next(&object->vm->nodes, &window->tables, table + 1, end, MARK_PRESENT) == end;

    return (is_alone ? 2 : 1) * os_page_size();
}

static void set_idle(struct object *object, uint64_t table, bool idle)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;

    ASSERT_LOCKED(&window->lock);
    if (idle)
        index_mark(&vm->nodes, &window->tables, table, TABLE_IDLE);
    else
        index_unmark(&vm->nodes, &window->tables, table, TABLE_IDLE);
    vm->idle_tables += idle ? 1 : UINT32_MAX;
    window->idle_tables += idle ? 1 : UINT32_MAX;
}

static void forget_idle_tables(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct index *tables = &object->window->tables;

    for (uint64_t table = first; (table = index_next(&vm->nodes, tables, table, end, TABLE_IDLE)) < end;) {
        set_idle(object, table, false);
        index_unmark(&vm->nodes, tables, table, TABLE_HUGE);
        index_remove(&vm->nodes, tables, table, SLOT_EMPTY);
        ledger_refund(&vm->frames, table_cost(object, table));
    }
}

void window_enlist(struct object *object)
{
    lock_acquire(&object->vm->objects.lock);
    list_append(&object->vm->objects.windows, &object->window->link);
    lock_release(&object->vm->objects.lock);
}

void window_delist(struct object *object)
{
    lock_acquire(&object->vm->objects.lock);
    list_remove(&object->window->link);
    lock_release(&object->vm->objects.lock);
}

static uint32_t count_present(struct object *object, uint64_t first, uint64_t end)
{
    uint64_t count = 0;

    for (uint64_t stop = 0; (first = object_next(object, first, end, MARK_PRESENT)) < end; first = stop) {
        stop = object_next_without(object, first, end, MARK_PRESENT);
        count += stop - first;
    }
    return (uint32_t)count;
}

/* The child has one thread, so the tables need no lock between its changes. */
void window_recount(struct object *object)
{
    struct nodes *nodes = &object->vm->nodes;
    struct window *window = object->window;
    struct index *tables = &window->tables;

    window->renewing = (struct range){0, 0};
    window->poisoned = 0;
    object->vm->idle_tables += window->idle_tables;
    for (uint64_t table = 0; (table = index_next(nodes, tables, table, NO_PAGE, MARK_PRESENT)) < NO_PAGE;
         table++) {
        uint64_t first = table << window->table_shift;
        uint32_t pages = count_present(object, first, min_u64(first + table_pages(window), window->pages));

        lock_acquire(&window->lock);
        index_replace(nodes, tables, table, 1 + pages);
        if (index_marked(nodes, tables, table, TABLE_IDLE) != !pages)
            set_idle(object, table, !pages);
        lock_release(&window->lock);
    }
}

void window_disown(struct object *object)
{
    lock_acquire(&object->window->lock);
    forget_idle_tables(object, 0, NO_PAGE);
    lock_release(&object->window->lock);
}

void window_destroy(struct object *object)
{
    struct window *window = object->window;

    window_disown(object);
    os_fence_remove(&window->fence);
    os_unreserve(window->base, window->reserved + os_page_size());
    ledger_refund(&object->vm->frames, window_cost(window->map_size));
    os_free(window);
    object->window = NULL;
}

static uint64_t table_end(const struct window *window, uint64_t index, uint64_t end)
{
    return min_u64(((index >> window->table_shift) + 1) << window->table_shift, end);
}

/* Adds pages to a table, which it makes if `*paid` covers that. */
static bool add_to_table(struct object *object, uint64_t table, uint32_t pages, uint64_t *paid)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;

    lock_acquire(&window->lock);
    uint32_t value = index_peek(&vm->frames, &window->tables, table);
    bool is_added = table < window->renewing.first || table >= window->renewing.end;
    if (is_added && value) {
        if (value == 1)
            set_idle(object, table, false);
        index_replace(&vm->nodes, &window->tables, table, value + pages);
    } else {
        is_added = is_added && *paid && index_insert(&vm->nodes, &window->tables, table, 1 + pages);
        *paid -= is_added ? table_cost(object, table) : 0;
    }
    lock_release(&window->lock);
    return is_added;
}

static bool pay_and_add(struct object *object, uint64_t table, uint32_t pages)
{
    uint64_t paid = (has_regions(object->window) ? 2 : 1) * os_page_size();

    if (!ledger_charge(&object->vm->frames, paid))
        return false;
    bool is_added = add_to_table(object, table, pages, &paid);
    if (paid)
        ledger_refund(&object->vm->frames, paid);
    return is_added;
}

uint32_t window_add_pages(struct object *object, uint64_t first, uint32_t count)
{
    const struct window *window = object->window;
    uint64_t index = first;

    while (index < first + count) {
        uint64_t table = index >> window->table_shift;
        uint32_t pages = (uint32_t)(table_end(window, index, first + count) - index);
        uint64_t unpaid = 0;

        if (!add_to_table(object, table, pages, &unpaid) && !pay_and_add(object, table, pages))
            break;
        index += pages;
    }
    return (uint32_t)(index - first);
}

void window_remove_pages(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct window *window = object->window;

    lock_acquire(&window->lock);
    for (uint64_t next = 0; first < end; first = next) {
        uint64_t table = first >> window->table_shift;

        next = table_end(window, first, end);
        uint32_t value = index_peek(&vm->frames, &window->tables, table) - (uint32_t)(next - first);
        index_replace(&vm->nodes, &window->tables, table, value);
        if (value == 1)
            set_idle(object, table, true);
    }
    lock_release(&window->lock);
}

bool window_marked(const struct object *object, uint64_t index, enum mark mark)
{
    struct window *window = object->window;

    lock_acquire(&window->lock);
    bool is_marked = index_marked(&object->vm->nodes, &window->tables, index >> window->table_shift, mark);
    lock_release(&window->lock);
    return is_marked;
}

void window_clear(struct object *object, uint64_t first, uint64_t end)
{
    if (first >= end)
        return;
    size_t size = (end - first) << object->vm->frames.shift;

    window_split_ends(object, first, end);
    if (object->window->is_registered)
        object->vm->window_ops->clear(object->vm->window_ops, window_address(object, first), size);
    else
        os_drop_pages(window_address(object, first), size);
}

void window_clear_absent(struct object *object, uint64_t first, uint64_t end)
{
    ASSERT(object_is_barred(object));
    end = min_u64(end, object->window->pages);
    while (first < end) {
        uint64_t present = object_next(object, first, end, MARK_PRESENT);

        window_clear(object, first, present);
        first = object_next_without(object, present, end, MARK_PRESENT);
    }
}

int window_protect(struct object *object, uint64_t first, uint64_t end, bool protect)
{
    struct window_ops *ops = object->vm->window_ops;
    int error = 0;

    for (uint64_t next = 0; first < end && !error; first = next) {
        next = table_end(object->window, first, end);
        error = ops->protect(ops, window_address(object, first), (next - first) << object->vm->frames.shift,
                             protect);
    }
    return error;
}

void window_outdate_reports(struct object *object, uint64_t index)
{
    if (!object->is_anonymous)
        atomic_raise_to(&object->window->outdated_at[tree_of(index)], os_now());
}

int window_install(struct object *object, uint64_t first, const char *source, uint64_t count, bool writable,
                   size_t *installed)
{
    struct window_ops *ops = object->vm->window_ops;
    int error = 0;

    for (uint64_t end = first + count, next = 0; first < end && !error; first = next) {
        next = table_end(object->window, first, end);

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
int window_renew(void *address, size_t size, struct window_ops *ops,
                 int (*prepare)(struct window_ops *ops, void *fresh, size_t size))
{
    void *fresh = NULL;
    /* If it shared a page table with a neighbour, the move would make a new one at the destination. */
    int error = os_reserve_window(size, os_table_span(), &fresh);

    if (error)
        return error;
    error = prepare ? prepare(ops, fresh, size) : 0;
    if (!error)
        error = os_move_over(fresh, address, size);
    if (error)
        os_unreserve(fresh, size);
    return error;
}

static int renew(struct object *object, uint64_t first_table, uint64_t end_table)
{
    struct window_ops *ops = object->vm->window_ops;
    size_t size = (end_table - first_table) * os_table_span();
    char *address = object->window->base + first_table * os_table_span();

    return object->window->is_registered ? ops->renew(ops, address, size)
                                         : window_renew(address, size, NULL, NULL);
}

uint64_t window_run(const struct object *object, uint64_t index)
{
    if (!object_in_window(object, index) || !window_can_be_huge(object))
        return object->vm->limits.run;
    return table_end(object->window, index, NO_PAGE) - index;
}

void window_free_table(struct object *object, uint64_t index)
{
    uint64_t table = index >> object->window->table_shift;

    renew(object, table, table + 1);
}

/* The next tables from `first` on that one move can free: all the idle ones before the next in use. */
static struct range idle_run(const struct object *object, uint64_t first)
{
    const struct nodes *nodes = &object->vm->nodes;
    const struct window *window = object->window;
    const struct index *tables = &window->tables;
    uint64_t count = window->reserved / os_table_span();

    ASSERT_LOCKED(&window->lock);
    first = index_next(nodes, tables, first, count, TABLE_IDLE);
    if (first >= count)
        return (struct range){0, 0};
    uint64_t end = first + 1;
    uint64_t used = index_next(nodes, tables, end, count, MARK_PRESENT);
    while (used < count && index_marked(nodes, tables, used, TABLE_IDLE)) {
        end = used + 1;
        used = index_next(nodes, tables, end, count, MARK_PRESENT);
    }
    if (has_regions(window)) {
        uint64_t region = round_down(first, tables_per_region());

        if (index_next(nodes, tables, region, first, MARK_PRESENT) == first)
            first = region;
        end = min_u64(round_up(end, tables_per_region()), used);
    }
    return (struct range){first, end};
}

/* Gives a step as windows_free_idle() does. The object is busy, so its registration does not change. */
static int sweep(struct object *object)
{
    struct window *window = object->window;
    struct range run = {0, 0};
    bool has_freed = false;
    int error = 0;

    lock_acquire(&window->lock);
    if (window->renewing.end) { /* another thread is at it, and leaves the tables behind it */
        lock_release(&window->lock);
        return STEP_PAUSE;
    }
    object->vm->sweeps++;
    while (!error && (run = idle_run(object, run.end)).end) {
        window->renewing = run;
        lock_release(&window->lock);
        error = renew(object, run.first, run.end);
        lock_acquire(&window->lock);
        window->renewing = (struct range){0, 0};
        if (!error)
            forget_idle_tables(object, run.first, run.end);
        has_freed |= !error;
    }
    object->vm->sweeps--;
    lock_release(&window->lock);
    return has_freed ? STEP_AGAIN : STEP_DONE;
}

int windows_free_idle(struct vm *vm)
{
    struct objects *objects = &vm->objects;
    bool has_freed = false;
    bool was_held_up = false;

    if (!vm->idle_tables)
        return STEP_DONE;
    lock_acquire(&objects->lock);
    list_each (link, &objects->windows) {
        struct window *window = container_of(link, struct window, link);

        /* A busy object keeps its window on the list. */
        if (window->idle_tables && !window->object->is_closing && object_begin_busy(window->object)) {
            lock_release(&objects->lock);
            int swept = sweep(window->object);

            has_freed |= swept == STEP_AGAIN;
            was_held_up |= swept == STEP_PAUSE;
            lock_acquire(&objects->lock);
            object_end_busy(window->object);
        }
    }
    lock_release(&objects->lock);
    if (has_freed)
        return STEP_AGAIN;
    return was_held_up || vm->sweeps ? STEP_PAUSE : STEP_DONE;
}

int windows_free_idle_for(struct vm *vm, uint64_t lacking)
{
    /* Each has at most a table above it and a path of index nodes to itself. */
    uint64_t most = pages_in(vm, UINT64_C(3) * vm->idle_tables * os_page_size());

    return lacking <= most ? windows_free_idle(vm) : STEP_DONE;
}
