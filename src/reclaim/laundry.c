#include "reclaim/laundry.h"

#include "base/error.h"
#include "object/places.h"
#include "writeback/cleaner.h"

#include <errno.h>

static uint32_t count_failing(struct vm *vm, bool counts_anonymous)
{
    uint32_t count = 0;

    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.laundering) {
        const struct object *object = container_of(link, struct object, laundering_link);

        if (object->writes.error && (counts_anonymous || !object->is_anonymous))
            count += object->laundry;
    }
    lock_release(&vm->objects.lock);
    return count;
}

/* It counts what cannot leave, so a frame that is only on its way somewhere is not missed. */
bool laundry_is_stranded(struct vm *vm)
{
    if (!vm->anonymous.laundry || !packer_is_stuck(vm))
        return false;
    uint64_t tied = count_failing(vm, false);

    lock_acquire(&vm->places.lock);
    tied += (uint64_t)vm_bookkeeping(vm) + places_count(vm, PLACE_PARKED) + places_count(vm, PLACE_STUCK) +
            vm->pins.blanks + vm->anonymous.laundry;
    lock_release(&vm->places.lock);

    /* A write or a spill frees its frames before it ends, so those are looked at last. */
    return tied + packer_least_free(vm) > vm->frames.count && !packer_yield(vm) && !vm->writing &&
           packer_is_stuck(vm);
}

bool laundry_is_full(struct vm *vm, const struct object *asker)
{
    uint32_t limit = vm->limits.laundry;
    uint32_t coming = 0;

    if (places_count(vm, PLACE_LAUNDRY) < limit || packer_is_starved(vm))
        return false;
    uint64_t now = os_now();
    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.laundering) {
        const struct object *object = container_of(link, struct object, laundering_link);

        if (!asker || asker == object ? !object->writes.error : cleaner_is_prompt(object, now))
            coming += object->laundry;
        if (coming >= limit)
            break;
    }
    lock_release(&vm->objects.lock);
    return coming >= limit;
}

int laundry_insist(struct vm *vm, uint64_t since, bool anonymous_only)
{
    struct object *failing = NULL;
    uint64_t now = os_now();
    bool is_stranded = laundry_is_stranded(vm);
    int verdict = 0;

    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.laundering) {
        struct object *object = container_of(link, struct object, laundering_link);

        if (object->is_anonymous ? !is_stranded : !anonymous_only) {
            int error = cleaner_insist(object, since);

            verdict = verdict == 1 || !error ? 1 : error;
            failing = verdict < 0 ? object : NULL;
            /* With thousands of objects, asking them all at each wake-up would cost more than their writes.
             */
            if (cleaner_is_prompt(object, now))
                break;
        }
    }
    if (failing)
        failing->users++;
    lock_release(&vm->objects.lock);
    if (failing) {
        cleaner_explain(failing, verdict);
        object_release(failing);
    }
    if (!verdict && is_stranded)
        return error_cause(-ENOMEM,
                           "pinned pages leave no frame to compress others into; unpin some, or give "
                           "the cache more");
    return verdict;
}

uint32_t laundry_failing(struct vm *vm)
{
    return laundry_is_stranded(vm) ? count_failing(vm, false) + vm->anonymous.laundry
                                   : count_failing(vm, true);
}

int laundry_await(struct operation *operation, struct vm *vm, const struct object *asker)
{
    uint32_t laundry = places_count(vm, PLACE_LAUNDRY);
    bool counts_on_others = asker && laundry >= vm->limits.laundry && asker->laundry < laundry;

    return step_wait_until(operation, &vm->frames.freed, counts_on_others ? os_now() + SLOW_STORE / 2 : NEVER,
                           "frames");
}
