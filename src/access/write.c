#include "access/write.h"

#include "access/edge.h"
#include "access/hit.h"
#include "frame/zeros.h"
#include "object/removal.h"
#include "object/swap_map.h"
#include "reclaim/reclaim.h"

#include <errno.h>

#define STACK_BOUNCE 4096

/* Pages that are tested for zeros before any is written. */
#define LOOK_AHEAD 256

static int write_step(struct operation *operation);

static struct writing *writing_of(struct operation *operation)
{
    return container_of(operation, struct writing, demand.operation);
}

static uint64_t position(const struct writing *writing)
{
    return writing->offset + writing->done;
}

static size_t part_in_page(const struct writing *writing)
{
    return min_u64(writing->length - writing->done, (~position(writing) & writing->handle->page_mask) + 1);
}

/* Releases the stripe, to get the promise that a page needs before it may become dirty. */
static int ask_admission(struct writing *writing, const struct section *section, uint64_t index,
                         uint32_t pages)
{
    section_unlock(section);
    return step_again_unless(
        admit_some(&writing->demand.operation, &writing->demand.admission, section->object, index, pages));
}

static void note_dirtied(struct writing *writing, uint64_t first, uint64_t end)
{
    admit_end(&writing->demand.admission, writing->handle->object);
    admit_charge(writing->handle->object, first, end);
}

/* Releases the stripe. */
static int copy_in(struct writing *writing, struct section *section, uint64_t index, uint32_t id)
{
    struct page *page = page_of(section->vm, id);
    size_t length = part_in_page(writing);

    if (!pages_make_writable(section, index, index + 1))
        return step_again_unless(pages_unprotect(section, index, index + 1));
    if (!page_try_lock(page, load_relaxed(&page->state)))
        return section_leave(section, STEP_PAUSE);

    /* A reader that sees the new size finds the page locked, and so waits for the bytes. */
    object_grow(section->object, position(writing) + length);
    section_unlock(section);
    memmove(page_data(section->object, index, id) + (position(writing) & writing->handle->page_mask),
            writing->buffer + writing->done, length);
    page_unlock(page);
    demand_note_use(writing->handle, os_local.lane, writing->demand.served, index, id, WATCH_WRITE);
    writing->done += length;
    return STEP_AGAIN;
}

static int write_resident(struct writing *writing, struct section *section, uint64_t index, uint32_t id)
{
    if (!page_is(section, id, IS_VALID) || (load_relaxed(&page_of(section->vm, id)->state) & STATE_TRIGGER))
        return demand_page_in(&writing->demand, section, index);
    if (page_is_busy(section, id))
        return await_page(&writing->demand.operation, section);
    bool is_clean = !page_is(section, id, IS_DIRTY);
    if (is_clean && !writing->demand.admission.promised)
        return ask_admission(writing, section, index, 1);

    int result = copy_in(writing, section, index, id);
    if (is_clean)
        note_dirtied(writing, index, index + 1);
    return result;
}

/* Whether a write to part of an absent page leaves nothing of what the store has there. */
static bool needs_no_read(const struct writing *writing, const struct section *section, uint64_t index)
{
    uint64_t end = index + 1;

    return ((position(writing) & writing->handle->page_mask) == 0 &&
            position(writing) + part_in_page(writing) >= object_size(section->object)) ||
           classify_absent(section, index, &end) == SOURCE_ZEROS;
}

static int fill_in(struct writing *writing, uint64_t index, uint32_t pages, bool is_whole)
{
    struct object *object = writing->handle->object;
    unsigned shift = writing->handle->shift;
    struct fill fill;

    fill_init(&fill, object, index, index + pages, is_whole ? FILL_WRITE : FILL_WRITE_PART,
              reader_hints(&writing->demand.reader) |
                  (load_relaxed(&object->next_write) == index ? POLICY_STREAM : 0U));
    fill.is_dirty = true;
    fill.covers_start = (position(writing) & writing->handle->page_mask) == 0;
    fill.data_end = position(writing) + (is_whole ? (size_t)pages << shift : part_in_page(writing));

    enum fill_start start = fill_begin(&fill);
    if (start != FILL_BEGUN)
        return fill_setback(&writing->demand.operation, &fill, start);
    admit_end(&writing->demand.admission, object);
    store_relaxed(&object->next_write, index + fill.count);
    object_count_misses(object, fill.count);
    watch_misses(object, index, fill.count, demand_how(&writing->demand));
    handle_moves_to(writing->handle, os_local.lane, fill_frame(&fill, fill.count - 1));

    int error = fill_write(&fill, writing->buffer + writing->done, part_in_page(writing));
    if (!fill.count)
        return error;
    writing->done += is_whole ? (size_t)fill.count << shift : part_in_page(writing);
    note_dirtied(writing, index, index + fill.count);
    return STEP_AGAIN;
}

