#include "access/space.h"

#include "base/error.h"
#include "object/phase.h"
#include "object/places.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "reclaim/reclaim.h"

#include <errno.h>

struct reserving {
    struct operation operation;
    struct object *object;
    uint64_t first, next, end;
    bool has_barrier;
};

static struct reserving *reserving_of(struct operation *operation)
{
    return container_of(operation, struct reserving, operation);
}

static uint64_t count_assigned(struct object *object, uint64_t first, uint64_t end)
{
    uint64_t count = 0;

    while ((first = object_next(object, first, end, MARK_ASSIGNED)) < end) {
        uint64_t stop = object_next_without(object, first, end, MARK_ASSIGNED);

        count += stop - first;
        first = stop;
    }
    return count;
}

/* The pages that count against swap_limit already. A compressed one does not. */
static uint64_t count_placed(struct object *object, uint64_t first, uint64_t end)
{
    struct section section;
    uint64_t count = 0;

    if (!object->vm->packer.codec)
        return count_assigned(object, first, end);
    for (; section_find(&section, object, &first, end, MARK_ASSIGNED); first = section.end) {
        section_each (index, &section, first, end, MARK_ASSIGNED) {
            count += swap_has_block(&section, index);
        }
        section_unlock(&section);
    }
    return count;
}

static int allocate_run(struct object *object, struct range run)
{
    unsigned shift = object->vm->frames.shift;
    int error = run.first < run.end ? object->pager->ops->allocate(object->pager, run.first << shift,
                                                                   (run.end - run.first) << shift)
                                    : 0;

    return error ? swap_failed(object->vm, error, "swap in ", "") : 0;
}

/* 0, an error, or STEP_AGAIN if the step has something to wait for first. */
static int reserve_page(struct lease *lease, struct object *object, uint64_t index, uint32_t *block)
{
    struct section section;

    section_lock(&section, object, index);
    uint32_t id = section_frame(&section, index);

    /* A write that is under way is about to give the page another block. */
    if (id != NO_FRAME && page_is(&section, id, IS_WRITING))
        return section_leave(&section, STEP_AGAIN);
    int error = swap_reserve(lease, &section, index, block);
    if (!error && id != NO_FRAME && page_place(object->vm, id) == PLACE_STUCK)
        page_set_place(&section, id, PLACE_QUEUED);
    return section_leave(&section, error == -EAGAIN ? STEP_AGAIN : error);
}

/* Blocks that lie in a row get their disk space with one system call. */
static int reserve_pages(struct reserving *reserving, struct lease *lease, uint64_t end)
{
    struct range run = {0, 0};
    int error = 0;

    for (uint32_t block = NO_BLOCK; reserving->next < end; reserving->next++) {
        error = reserve_page(lease, reserving->object, reserving->next, &block);
        if (error)
            break;
        if (block == NO_BLOCK)
            continue;
        if (block != run.end) {
            error = allocate_run(reserving->object, run);
            if (error)
                return error;
            run.first = block;
        }
        run.end = block + UINT64_C(1);
    }
    int failure = allocate_run(reserving->object, run);
    return failure ? failure : error;
}

static int reserve_some(struct operation *operation)
{
    struct reserving *reserving = reserving_of(operation);
    struct object *object = reserving->object;
    uint64_t end = min_u64(min_u64(reserving->end, object_pages(object)), reserving->next + BLOCKS_AT_ONCE);
    struct lease lease;

    if (!object_begin_busy(object))
        return STEP_AGAIN;
    lease_open(&lease, object->vm);
    int error = reserve_pages(reserving, &lease, end);
    lease_close(&lease);
    object_end_busy(object);
    return step_again_unless(error);
}

