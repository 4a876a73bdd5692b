#include "object/packer_share.h"

/* In sixteenths. At the most, pages that compress fourfold fill three budgets, and a quarter stays resident.
 */
#define SHARE_LEAST 1
#define SHARE_FIRST 8
#define SHARE_MOST 12
#define SHARE_FULL 14

/*
 * A read from swap costs as much as some 16 trips through the log. So it takes only one for this many
 * evictions to matter more than the evictions that a larger share adds.
 */
#define EVICTIONS_PER_READ 32

/* A program may fill a few budgets before it reads anything, so the share falls only after this many epochs.
 */
#define COLD_EPOCHS 8

/* Thrashing is costly, so it is looked for more often, and the share then stays down for a few budgets. */
#define LOOKS_A_TURNOVER 4
#define HELD_EPOCHS 8

void share_init(struct share *share)
{
    share->sixteenths = SHARE_FIRST;
}

/* The frames that resident pages and the log divide between them. */
static uint64_t divisible(const struct vm *vm)
{
    uint64_t taken = (uint64_t)vm_bookkeeping(vm) + vm->limits.margin;
    uint64_t all = (uint64_t)vm->frames.count + vm->packer.frame_count;

    return all - min_u64(all, taken);
}

bool share_is_passed(const struct vm *vm)
{
    return vm->packer.frame_count > divisible(vm) * vm->packer.share.sixteenths / 16;
}

bool share_is_overrun(const struct vm *vm)
{
    return vm->packer.frame_count > divisible(vm) * (vm->packer.share.sixteenths + 1) / 16 || log_is_full(vm);
}

bool log_is_full(const struct vm *vm)
{
    return vm->packer.frame_count + UINT64_C(2) > divisible(vm) * SHARE_FULL / 16;
}

/* If most misses are of pages that the whole budget would have kept, the log is what causes them. */
static void yield_to_working_set(struct vm *vm)
{
    struct share *share = &vm->packer.share;
    uint64_t evictions = vm_counted(vm, COUNTER(evictions)) - share->look_start;

    if (evictions < vm->frames.count / LOOKS_A_TURNOVER)
        return;
    lock_acquire(&vm->places.lock);
    uint32_t returns = policy_quick_returns(vm->places.policy) - share->quick_returns;
    lock_release(&vm->places.lock);

    share->look_start += evictions;
    share->quick_returns += returns;
    if (returns < evictions / 2)
        return;
    share->held_epochs = HELD_EPOCHS;
    if (share->sixteenths > SHARE_LEAST)
        share->sixteenths--;
}

/* An epoch is as many evictions as half the frames. */
void share_adapt(struct vm *vm)
{
    struct share *share = &vm->packer.share;
    uint64_t evictions = vm_counted(vm, COUNTER(evictions)) - share->epoch_start;

    yield_to_working_set(vm);
    if (evictions < vm->frames.count / 2)
        return;
    lock_acquire(&vm->packer.lock);
    uint64_t spill_reads = atomic_exchange(&share->spill_reads, 0);
    uint64_t old_reads = atomic_exchange(&share->old_reads, 0);
    lock_release(&vm->packer.lock);

    share->epoch_start += evictions;
    share->cold_epochs =
        (old_reads + spill_reads) * EVICTIONS_PER_READ < evictions ? share->cold_epochs + 1 : 0;
    if (share->held_epochs)
        share->held_epochs--;
    else if (spill_reads * EVICTIONS_PER_READ >= evictions && share->sixteenths < SHARE_MOST)
        share->sixteenths++;
    else if (share->cold_epochs > COLD_EPOCHS && share->sixteenths > SHARE_LEAST)
        share->sixteenths--;
}
