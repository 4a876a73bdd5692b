/* The calls on a queue: what is submitted is checked here, and what has finished gets its result. */
#include "queue/queue.h"

#include "api/transfer.h"
#include "base/error.h"
#include "reclaim/reclaim.h"
#include "writeback/cleaner.h"

#include <errno.h>

/* A reap stops early rather than cut a message short. */
#define MESSAGES_SIZE (4 * ERROR_MESSAGE_SIZE)

/* What an operation's `reserved` words hold: while it is pending, its slot's number plus one. */
enum { OPERATION_SLOT };

/* From a check: the operation has steps to take. */
enum { NEEDS_SLOT = 1 };

struct quire_queue {
    uint32_t generation; /* os_generation at its creation */
    uint32_t messages_used;
    struct queue queue;
    char messages[MESSAGES_SIZE]; /* of the operations that the latest call has ended */
};

static int enter_queue(struct call *call, quire_queue *queue)
{
    if (!queue)
        return null_argument("the queue");
    if (queue->generation != os_generation)
        return error_cause(-ECHILD, "the queue belongs to the parent process; create a new one after fork()");

    int error = call_enter(call, cache_of(queue->queue.vm));
    if (!error)
        queue->messages_used = 0;
    return error;
}

/* ---- Making and ending one ---- */

static int create(quire_cache *cache, unsigned depth, quire_queue **out)
{
    int error = 0;

    if (depth < 1 || depth > QUIRE_MAX_DEPTH)
        return error_cause(-EINVAL, "a depth of %u is not between 1 and %d", depth, QUIRE_MAX_DEPTH);
    cache->queues++;
    cache->handles_made++;

    quire_queue *queue = reclaim_allocate(&cache->vm, sizeof *queue, &error);
    if (queue) {
        queue->generation = os_generation;
        error = queue_open(&queue->queue, &cache->daemon, depth);
    }
    if (queue && error)
        vm_free(&cache->vm, queue, sizeof *queue);
    if (error)
        cache->queues--;
    else
        *out = queue;
    return error;
}

int quire_queue_create(quire_cache *cache, unsigned depth, quire_queue **out)
{
    struct call call = {.what = "create a queue"};
    int error = call_enter(&call, cache);

    if (!out)
        return (int)call_leave(&call, error ? error : null_argument("out"));
    *out = NULL;
    return (int)call_leave(&call, error ? error : create(cache, depth, out));
}

int quire_queue_destroy(quire_queue *queue)
{
    struct call call = {.what = "destroy the queue"};
    int error = enter_queue(&call, queue);

    if (!error && queue->queue.pending)
        error =
            error_cause(-EBUSY, "%u of its operations are pending; reap them first", queue->queue.pending);
    if (!error) {
        struct vm *vm = queue->queue.vm;

        queue_close(&queue->queue);
        vm_free(vm, queue, sizeof *queue);
        cache_of(vm)->queues--;
    }
    return (int)call_leave(&call, error);
}

static int lost_descriptor(void)
{
    return error_cause(-EBADF, "the program has closed the queue's descriptor");
}

int quire_queue_fd(quire_queue *queue)
{
    struct call call = {.what = "get the queue's descriptor"};
    int error = enter_queue(&call, queue);

    if (error)
        return (int)call_leave(&call, error);
    int fd = queue_descriptor(&queue->queue);
    return (int)call_leave(&call, fd < 0 ? lost_descriptor() : fd);
}

/* ---- Results ---- */

static const char *verb_of(enum quire_op op)
{
    static const char *const verbs[] = {"read", "write", "pin", "sync"};

    return verbs[op];
}

static bool has_room_for_message(const quire_queue *queue)
{
    return queue->messages_used + ERROR_MESSAGE_SIZE <= MESSAGES_SIZE;
}

/* A copy of this thread's message. */
static const char *keep_message(quire_queue *queue)
{
    char *copy = queue->messages + queue->messages_used;

    copy_text(copy, ERROR_MESSAGE_SIZE, error_message());
    queue->messages_used += (uint32_t)strlen(copy) + 1;
    return copy;
}

/* Notes the cause too. */
static int error_of(const struct slot *slot)
{
    if (slot->error)
        return error_cause(slot->error, "%s", slot->cause);
    return slot->order.op == QUIRE_OP_WRITE && slot->done < slot->submitted->length
               ? write_overflows(slot->order.handle)
               : 0;
}

