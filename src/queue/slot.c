#include "queue/slot.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>

static struct slot *slot_of(struct operation *operation)
{
    return container_of(operation, struct slot, operation);
}

static struct operation *inner(struct slot *slot)
{
    switch (slot->order.op) {
    case QUIRE_OP_READ:
        return &slot->reading.demand.operation;
    case QUIRE_OP_WRITE:
        return &slot->writing.demand.operation;
    case QUIRE_OP_PIN:
        return &slot->pinning.demand.operation;
    default:
        return &slot->syncing.operation;
    }
}

static int work(struct operation *operation);

static int pass_on(struct slot *slot, int result)
{
    const struct operation *asker = inner(slot);

    if (result == STEP_WAIT)
        return step_wait_until(&slot->operation, asker->event, asker->deadline, asker->what);
    return result == STEP_WORK ? step_work(&slot->operation, work) : result;
}

static int work(struct operation *operation)
{
    struct slot *slot = slot_of(operation);

    return pass_on(slot, inner(slot)->work(inner(slot)));
}

static int finish_flight(struct operation *operation)
{
    return flight_finish(slot_of(operation)->flight);
}

static bool is_stranded(const struct slot *slot)
{
    return slot->flight && slot->flight->is_stranded;
}

bool slot_stops_at_once(const struct slot *slot)
{
    return !is_stranded(slot) &&
           (slot->order.op != QUIRE_OP_WRITE || (!slot->writing.done && !slot->writing.has_barrier));
}

/* Makes it a write of what it has written, which may still have the object's growth to see to. */
static void cut_short(struct writing *writing)
{
    size_t done = writing->done;
    uint64_t old_size = writing->old_size;

    if (writing->has_barrier || done == writing->length)
        return;
    write_end(writing);
    write_start(writing, writing->handle, writing->buffer, done, writing->offset);
    writing->done = done;
    writing->old_size = old_size;
}

static int step(struct operation *operation)
{
    struct slot *slot = slot_of(operation);

    error_forget();
    if (is_stranded(slot))
        return step_work(operation, finish_flight);
    if (slot->is_cancelled) {
        if (slot_stops_at_once(slot))
            return -ECANCELED;
        cut_short(&slot->writing);
    }
    inner(slot)->may_block = operation->may_block;
    return pass_on(slot, inner(slot)->step(inner(slot)));
}

static void start_sync(struct slot *slot)
{
    const struct order *order = &slot->order;
    uint64_t first = order->offset >> order->handle->shift;

    sync_start(&slot->syncing, order->handle->object, first,
               order->length ? pages_in(order->handle->vm, order->offset + order->length) : first,
               order->flags == QUIRE_SYNC_DURABLE);
}

void slot_start(struct slot *slot, char *buffer)
{
    const struct order *order = &slot->order;

    if (order->op == QUIRE_OP_READ)
        read_start(&slot->reading, order->handle, buffer, slot->piece, order->offset + slot->done);
    else if (order->op == QUIRE_OP_WRITE)
        write_start(&slot->writing, order->handle, buffer, slot->piece, order->offset + slot->done);
    else if (order->op == QUIRE_OP_PIN)
        pin_start(&slot->pinning, order->handle, order->offset, order->length, order->flags);
    else
        start_sync(slot);
    operation_init(&slot->operation, step);
    slot->launches = 0;
    slot->state = SLOT_IN_PIECE;
}

void slot_fail(struct slot *slot, int error)
{
    slot->error = error;
    (void)snprintf(slot->cause, sizeof slot->cause, "%s", error_cause_text(error));
    slot->state = SLOT_AFTER_PIECE;
}

void slot_end(struct slot *slot, int result)
{
    struct quire_span span = {0};

    if (slot->order.op == QUIRE_OP_READ) {
        slot->piece = slot->reading.done;
    } else if (slot->order.op == QUIRE_OP_WRITE) {
        write_end(&slot->writing);
        result = !result && slot->writing.done < slot->piece ? -ECANCELED : result;
        slot->piece = slot->writing.done;
    } else if (slot->order.op == QUIRE_OP_PIN) {
        pin_end(&slot->pinning, result, &span);
    } else {
        sync_end(&slot->syncing);
    }
    slot->span = span;
    slot->state = SLOT_AFTER_PIECE;
    if (result)
        slot_fail(slot, result);
}

struct demand *slot_demand(struct slot *slot)
{
    switch (slot->order.op) {
    case QUIRE_OP_READ:
        return &slot->reading.demand;
    case QUIRE_OP_WRITE:
        return slot->writing.has_barrier ? NULL : &slot->writing.demand;
    case QUIRE_OP_PIN:
        return slot->pinning.has_blanks ? NULL : &slot->pinning.demand;
    default:
        return NULL;
    }
}
