/* Size, space, durability, advice and mappings. */
#include "access/demand.h"
#include "access/prefetch.h"
#include "access/reshape.h"
#include "access/space.h"
#include "api/cache.h"
#include "base/error.h"
#include "map/mapping.h"
#include "os/trap.h"
#include "reclaim/victims.h"
#include "writeback/cleaner.h"
#include "writeback/sync.h"

#include <errno.h>

/* Checks a call on a range. */
static int enter_range(struct call *call, quire_object *object, enum access access, uint64_t offset,
                       uint64_t length, uint64_t *end)
{
    int error = call_enter_handle(call, handle_of(object), access);

    return error ? error : call_range(call, handle_of(object), offset, length, end);
}

static struct object *object_of(quire_object *object)
{
    return handle_of(object)->object;
}

static int too_large(uint64_t size)
{
    return error_cause(size > INT64_MAX ? -EINVAL : -EFBIG, "that is past the limit of 4 EiB");
}

int64_t quire_size(quire_object *object)
{
    if (likely(object && handle_of(object)->generation == os_generation && !os_local.callback))
        return (int64_t)object_size(object_of(object));

    struct call call = {.what = "get the size of"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_ANY);
    return call_leave(&call, error ? error : (int64_t)object_size(object_of(object)));
}

int quire_truncate(quire_object *object, uint64_t size)
{
    struct call call = {.what = "set the size of"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_WRITE);

    if (!error)
        error = size > QUIRE_MAX_SIZE ? too_large(size) : reshape_truncate(handle_of(object), size);
    return (int)call_leave(&call, error);
}

int quire_allocate(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "allocate"};
    uint64_t end = 0;
    int error = enter_range(&call, object, ACCESS_WRITE, offset, length, &end);

    if (!error)
        error = end > QUIRE_MAX_SIZE ? too_large(end) : space_allocate(object_of(object), offset, end);
    return (int)call_leave(&call, error);
}

int quire_discard(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "discard"};
    uint64_t end = 0;
    int error = enter_range(&call, object, ACCESS_WRITE, offset, length, &end);

    return (int)call_leave(&call, error ? error : reshape_discard(handle_of(object), offset, end));
}

int quire_refresh(quire_object *object, uint64_t offset, uint64_t length)
{
    struct call call = {.what = "refresh"};
    uint64_t end = 0;
    int error = enter_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)call_leave(&call, error ? error : reshape_refresh(handle_of(object), offset, end));
}

int64_t quire_seek(quire_object *object, uint64_t offset, int hole)
{
    struct call call = {.what = hole ? "find a hole in" : "find data in"};
    uint64_t end = 0;
    int error = enter_range(&call, object, ACCESS_ANY, offset, QUIRE_TO_END, &end);

    return call_leave(&call, error ? error : space_seek(object_of(object), offset, hole != 0));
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
    return sync_run(object, first, end, level == QUIRE_SYNC_DURABLE);
}

int quire_sync(quire_object *object, uint64_t offset, uint64_t length, enum quire_sync_level level)
{
    struct call call = {.what = "sync"};
    uint64_t end = 0;
    int error = enter_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)call_leave(&call, error ? error : sync_range(object_of(object), offset, end, level));
}

struct dropping {
    struct operation operation;
    struct object *object;
    struct range left;
};

static int drop_step(struct operation *operation)
{
    struct dropping *dropping = container_of(operation, struct dropping, operation);

    return reclaim_range(operation, dropping->object, &dropping->left);
}

static void drop_range(struct object *object, uint64_t first, uint64_t end)
{
    struct dropping dropping = {.object = object, .left = {first, end}};

    operation_init(&dropping.operation, drop_step);
    operation_run(&dropping.operation);
    cleaner_request(object, first, end);
}

static int advise(struct handle *handle, uint64_t from, uint64_t to, enum quire_advice advice)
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
            prefetch_all(object, first,
                         min_u64(pages_in(vm, to), first + object_frames(object) / 4 * UINT64_C(3)),
                         reader_hints(&reader));
        break;
    case QUIRE_DONTNEED:
        drop_range(object, pages_in(vm, from),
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
    int error = enter_range(&call, object, ACCESS_ANY, offset, length, &end);

    return (int)call_leave(&call, error ? error : advise(handle_of(object), offset, end, advice));
}

static int map(struct handle *handle, unsigned flags, const void *address)
{
    if (!address)
        return null_argument("the address");
    if (flags & ~(unsigned)QUIRE_WRITE)
        return error_cause(-EINVAL, "the only flag is QUIRE_WRITE");
    if (flags && !handle->write_generation)
        return error_cause(-EBADF, "the handle is read-only");
    if (!handle->object->window)
        return error_cause(-EINVAL, "it was opened without map_size; set that in its options");
    os_mutex_lock(&cache_of(handle->vm)->open_mutex);
    int error = mapping_prepare(handle->vm);
    os_mutex_unlock(&cache_of(handle->vm)->open_mutex);
    return error ? error : mapping_begin(handle, flags != 0);
}

int quire_map(quire_object *object, unsigned flags, void **address)
{
    struct call call = {.what = "map"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_READ);

    error = (int)call_leave(&call, error ? error : map(handle_of(object), flags, address));
    if (address)
        *address = error ? NULL : object_of(object)->window->base;
    return error;
}

int quire_unmap(quire_object *object)
{
    struct call call = {.what = "unmap"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_ANY);

    return (int)call_leave(&call, error ? error : mapping_end(handle_of(object)));
}

int quire_handle_fault(const void *info, const void *context)
{
    return os_trap_offer(info, context);
}
