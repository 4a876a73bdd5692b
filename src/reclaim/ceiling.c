#include "reclaim/ceiling.h"

#include "object/stash.h"
#include "reclaim/laundry.h"
#include "reclaim/victims.h"
#include "writeback/cleaner.h"

/* Turns of the hand for one call. A step that has found nothing in so many is taken again. */
#define TURNS_MOST 64

/* The group's laundry that can be expected to be written. */
static uint32_t laundry_coming(struct vm *vm, const struct group *group)
{
    uint32_t count = 0;

    if (!group->places[PLACE_LAUNDRY])
        return 0;
    bool is_stranded = laundry_is_stranded(vm);

    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.laundering) {
        struct object *object = container_of(link, struct object, laundering_link);

        if (group_of(object) == group && !object->writes.error && !object_is_barred(object) &&
            !(is_stranded && object->is_anonymous)) {
            count += object->laundry;
            cleaner_wake(object);
        }
    }
    lock_release(&vm->objects.lock);
    return count;
}

/* How many more dirty victims are worth having on their way. */
static uint32_t laundry_room(struct vm *vm, const struct group *group)
{
    uint32_t limit = (uint32_t)clamp_u64(group->ceiling / 8, 1, vm->limits.laundry);

    return less_or_zero(limit, (uint64_t)group->places[PLACE_CLEANED] + laundry_coming(vm, group));
}

/*
 * The pages that would have to leave for `wanted` more, and that can, now or once they have come in or have
 * been written. A few always stay beside those that cannot, or two that one call needs would push each other
 * out.
 */
static uint32_t excess(struct vm *vm, const struct group *group, uint32_t wanted)
{
    uint32_t over = less_or_zero((uint64_t)group->held + wanted, group->ceiling);

    if (!over)
        return 0;
    uint32_t coming = laundry_coming(vm, group);

    lock_acquire(&vm->places.lock);
    uint64_t tied = (uint64_t)group->places[PLACE_PARKED] + group->places[PLACE_STUCK] +
                    group->places[PLACE_KEPT] + less_or_zero(group->places[PLACE_LAUNDRY], coming) +
                    vm->pins.blanks;
    lock_release(&vm->places.lock);
    return (uint32_t)min_u64(over, less_or_zero(group->held, tied + POLICY_NEWCOMERS_LEAST));
}

static bool evict_some(struct scan *scan, struct group *group, uint32_t most)
{
    if (scan_group(scan, group, PLACE_CLEANED, most, true) ||
        scan_group(scan, group, PLACE_SHELTERED, most, true))
        return true;
    if (!laundry_room(scan->vm, group) || (!group->places[PLACE_QUEUED] && !stashes_drain(scan->vm, false)))
        return false;
    scan_group(scan, group, PLACE_QUEUED, most, true);
    return true;
}

/* It evicts a few more than are needed, so that most misses find room. */
static void make_room(struct vm *vm, struct group *group, uint32_t wanted)
{
    bool was_cleaning = group->places[PLACE_CLEANED] != 0;
    struct scan scan;

    if (!excess(vm, group, wanted))
        return;
    wanted += (uint32_t)min_u64(group->ceiling / 64, vm->limits.batch);
    scan_start(&scan, vm);
    scan.breaks_floors = true;
    for (uint32_t turn = 0, most = 0; turn < TURNS_MOST && (most = excess(vm, group, wanted)); turn++)
        if (!evict_some(&scan, group, most))
            break;
    if (was_cleaning || scan.laundered)
        scan_group(&scan, group, PLACE_QUEUED, laundry_room(vm, group), false);
    scan_end(&scan);
}

uint32_t ceiling_room(struct vm *vm, struct group *group, uint32_t wanted)
{
    make_room(vm, group, wanted);
    return less_or_zero(wanted, excess(vm, group, wanted));
}

int ceiling_await(struct operation *operation, struct vm *vm, struct group *group, uint32_t wanted)
{
    make_room(vm, group, wanted);
    if (!excess(vm, group, wanted))
        return STEP_DONE;
    /* Each page that is not ready announces its next move. */
    if (group->places[PLACE_CLEANED] || group->places[PLACE_SHELTERED] ||
        (group->places[PLACE_QUEUED] && laundry_room(vm, group)))
        return STEP_PAUSE;
    return step_wait(operation, &vm->frames.freed, "room under a group's ceiling");
}

struct enforcing {
    struct operation operation;
    struct vm *vm;
    struct group *group;
};

static int enforce_step(struct operation *operation)
{
    struct enforcing *enforcing = container_of(operation, struct enforcing, operation);
    uint32_t before = enforcing->group->held;
    int result = ceiling_await(operation, enforcing->vm, enforcing->group, 0);

    return result == STEP_PAUSE && enforcing->group->held < before ? STEP_AGAIN : result;
}

void ceiling_enforce(struct vm *vm, struct group *group)
{
    struct enforcing enforcing = {.vm = vm, .group = group};

    operation_init(&enforcing.operation, enforce_step);
    operation_run(&enforcing.operation);
    vm_note_stock(vm);
}