/* Gives a finished slot's operation back to the caller. */
static void deliver(quire_queue *queue, struct slot *slot)
{
    struct quire_operation *operation = slot->submitted;
    const struct order *order = &slot->order;
    int error = error_of(slot);

    operation->result = order->op == QUIRE_OP_READ || order->op == QUIRE_OP_WRITE ? (ssize_t)slot->done : 0;
    operation->error = NULL;
    operation->reserved[OPERATION_SLOT] = 0;
    if (error) {
        struct call call = {.what = verb_of(order->op),
                            .name = order->handle->object->name,
                            .has_range = true,
                            .offset = order->offset,
                            .length = operation->length};

        call_report(&call, error);
        operation->error = keep_message(queue);
        if (order->op != QUIRE_OP_WRITE || !slot->done)
            operation->result = error;
    } else if (order->op == QUIRE_OP_PIN) {
        operation->span = slot->span;
    }
    queue_release(&queue->queue, slot);
}

/* ---- Submitting. Each check gives NEEDS_SLOT, or else the operation's result ---- */

static int check_read(struct call *call, struct order *order)
{
    uint64_t end = order->offset + order->length;
    int error = order->buffer ? check_buffer(call, order->handle, order->length, order->offset)
                              : call_range(call, order->handle, order->offset, order->length, &end);

    order->length = end - order->offset;
    return error ? error : order->length != 0;
}

static int check_write(struct call *call, struct order *order)
{
    int error = check_buffer(call, order->handle, order->length, order->offset);

    if (!error && !order->buffer)
        error = null_argument("the buffer");
    if (error || !order->length)
        return error;
    order->length = write_room(order->handle, order->length, order->offset);
    return order->length ? NEEDS_SLOT : write_overflows(order->handle);
}

static int check_queued_pin(struct call *call, struct order *order, struct quire_span *span)
{
    uint64_t end = 0;
    int error = call_range(call, order->handle, order->offset, order->length, &end);

    if (!error)
        error = check_pin(order->handle, order->offset, end, order->flags, &order->length);
    if (error || !order->length)
        return error;
    return order->flags & QUIRE_NOWAIT
               ? pin_range(order->handle, order->offset, order->length, order->flags, span)
               : NEEDS_SLOT;
}

static int check_sync(struct call *call, struct order *order)
{
    struct object *object = order->handle->object;
    uint64_t end = 0;
    int error = call_range(call, order->handle, order->offset, order->length, &end);

    if (!error && order->flags > QUIRE_SYNC_DURABLE)
        error = error_cause(-EINVAL, "%u is not a quire_sync_level", order->flags);
    if (error || object->is_anonymous)
        return error;
    order->length = end - order->offset;
    if (order->flags == QUIRE_SYNC_START && order->length)
        cleaner_request(object, order->offset >> order->handle->shift, pages_in(object->vm, end));
    return order->flags != QUIRE_SYNC_START;
}

static enum access access_of(const struct order *order)
{
    if (order->op == QUIRE_OP_SYNC)
        return ACCESS_ANY;
    return order->op == QUIRE_OP_WRITE || (order->flags & QUIRE_WRITE) ? ACCESS_WRITE : ACCESS_READ;
}

static int check_order(struct call *call, struct order *order, struct quire_span *span)
{
    call->what = verb_of(order->op);

    int error = call_use_handle(call, order->handle, access_of(order));
    if (error)
        return error;
    if (order->op == QUIRE_OP_READ)
        return check_read(call, order);
    if (order->op == QUIRE_OP_WRITE)
        return check_write(call, order);
    return order->op == QUIRE_OP_PIN ? check_queued_pin(call, order, span) : check_sync(call, order);
}

static int check_form(const quire_queue *queue, const struct quire_operation *operation)
{
    if (!operation || !operation->object)
        return null_argument(operation ? "its object" : "the operation");
    if (operation->reserved[OPERATION_SLOT])
        return error_cause(-EINVAL, "it is pending already, or was not zeroed");
    if (operation->op > QUIRE_OP_SYNC)
        return error_cause(-EINVAL, "%u is not a quire_op", operation->op);
    if (operation->flags && operation->op <= QUIRE_OP_WRITE)
        return error_cause(-EINVAL, "a read or a write takes no flags");
    if (handle_of(operation->object)->vm != queue->queue.vm)
        return error_cause(-EINVAL, "its object belongs to another cache");
    if (handle_of(operation->object)->generation != os_generation)
        return error_cause(-ECHILD, "its object belongs to the parent process");
    return 0;
}

