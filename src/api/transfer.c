/* Reads, writes, batches and pins. Each tries its hit path, then falls back on one that checks everything. */
#include "api/transfer.h"

#include "access/batch.h"
#include "access/pin.h"
#include "access/read.h"
#include "access/write.h"
#include "base/error.h"
#include "object/holes.h"

#include <errno.h>
#include <inttypes.h>

/* No sum of two such numbers overflows. */
static ALWAYS_INLINE bool is_ordinary(size_t length, uint64_t offset)
{
    return (length | offset) < QUIRE_MAX_SIZE;
}

int check_buffer(struct call *call, const struct handle *handle, size_t length, uint64_t offset)
{
    uint64_t end = 0;

    return call_range(call, handle, offset, length == QUIRE_TO_END ? length - 1 : length, &end);
}

/* `has_missed` says that the page at `done` was not there a moment ago. */
static NOINLINE ssize_t read_checked(const struct handle *handle, char *buffer, size_t length,
                                     uint64_t offset, size_t done, bool has_missed)
{
    struct call call = {.what = "read"};
    ssize_t result = call_enter_handle(&call, handle, ACCESS_READ);
    struct reading reading;

    if (!result)
        result = check_buffer(&call, handle, length, offset);
    if (!result && !buffer)
        result = null_argument("the buffer");
    if (!result) {
        read_start(&reading, handle, buffer + done, length - done, offset + done);
        reading.has_missed = has_missed;
        result = read_run(&reading, false);
    }
    return call_leave(&call, result < 0 ? result : result + (ssize_t)done);
}

/* Whatever is no hit in one page at the first guess. */
static NOINLINE ssize_t read_pages(const struct handle *handle, char *buffer, size_t length, uint64_t offset)
{
    uint32_t lane = reading_lane(handle);

    if (unlikely(!lane || !buffer || !is_ordinary(length - 1, offset)))
        return read_checked(handle, buffer, length, offset, 0, false);

    bool is_in_page = within_page(handle, length, offset);
    uint32_t id = is_in_page ? find_frame(handle, offset >> handle->shift) : NO_FRAME;
    if (id != NO_FRAME && read_hit(handle, spot_in(handle, id, length, offset), buffer))
        return (ssize_t)length;
    if (holes_peek(&handle->vm->frames, handle->object, offset, length) == length) {
        memset(buffer, 0, length);
        return (ssize_t)length;
    }

    size_t done = is_in_page && id == NO_FRAME ? 0 : read_cached(handle, lane, buffer, length, offset, 0);
    if (done == length || (done && ((offset + done) & handle->page_mask)))
        return (ssize_t)done;
    return read_checked(handle, buffer, length, offset, done, is_in_page && id == NO_FRAME);
}

/* Apart, since it needs registers saved, and the usual short read does not. */
static NOINLINE ssize_t read_guessed(const struct handle *handle, char *buffer, size_t length,
                                     uint64_t offset)
{
    if (likely(within_page(handle, length, offset)) &&
        likely(read_hit(handle, guessed_spot(handle, length, offset), buffer)))
        return (ssize_t)length;
    return read_pages(handle, buffer, length, offset);
}

/* An offset that is too large finds no page, so a hit need not test for it. */
ssize_t quire_read(quire_object *object, void *buf, size_t length, uint64_t offset)
{
    const struct handle *handle = handle_of(object);

    if (unlikely(!reading_lane(handle) || !buf))
        return read_pages(handle, buf, length, offset);
    if (unlikely(!is_usual(handle, length, offset, SHORT_COPY)))
        return read_guessed(handle, buf, length, offset);

    struct spot spot = usual_spot(handle, length, offset);
    struct page *page = &handle->pages[spot.id];
    if (likely(copy_out(handle, page, spot, buf)))
        return spot_hit(handle, page, spot, (ssize_t)length, 0);
    return read_pages(handle, buf, length, offset);
}

static uint64_t size_limit(const struct handle *handle)
{
    return handle->object->pager->is_fixed ? object_size(handle->object) : QUIRE_MAX_SIZE;
}

size_t write_room(const struct handle *handle, size_t length, uint64_t offset)
{
    return min_u64(length, size_limit(handle) - min_u64(size_limit(handle), offset));
}

int write_overflows(const struct handle *handle)
{
    if (handle->object->pager->is_fixed)
        return error_cause(-ENOSPC, "its store has a fixed size of %" PRIu64 " bytes", size_limit(handle));
    return error_cause(-EFBIG, "that is past the limit of 4 EiB");
}

static NOINLINE ssize_t write_checked(const struct handle *handle, const char *buffer, size_t length,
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

    size_t done = write_range(handle, buffer, write_room(handle, length, offset), offset, &error);
    if (done < length && !error)
        error = write_overflows(handle);
    if (done && error)
        call_report(&call, error);
    return call_leave(&call, done ? (int64_t)done : error);
}

/* Whatever is no short overwrite at the first guess. */
static NOINLINE ssize_t write_pages(const struct handle *handle, const char *buffer, size_t length,
                                    uint64_t offset)
{
    return try_write(handle, buffer, length, offset) ? (ssize_t)length
                                                     : write_checked(handle, buffer, length, offset);
}

