/* Reads, writes, batches and pins. Each tries its hit path, then falls back on one that checks everything. */
#include "access/batch.h"
#include "access/pin.h"
#include "access/read.h"
#include "access/write.h"
#include "api/cache.h"
#include "base/error.h"
#include "object/holes.h"

#include <errno.h>
#include <inttypes.h>

#define PIN_FLAGS (QUIRE_WRITE | QUIRE_NOWAIT | QUIRE_HOLD | QUIRE_OVERWRITE)

/* No sum of two such numbers overflows. */
static ALWAYS_INLINE bool is_ordinary(size_t length, uint64_t offset)
{
    return (length | offset) < QUIRE_MAX_SIZE;
}

/* This thread's lane if it may read through the handle with no further check; otherwise 0. */
static ALWAYS_INLINE uint32_t reading_lane(const quire_object *handle)
{
    return likely(handle && handle->read_generation == os_generation) ? os_local.fast_lane : 0;
}

/* A buffer has a size, so its length cannot be QUIRE_TO_END. */
static int check_buffer(struct call *call, const quire_object *handle, size_t length, uint64_t offset)
{
    uint64_t end = 0;

    return call_range(call, handle, offset, length == QUIRE_TO_END ? length - 1 : length, &end);
}

static NOINLINE ssize_t read_checked(const quire_object *handle, char *buffer, size_t length, uint64_t offset,
                                     size_t done)
{
    struct call call = {.what = "read"};
    ssize_t result = call_enter_handle(&call, handle, ACCESS_READ);

    if (!result)
        result = check_buffer(&call, handle, length, offset);
    if (!result && !buffer)
        result = null_argument("the buffer");
    if (!result)
        result = read_range(handle, buffer + done, length - done, offset + done, 0, false);
    return call_leave(&call, result < 0 ? result : result + (ssize_t)done);
}

static NOINLINE ssize_t read_pages(const quire_object *handle, uint32_t lane, char *buffer, size_t length,
                                   uint64_t offset)
{
    size_t done = length ? read_cached(handle, lane, buffer, length, offset, 0) : 0;

    if (done == length || (done && (offset + done) % handle->vm->frames.page_size))
        return (ssize_t)done;
    return read_checked(handle, buffer, length, offset, done);
}

ssize_t quire_read(quire_object *object, void *buf, size_t length, uint64_t offset)
{
    uint32_t lane = reading_lane(object);

    if (unlikely(!lane || !buf || !is_ordinary(length, offset)))
        return read_checked(object, buf, length, offset, 0);
    if (likely(within_page(object->vm, length, offset)) &&
        likely(read_hit(object, lane, buf, length, offset)))
        return (ssize_t)length;
    if (length && holes_peek(&object->vm->frames, object->object, offset, length) == length) {
        memset(buf, 0, length);
        return (ssize_t)length;
    }
    return read_pages(object, lane, buf, length, offset);
}

static NOINLINE ssize_t write_checked(const quire_object *handle, const char *buffer, size_t length,
                                      uint64_t offset)
{
    struct call call = {.what = "write"};
    int error = call_enter_handle(&call, handle, ACCESS_WRITE);

    if (!error)
        error = check_buffer(&call, handle, length, offset);
    if (!error && !buffer)
        error = null_argument("the buffer");
    if (error)
        return call_leave(&call, error);

    bool is_fixed = handle->object->pager->is_fixed;
    uint64_t limit = is_fixed ? object_size(handle->object) : QUIRE_MAX_SIZE;
    size_t done =
        write_range(handle, buffer, min_u64(length, limit - min_u64(limit, offset)), offset, &error);
    if (done < length && !error)
        error = is_fixed ? error_cause(-ENOSPC, "its store has a fixed size of %" PRIu64 " bytes", limit)
                         : error_cause(-EFBIG, "that is past the limit of 4 EiB");
    if (done && error)
        call_report(&call, error);
    return call_leave(&call, done ? (int64_t)done : error);
}

