#include "writeback/sync.h"

#include "base/error.h"
#include "writeback/batch.h"

#include <errno.h>
#include <inttypes.h>

#define HOLD_PATIENCE SECOND
#define LOOK_AGAIN (100 * MILLISECOND)

int sync_resize(struct object *object, uint64_t size)
{
    struct vm *vm = object->vm;

    vm_unlock(vm);
    int error = object->pager->ops->resize(object->pager, size);
    vm_lock(vm);
    object->writes.changes++;
    if (error) {
        vm->counters[COUNTER(io_errors)]++;
        return error;
    }
    object->store_size = size;
    object->writes.overhangs = false;
    return 0;
}

/* The barrier keeps a write past the new end from being cut off. */
static int sync_size(struct object *object, uint64_t size)
{
    int error = 0;

    if (object->store_size >= min_u64(size, object_size(object)))
        return 0;
    object_raise_barrier(object);
    if (object->store_size < object_size(object))
        error = sync_resize(object, object_size(object));
    object_lower_barrier(object);
    return error;
}

int sync_pages(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    uint64_t ticket = ++vm->ticket;
    uint64_t size = object_size(object);
    uint64_t give_up = NEVER;
    int error = 0;

    /* A page that somebody else is writing counts only once that write has succeeded, so it is met again. */
    while (first != NO_PAGE) {
        struct sweep sweep = sweep_over(first, end, MARK_DIRTY, ticket);
        uint64_t changes = object->writes.changes;

        while (sweep.next < sweep.end)
            write_batch(object, &sweep);
        error = sweep.error;
        first = error ? NO_PAGE : sweep.first_skipped;
        if (first == NO_PAGE || changes != object->writes.changes)
            continue;

        uint64_t now = os_now();
        if (!sweep.met_hold)
            give_up = NEVER;
        else if (give_up == NEVER)
            give_up = now + HOLD_PATIENCE;
        else if (now >= give_up)
            return error_cause(
                -EBUSY, "a page has been pinned with QUIRE_HOLD for a second; unpin it, and sync again");
        object->writes.hold_waiters += sweep.met_hold;
        vm_wait(vm, min_u64(give_up, now + LOOK_AGAIN));
        object->writes.hold_waiters -= sweep.met_hold;
        if (object->writes.hold_yielders)
            vm_announce(vm);
    }
    if (error)
        return error_cause(error, "%s; the pages stay dirty, and the next sync tries them again",
                           error_text(error));
    return sync_size(object, size);
}

void sync_give_way(struct object *object)
{
    if (!object->writes.hold_waiters)
        return;
    vm_announce(object->vm);
    object->writes.hold_yielders++;
    vm_wait(object->vm, os_now() + LOOK_AGAIN);
    object->writes.hold_yielders--;
}

int sync_flush(struct object *object)
{
    struct vm *vm = object->vm;
    struct object_writes *writes = &object->writes;
    uint64_t needed = writes->changes;

    while (!writes->flush_error && writes->flushed < needed) {
        if (writes->is_flushing) {
            vm_wait(vm, NEVER);
            continue;
        }
        uint64_t covered = writes->changes;
        bool lost = false;

        writes->is_flushing = true;
        vm_unlock(vm);
        int error = object->pager->ops->flush(object->pager, &lost);
        vm_lock(vm);
        writes->is_flushing = false;
        vm_announce(vm);
        vm->counters[error ? COUNTER(io_errors) : COUNTER(backing_flushes)]++;
        if (!error)
            writes->flushed = covered;
        else if (lost)
            writes->flush_error = error;
        else
            return error;
    }
    if (writes->flush_error)
        return error_cause(
            writes->flush_error,
            "a flush failed (%s), so earlier writes may be lost; close the object and recover it",
            error_text(writes->flush_error));
    return 0;
}
