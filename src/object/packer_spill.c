#include "object/packer_spill.h"

#include "object/packer_log.h"
#include "object/packer_share.h"
#include "object/swap_map.h"

#include <errno.h>
#include <string.h>

/* The frames that are copied in one hold of the lock. */
#define FRAMES_AT_ONCE 8

/* Records that are put together for one write. */
struct load {
    struct vm *vm;
    char *buffer;
    struct range blocks;
    uint32_t grains;
};

static uint16_t *count_of(const struct vm *vm, uint32_t block)
{
    return column_cell(&vm->packer.spill.counts, block, sizeof(uint16_t));
}

static uint32_t last_block(const struct entry *entry)
{
    return entry->unit + ((uint32_t)entry->offset + entry->grains - 1) / GRAINS;
}

static void release_block(struct vm *vm, uint32_t block)
{
    if (--*count_of(vm, block) == 0)
        swap_give_block(vm, block);
}

void spill_forget(struct vm *vm, const struct entry *entry)
{
    for (uint32_t block = entry->unit; block <= last_block(entry); block++)
        release_block(vm, block);
}

bool spill_has_room(const struct vm *vm)
{
    return swap_block_room(vm) >= RECORD_FRAMES;
}

/* False once the load is full. */
static bool load_frame(struct load *load, uint32_t id)
{
    struct vm *vm = load->vm;
    struct log_walk walk = log_walk_over(vm, id);

    for (struct entry *entry = NULL; (entry = log_walk_on(vm, &walk));) {
        if (entry->is_spilling)
            continue;
        if (load->grains + entry->grains > (load->blocks.end - load->blocks.first) * GRAINS)
            return false;
        log_copy(vm, entry, load->buffer + ((size_t)load->grains << grain_shift(vm)));
        entry->is_spilling = true;
        load->grains += entry->grains;
    }
    return true;
}

static void load_oldest(struct load *load)
{
    struct packer *packer = &load->vm->packer;
    uint32_t *cursor = &packer->log.cursors[CURSOR_SPILL];

    lock_acquire(&packer->lock);
    packer->entries.are_being_marked = true;
    *cursor = packer->log.frames.first;
    for (uint32_t done = 1; *cursor != NO_FRAME && load_frame(load, *cursor); done++) {
        *cursor = info_of(load->vm, *cursor)->next;
        if (done % FRAMES_AT_ONCE == 0) {
            lock_release(&packer->lock);
            lock_acquire(&packer->lock);
        }
    }
    packer->entries.are_being_marked = false;
    lock_release(&packer->lock);
}

static int write_load(const struct load *load)
{
    struct vm *vm = load->vm;
    struct pager *swap = &vm->swap.pager.pager;
    size_t length = (load->blocks.end - load->blocks.first) << vm->frames.shift;
    struct transfer transfer;
    struct iovec iov;

    transfer_start(&transfer, swap, true, &iov, load->blocks.first << vm->frames.shift);
    transfer_add(&transfer, load->buffer, length);
    int error = swap->ops->extend(swap, load->blocks.end << vm->frames.shift);
    if (!error)
        error = swap->ops->transfer(swap, &transfer);
    vm_count(vm, error ? COUNTER(io_errors) : COUNTER(backing_writes), 1);
    vm_count(vm, COUNTER(backing_write_bytes), error ? 0 : length);
    vm->swap.is_tight = error != 0;
    return error;
}

/* A record that has died meanwhile has lost its mark, and whatever has its entry now has none. */
static void settle_record(const struct load *load, uint32_t at, uint32_t number, int error)
{
    struct vm *vm = load->vm;
    struct entry *entry = entry_of_record(vm, number);
    bool moves = entry->state == ENTRY_LOGGED && entry->is_spilling && !error;

    entry->is_spilling = false;
    if (!moves)
        return;
    log_remove(vm, entry);
    entry->state = ENTRY_SPILLED;
    entry->unit = (uint32_t)(load->blocks.first + at / GRAINS) % FIRST_ENTRY;
    entry->offset = at % GRAINS;
    for (uint32_t block = entry->unit; block <= last_block(entry); block++)
        ++*count_of(vm, block);
    vm_count(vm, COUNTER(spilled_pages), 1);
}