ssize_t quire_write(quire_object *object, const void *buf, size_t length, uint64_t offset)
{
    uint32_t lane = os_local.fast_lane;

    /* A whole anonymous page has to be tested for zeros first. */
    if (likely(lane && object && buf && object->write_generation == os_generation &&
               is_ordinary(length, offset)) &&
        within_page(object->vm, length, offset) && !may_fault(buf, length) &&
        (length < object->vm->frames.page_size || !object->object->is_anonymous) &&
        write_hit(object, lane, buf, length, offset))
        return (ssize_t)length;
    return write_checked(object, buf, length, offset);
}

/* Notes the cause if a request is refused. */
static int check_request(const struct quire_request *request, struct call *call, uint64_t *end)
{
    int error = call_enter_handle(call, request->object, ACCESS_READ);

    call_leave(call, 0);
    if (!error && request->buf)
        return check_buffer(call, request->object, request->length, request->offset);
    return error ? error : call_range(call, request->object, request->offset, request->length, end);
}

/* The result of a request that the quick checks did not pass, or BATCH_PENDING. */
static NOINLINE ssize_t admit_request(const struct quire_request *request, bool no_wait)
{
    struct call call = {0};
    uint64_t end = 0;
    int error = check_request(request, &call, &end);

    if (error || request->length == 0)
        return error;
    if (request->length != QUIRE_TO_END)
        return BATCH_PENDING;
    int cancel_state = os_cancel_defer();
    ssize_t result = read_range(request->object, NULL, end - request->offset, request->offset, 0, no_wait);
    os_cancel_restore(cancel_state);
    return result;
}

/* Reports the first failure among requests that all have their results. */
static int report_first_failure(const struct quire_request *requests, size_t count)
{
    for (const struct quire_request *request = requests; request < requests + count; request++) {
        struct call call = {.what = "read"};
        uint64_t end = 0;

        /* The check finds the request's name and range, and the cause if it was refused. */
        if (request->result < 0) {
            check_request(request, &call, &end);
            return call_report(&call, (int)request->result);
        }
    }
    return 0;
}

/* The misses are gathered under the cache's lock, where a fault on the caller's array would never be served.
 */
static NOINLINE void serve_misses(struct quire_request *group, size_t size, bool no_wait)
{
    struct quire_request copies[BATCH_GROUP];
    int cancel_state = os_cancel_defer();

    memcpy(copies, group, size * sizeof *group);
    batch_serve_misses(copies, size, no_wait);
    for (size_t i = 0; i < size; i++)
        group[i].result = copies[i].result;
    os_cancel_restore(cancel_state);
}

int quire_read_batch(struct quire_request *requests, size_t count, unsigned flags)
{
    struct call call = {.what = "read a batch"};
    uint32_t lane = os_lane();
    int first_error = 0;

    if (!requests && count)
        return call_report(&call, null_argument("the array of requests"));
    if (flags & ~(unsigned)QUIRE_NOWAIT)
        return call_report(&call, error_cause(-EINVAL, "the only flag is QUIRE_NOWAIT"));
    if (count > QUIRE_MAX_BATCH)
        return call_report(
            &call, error_cause(-EINVAL, "%zu requests is past the limit of %d", count, QUIRE_MAX_BATCH));

    for (size_t start = 0; start < count; start += BATCH_GROUP) {
        struct quire_request *group = requests + start;
        size_t size = min_u64(count - start, BATCH_GROUP);
        bool is_plain = true;

        for (struct quire_request *request = group; request < group + size; request++) {
            request->result = BATCH_PENDING;
            if (unlikely(!reading_lane(request->object) ||
                         !is_ordinary(request->length - 1, request->offset))) {
                request->result = admit_request(request, flags != 0);
                is_plain = false;
            }
        }
        if (!batch_serve_hits(group, size, lane)) {
            serve_misses(group, size, flags != 0);
            is_plain = false;
        }
        if (!is_plain && !first_error)
            first_error = report_first_failure(group, size);
    }
    return first_error;
}