static int reserve_step(struct operation *operation)
{
    const struct reserving *reserving = reserving_of(operation);
    struct object *object = reserving->object;
    struct vm *vm = object->vm;

    if (reserving->next >= min_u64(reserving->end, object_pages(object)))
        return STEP_DONE;
    if (object_is_barred(object))
        return await_barrier(operation, object);

    struct section section;
    section_lock(&section, object, reserving->next);
    uint32_t id = section_frame(&section, reserving->next);
    if (id != NO_FRAME && page_is(&section, id, IS_WRITING))
        return await_page(operation, &section);
    section_unlock(&section);

    uint32_t count = vm->frames.count; /* once, since the budget may be growing */
    uint32_t excess =
        less_or_zero(vm_bookkeeping(vm) + vm->limits.margin, count - count / 4 + vm->packer.frame_count);
    int swept = excess ? windows_free_idle_for(vm, excess) : STEP_DONE;
    if (swept != STEP_DONE)
        return swept;
    if (excess)
        return error_cause(-ENOMEM,
                           "the map of that much swap does not fit in the budget; give the cache more");
    if (frames_available(&vm->frames) < vm->limits.claim)
        return reclaim_await_claim(operation, object);
    return step_work(operation, reserve_some);
}

static int release_blocks(struct operation *operation)
{
    const struct reserving *reserving = reserving_of(operation);

    swap_release(reserving->object, reserving->first, reserving->end, true);
    object_lower_barrier(reserving->object);
    return STEP_DONE;
}

static int undo_step(struct operation *operation)
{
    struct reserving *reserving = reserving_of(operation);
    int result = object_bar_step(operation, reserving->object, &reserving->has_barrier);

    return result == STEP_DONE ? step_work(operation, release_blocks) : result;
}

static int reserve_swap(struct object *object, uint64_t first, uint64_t end)
{
    struct reserving reserving = {.object = object, .first = first, .next = first, .end = end};
    bool had_none = object_next(object, first, end, MARK_RESERVED) == end;

    if (end - first - count_placed(object, first, end) > swap_block_room(object->vm))
        return error_cause(-ENOSPC, "that is more swap than swap_limit leaves; raise it");
    operation_init(&reserving.operation, reserve_step);
    int error = operation_run(&reserving.operation);

    /* Half a reservation only fills the disk, but an earlier one must stand. */
    operation_init(&reserving.operation, undo_step);
    if (error && had_none)
        operation_run(&reserving.operation);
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
    int error = pager->ops->allocate(pager, from, round_up(to, vm->frames.page_size) - from);
    object->writes.changes++;
    return error;
}

/* The next data or hole, in bytes; UINT64_MAX if no data follows. */
static uint64_t seek_anonymous(struct object *object, uint64_t offset, bool hole)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t end = object_pages(object);
    uint64_t index = (hole ? object_next_neither : object_next_either)(object, offset >> shift, end,
                                                                       MARK_DIRTY, MARK_STORED);

    return index < end || hole ? max_u64(offset, index << shift) : UINT64_MAX;
}

/* The same in a file or pager's store alone. */
static int seek_store(struct object *object, uint64_t offset, bool hole, uint64_t *found)
{
    struct pager *pager = object->pager;
    uint64_t stored = object->store_size;
    int64_t result = offset < stored ? -EINVAL : -ENXIO;

    if (offset < stored && pager->ops->seek)
        result = pager->ops->seek(pager, offset, hole);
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
static int seek_backed(struct object *object, uint64_t offset, uint64_t size, bool hole, uint64_t *found)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t pages = pages_in(object->vm, size);
    int error = 0;

    *found = offset;
    if (!hole) {
        uint64_t dirty = max_u64(offset, object_next(object, offset >> shift, pages, MARK_DIRTY) << shift);

        if (dirty > offset)
            error = seek_store(object, offset, false, found);
        *found = min_u64(*found, dirty);
        return error;
    }
    do {
        offset = max_u64(*found, object_next_without(object, *found >> shift, pages, MARK_DIRTY) << shift);
        *found = offset;
        if (offset < size)
            error = seek_store(object, offset, true, found);
    } while (!error && *found > offset && *found < size);
    return error;
}

int64_t space_seek(struct object *object, uint64_t offset, bool hole)
{
    uint64_t size = object_size(object);
    uint64_t found = 0;
    int error = 0;

    if (offset >= size)
        return error_cause(-ENXIO, "that is at or past the end");
    if (object->is_anonymous)
        found = seek_anonymous(object, offset, hole);
    else
        error = seek_backed(object, offset, size, hole, &found);
    if (!error && !hole && found >= size)
        error = error_cause(-ENXIO, "no data follows");
    return error ? error : (int64_t)min_u64(found, size);
}
