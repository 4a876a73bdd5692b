/* Size, space, durability, advice and mappings. */
#include "access/demand.h"
#include "access/extent.h"
#include "access/pin.h"
#include "access/prefetch.h"
#include "access/space.h"
#include "api/cache.h"
#include "base/error.h"
#include "map/mapping.h"
#include "reclaim/reclaim.h"
#include "writeback/cleaner.h"
#include "writeback/sync.h"

#include <errno.h>

/* Checks a call on a range, and takes the cache's lock if it may go ahead. */
static int lock_range(struct call *call, const quire_object *handle, enum access access, uint64_t offset,
                      uint64_t length, uint64_t *end)
{
    int error = call_enter_handle(call, handle, access);

    if (!error)
        error = call_range(call, handle, offset, length, end);
    if (!error)
        vm_lock(handle->vm);
    return error;
}

static int lock_handle(struct call *call, const quire_object *handle, enum access access)
{
    uint64_t end = 0;

    return lock_range(call, handle, access, 0, QUIRE_TO_END, &end);
}

static int64_t unlock_and_leave(const struct call *call, const quire_object *handle, int64_t result)
{
    vm_unlock(handle->vm);
    return call_leave(call, result);
}

static int too_large(uint64_t size)
{
    return error_cause(size > INT64_MAX ? -EINVAL : -EFBIG, "that is past the limit of 4 EiB");
}

int64_t quire_size(quire_object *object)
{
    if (likely(object && object->generation == os_generation && !os_local.callback))
        return (int64_t)object_size(object->object);

    struct call call = {.what = "get the size of"};
    int error = call_enter_handle(&call, object, ACCESS_ANY);
    return call_leave(&call, error ? error : (int64_t)object_size(object->object));
}

int quire_truncate(quire_object *object, uint64_t size)
{
    struct call call = {.what = "set the size of"};
    int error = lock_handle(&call, object, ACCESS_WRITE);

    if (error)
        return (int)call_leave(&call, error);
    return (int)unlock_and_leave(&call, object,
                                 size > QUIRE_MAX_SIZE ? too_large(size) : extent_truncate(object, size));
}

int quire_allocate(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "allocate"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_WRITE, offset, length, &end);

    if (error)
        return (int)call_leave(&call, error);
    return (int)unlock_and_leave(
        &call, object, end > QUIRE_MAX_SIZE ? too_large(end) : space_allocate(object->object, offset, end));
}

int quire_discard(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "discard"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_WRITE, offset, length, &end);

    return (int)(error ? call_leave(&call, error)
                       : unlock_and_leave(&call, object, extent_discard(object, offset, end)));
}

int quire_refresh(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "refresh"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)(error ? call_leave(&call, error)
                       : unlock_and_leave(&call, object, extent_refresh(object->object, offset, end)));
}

int64_t quire_seek(quire_object *object, uint64_t offset, int hole)
{
    struct call call = {.what = hole ? "find a hole in" : "find data in"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_ANY, offset, QUIRE_TO_END, &end);

    return error ? call_leave(&call, error)
                 : unlock_and_leave(&call, object, space_seek(object->object, offset, hole != 0));
}

static int sync_range(struct object *object, uint64_t from, uint64_t to, enum quire_sync_level level)
{
    uint64_t first = from >> object->vm->frames.shift;
    uint64_t end = from < to ? pages_in(object->vm, to) : first;

    if ((unsigned)level > QUIRE_SYNC_DURABLE)
        return error_cause(-EINVAL, "%d is not a quire_sync_level", (int)level);
    if (object->is_anonymous)
        return 0;
    if (level == QUIRE_SYNC_START) {
        cleaner_request(object, first, end);
        return 0;
    }
    int error = sync_pages(object, first, end);
    return !error && level == QUIRE_SYNC_DURABLE ? sync_flush(object) : error;
}

int quire_sync(quire_object *object, uint64_t offset, uint64_t length, enum quire_sync_level level)
{
    struct call call = {.what = "sync"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)(error ? call_leave(&call, error)
                       : unlock_and_leave(&call, object, sync_range(object->object, offset, end, level)));
}

static int advise(quire_object *handle, uint64_t from, uint64_t to, enum quire_advice advice)
{
    struct object *object = handle->object;
    struct vm *vm = handle->vm;
    struct reader reader = reader_of(handle);
    uint64_t first = from >> vm->frames.shift;

    switch (advice) {
    case QUIRE_NORMAL:
    case QUIRE_NOREUSE:
        handle->no_reuse = advice == QUIRE_NOREUSE;
        handle->pattern = (uint8_t)(advice == QUIRE_NORMAL ? QUIRE_NORMAL : reader.pattern);
        break;
    case QUIRE_RANDOM:
    case QUIRE_SEQUENTIAL:
        handle->pattern = (uint8_t)advice;
        break;
    case QUIRE_WILLNEED:
        /* Any more would only push out the range's own start. */
        if (from < to)
            prefetch_all(object, first, min_u64(pages_in(vm, to), first + vm->frames.count / 4 * UINT64_C(3)),
                         reader_hints(&reader));
        break;
    case QUIRE_DONTNEED:
        object_await_barrier(object);
        reclaim_range(object, pages_in(vm, from),
                      to >= object_size(object) ? object_pages(object) : to >> vm->frames.shift);
        break;
    default:
        return error_cause(-EINVAL, "%d is not a quire_advice", (int)advice);
    }
    mapping_advise(handle);
    return 0;
}

int quire_advise(quire_object *object, uint64_t offset, uint64_t length, enum quire_advice advice)
{
    struct call call = {.what = "take advice on"};
    uint64_t end = 0;
    int error = lock_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)(error ? call_leave(&call, error)
                       : unlock_and_leave(&call, object, advise(object, offset, end, advice)));
}

static int map(quire_object *handle, unsigned flags, const void *address)
{
    if (!address)
        return null_argument("the address");
    if (flags & ~(unsigned)QUIRE_WRITE)
        return error_cause(-EINVAL, "the only flag is QUIRE_WRITE");
    if (flags && !handle->write_generation)
        return error_cause(-EBADF, "the handle is read-only");
    if (!handle->object->window)
        return error_cause(-EINVAL, "it was opened without map_size; set that in its options");
    return mapping_begin(handle, flags != 0);
}

int quire_map(quire_object *object, unsigned flags, void **address)
{
    struct call call = {.what = "map"};
    int error = lock_handle(&call, object, ACCESS_READ);

    error = (int)(error ? call_leave(&call, error)
                        : unlock_and_leave(&call, object, map(object, flags, address)));
    if (address)
        *address = error ? NULL : object->object->window->base;
    return error;
}

int quire_unmap(quire_object *object)
{
    struct call call = {.what = "unmap"};
    int error = lock_handle(&call, object, ACCESS_ANY);

    return (int)(error ? call_leave(&call, error) : unlock_and_leave(&call, object, mapping_end(object)));
}
