#include "access/fill.h"

#include "frame/restock.h"
#include "frame/zeros.h"
#include "object/huge.h"
#include "object/resident.h"
#include "object/swap_map.h"
#include "os/memory.h"
#include "pager/user.h"
#include "reclaim/reclaim.h"

#include <string.h>

static uint32_t frame_of(const struct fill *fill, uint32_t i)
{
    return object_frame(&fill->object->vm->frames, fill->object, fill->first + i);
}

/* A mapped page must not appear before it is whole and verified, so it is put together in a pool frame. */
static bool is_staged(const struct fill *fill)
{
    return fill->is_mapped && !fill->is_huge && fill->kind != FILL_ZEROS;
}

/* Where page `i` of the fill is put together. */
static char *target(const struct fill *fill, uint32_t i)
{
    const struct vm *vm = fill->object->vm;
    uint32_t id = frame_of(fill, i);

    if (fill->detached)
        return fill->detached + ((size_t)i << vm->frames.shift);
    return is_staged(fill) ? frame_data(&vm->frames, info_of(vm, id)->staging)
                           : page_data(fill->object, fill->first + i, id);
}

static void drop_unpublished(struct fill *fill)
{
    struct vm *vm = fill->object->vm;
    struct removal removal = {0};

    for (uint32_t i = 0; i < fill->count; i++)
        if (info_of(vm, frame_of(fill, i))->flags & PAGE_FILLING)
            page_remove(vm, frame_of(fill, i), false, &removal);
    removal_end(&removal);
}

/* Before the fill's frames are claimed, which would cost the spare its place. True if it is zeros. */
static bool take_spare(struct fill *fill, bool wants_zeros)
{
    struct frames *frames = &fill->object->vm->frames;
    bool is_zeroed = wants_zeros;

    fill->spare = NO_SPARE;
    fill->detached = NULL;
    if (!fill->is_huge || !fill->is_mapped)
        return false;
    fill->spare = frames_take_spare(frames, &is_zeroed);
    if (fill->spare != NO_SPARE)
        fill->detached = spare_data(&frames->spares, fill->spare);
    return is_zeroed;
}

static void release_detached(struct fill *fill)
{
    if (fill->spare != NO_SPARE)
        spares_release(&fill->object->vm->frames.spares, fill->spare);
    else if (fill->detached)
        os_unreserve(fill->detached, os_table_span());
    fill->spare = NO_SPARE;
    fill->detached = NULL;
}

bool fill_begin(struct fill *fill)
{
    struct object *object = fill->object;
    struct vm *vm = object->vm;
    bool zeros = fill->kind == FILL_ZEROS || fill->kind == FILL_WRITE_PART;

    fill->is_mapped = object_is_mapped(object, fill->first);
    fill->error = 0;
    fill->is_huge = object->window && window_prepare_huge(object, fill->first, fill->count, fill->is_dirty);
    reclaim_now(vm, (is_staged(fill) ? 2 : 1) * fill->count + vm->limits.claim - 1, object);
    if (frames_available(&vm->frames) < fill->count + vm->limits.claim - 1)
        fill->is_huge = false;
    bool is_zeroed = take_spare(fill, zeros);
    uint32_t wanted = fill->count;

    fill->count = pages_claim(object, fill->first, fill->count,
                              (zeros ? CLAIM_ZEROS : 0U) | (is_staged(fill) ? CLAIM_STAGED : 0U));
    if (fill->is_huge && fill->count < wanted) {
        /* Its frames would not pay for a huge page. */
        drop_unpublished(fill);
        release_detached(fill);
        fill->count = 0;
    }
    if (!fill->count)
        return false;
    object->busy++;
    if (fill->is_huge)
        window_note_huge(object, fill->first);
    for (uint32_t i = 0; is_zeroed && i < fill->count; i++)
        info_of(vm, frame_of(fill, i))->is_zeroed = true;

    /* Dirty from the start: a store may land in a mapped page, and be synced, before the fill has ended. */
    for (uint32_t i = 0; fill->is_dirty && i < fill->count; i++)
        page_set_dirty(vm, frame_of(fill, i));

    /* A reader passes mapped pages once they are installed, however long their filler then takes to say so.
     */
    for (uint32_t i = 0; fill->is_mapped && (fill->hints & POLICY_AHEAD) && i < fill->count; i++)
        page_enlist(vm, frame_of(fill, i), fill->hints | POLICY_BLIND);
    if (fill->kind == FILL_READ) {
        fill->store_offset = store_offset(object, fill->first);
        fill->store_bytes = (size_t)fill->count << vm->frames.shift;
        if (!object->is_anonymous)
            fill->store_bytes = min_u64(fill->store_bytes, object->store_size - fill->store_offset);
    }
    return true;
}