static int write_absent(struct writing *writing, struct section *section, uint64_t index)
{
    struct demand *demand = &writing->demand;
    bool is_whole = part_in_page(writing) > writing->handle->page_mask;
    uint64_t end = index + 1;

    if (!is_whole && !needs_no_read(writing, section, index)) {
        demand->end = end;
        return demand_page_in(demand, section, index);
    }
    if (is_whole) {
        end = index + min_u64((writing->piece_end - writing->done) >> writing->handle->shift,
                              section->vm->limits.run);
        end = section_next(section, index, end, MARK_PRESENT);
    }
    section_unlock(section);

    int result =
        admit_some(&demand->operation, &demand->admission, section->object, index, (uint32_t)(end - index));
    return result == STEP_DONE
               ? fill_in(writing, index, (uint32_t)min_u64(end - index, demand->admission.promised), is_whole)
               : result;
}

static int write_bytes(struct writing *writing)
{
    const struct handle *handle = writing->handle;
    struct object *object = handle->object;
    uint64_t index = position(writing) >> handle->shift;
    uint32_t id =
        index >= writing->demand.served ? object_frame(&handle->vm->frames, object, index) : NO_FRAME;
    struct section section;

    if (id != NO_FRAME &&
        copy_over(handle, &handle->pages[id],
                  spot_in(handle, id, opaque_length(part_in_page(writing)), position(writing)),
                  writing->buffer + writing->done)) {
        handle_hit(handle, os_local.lane, index, id, WATCH_WRITE);
        writing->done += part_in_page(writing);
        return STEP_AGAIN;
    }
    section_lock(&section, object, index);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&writing->demand.operation, object));
    id = section_frame(&section, index);
    return id == NO_FRAME ? write_absent(writing, &section, index)
                          : write_resident(writing, &section, index, id);
}

/* ---- Whole pages of zeros in anonymous memory are stored by storing nothing ---- */

static void stop_barring(struct writing *writing)
{
    if (writing->has_barrier)
        object_lower_barrier(writing->handle->object);
    writing->has_barrier = false;
    writing->demand.operation.step = write_step;
}

static int end_zeros(struct operation *operation)
{
    struct writing *writing = writing_of(operation);
    struct object *object = writing->handle->object;

    swap_release(object, writing->clearing.first, writing->clearing.left.end, false);
    object_grow(object, writing->offset + writing->piece_end);
    writing->done = writing->piece_end;
    stop_barring(writing);
    return STEP_AGAIN;
}

static int clear_step(struct operation *operation)
{
    struct writing *writing = writing_of(operation);
    struct object *object = writing->handle->object;
    struct clearing *clearing = &writing->clearing;
    int result = clearing_step(operation, object, clearing);

    if (result != STEP_DONE)
        return result;
    swap_forget(object, clearing->first, clearing->left.end);
    return step_work(operation, end_zeros);
}

/* A pinned page has to get its zeros like any other bytes. */
static int freeze_step(struct operation *operation)
{
    struct writing *writing = writing_of(operation);
    struct object *object = writing->handle->object;
    int result = object_bar_step(operation, object, &writing->has_barrier);

    if (result != STEP_DONE)
        return result;
    operation->step = clear_step;
    if (pages_freeze(object, writing->clearing.first, writing->clearing.left.end, false)) {
        writing->is_zeros = false;
        stop_barring(writing);
    }
    return STEP_AGAIN;
}