/* Stores how much of the range the span will cover. */
static int check_pin(const quire_object *handle, uint64_t offset, uint64_t end, unsigned flags,
                     size_t *length)
{
    const struct object *object = handle->object;
    uint64_t page_end = round_down(offset, handle->vm->frames.page_size) + handle->vm->frames.page_size;

    if (flags & ~(unsigned)PIN_FLAGS)
        return error_cause(-EINVAL,
                           "the flags may be QUIRE_WRITE, QUIRE_NOWAIT, QUIRE_HOLD and QUIRE_OVERWRITE");
    if (flags & (QUIRE_HOLD | QUIRE_OVERWRITE) && !(flags & QUIRE_WRITE))
        return error_cause(-EINVAL, "QUIRE_HOLD and QUIRE_OVERWRITE need QUIRE_WRITE");
    if (end > object_size(object))
        return error_cause(-ERANGE, "it ends at %" PRIu64 " bytes; grow it first", object_size(object));
    if (object->window && end > page_end && !object_in_window(object, (end - 1) >> handle->vm->frames.shift))
        return error_cause(-ERANGE, "that is past its map_size of %" PRIu64 " bytes",
                           object->window->map_size);
    *length = (object->window ? end : min_u64(end, page_end)) - offset;
    return 0;
}

static NOINLINE int pin_checked(quire_object *handle, uint64_t offset, size_t length, unsigned flags,
                                struct quire_span *span)
{
    struct call call = {.what = "pin"};
    int error = call_enter_handle(&call, handle, flags & QUIRE_WRITE ? ACCESS_WRITE : ACCESS_READ);
    uint64_t end = 0;

    if (!span)
        return (int)call_leave(&call, error ? error : null_argument("the span"));
    *span = (struct quire_span){0};
    if (!error)
        error = call_range(&call, handle, offset, length, &end);
    if (!error)
        error = check_pin(handle, offset, end, flags, &length);
    if (!error && length)
        error = pin_range(handle, offset, length, flags, span);
    return (int)call_leave(&call, error);
}

int quire_pin(quire_object *object, uint64_t offset, size_t length, unsigned flags, struct quire_span *span)
{
    uint32_t lane = reading_lane(object);

    if (unlikely(!lane || !span || (flags & ~(unsigned)QUIRE_NOWAIT) || !is_ordinary(length, offset) ||
                 !within_page(object->vm, length, offset)))
        return pin_checked(object, offset, length, flags, span);

    const struct frames *frames = &object->vm->frames;
    uint64_t index = offset >> frames->shift;
    uint32_t id = object_frame(frames, object->object, index);
    if (unlikely(id == NO_FRAME))
        return pin_checked(object, offset, length, flags, span);

    /* The caller's first load then overlaps the atomic operation, which would otherwise hold it back. */
    __builtin_prefetch(page_data(object->object, index, id) + (offset & (frames->page_size - 1)));
    if (unlikely(pin_page(object->object, lane, index, id) != PIN_TAKEN))
        return pin_checked(object, offset, length, flags, span);
    if (unlikely(offset + length > object_size(object->object))) {
        unpin_range(object, index, 1, 0);
        return pin_checked(object, offset, length, flags, span);
    }
    handle_hit(object, lane, id);
    span_set(span, object, lane, offset, length, id, 0);
    return 0;
}

void quire_unpin(struct quire_span *span)
{
    if (unlikely(!span || !span->reserved[SPAN_HANDLE]))
        return;
    quire_object *handle =
        (quire_object *)(uintptr_t)span->reserved[SPAN_HANDLE]; /* NOLINT(performance-no-int-to-ptr) */
    uint64_t first = span->reserved[SPAN_FIRST];
    uint64_t pages = span->reserved[SPAN_PAGES];
    uint64_t kind = span->reserved[SPAN_KIND];
    uint32_t lane = os_local.lane;

    *span = (struct quire_span){0};
    if (unlikely((uint32_t)kind != os_generation)) /* in a forked child, where the pages do not exist */
        return;
    if (unlikely(!lane || kind >> 32 || pages >> 32 != 1 || !unpin_page(handle->vm, lane, (uint32_t)pages))) {
        unpin_range(handle, first, pages >> 32, (unsigned)(kind >> 32));
        lane = os_local.lane;
    }
    count_spans(handle, lane, UINT32_MAX);
}