uint32_t fill_vectors(const struct fill *fill)
{
    return object_in_window(fill->object, fill->first) && !is_staged(fill) ? 1 : fill->count;
}

/* Gives a huge fill its memory, which its lent frames pay for. No lock is held. */
static int allocate_huge(struct fill *fill)
{
    size_t size = (size_t)fill->count << fill->object->vm->frames.shift;
    char *address = window_address(fill->object, fill->first);

    if (fill->is_mapped)
        return fill->detached ? 0 : os_reserve(size, os_table_span(), true, (void **)&fill->detached);

    /* Anywhere else in a window, a huge page would be memory that nothing pays for. */
    os_allow_huge(address, size, true);
    os_populate(address, size);
    os_allow_huge(address, size, false);
    return 0;
}

static uint32_t install_detached(struct fill *fill, uint32_t count)
{
    struct window_ops *ops = fill->object->vm->window_ops;
    unsigned shift = fill->object->vm->frames.shift;
    size_t installed = 0;
    int error = count ? ops->adopt(ops, window_address(fill->object, fill->first), fill->detached,
                                   (size_t)count << shift, fill->is_dirty, &installed)
                      : 0;

    release_detached(fill);
    fill->error = error ? error : fill->error;
    return (uint32_t)(installed >> shift);
}

/* Puts the first `count` pages of a mapped fill in place. Returns how many now are. No lock is held. */
static uint32_t install(struct fill *fill, uint32_t count)
{
    const struct frames *frames = &fill->object->vm->frames;
    size_t zeros_size = 0;
    const char *zeros = zeros_region(&zeros_size);

    if (fill->detached)
        return install_detached(fill, count);
    for (uint32_t done = 0, run = 0; done < count; done += run) {
        const char *source = is_staged(fill) ? target(fill, done) : zeros;

        run = is_staged(fill) ? 1 : (uint32_t)clamp_u64(zeros_size >> frames->shift, 1, count - done);
        while (is_staged(fill) && done + run < count &&
               target(fill, done + run) == source + run * frames->page_size)
            run++;
        size_t installed = 0;
        int error = window_install(fill->object, fill->first + done, source, run, fill->is_dirty, &installed);
        if (error) {
            fill->error = error;
            return done + (uint32_t)(installed >> frames->shift); /* those may have been stored to */
        }
    }
    return count;
}

/* Makes the first `good` pages visible, and drops the rest. */
static void end_fill(struct fill *fill, uint32_t good)
{
    struct object *object = fill->object;
    struct vm *vm = object->vm;
    uint64_t size = min_u64(fill->new_size, (fill->first + good) << vm->frames.shift);

    for (uint32_t i = 0; i < good; i++)
        page_publish(vm, frame_of(fill, i), fill->hints | (fill->is_mapped ? POLICY_BLIND : 0U));
    if (good && size > object_size(object))
        object_set_size(object, size);
    if (good < fill->count)
        drop_unpublished(fill);
    object_end_busy(object);
}

/* Returns how many pages, from the first, after_read accepts. No lock is held. */
static uint32_t verify(struct fill *fill)
{
    const struct object *object = fill->object;
    const struct frames *frames = &object->vm->frames;
    struct os_callback callback;
    uint32_t good = 0;

    os_callback_enter(&callback, object->vm);
    for (; good < fill->count && !fill->error; good += !fill->error) {
        size_t length = min_u64(frames->page_size, fill->store_bytes - good * frames->page_size);
        int result = object->hooks.after_read(object->hooks.context, (fill->first + good) << frames->shift,
                                              target(fill, good), length);

        fill->error = callback_result(result, 0);
    }
    os_callback_leave(&callback);
    return good;
}