ssize_t quire_write(quire_object *object, const void *buf, size_t length, uint64_t offset)
{
    const struct handle *handle = handle_of(object);

    if (unlikely(!may_overwrite(handle, buf) || is_near_mappings(buf, length) ||
                 !is_usual(handle, length, offset, SHORT_COPY)))
        return write_pages(handle, buf, length, offset);

    struct spot spot = usual_spot(handle, length, offset);
    struct page *page = &handle->pages[spot.id];
    if (likely(copy_over(handle, page, spot, buf)))
        return spot_hit(handle, page, spot, (ssize_t)length, WATCH_WRITE);
    return write_pages(handle, buf, length, offset);
}

/* Notes the cause if a request is refused. */
static int check_request(const struct quire_request *request, struct call *call, uint64_t *end)
{
    int error = call_enter_handle(call, handle_of(request->object), ACCESS_READ);

    call_leave(call, 0);
    if (!error && request->buf)
        return check_buffer(call, handle_of(request->object), request->length, request->offset);
    return error ? error
                 : call_range(call, handle_of(request->object), request->offset, request->length, end);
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
    struct reading reading;

    read_start(&reading, handle_of(request->object), NULL, end - request->offset, request->offset);
    ssize_t result = read_run(&reading, no_wait);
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

/* A fault on the caller's array could need a page that the batch has claimed and not yet read.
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

    trace_hurry(flags != 0);
    for (size_t start = 0; start < count; start += BATCH_GROUP) {
        struct quire_request *group = requests + start;
        size_t size = min_u64(count - start, BATCH_GROUP);
        bool is_plain = true;

        for (struct quire_request *request = group; request < group + size; request++) {
            request->result = BATCH_PENDING;
            if (unlikely(!reading_lane(handle_of(request->object)) ||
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
    trace_end_hurry(flags != 0);
    return first_error;
}

int check_pin(const struct handle *handle, uint64_t offset, uint64_t end, unsigned flags, size_t *length)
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

static NOINLINE int pin_checked(struct handle *handle, uint64_t offset, size_t length, unsigned flags,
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

/* Whatever is no post. */
static NOINLINE int pin_counted(struct handle *handle, uint64_t offset, size_t length, unsigned flags,
                                struct quire_span *span)
{
    return span && try_pin(handle, offset, length, flags, span)
               ? 0
               : pin_checked(handle, offset, length, flags, span);
}

static NOINLINE int pin_after_post(struct handle *handle, uint64_t offset, size_t length, unsigned flags,
                                   struct quire_span *span, uint32_t id)
{
    post_end(handle->vm, &handle->vm->lanes[os_local.lane].posts[id % POSTS]);
    return pin_checked(handle, offset, length, flags, span);
}

static ALWAYS_INLINE int pin_spot(struct handle *handle, struct spot spot, unsigned flags,
                                  struct quire_span *span)
{
    struct page *page = &handle->pages[spot.id];
    enum posting posting = pin_by_post(handle, spot, span);

    if (likely(posting == POSTED))
        return (int)own_lane_hit(handle, page, 0, load_relaxed(&page->index), 0);
    return posting == POST_REFUSED ? pin_counted(handle, spot.offset, spot.length, flags, span)
                                   : pin_after_post(handle, spot.offset, spot.length, flags, span, spot.id);
}

/* A pin that is not the usual one, which has no flags. */
static NOINLINE int pin_guessed(struct handle *handle, uint64_t offset, size_t length, unsigned flags,
                                struct quire_span *span)
{
    trace_hurry(flags & QUIRE_NOWAIT);
    int result = !span || !reading_lane(handle) || (flags & ~(unsigned)QUIRE_NOWAIT) ||
                         !within_page(handle, length, offset)
                     ? pin_counted(handle, offset, length, flags, span)
                     : pin_spot(handle, guessed_spot(handle, length, offset), flags, span);
    trace_end_hurry(flags & QUIRE_NOWAIT);
    return result;
}

int quire_pin(quire_object *object, uint64_t offset, size_t length, unsigned flags, struct quire_span *span)
{
    struct handle *handle = handle_of(object);

    if (unlikely(!reading_lane(handle) || !span || flags ||
                 !is_usual(handle, length, offset, 1U << USUAL_SHIFT)))
        return pin_guessed(handle, offset, length, flags, span);
    return pin_spot(handle, usual_spot(handle, length, offset), 0, span);
}

static NOINLINE void unpin_counted(struct handle *handle, uint64_t first, uint64_t pages, unsigned flags)
{
    uint32_t lane = os_local.lane;

    if (!lane || flags || pages >> 32 != 1 || !unpin_page_quickly(handle->vm, lane, (uint32_t)pages))
        unpin_range(handle, first, pages >> 32, (uint32_t)pages, flags);
    count_spans(handle, os_local.lane, UINT32_MAX);
}

void quire_unpin(struct quire_span *span)
{
    if (unlikely(!span || !span->reserved[SPAN_HANDLE]))
        return;
    struct handle *handle = (struct handle *)(uintptr_t)span->reserved[SPAN_HANDLE];
    uint64_t first = span->reserved[SPAN_FIRST];
    uint64_t pages = span->reserved[SPAN_PAGES];
    uint64_t kind = span->reserved[SPAN_KIND];

    *span = (struct quire_span){0};
    if (unlikely((uint32_t)kind != os_generation)) /* in a forked child, where the pages do not exist */
        return;
    if (unlikely(pages))
        unpin_counted(handle, first, pages, (unsigned)(kind >> 32));
    else if (unlikely(!post_try_end((_Atomic uint64_t *)(uintptr_t)first)))
        post_end(handle->vm, (_Atomic uint64_t *)(uintptr_t)first);
}
