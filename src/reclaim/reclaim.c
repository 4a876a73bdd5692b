#include "reclaim/reclaim.h"

#include "base/error.h"
#include "frame/ledger.h"
#include "object/areas.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "os/memory.h"
#include "reclaim/ceiling.h"
#include "reclaim/laundry.h"
#include "reclaim/victims.h"
#include "writeback/cleaner.h"

#include <errno.h>

/* A scan that keeps meeting pages that are in use gives up after this many, and is tried again. */
#define SETBACKS_MOST 64

static uint32_t outgoing(const struct vm *vm)
{
    return places_count(vm, PLACE_LAUNDRY) + places_count(vm, PLACE_CLEANED);
}

/* While victims are dirty, keeps the stores busy with the next ones, in batches of a useful size. */
static void launder_on(struct scan *scan)
{
    struct vm *vm = scan->vm;
    uint32_t limit = vm->limits.laundry;

    if (outgoing(vm) > limit * 3 / 4)
        return;
    /* The steps grow while they find only laundry, so that few clean pages are chosen early. */
    for (uint32_t step = 1, coming = 0; (coming = outgoing(vm)) < limit;
         step *= step < VICTIMS_MOST ? 2 : 1) {
        uint32_t before = scan->laundered;
        uint32_t taken = scan_policy(scan, (uint32_t)min_u64(step, limit - coming), false);

        if (!taken || scan->laundered - before < taken)
            return;
    }
}

static void evict_for(struct vm *vm, uint32_t wanted, const struct object *asker, bool fills_stash)
{
    struct scan scan;

    if (vm->idle_tables > vm->limits.idle_tables)
        windows_free_idle(vm);
    uint32_t lacking = less_or_zero((uint64_t)wanted + vm->frames.reserve, frames_free(&vm->frames));
    if (!lacking)
        return;
    bool was_cleaning = outgoing(vm) != 0;

    if (asker)
        vm_count(vm, COUNTER(direct_reclaims), 1);
    stash_flush(vm);
    scan_start(&scan, vm);
    scan.removal.fills_stash = fills_stash;
    while (scan.evicted < lacking && scan.setbacks < SETBACKS_MOST &&
           (scan_cleaned(&scan, lacking - scan.evicted) || scan_sheltered(&scan, lacking - scan.evicted) ||
            (!laundry_is_full(vm, asker) && scan_policy(&scan, lacking - scan.evicted, true))))
        continue;
    scan_finish_huge(&scan);
    removal_end(&scan.removal);
    if (was_cleaning || scan.laundered)
        launder_on(&scan);
    scan_end(&scan);
}

void reclaim_now(struct vm *vm, uint32_t wanted, const struct object *asker)
{
    evict_for(vm, wanted, asker, false);
}

/* The victims' own frames fill the stash, while their descriptors are still in this processor's cache. */
uint32_t reclaim_frame(const struct object *asker)
{
    struct vm *vm = asker->vm;
    uint32_t id = stash_take_frame(vm);

    if (id != NO_FRAME)
        return id;
    evict_for(vm, vm->limits.claim - 3 + vm->limits.batch, asker, true);
    vm_note_demand(vm);
    return stash_take_frame(vm);
}

/* Whether `needed` frames are neither bookkeeping nor pages that cannot leave. They will then come by
 * themselves. `*sheltered` is how many it found under floors.
 */
static bool are_coming(struct vm *vm, uint32_t needed, uint32_t *sheltered)
{
    lock_acquire(&vm->places.lock);
    *sheltered = places_count(vm, PLACE_SHELTERED);
    uint64_t tied = (uint64_t)places_count(vm, PLACE_PARKED) + places_count(vm, PLACE_STUCK) + *sheltered +
                    vm->pins.blanks;
    lock_release(&vm->places.lock);

    /* One more, which the idle thread may have and never announces. */
    return vm_bookkeeping(vm) + tied + laundry_failing(vm) + vm->frames.reserve + needed < vm->frames.count;
}

/* Floors give way only where a call would otherwise fail, and the asker's own first. */
static bool break_floors(struct vm *vm, uint32_t needed, const struct object *asker)
{
    struct scan scan;

    scan_start(&scan, vm);
    scan.breaks_floors = true;
    bool took =
        (asker && asker->group && scan_group(&scan, group_of(asker), PLACE_SHELTERED, needed, true)) ||
        scan_sheltered(&scan, needed);
    scan_end(&scan);
    return took;
}

void reclaim_for_packer(struct vm *vm)
{
    if (!vm->anonymous.pages || !packer_is_starved(vm))
        return;
    reclaim_now(vm, 0, NULL);
    while (packer_is_stuck(vm) && break_floors(vm, 1, NULL))
        continue;
    if (packer_is_stuck(vm))
        packer_yield(vm);
}

