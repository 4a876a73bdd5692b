#include "writeback/throttle.h"

#include "writeback/cleaner.h"

/*
 * An object may have this many times as many dirty pages as there is room left under the limit. Alone it
 * reaches 15/16 of the limit, so however slow it is, it leaves room for the others.
 */
#define SHARE 15

/* Shorter pauses are saved up, since a sleep costs tens of microseconds; longer ones would be stalls. */
#define PAUSE_LEAST MILLISECOND
#define PAUSE_MOST (50 * MILLISECOND)

/* Bounds a hold of the objects' lock. A clean object leaves the list, so later calls reach the rest. */
#define OLDEST_CLEANED 16

/* Write-pinned pages cannot be cleaned, so waiting for them would never end. pin_limit bounds those. */
static uint64_t own_pages(const struct object *object)
{
    return cleanable(object->dirty, object->write_pinned);
}

static uint64_t room_for_all(const struct vm *vm, uint32_t own_promise)
{
    uint64_t promised = vm->files.promised - own_promise; /* first: a promise ends only once it is kept */
    uint64_t dirty = promised + cleanable(vm->files.pages, vm->files.pinned);
    uint64_t limit = vm->limits.dirty;

    return limit > dirty ? limit - dirty : 0;
}

/* The limit may be taken up by objects that nobody writes to any more, so the oldest are cleaned too. */
static void clean_oldest(struct vm *vm)
{
    struct objects *objects = &vm->objects;
    unsigned left = OLDEST_CLEANED;

    lock_acquire(&objects->lock);
    for (struct link *link = objects->aging.next; link != &objects->aging && left; link = link->next, left--)
        cleaner_wake(container_of(link, struct object, aging_link));
    lock_release(&objects->lock);
}

/* What is left of `room` for one who has `own` pages, and may have SHARE times as many as it leaves. */
static uint64_t share_of(uint64_t room, uint64_t own)
{
    return SHARE * room > own ? (SHARE * room - own + SHARE) / (SHARE + 1) : 0;
}

/* A group is to the cache as an object is to its group. */
static uint64_t room_in_group(const struct object *object, uint32_t own_promise)
{
    const struct vm *vm = object->vm;
    uint64_t room = room_for_all(vm, own_promise);

    return likely(vm->groups.end == 1) ? room : share_of(room, group_cleanable(vm, object->group));
}

uint32_t throttle_room(const struct object *object, uint32_t own_promise)
{
    uint64_t own = own_pages(object);
    uint64_t room = share_of(room_in_group(object, own_promise), own);

    return room ? (uint32_t)room : own < cleaner_least_dirty(object);
}

int throttle_pause(struct operation *operation, struct object *object, uint64_t *resume)
{
    /* A caller who cannot wait leaves the debt to those who can. The limit still holds for it. */
    if (!*resume && (object->writes.debt < PAUSE_LEAST || !operation->may_block))
        return STEP_DONE;
    if (!*resume) {
        *resume = os_now() + atomic_exchange(&object->writes.debt, 0);
        vm_count(object->vm, COUNTER(throttle_pauses), 1);
    }
    if (os_now() < *resume)
        return step_wait_until(operation, NULL, *resume, "the throttle");
    *resume = 0;
    return STEP_DONE;
}

int throttle_await(struct operation *operation, struct object *object)
{
    struct vm *vm = object->vm;

    vm_count(vm, COUNTER(throttle_waits), note_stall(operation, vm, STALL_THROTTLE));

    int error = cleaner_insist(object, operation->stalled_at);
    if (error)
        return cleaner_explain(object, error);
    clean_oldest(vm);
    return step_wait(operation, &vm->written, "room under dirty_limit");
}

void throttle_charge(struct object *object, uint64_t pages)
{
    struct vm *vm = object->vm;
    uint64_t room = room_for_all(vm, 0);
    uint64_t band = vm->limits.dirty / 4 - hot_allowed(vm) / 6;

    if (2 * room <= vm->limits.dirty - hot_allowed(vm) + 2)
        cleaner_wake(object);
    if (room <= band && own_pages(object) < cleanable(vm->files.pages, vm->files.pinned))
        clean_oldest(vm);
    if (room >= band || own_pages(object) < band || object->writes.error)
        return;

    /*
     * Over that last band, a page costs from nothing up to twice what the store takes to write one. So a
     * writer settles half way, at the store's pace, with no stall.
     */
    uint64_t cost = pages * (UINT64_C(2) * object->writes.page_time * (band - room) / band);
    object->writes.debt = (uint32_t)min_u64(object->writes.debt + cost, PAUSE_MOST);
}
