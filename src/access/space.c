#include "access/space.h"

#include "base/error.h"
#include "object/resident.h"
#include "object/swap_map.h"
#include "reclaim/reclaim.h"

#include <errno.h>

/* Pages that are reserved under one hold of the lock, and with one system call if they lie in a row. */
#define RESERVE_STEP 8192

static uint64_t count_held(const struct object *object, uint64_t first, uint64_t end)
{
    uint64_t count = 0;

    while ((first = object_next(object, first, end, MARK_HELD)) < end) {
        uint64_t stop = object_next_without(object, first, end, MARK_HELD);

        count += stop - first;
        first = stop;
    }
    return count;
}

/* Reserves some pages from `*next` on, or waits for what that takes. */
static int reserve_some(struct object *object, uint64_t *next, uint64_t end)
{
    struct vm *vm = object->vm;
    uint64_t first = *next;
    uint64_t stop = first;
    int error = 0;

    if (object_await_barrier(object))
        return 0;
    if (vm_capacity(vm) < vm->frames.count / 4)
        return error_cause(-ENOMEM,
                           "the map of that much swap does not fit in the budget; give the cache more");
    if (!reclaim_is_enough(vm))
        return reclaim_wait(vm, vm->limits.claim, object);
    for (; stop < min_u64(end, first + RESERVE_STEP) && swap_hold(object, stop); stop++) {
        uint32_t id = object_frame(&vm->frames, object, stop);

        index_mark(&vm->nodes, &object->index, stop, MARK_RESERVED);
        if (id != NO_FRAME && info_of(vm, id)->place == PLACE_STUCK)
            page_set_place(vm, id, PLACE_QUEUED);
    }
    if (stop == first)
        return swap_room(vm) ? -ENOMEM : -ENOSPC;

    object->busy++;
    for (; *next < stop && !error; first = *next) {
        uint64_t offset = store_offset(object, first);

        *next = swap_run_end(object, first, stop, MARK_HELD);
        vm_unlock(vm);
        error = object->pager->ops->allocate(object->pager, offset, (*next - first) << vm->frames.shift);
        vm_lock(vm);
    }
    object_end_busy(object);
    return error ? error_cause(error, "swap in %.300s: %s", vm->settings.swap_dir, error_text(error)) : 0;
}

static int reserve_swap(struct object *object, uint64_t first, uint64_t end)
{
    bool had_none = object_next(object, first, end, MARK_RESERVED) == end;
    uint64_t next = first;
    int error = 0;

    if (end - first - count_held(object, first, end) > swap_room(object->vm))
        return error_cause(-ENOSPC, "that is more swap than swap_limit leaves; raise it");
    while (!error && next < min_u64(end, object_pages(object)))
        error = reserve_some(object, &next, min_u64(end, object_pages(object)));

    /* Half a reservation only fills the disk, but an earlier one must stand. */
    if (error && had_none) {
        object_raise_barrier(object);
        swap_release(object, first, end, true);
        object_lower_barrier(object);
    }
    return error;
}

int space_allocate(struct object *object, uint64_t from, uint64_t to)
{
    struct vm *vm = object->vm;
    struct pager *pager = object->pager;

    if (object->is_anonymous) {
        to = min_u64(to, object_size(object));
        return from < to ? reserve_swap(object, from >> vm->frames.shift, pages_in(vm, to)) : 0;
    }
    if (from >= to || !pager->ops->allocate)
        return 0;

    /* Pages are written whole. */
    from = round_down(from, vm->frames.page_size);
    vm_unlock(vm);
    int error = pager->ops->allocate(pager, from, round_up(to, vm->frames.page_size) - from);
    vm_lock(vm);
    object->writes.changes++;
    return error;
}

/* The next data or hole in the store alone, in bytes; UINT64_MAX if no data follows. */
static int seek_store(struct object *object, uint64_t offset, bool hole, uint64_t *found)
{
    struct vm *vm = object->vm;
    struct pager *pager = object->pager;
    uint64_t stored = object->store_size;
    int64_t result = offset < stored ? -EINVAL : -ENXIO;

    if (object->is_anonymous) {
        uint64_t end = object_pages(object);
        uint64_t index =
            (hole ? object_next_without : object_next)(object, offset >> vm->frames.shift, end, MARK_STORED);

        result = index < end || hole ? (int64_t)max_u64(offset, index << vm->frames.shift) : -ENXIO;
    } else if (offset < stored && pager->ops->seek) {
        vm_unlock(vm);
        result = pager->ops->seek(pager, offset, hole);
        vm_lock(vm);
    }
    if (result == -ENXIO)
        *found = hole ? offset : UINT64_MAX;
    else if (result == -EINVAL) /* a store that knows no holes */
        *found = hole ? stored : offset;
    else if (result >= 0)
        *found = (uint64_t)result;
    else
        return (int)result;
    return 0;
}

/* Dirty pages are looked at before the store, so a page that is written in between is seen in one of them. */
int64_t space_seek(struct object *object, uint64_t offset, bool hole)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t size = object_size(object);
    uint64_t pages = object_pages(object);
    uint64_t found = offset;
    int error = 0;

    if (offset >= size)
        return error_cause(-ENXIO, "that is at or past the end");
    if (!hole) {
        uint64_t dirty = max_u64(offset, object_next(object, offset >> shift, pages, MARK_DIRTY) << shift);

        if (dirty > offset)
            error = seek_store(object, offset, false, &found);
        found = min_u64(found, dirty);
        if (!error && found >= size)
            error = error_cause(-ENXIO, "no data follows");
        return error ? error : (int64_t)found;
    }
    do {
        offset = max_u64(found, object_next_without(object, found >> shift, pages, MARK_DIRTY) << shift);
        found = offset;
        if (offset < size)
            error = seek_store(object, offset, true, &found);
    } while (!error && found > offset && found < size);
    return error ? error : (int64_t)min_u64(found, size);
}
