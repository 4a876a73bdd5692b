#include "writeback/sync.h"

#include "base/error.h"
#include "object/section.h"

#include <errno.h>

#define HOLD_PATIENCE SECOND

/* A new hold gives way to a sync for no longer than this, since the sync's look may include slow writes. */
#define YIELD_PATIENCE (100 * MILLISECOND)

static struct syncing *syncing_of(struct operation *operation)
{
    return container_of(operation, struct syncing, operation);
}

int sync_resize(struct object *object, uint64_t size)
{
    ASSERT(object_is_barred(object));
    int error = object->pager->ops->resize(object->pager, size);

    lock_acquire(&object->lock);
    object->writes.changes++;
    if (!error) {
        object->store_size = size;
        object->writes.overhangs = false;
    }
    lock_release(&object->lock);
    vm_count(object->vm, COUNTER(io_errors), error != 0);
    return error;
}

/* Callers share a flush. It begins and ends within this work, so nobody depends on a later step. */
static int flush(struct operation *operation)
{
    struct object *object = syncing_of(operation)->object;
    struct object_writes *writes = &object->writes;
    bool lost = false;

    lock_acquire(&object->lock);
    uint64_t covered = writes->changes;
    bool is_due =
        !writes->is_flushing && !writes->flush_error && writes->flushed < syncing_of(operation)->changes;
    writes->is_flushing |= is_due;
    lock_release(&object->lock);
    if (!is_due)
        return STEP_AGAIN;

    int error = object->pager->ops->flush(object->pager, &lost);

    vm_count(object->vm, error ? COUNTER(io_errors) : COUNTER(backing_flushes), 1);
    lock_acquire(&object->lock);
    writes->is_flushing = false;
    if (!error)
        writes->flushed = covered;
    else if (lost)
        writes->flush_error = error;
    lock_release(&object->lock);
    event_signal(object_event(object));
    return error && !lost ? error : STEP_AGAIN;
}

static int flush_step(struct operation *operation)
{
    struct object *object = syncing_of(operation)->object;
    struct object_writes *writes = &object->writes;

    lock_acquire(&object->lock);
    int error = writes->flush_error;
    bool is_covered = writes->flushed >= syncing_of(operation)->changes;
    bool is_flushing = writes->is_flushing;
    lock_release(&object->lock);
    if (error)
        return error_cause(
            error, "a flush failed (%s), so earlier writes may be lost; close the object and recover it",
            error_text(error));
    if (is_covered)
        return STEP_DONE;
    return is_flushing ? step_wait(operation, object_event(object), "a flush") : step_work(operation, flush);
}

static void stop_barring(struct syncing *syncing)
{
    if (syncing->has_barrier)
        object_lower_barrier(syncing->object);
    syncing->has_barrier = false;
}

static int lengthen(struct operation *operation)
{
    struct object *object = syncing_of(operation)->object;
    int error = object->store_size < object_size(object) ? sync_resize(object, object_size(object)) : 0;

    stop_barring(syncing_of(operation));
    return step_again_unless(error);
}

/* The barrier keeps a write past the new end from being cut off. */
static int size_step(struct operation *operation)
{
    struct syncing *syncing = syncing_of(operation);
    struct object *object = syncing->object;

    if (object->store_size < min_u64(syncing->size, object_size(object))) {
        int result = object_bar_step(operation, object, &syncing->has_barrier);

        return result == STEP_DONE ? step_work(operation, lengthen) : result;
    }
    stop_barring(syncing);
    syncing->changes = object->writes.changes;
    operation->step = flush_step;
    return syncing->is_durable ? STEP_AGAIN : STEP_DONE;
}

static void wait_for_hold(struct syncing *syncing, bool waits)
{
    struct object_writes *writes = &syncing->object->writes;

    if (!syncing->waits_for_hold && !waits)
        return;
    writes->hold_waiters += (uint32_t)waits - syncing->waits_for_hold;
    syncing->waits_for_hold = waits;
    writes->hold_looks++;
    if (writes->hold_yielders)
        event_signal(object_event(syncing->object));
}

