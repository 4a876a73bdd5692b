#include "access/write.h"

#include "access/admit.h"
#include "access/demand.h"
#include "access/edge.h"
#include "access/extent.h"
#include "frame/zeros.h"
#include "object/holes.h"
#include "reclaim/reclaim.h"

#include <errno.h>

#define STACK_BOUNCE 4096

/* Pages that are tested for zeros before any is written. */
#define LOOK_AHEAD 256

struct writing {
    const quire_object *handle;
    uint32_t lane;
    struct demand demand;
    const char *data;
    size_t length;
    uint64_t offset;
};

/*
 * Each step is called with the lock and returns without it. It gives the bytes that it wrote, 0 if it only
 * waited or prepared, or an error.
 */
static ssize_t unlocked(struct vm *vm, ssize_t result)
{
    vm_unlock(vm);
    return result;
}

static size_t part_in_page(const struct writing *writing)
{
    size_t page_size = writing->handle->vm->frames.page_size;

    return min_u64(writing->length, page_size - writing->offset % page_size);
}

static ssize_t write_resident(struct writing *writing, uint64_t index, uint32_t id)
{
    struct object *object = writing->handle->object;
    struct vm *vm = object->vm;
    struct page *page = page_of(vm, id);
    size_t length = part_in_page(writing);
    bool was_dirty = page_is_dirty(vm, id);

    if (info_of(vm, id)->flags & PAGE_FILLING)
        return unlocked(vm, demand_page(&writing->demand, index));
    if (info_of(vm, id)->flags & PAGE_STABLE) {
        vm_wait_page(vm, id);
        return unlocked(vm, 0);
    }
    if (load_relaxed(&page->state) & STATE_MARKER)
        return unlocked(vm, demand_page(&writing->demand, index));
    if (!was_dirty && !admit_room(object, index))
        return unlocked(vm, admit_wait(object));
    int error = pages_make_writable(object, index, index + 1);
    if (!was_dirty)
        admit_charge(object, index, index + 1);
    if (error)
        return unlocked(vm, error);
    if (!page_try_lock(page, load_relaxed(&page->state))) {
        vm_unlock(vm);
        page_await_writer(page);
        return 0;
    }

    /* A reader that sees the new size finds the page locked, and so waits for the bytes. */
    if (writing->offset + length > object_size(object))
        object_set_size(object, writing->offset + length);
    vm_unlock(vm);
    memmove(page_data(object, index, id) + writing->offset % vm->frames.page_size, writing->data, length);
    page_unlock(page);
    demand_note_use(writing->handle, writing->lane, writing->demand.served, index, id);
    return (ssize_t)length;
}

/* Whether a write to part of an absent page leaves nothing of what the store has there. */
static bool needs_no_read(struct object *object, uint64_t index, uint64_t offset, size_t length)
{
    uint64_t end = index + 1;

    return (offset % object->vm->frames.page_size == 0 && offset + length >= object_size(object)) ||
           holes_classify(object, index, &end) == SOURCE_ZEROS;
}

static ssize_t write_absent(struct writing *writing, uint64_t index)
{
    struct object *object = writing->handle->object;
    struct vm *vm = object->vm;
    size_t length = part_in_page(writing);
    struct fill fill = {.object = object,
                        .first = index,
                        .count = 1,
                        .kind = length == vm->frames.page_size ? FILL_WRITE : FILL_WRITE_PART,
                        .hints = reader_hints(&writing->demand.reader),
                        .is_dirty = true};

    if (fill.kind == FILL_WRITE_PART && !needs_no_read(object, index, writing->offset, length)) {
        writing->demand.end = index + 1;
        return unlocked(vm, demand_page(&writing->demand, index));
    }
    uint32_t room = admit_room(object, index);
    if (!room)
        return unlocked(vm, admit_wait(object));
    if (fill.kind == FILL_WRITE) {
        uint64_t end = index + min_u64(writing->length >> vm->frames.shift, min_u64(room, vm->limits.run));

        fill.count = (uint32_t)(object_next(object, index, end, MARK_PRESENT) - index);
    }
    if (!fill_begin(&fill))
        return unlocked(vm, demand_wait_for_frames(object));
    if (fill.kind == FILL_WRITE)
        length = (size_t)fill.count << vm->frames.shift;
    if (object->next_write == index)
        fill.hints |= POLICY_STREAM;
    object->next_write = index + fill.count;
    fill.new_size = writing->offset + length;
    vm->counters[COUNTER(misses)] += fill.count;
    handle_moves_to(writing->handle, writing->lane,
                    object_frame(&vm->frames, object, index + fill.count - 1));

    int error = fill_write(&fill, writing->data, length, writing->offset);
    admit_charge(object, index, index + fill.count);
    if (error && fill.count)
        return unlocked(vm, (ssize_t)fill.count << vm->frames.shift);
    return unlocked(vm, error ? error : (ssize_t)length);
}