int reclaim_await(struct operation *operation, struct vm *vm, uint32_t needed, const struct object *asker)
{
    if (asker && asker->window && areas_are_short(vm))
        return step_wait(operation, &vm->frames.freed, "room under vm.max_map_count");
    /* Then the caller only lost a race, perhaps with a thread that is freeing page tables. */
    if (frames_available(&vm->frames) >= needed)
        return STEP_PAUSE;
    reclaim_now(vm, needed, asker);
    if (frames_available(&vm->frames) >= needed || stashes_drain(vm, true))
        return STEP_AGAIN;
    int swept = windows_free_idle(vm);
    if (swept != STEP_DONE)
        return swept;
    vm_count(vm, COUNTER(reclaim_waits), note_stall(operation, vm, STALL_FRAMES));

    int verdict = laundry_insist(vm, operation->stalled_at, false);
    bool has_victims = places_count(vm, PLACE_CLEANED) || (places_count(vm, PLACE_STUCK) && swap_room(vm)) ||
                       places_count(vm, PLACE_QUEUED);
    if (has_victims && (places_count(vm, PLACE_CLEANED) || !laundry_is_full(vm, asker)))
        return STEP_PAUSE;
    uint32_t sheltered = 0;
    if (verdict == 1 || are_coming(vm, needed, &sheltered) || packer_yield(vm))
        return laundry_await(operation, vm, asker);
    if (break_floors(vm, needed, asker))
        return STEP_AGAIN;
    if (sheltered) /* another thread has taken them since, and their frames are on the way */
        return STEP_PAUSE;
    if (verdict)
        return verdict;
    if (places_count(vm, PLACE_STUCK))
        return swap_exhausted(vm);
    return error_cause(
        -ENOMEM, "the budget is full of pinned pages and bookkeeping; unpin some, or give the cache more");
}

int bookkeeping_is_full(void)
{
    return error_cause(-ENOMEM,
                       "the budget is full of bookkeeping and of pages that cannot leave; close or discard "
                       "something, or give the cache more");
}

/* The dirty pages that are known to have nowhere to go. */
static uint64_t uncleanable(struct vm *vm)
{
    /* Asking every object is left until it can matter. */
    bool are_many = vm->files.pages + vm->anonymous.pages >= vm_capacity(vm) / 2;

    return (uint64_t)places_count(vm, PLACE_STUCK) + (are_many ? laundry_failing(vm) : 0);
}

const struct object outsider;

struct charging {
    struct operation operation;
    struct vm *vm;
    uint64_t bytes;
};

/* The frames by which bookkeeping would take too much, with `cost` more. */
static uint64_t excess_with(struct vm *vm, uint64_t cost)
{
    uint32_t count = vm->frames.count;

    return max_u64(less_or_zero(vm_bookkeeping(vm) + cost + uncleanable(vm) + half_margin(vm), count),
                   less_or_zero(vm->frames.collateral_count + cost, count - count / 4));
}

static int shed_bookkeeping(struct operation *operation, struct vm *vm, uint64_t cost)
{
    int swept = windows_free_idle_for(vm, excess_with(vm, cost));

    if (swept != STEP_DONE || nodes_drain(&vm->nodes) || !excess_with(vm, cost))
        return step_again_unless(swept);
    return packer_yield(vm) ? laundry_await(operation, vm, NULL) : bookkeeping_is_full();
}

static int charge_step(struct operation *operation)
{
    const struct charging *charging = container_of(operation, struct charging, operation);
    struct vm *vm = charging->vm;
    uint64_t cost = ledger_cost(&vm->frames, charging->bytes);

    if (cost && excess_with(vm, cost))
        return shed_bookkeeping(operation, vm, cost);
    return ledger_charge(&vm->frames, charging->bytes)
               ? STEP_DONE
               : reclaim_await(operation, vm, (uint32_t)cost + 1, &outsider);
}

int reclaim_charge(struct vm *vm, uint64_t bytes)
{
    struct charging charging = {.vm = vm, .bytes = bytes};

    operation_init(&charging.operation, charge_step);
    return operation_run(&charging.operation);
}

void *reclaim_allocate(struct vm *vm, size_t size, int *error)
{
    *error = reclaim_charge(vm, ledger_heap_size(size));
    if (*error)
        return NULL;
    void *memory = os_allocate(size);
    if (!memory) {
        ledger_refund(&vm->frames, ledger_heap_size(size));
        *error = -ENOMEM;
    }
    return memory;
}

int reclaim_await_claim(struct operation *operation, const struct object *object)
{
    int result = object->group ? ceiling_await(operation, object->vm, group_of(object), 1) : STEP_DONE;

    return result == STEP_DONE ? reclaim_await(operation, object->vm, object->vm->limits.claim, object)
                               : result;
}