/* A page that somebody else is writing counts only once that write has succeeded, so it is met again. */
static int end_sweep(struct syncing *syncing)
{
    struct sweep *sweep = &syncing->sweep;
    bool met_hold = sweep->met_hold;

    wait_for_hold(syncing, met_hold);
    if (sweep->first_skipped == NO_PAGE) {
        syncing->operation.step = size_step;
        return STEP_AGAIN;
    }
    *sweep = sweep_over(sweep->first_skipped, sweep->end, MARK_DIRTY, sweep->before);
    if (!met_hold)
        syncing->give_up = NEVER;
    else if (syncing->give_up == NEVER)
        syncing->give_up = os_now() + HOLD_PATIENCE;
    else if (os_now() >= syncing->give_up)
        return error_cause(-EBUSY,
                           "a page has been pinned with QUIRE_HOLD for a second; unpin it, and sync again");
    return step_wait_until(&syncing->operation, object_event(syncing->object), syncing->give_up,
                           "a page that is held or being written");
}

static int write_pages(struct operation *operation)
{
    struct syncing *syncing = syncing_of(operation);
    struct writer writer;
    int result = STEP_DONE;

    writer_open(&writer, syncing->object);
    while (result == STEP_DONE && syncing->sweep.next < syncing->sweep.end)
        result = writer_send(operation, &writer, &syncing->sweep);
    writer_close(&writer);
    if (writer.error)
        return error_cause(writer.error, "%s; the pages stay dirty, and the next sync tries them again",
                           error_text(writer.error));
    if (result != STEP_DONE) {
        /* What it has passed over may have changed by the time that it goes on. */
        syncing->sweep = sweep_over(min_u64(syncing->sweep.next, syncing->sweep.first_skipped),
                                    syncing->sweep.end, MARK_DIRTY, syncing->sweep.before);
        return result;
    }
    return end_sweep(syncing);
}

static int pages_step(struct operation *operation)
{
    struct syncing *syncing = syncing_of(operation);
    struct sweep *sweep = &syncing->sweep;

    sweep->next = object_next(syncing->object, sweep->next, sweep->end, MARK_DIRTY);
    return sweep->next < sweep->end ? step_work(operation, write_pages) : end_sweep(syncing);
}

void sync_start(struct syncing *syncing, struct object *object, uint64_t first, uint64_t end, bool is_durable)
{
    *syncing = (struct syncing){.object = object,
                                .sweep = sweep_over(first, end, MARK_DIRTY, ++object->vm->sequence),
                                .size = object->is_snapshot ? 0 : object_size(object),
                                .give_up = NEVER,
                                .is_durable = is_durable};
    operation_init(&syncing->operation, pages_step);
}

void sync_end(struct syncing *syncing)
{
    wait_for_hold(syncing, false);
    stop_barring(syncing);
}

int sync_run(struct object *object, uint64_t first, uint64_t end, bool is_durable)
{
    struct syncing syncing;

    sync_start(&syncing, object, first, end, is_durable);
    int error = operation_run(&syncing.operation);
    sync_end(&syncing);
    return error;
}

void sync_stop_yielding(struct object *object, struct yielding *yielding)
{
    object->writes.hold_yielders -= yielding->is_counted;
    yielding->is_counted = false;
}

int sync_give_way(struct operation *operation, struct object *object, struct yielding *yielding)
{
    struct object_writes *writes = &object->writes;

    if (!yielding->until && writes->hold_waiters) {
        *yielding = (struct yielding){os_now() + YIELD_PATIENCE, writes->hold_looks, true};
        writes->hold_yielders++;
        event_signal(object_event(object));
    }
    if (!yielding->is_counted)
        return STEP_DONE;
    if (writes->hold_waiters && writes->hold_looks == yielding->looks && os_now() < yielding->until)
        return step_wait_until(operation, object_event(object), yielding->until,
                               "a sync to get in between holds");
    sync_stop_yielding(object, yielding);
    return STEP_DONE;
}
