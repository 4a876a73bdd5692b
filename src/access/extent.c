#include "access/extent.h"

#include "access/edge.h"
#include "base/error.h"
#include "object/holes.h"
#include "object/swap_map.h"
#include "writeback/sync.h"

#include <errno.h>

static void remove_frozen(struct object *object, uint64_t first, uint64_t end)
{
    pages_remove_frozen(object, first, end);
    if (object->is_anonymous)
        swap_forget(object, first, end);
}

int extent_drop_anonymous(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    int error = pages_freeze(object, first, end, false);

    if (error)
        return error;
    remove_frozen(object, first, end);
    swap_release(object, first, end, reserved_too);
    return 0;
}

/* The page that has to be in memory for a change of size, or NO_PAGE. A file zeroes its own last block. */
static uint64_t truncation_edge(const struct object *object, uint64_t size)
{
    const struct frames *frames = &object->vm->frames;

    if (size > object_size(object))
        return edge_may_be_soiled(object) ? object_size(object) >> frames->shift : NO_PAGE;
    return object->is_anonymous && size % frames->page_size ? size >> frames->shift : NO_PAGE;
}

static int shrink(struct object *object, uint64_t size)
{
    const struct frames *frames = &object->vm->frames;
    uint64_t first = size >> frames->shift;
    uint64_t gone = pages_in(object->vm, size);
    int error = pages_freeze(object, first, NO_PAGE, false);

    if (error)
        return error;
    error = object->is_anonymous ? 0 : sync_resize(object, size);
    if (error) {
        pages_thaw(object, first, NO_PAGE);
        return error;
    }
    object_set_size(object, size); /* before the thaw, so that a pin of the last page sees it */
    pages_thaw(object, first, gone);
    remove_frozen(object, gone, NO_PAGE);
    holes_forget(object, true);
    error = edge_zero(object, size, gone << frames->shift);
    swap_release(object, gone, NO_PAGE, true);
    return error;
}

static int grow(struct object *object, uint64_t size)
{
    int error = edge_before_growth(object, size);

    if (!error && !object->is_anonymous && (size != object->store_size || object->writes.overhangs))
        error = sync_resize(object, size);
    if (!error)
        object_set_size(object, size);
    return error;
}

int extent_truncate(const quire_object *handle, uint64_t size)
{
    struct object *object = handle->object;
    int error = 0;

    if (object->pager->is_fixed)
        return size == object_size(object) ? 0 : error_cause(-ENOTSUP, "its store has a fixed size");
    for (;;) {
        object_raise_barrier(object);
        uint64_t edge = truncation_edge(object, size);
        if (edge == NO_PAGE || edge_is_ready(object, edge))
            break;
        object_lower_barrier(object);
        error = edge_prepare(handle, edge);
        if (error)
            return error;
    }
    error = size < object_size(object) ? shrink(object, size) : grow(object, size);
    object_lower_barrier(object);
    return error;
}

/* The caller has the barrier. */
static int zero_store(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    uint64_t store_size = object->store_size;
    int error = object->writes.overhangs ? sync_resize(object, store_size) : 0;

    if (error)
        return error;
    vm_unlock(vm);
    error =
        pager_zero(object->pager, first << vm->frames.shift, (end - first) << vm->frames.shift, store_size);
    vm_lock(vm);
    object->writes.changes++;
    vm->counters[COUNTER(io_errors)] += error != 0;
    holes_forget(object, false);
    return error;
}