static void read_done(struct transfer *transfer, int error)
{
    struct fill *fill = container_of(transfer, struct fill, transfer);
    struct vm *vm = fill->object->vm;
    size_t tail = fill->store_bytes % vm->frames.page_size;
    uint32_t good = error ? 0 : fill->count;

    fill->error = error;
    if (good && tail)
        memset(target(fill, fill->count - 1) + tail, 0, vm->frames.page_size - tail);
    if (good && fill->object->hooks.after_read)
        good = verify(fill);
    if (fill->is_mapped)
        good = install(fill, good);

    vm_lock(vm);
    vm->counters[error ? COUNTER(io_errors) : COUNTER(backing_reads)]++;
    vm->counters[COUNTER(backing_read_bytes)] += error ? 0 : fill->store_bytes;
    end_fill(fill, good);
    vm_unlock(vm);
}

void fills_read(struct fill *const *fills, size_t count)
{
    struct transfer *transfers[FILLS_MOST];
    struct iovec iov[FILL_VECTORS];
    struct iovec *free_iov = iov;
    size_t started = 0;

    if (!count)
        return;
    struct vm *vm = fills[0]->object->vm;
    for (size_t n = 0; n < count; n++) {
        struct fill *fill = fills[n];
        struct transfer *transfer = &fill->transfer;
        int error = fill->is_huge ? allocate_huge(fill) : 0;

        if (error) {
            read_done(transfer, error);
            continue;
        }
        transfer_start(transfer, fill->object->pager, false, free_iov, fill->store_offset);
        for (uint32_t i = 0; i < fill->count; i++)
            transfer_add(transfer, target(fill, i),
                         min_u64(vm->frames.page_size, fill->store_bytes - transfer->length));
        free_iov += transfer->io.iov_count;
        transfers[started++] = transfer;
    }
    pager_run(&vm->io, transfers, started, NULL, read_done);
}

/* No lock is held. */
static void write_pages(const struct fill *fill, const char *data, size_t length, uint64_t offset)
{
    const struct vm *vm = fill->object->vm;
    size_t page_size = vm->frames.page_size;

    if (!fill->is_mapped && fill->count > 1 && object_in_window(fill->object, fill->first))
        os_populate(target(fill, 0), fill->count * page_size);
    if (fill->detached && fill->spare == NO_SPARE && fill->kind == FILL_ZEROS) {
        *(volatile char *)fill->detached = 0; /* the kernel zeroes it in this fault */
        return;
    }
    for (uint32_t i = 0; i < fill->count; i++) {
        char *page = target(fill, i);

        if (fill->kind == FILL_WRITE)
            memcpy(page, data + i * page_size, page_size);
        else if (!info_of(vm, frame_of(fill, i))->is_zeroed)
            memset(page, 0, page_size);
        if (fill->kind == FILL_WRITE_PART)
            memcpy(page + offset % page_size, data, length);
    }
}

int fill_zero_claimed(struct object *object, uint64_t first, uint32_t count, bool is_mapped)
{
    struct fill fill = {
        .object = object, .first = first, .count = count, .kind = FILL_ZEROS, .is_mapped = is_mapped};

    if (is_mapped)
        install(&fill, count);
    else
        write_pages(&fill, NULL, 0, 0);
    return fill.error;
}

int fill_write(struct fill *fill, const char *data, size_t length, uint64_t offset)
{
    struct vm *vm = fill->object->vm;
    uint32_t good = fill->count;
    uint32_t ready = 0;

    if (fill->kind != FILL_WRITE) {
        for (uint32_t i = 0; i < fill->count; i++)
            ready += info_of(vm, frame_of(fill, i))->is_zeroed;
        vm->counters[COUNTER(zero_fills)] += fill->count;
        vm->counters[COUNTER(zero_fills_prezeroed)] += ready;
        vm_frames_freed(vm);
    }
    if (fill->kind != FILL_ZEROS || ready < fill->count || fill->is_mapped) {
        vm_unlock(vm);
        fill->error = fill->is_huge ? allocate_huge(fill) : 0;
        if (fill->error)
            good = 0;
        else if (!fill->is_mapped || fill->is_huge || is_staged(fill))
            write_pages(fill, data, length, offset);
        if (fill->is_mapped)
            good = install(fill, good);
        vm_lock(vm);
    }
    end_fill(fill, good);
    fill->count = good;
    return fill->error;
}