static int submit(struct call *call, quire_queue *queue, struct quire_operation *operation)
{
    struct order order = {(enum quire_op)operation->op,
                          operation->flags,
                          handle_of(operation->object),
                          operation->op <= QUIRE_OP_WRITE ? operation->buf : NULL,
                          operation->length,
                          operation->offset};
    struct slot *slot = NULL;

    if (queue->queue.pending == queue->queue.depth)
        return error_cause(-EAGAIN, "the queue is full, at %u operations; reap some", queue->queue.depth);
    if (order.op == QUIRE_OP_PIN)
        operation->span = (struct quire_span){0};

    int result = check_order(call, &order, &operation->span);
    if (result == -EINVAL)
        return result;
    if (result != NEEDS_SLOT) {
        operation->result = result < 0 ? call_report(call, result) : 0;
        operation->error = result < 0 ? keep_message(queue) : NULL;
        return 1;
    }
    if (!queue_submit(&queue->queue, &order, operation, &slot)) {
        operation->reserved[OPERATION_SLOT] = (uint64_t)(slot - queue->queue.slots) + 1;
        return 0;
    }
    deliver(queue, slot);
    return 1;
}

static NOINLINE int submit_checked(quire_queue *queue, struct quire_operation *operation)
{
    struct call call = {.what = "submit an operation"};
    int error = enter_queue(&call, queue);

    if (!error)
        error = check_form(queue, operation);
    return (int)call_leave(&call, error ? error : submit(&call, queue, operation));
}

/* The blocking calls' hits within one page. */
static ALWAYS_INLINE bool hit(struct handle *handle, struct quire_operation *operation)
{
    uint32_t flags = operation->flags;

    if (likely(operation->op == QUIRE_OP_READ))
        return !flags && try_read(handle, operation->buf, operation->length, operation->offset);
    if (operation->op == QUIRE_OP_WRITE)
        return !flags && try_write(handle, operation->buf, operation->length, operation->offset);
    return operation->op == QUIRE_OP_PIN &&
           try_pin(handle, operation->offset, operation->length, flags, &operation->span);
}

static ALWAYS_INLINE int hit_or_submit(quire_queue *queue, struct quire_operation *operation)
{
    struct handle *handle = operation ? handle_of(operation->object) : NULL;

    if (unlikely(!queue || !handle || queue->generation != os_generation || handle->vm != queue->queue.vm ||
                 operation->reserved[OPERATION_SLOT] || !hit(handle, operation)))
        return submit_checked(queue, operation);
    operation->result = operation->op == QUIRE_OP_PIN ? 0 : (ssize_t)operation->length;
    operation->error = NULL;
    return 1;
}

int quire_submit(quire_queue *queue, struct quire_operation *operation)
{
    trace_hurry(true);
    int result = hit_or_submit(queue, operation);
    trace_end_hurry(true);
    return result;
}

/* ---- Reaping and cancelling ---- */

static int take_finished(quire_queue *queue, struct quire_operation **done, unsigned most)
{
    unsigned count = 0;

    for (struct slot *slot = NULL;
         count < most && has_room_for_message(queue) && (slot = queue_first_finished(&queue->queue));) {
        done[count++] = slot->submitted;
        deliver(queue, slot);
    }
    return (int)count;
}

static int reap(quire_queue *queue, struct quire_operation **done, unsigned most, int timeout_ms)
{
    /* With nothing pending, nothing could end an endless wait. */
    bool waits = most && (timeout_ms > 0 || (timeout_ms < 0 && queue->queue.pending));
    uint64_t deadline = timeout_ms > 0 ? os_now() + (uint64_t)timeout_ms * MILLISECOND : NEVER;
    int error = 0;

    queue_advance(&queue->queue);
    while (waits && !error && !queue_first_finished(&queue->queue) &&
           (deadline == NEVER || os_now() < deadline)) {
        error = queue_await(&queue->queue, deadline);
        queue_advance(&queue->queue);
    }

    int count = take_finished(queue, done, most);
    queue_end_reap(&queue->queue);
    if (count || !error)
        return count;
    return error == -EBADF ? lost_descriptor() : error;
}

int quire_reap(quire_queue *queue, struct quire_operation **done, unsigned most, int timeout_ms)
{
    struct call call = {.what = "reap"};
    int error = enter_queue(&call, queue);

    if (!error && !done && most)
        error = null_argument("the array for what is done");
    trace_hurry(true);
    int result = error ? error : reap(queue, done, most, timeout_ms);
    trace_end_hurry(true);
    return (int)call_leave(&call, result);
}

static int cancel(struct queue *queue, const struct quire_operation *operation)
{
    uint64_t number = operation->reserved[OPERATION_SLOT] - 1;

    if (number >= queue->depth || queue->slots[number].submitted != operation)
        return error_cause(-ENOENT, "it is not pending in this queue");
    queue_cancel(queue, &queue->slots[number]);
    return 0;
}

int quire_cancel(quire_queue *queue, struct quire_operation *operation)
{
    struct call call = {.what = "cancel an operation"};
    int error = enter_queue(&call, queue);

    if (error || !operation)
        return (int)call_leave(&call, error ? error : null_argument("the operation"));
    return (int)call_leave(&call, cancel(&queue->queue, operation));
}