/* Parts of pages become dirty zeros, so that a store and its hooks only ever see whole pages. */
static int discard(struct object *object, uint64_t from, uint64_t to)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t first = pages_in(object->vm, from);
    uint64_t end = max_u64(to == object_size(object) ? object_pages(object) : to >> shift, first);
    uint64_t outer_end = pages_in(object->vm, to);
    int error = pages_freeze(object, from >> shift, outer_end, false);

    if (error)
        return error;

    /* The edges come first: while the lock is dropped, a clean one may be evicted. */
    error = edge_zero(object, from, min_u64(to, first << shift));
    if (!error)
        error = edge_zero(object, end << shift, to);
    if (error) {
        pages_thaw(object, from >> shift, outer_end);
        return error;
    }
    if (first < end && !object->is_anonymous)
        error = zero_store(object, first, end);
    if (error) {
        /* The store may be zeroed in part, so the clean pages may no longer match it. The dirty ones stay. */
        for (uint64_t index = first; (index = object_next(object, index, end, MARK_DIRTY)) < end; index++)
            pages_thaw(object, index, index + 1);
    }
    remove_frozen(object, first, end);
    pages_thaw(object, from >> shift, outer_end);
    swap_release(object, first, end, true);
    return error;
}

/* A page at either end of a discard that is covered in part and not ready, or NO_PAGE. */
static uint64_t unready_edge(struct object *object, uint64_t from, uint64_t to)
{
    const struct frames *frames = &object->vm->frames;

    if (from % frames->page_size && !edge_is_ready(object, from >> frames->shift))
        return from >> frames->shift;
    if (to % frames->page_size && to < object_size(object) && !edge_is_ready(object, to >> frames->shift))
        return to >> frames->shift;
    return NO_PAGE;
}

int extent_discard(const quire_object *handle, uint64_t from, uint64_t to)
{
    struct object *object = handle->object;
    uint64_t edge = NO_PAGE;
    int error = 0;

    do {
        object_raise_barrier(object);
        uint64_t end = min_u64(to, object_size(object));

        edge = from < end ? unready_edge(object, from, end) : NO_PAGE;
        if (from < end && edge == NO_PAGE)
            error = discard(object, from, end);
        object_lower_barrier(object);
        if (edge != NO_PAGE)
            error = edge_prepare(handle, edge);
    } while (edge != NO_PAGE && !error);
    return error;
}

/* The size once the store is seen to have `stored` bytes. Unwritten changes are never cut off. */
static uint64_t refreshed_size(const struct object *object, uint64_t stored)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t size = object_size(object);
    uint64_t kept = size > object->store_size ? size : 0;

    for (uint64_t index = stored >> shift;
         !kept && (index = object_next(object, index, NO_PAGE, MARK_DIRTY)) < NO_PAGE; index++)
        stored = max_u64(stored, min_u64(size, (index + 1) << shift));
    return max_u64(stored, kept);
}

static int refresh(struct object *object, uint64_t first, uint64_t end, uint64_t stored)
{
    /* Where the store's end has moved, the pages there are stale whatever the range. */
    uint64_t tail = stored == object->store_size
                        ? NO_PAGE
                        : min_u64(stored, object->store_size) >> object->vm->frames.shift;
    uint64_t size = object->is_anonymous ? object_size(object) : refreshed_size(object, stored);
    int error = pages_freeze(object, first, end, true);

    if (error)
        return error;
    error = pages_freeze(object, tail, NO_PAGE, true);
    if (error) {
        pages_thaw(object, first, end);
        return error;
    }
    holes_forget(object, true);
    object->store_size = stored;
    object->writes.changes++;
    object_set_size(object, min_u64(size, object_size(object)));
    pages_remove_frozen(object, first, end);
    pages_remove_frozen(object, tail, NO_PAGE);
    if (size > object_size(object))
        error = edge_before_growth(object, size);
    object_set_size(object, size);
    return error;
}

int extent_refresh(struct object *object, uint64_t from, uint64_t to)
{
    struct vm *vm = object->vm;
    struct pager *pager = object->pager;
    uint64_t first = from >> vm->frames.shift;

    object_raise_barrier(object);
    int64_t stored = (int64_t)object->store_size;
    if (pager->ops->refresh) {
        vm_unlock(vm);
        stored = pager->ops->refresh(pager);
        vm_lock(vm);
    }
    int error = stored < 0 ? (int)stored
                           : refresh(object, first, from < to ? pages_in(vm, to) : first, (uint64_t)stored);
    object_lower_barrier(object);
    return error;
}