/* False if the caller has to look again, or has failed with `*error`. */
static bool may_write(const struct writing *writing, int *error)
{
    struct object *object = writing->handle->object;
    uint64_t end = writing->offset + writing->length;
    uint64_t last = object_size(object) >> object->vm->frames.shift;

    if (object_await_barrier(object))
        return false;
    if (end <= object_size(object))
        return true;
    if (edge_may_be_soiled(object) && !edge_is_ready(object, last)) {
        *error = edge_prepare(writing->handle, last);
        return false;
    }
    *error = edge_before_growth(object, end);
    return *error == 0;
}

static ssize_t write_step(struct writing *writing)
{
    struct object *object = writing->handle->object;
    struct vm *vm = object->vm;
    uint64_t index = writing->offset >> vm->frames.shift;
    size_t length = part_in_page(writing);
    int error = 0;

    if (index >= writing->demand.served &&
        write_hit(writing->handle, writing->lane, writing->data, length, writing->offset))
        return (ssize_t)length;
    vm_lock(vm);
    if (!may_write(writing, &error))
        return unlocked(vm, error);
    uint32_t id = object_frame(&vm->frames, object, index);
    return id == NO_FRAME ? write_absent(writing, index) : write_resident(writing, index, id);
}

/* Whole pages of zeros in anonymous memory are stored by storing nothing. -EBUSY if one is pinned. */
static ssize_t write_zeros(const struct writing *writing)
{
    struct object *object = writing->handle->object;
    struct vm *vm = object->vm;
    uint64_t first = writing->offset >> vm->frames.shift;
    uint64_t end = first + (writing->length >> vm->frames.shift);
    int error = 0;

    vm_lock(vm);
    if (!may_write(writing, &error))
        return unlocked(vm, error);
    if (object_next(object, first, end, MARK_PRESENT) < end ||
        object_next(object, first, end, MARK_STORED) < end) {
        object_raise_barrier(object);
        error = extent_drop_anonymous(object, first, end, false);
        object_lower_barrier(object);
    }
    if (!error && writing->offset + writing->length > object_size(object))
        object_set_size(object, writing->offset + writing->length);
    return unlocked(vm, error ? error : (ssize_t)writing->length);
}

/* Shortens an anonymous write to whole pages that are all zeros, and says so, or to bytes with no such page.
 */
static bool take_zero_pages(struct writing *writing)
{
    size_t page_size = writing->handle->vm->frames.page_size;
    size_t length = part_in_page(writing);
    bool is_zeros = length == page_size && zeros_test(writing->data, page_size);

    for (int pages = 1; pages < LOOK_AHEAD && writing->length - length >= page_size &&
                        zeros_test(writing->data + length, page_size) == is_zeros;
         pages++)
        length += page_size;
    writing->length = length;
    return is_zeros;
}

static size_t write_plain(const quire_object *handle, const char *buffer, size_t length, uint64_t offset,
                          int *error)
{
    struct writing writing = {
        .handle = handle, .lane = os_lane(), .demand = {.reader = reader_of(handle), .needs_frames = true}};
    bool is_zeros = false;
    size_t done = 0;

    while (done < length) {
        writing.data = buffer + done;
        writing.offset = offset + done;
        if (!writing.length) {
            writing.length = length - done;
            is_zeros = handle->object->is_anonymous && take_zero_pages(&writing);
        }
        ssize_t result = is_zeros ? write_zeros(&writing) : write_step(&writing);
        if (result == -EBUSY && is_zeros) {
            is_zeros = false;
        } else if (result < 0) {
            *error = (int)result;
            break;
        } else {
            done += (size_t)result;
            writing.length -= (size_t)result;
        }
    }
    return done;
}

/* A fault on the caller's buffer may need the very page that a copy from it holds, so the bytes are staged.
 */
static size_t write_bounced(const quire_object *handle, const char *buffer, size_t length, uint64_t offset,
                            char *bounce, int *error)
{
    size_t page_size = handle->vm->frames.page_size;
    size_t done = 0;

    while (done < length && !*error) {
        size_t part = min_u64(length - done, page_size - (offset + done) % page_size);

        memcpy(bounce, buffer + done, part);
        done += write_plain(handle, bounce, part, offset + done, error);
    }
    return done;
}

size_t write_range(const quire_object *handle, const char *buffer, size_t length, uint64_t offset, int *error)
{
    struct vm *vm = handle->vm;
    size_t size = min_u64(length, vm->frames.page_size);
    char small[STACK_BOUNCE];

    if (!may_fault(buffer, length))
        return write_plain(handle, buffer, length, offset, error);
    if (size <= sizeof small)
        return write_bounced(handle, buffer, length, offset, small, error);

    vm_lock(vm);
    char *large = reclaim_allocate(vm, size, error);
    vm_unlock(vm);
    if (!large)
        return 0;
    size_t done = write_bounced(handle, buffer, length, offset, large, error);
    vm_lock(vm);
    vm_free(vm, large, size);
    vm_unlock(vm);
    return done;
}