static int write_zeros(struct writing *writing)
{
    struct object *object = writing->handle->object;
    uint64_t first = position(writing) >> writing->handle->shift;
    uint64_t end = (writing->offset + writing->piece_end) >> writing->handle->shift;
    struct section section;

    if (object_next_either(object, first, end, MARK_PRESENT, MARK_STORED) < end) {
        writing->clearing = clearing_of(first, end);
        writing->demand.operation.step = freeze_step;
        return writing->demand.operation.may_block ? STEP_AGAIN
                                                   : step_work(&writing->demand.operation, freeze_step);
    }
    section_lock(&section, object, first);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&writing->demand.operation, object));
    object_grow(object, writing->offset + writing->piece_end);
    writing->done = writing->piece_end;
    return section_leave(&section, STEP_AGAIN);
}

/* The next piece of an anonymous write: whole pages that are all zeros, or bytes with no such page. */
static void find_piece(struct writing *writing)
{
    size_t page_size = writing->handle->vm->frames.page_size;
    size_t end = writing->done + part_in_page(writing);

    writing->is_zeros =
        end - writing->done == page_size && zeros_test(writing->buffer + writing->done, page_size);
    for (int pages = 1; pages < LOOK_AHEAD && writing->length - end >= page_size &&
                        zeros_test(writing->buffer + end, page_size) == writing->is_zeros;
         pages++)
        end += page_size;
    writing->piece_end = end;
}

/* An access past the old end may have had its page poisoned for a moment. */
static int end_growth(struct writing *writing)
{
    struct object *object = writing->handle->object;

    if (writing->offset + writing->length <= writing->old_size || !edge_may_be_poisoned(object))
        return STEP_DONE;
    if (!object_raise_barrier(object))
        return await_barrier(&writing->demand.operation, object);
    edge_clear_poison(object, writing->old_size);
    object_lower_barrier(object);
    return STEP_DONE;
}

static int write_step(struct operation *operation)
{
    struct writing *writing = writing_of(operation);
    int result = STEP_DONE;

    if (writing->done == writing->length)
        return demand_settle(&writing->demand, end_growth(writing));
    os_lane();
    if (!writing->is_tail_ready)
        result = demand_settle(&writing->demand,
                               edge_before_growth(&writing->demand, writing->offset + writing->length));
    if (result != STEP_DONE)
        return result;
    writing->is_tail_ready = true;
    if (writing->done == writing->piece_end)
        find_piece(writing);
    if (writing->is_zeros)
        admit_end(&writing->demand.admission, writing->handle->object);
    return demand_settle(&writing->demand, writing->is_zeros ? write_zeros(writing) : write_bytes(writing));
}

void write_start(struct writing *writing, const struct handle *handle, const char *buffer, size_t length,
                 uint64_t offset)
{
    demand_init(&writing->demand, write_step, reader_of(handle), 0, true);
    writing->demand.writes = true;
    writing->handle = handle;
    writing->buffer = buffer;
    writing->length = length;
    writing->done = 0;
    writing->offset = offset;
    writing->old_size = object_size(handle->object);
    writing->piece_end = handle->object->is_anonymous ? 0 : length;
    writing->is_zeros = writing->is_tail_ready = writing->has_barrier = false;
}

void write_end(struct writing *writing)
{
    admit_end(&writing->demand.admission, writing->handle->object);
    stop_barring(writing);
}

static size_t write_plain(const struct handle *handle, const char *buffer, size_t length, uint64_t offset,
                          int *error)
{
    struct writing writing;

    write_start(&writing, handle, buffer, length, offset);
    *error = operation_run(&writing.demand.operation);
    write_end(&writing);
    return writing.done;
}

/* A fault on the caller's buffer may need the very page that a copy from it holds, so the bytes are staged.
 */
static size_t write_bounced(const struct handle *handle, const char *buffer, size_t length, uint64_t offset,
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

size_t write_range(const struct handle *handle, const char *buffer, size_t length, uint64_t offset,
                   int *error)
{
    struct vm *vm = handle->vm;
    size_t size = min_u64(length, vm->frames.page_size);
    char small[STACK_BOUNCE];

    if (!may_fault(buffer, length))
        return write_plain(handle, buffer, length, offset, error);
    if (size <= sizeof small)
        return write_bounced(handle, buffer, length, offset, small, error);

    char *large = reclaim_allocate(vm, size, error);
    if (!large)
        return 0;
    size_t done = write_bounced(handle, buffer, length, offset, large, error);
    vm_free(vm, large, size);
    return done;
}
