/* What every public call does first and last. */
#include "api/cache.h"
#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

bool copy_text(char *copy, size_t size, const char *given)
{
    size_t length = strnlen(given, size);
    size_t kept = min_u64(length, size - 1);

    memcpy(copy, given, kept);
    copy[kept] = '\0';
    return kept == length;
}

int call_enter(struct call *call, const quire_cache *cache)
{
    error_forget();
    if (!cache)
        return null_argument("the cache");
    if (cache->generation != os_generation)
        return error_cause(-ECHILD, "its cache belongs to the parent process; create a new one after fork()");
    if (os_in_callback(&cache->vm))
        return error_cause(-EDEADLK, "a callback or pager may not use the cache that called it");
    call->cancel_state = os_cancel_defer();
    call->is_entered = true;
    return 0;
}

int call_use_handle(struct call *call, const struct handle *handle, enum access access)
{
    call->name = handle->object->name;
    if (handle->generation != os_generation)
        return error_cause(-ECHILD, "a pager stays with the parent process; open it anew after fork()");
    if (access == ACCESS_WRITE && handle->object->is_snapshot)
        return error_cause(-EBADF, "a forked child has its parent's files read-only");
    if (access == ACCESS_READ && !handle->read_generation)
        return error_cause(-EBADF, "the handle is write-only; open it with O_RDWR");
    if (access == ACCESS_WRITE && !handle->write_generation)
        return error_cause(-EBADF, "the handle is read-only");
    return 0;
}

int call_enter_handle(struct call *call, const struct handle *handle, enum access access)
{
    if (!handle)
        return null_argument("the object");
    call->name = handle->object->name;

    int error = call_enter(call, cache_of(handle->vm));
    return error ? error : call_use_handle(call, handle, access);
}

int call_range(struct call *call, const struct handle *handle, uint64_t offset, uint64_t length,
               uint64_t *end)
{
    call->has_range = true;
    call->offset = offset;
    call->length = length;
    if (length == QUIRE_TO_END)
        length = object_size(handle->object) - min_u64(offset, object_size(handle->object));
    if (offset > INT64_MAX || length > INT64_MAX - offset)
        return error_cause(-EINVAL, "the range overflows");
    *end = offset + length;
    return 0;
}

int call_report(const struct call *call, int error)
{
    if (!call->name)
        return error_report(error, "cannot %s", call->what);
    if (!call->has_range || (call->offset == 0 && call->length == QUIRE_TO_END))
        return error_report(error, "cannot %s %.500s", call->what, call->name);
    if (call->length == QUIRE_TO_END)
        return error_report(error, "cannot %s %.500s from offset %" PRIu64, call->what, call->name,
                            call->offset);
    return error_report(error, "cannot %s %" PRIu64 " bytes at offset %" PRIu64 " of %.500s", call->what,
                        call->length, call->offset, call->name);
}

int64_t call_leave(const struct call *call, int64_t result)
{
    if (result < 0)
        call_report(call, (int)result);
    if (call->is_entered)
        os_cancel_restore(call->cancel_state);
    return result;
}
