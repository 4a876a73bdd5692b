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

#define OLDEST_CLEANED 16

/* Write-pinned pages cannot be cleaned, so waiting for them would never end. pin_limit bounds those. */
static uint64_t own_pages(const struct object *object)
{
    return object->dirty - object->write_pinned;
}

static uint64_t room_for_all(const struct vm *vm)
{
    uint64_t dirty = vm->dirty_files - vm->write_pinned_files;

    return vm->limits.dirty > dirty ? vm->limits.dirty - dirty : 0;
}

/* The limit may be taken up by objects that nobody writes to any more, so the oldest are cleaned too. */
static void clean_oldest(struct vm *vm)
{
    unsigned left = OLDEST_CLEANED;

    for (struct link *link = vm->aging.next; link != &vm->aging && left; link = link->next, left--)
        cleaner_wake(container_of(link, struct object, aging_link));
}

uint32_t throttle_room(const struct object *object)
{
    uint64_t own = own_pages(object);
    uint64_t allowed = SHARE * room_for_all(object->vm);

    if (allowed > own)
        return (uint32_t)((allowed - own + SHARE) / (SHARE + 1));
    return own < cleaner_least_dirty(object);
}

bool throttle_is_due(const struct object *object)
{
    return object->writes.debt >= PAUSE_LEAST || !throttle_room(object);
}

int throttle_wait(struct object *object)
{
    struct vm *vm = object->vm;
    uint64_t ticket = vm->ticket;
    uint64_t pause = object->writes.debt;

    if (pause >= PAUSE_LEAST) {
        object->writes.debt = 0;
        vm->counters[COUNTER(throttle_pauses)]++;
        vm_unlock(vm);
        os_sleep(pause);
        vm_lock(vm);
    }
    vm->counters[COUNTER(throttle_waits)] += !throttle_room(object);
    while (!throttle_room(object)) {
        int error = cleaner_insist(object, ticket);

        if (error)
            return error;
        clean_oldest(vm);
        vm_wait(vm, os_now() + PAUSE_MOST);
    }
    return 0;
}

void throttle_charge(struct object *object, uint64_t pages)
{
    struct vm *vm = object->vm;
    uint64_t room = room_for_all(vm);
    uint64_t band = vm->limits.dirty / 4;

    if (room < 2 * band + 2)
        cleaner_wake(object);
    if (room <= band)
        clean_oldest(vm);
    if (room >= band || own_pages(object) < band || object->writes.error)
        return;

    /*
     * Over the last quarter, a page costs from nothing up to twice what the store takes to write one. So a
     * writer settles half way, at the store's pace, with no stall.
     */
    uint64_t cost = pages * (UINT64_C(2) * object->writes.page_time * (band - room) / band);
    object->writes.debt = (uint32_t)min_u64(object->writes.debt + cost, PAUSE_MOST);
}