/* Meanwhile each block has a count of the spill's own, so that none is given back twice. */
static void settle_load(const struct load *load, int error)
{
    struct vm *vm = load->vm;
    struct lock *lock = &vm->packer.lock;
    struct record record;

    lock_acquire(lock);
    for (uint64_t block = load->blocks.first; block < load->blocks.end; block++)
        *count_of(vm, (uint32_t)block) = 1;
    for (uint32_t at = 0, done = 1; at < load->grains; at += record_grains(vm, record.length), done++) {
        memcpy(&record, load->buffer + ((size_t)at << grain_shift(vm)), sizeof record);
        settle_record(load, at, record.entry, error);
        if (done % PACK_MOST == 0) {
            lock_release(lock);
            lock_acquire(lock);
        }
    }
    for (uint64_t block = load->blocks.first; block < load->blocks.end; block++)
        release_block(vm, (uint32_t)block);
    lock_release(lock);
}

static bool cover_counts(struct vm *vm, uint64_t end)
{
    tables_lock(&vm->swap.tables);
    bool is_covered =
        column_cover(&vm->swap.tables, &vm->packer.spill.counts, &vm->packer.lock, end * sizeof(uint16_t));
    tables_unlock(&vm->swap.tables);
    return is_covered;
}

/* How many grains went, or an error. */
static int spill_load(struct vm *vm)
{
    const struct desks *buffer = &vm->packer.spill.buffer;
    struct load load = {.vm = vm, .buffer = buffer->first};
    int error = swap_take_run(vm, RECORD_FRAMES, (uint32_t)(buffer->size >> vm->frames.shift), &load.blocks);

    if (error)
        return error;
    if (cover_counts(vm, load.blocks.end))
        load_oldest(&load);
    else
        error = -ENOMEM;

    uint64_t end = load.blocks.first + round_up(load.grains, GRAINS) / GRAINS;
    swap_untake_run(vm, (struct range){end, load.blocks.end});
    load.blocks.end = end;
    if (!load.grains)
        return error;
    error = write_load(&load);
    settle_load(&load, error);
    return error ? error : (int)load.grains;
}

bool spill_some(struct vm *vm, bool is_needed)
{
    struct spill *spill = &vm->packer.spill;
    int result = 0;

    ASSERT_NO_LOCK();
    if (!spill_has_room(vm) || !(is_needed || share_is_passed(vm)))
        return false;
    os_mutex_lock(&spill->mutex);
    if (is_needed || share_is_passed(vm)) {
        result = spill_load(vm);
        spill->error = result < 0 && result != -EAGAIN ? result : 0;
    }
    os_mutex_unlock(&spill->mutex);
    return result > 0;
}

static void call_worker(struct vm *vm);

static void run_spills(struct task *task)
{
    struct vm *vm = container_of(task, struct vm, packer.spill.task);
    struct spill *spill = &vm->packer.spill;

    bool goes_on = spill_some(vm, atomic_exchange(&spill->is_needed, false));
    spill->is_called = false;
    if ((goes_on && share_is_passed(vm)) || spill->is_needed)
        call_worker(vm);
    event_signal(&vm->frames.freed);
}

static void call_worker(struct vm *vm)
{
    struct spill *spill = &vm->packer.spill;

    if (atomic_exchange(&spill->is_called, true))
        return;
    spill->task = (struct task){.run = run_spills, .group = &vm->packer.pager.group};
    workers_submit(&vm->io.workers, &spill->task, TASK_CLEAN);
}

/* Swap that is failing is left to the cleaners, which try it again when they need it. */
static bool may_spill(const struct vm *vm)
{
    return vm->packer.frame_count && spill_has_room(vm) && !vm->packer.spill.error;
}

void spill_if_due(struct vm *vm)
{
    if (may_spill(vm) && share_is_passed(vm))
        call_worker(vm);
}

bool packer_yield(struct vm *vm)
{
    if (!may_spill(vm))
        return vm->packer.spill.is_called; /* it may have taken the last blocks */
    vm->packer.spill.is_needed = true;
    call_worker(vm);
    return true;
}
