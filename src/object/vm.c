#include "object/vm.h"

#include "frame/ledger.h"
#include "frame/restock.h"
#include "frame/retire.h"
#include "os/machine.h"
#include "os/memory.h"

/* Threads' stacks, rings, and the cache's own structure. Beyond 1/256 of a small budget they come on top. */
#define FIXED_COST (UINT64_C(1) << 20)
#define FIXED_COST_LEAST (UINT64_C(48) << 10)

/* A read of this size keeps a device as busy as any larger one, and its vector fits on a stack. */
#define RUN_BYTES (UINT64_C(1) << 20)

/* Two frames of index nodes, two page tables and their own index, at the deepest. */
#define CLAIM_BYTES (UINT64_C(24) << 10)

static void ask_daemon(struct workers *workers)
{
    alarm_set(&container_of(workers, struct vm, io.workers)->daemon, 0);
}

static void init_parts(struct vm *vm)
{
    struct frames *frames = &vm->frames;
    const struct layout *layout = &frames->layout;
    struct policy_memory policy = {layout_array(layout, ARRAY_POLICY),
                                   layout_array(layout, ARRAY_POLICY_NODES),
                                   layout_array(layout, ARRAY_HISTORY)};

    for (int i = 0; i < STRIPES; i++) {
        vm->stripes[i].lock.rank = RANK_STRIPE;
        list_init(&vm->stripes[i].visits);
    }
    for (int i = 0; i < STASHES; i++)
        vm->stashes[i].lock.rank = RANK_STASH;
    vm->objects.lock.rank = RANK_OBJECTS;
    list_init(&vm->objects.all);
    list_init(&vm->objects.aging);
    list_init(&vm->objects.laundering);
    list_init(&vm->objects.windows);
    vm->watch.lock.rank = RANK_WATCH;
    vm->places.lock.rank = RANK_POLICY;
    vm->places.stuck = FRAME_LIST_EMPTY;
    vm->places.policy = policy_init_apart(&policy, &vm->clock, &frames->pages[0].usage, sizeof(struct page));
    groups_init(vm);
    nodes_init(&vm->nodes, frames);
    vm->swap.tables.frames = frames;
    vm->swap.blocks.tables = &vm->swap.tables;
    swap_pager_init(&vm->swap.pager, &vm->settings, &vm->settings_mutex);
    vm->lookaside = layout_array(layout, ARRAY_LOOKASIDE);
    vm->io.workers.ask_for_starts = ask_daemon;
    jobs_init(&vm->jobs, &vm->io.workers, &vm->daemon);
}

static uint64_t without_fixed_cost(uint64_t budget)
{
    return budget - LEDGER_ALLOWANCE - clamp_u64(budget / 256, FIXED_COST_LEAST, FIXED_COST);
}

uint32_t vm_frames_for(const struct vm *vm, uint64_t budget)
{
    return frames_fitting(without_fixed_cost(budget), vm->settings.page_size, vm->frames.most);
}

void vm_fit_tables(struct vm *vm, uint32_t count)
{
    lock_acquire(&vm->places.lock);
    policy_resize(vm->places.policy, count, history_frames(count, vm->frames.most));
    lock_release(&vm->places.lock);
    vm->lookaside_mask = lookaside_entries(count) - 1;
}

int vm_create(struct vm *vm)
{
    int error =
        frames_create(&vm->frames, vm_frames_for(vm, vm->settings.max_budget), vm->settings.page_size);

    if (error)
        return error;
    vm->budget = vm->settings.budget;
    error = frames_grow(&vm->frames, vm_frames_for(vm, vm->budget));
    if (!error)
        error = io_start(&vm->io, (enum engine)vm->settings.io);
    if (error) {
        frames_destroy(&vm->frames);
        return error;
    }
    init_parts(vm);
    vm_fit_tables(vm, vm->frames.count);
    vm->has_huge_pages = os_huge_pages_enabled();
    vm_apply_settings(vm);
    error = packer_open(vm);
    if (error) {
        vm_stop(vm);
        frames_destroy(&vm->frames);
    }
    return error;
}

void vm_stop(struct vm *vm)
{
    io_stop(&vm->io);
    watch_stop(vm);
    packer_close(vm);
    blocks_rest(&vm->swap.blocks, true);
    vm->swap.pager.pager.ops->close(&vm->swap.pager.pager);
}

void vm_apply_settings(struct vm *vm)
{
    const struct settings *settings = &vm->settings;
    struct limits *limits = &vm->limits;
    uint64_t count = vm->frames.count;
    unsigned shift = vm->frames.shift;

    /* The page, a staging frame, one that the idle thread may hold, and the bookkeeping. */
    limits->claim = 3 + (uint32_t)(round_up(CLAIM_BYTES, vm->frames.page_size) >> shift);
    limits->run = (uint32_t)clamp_u64(min_u64(RUN_BYTES >> shift, count / 16), 1, count);
    limits->margin =
        vm->frames.reserve + limits->claim + (uint32_t)clamp_u64(count / 64, 4, UINT64_C(4) * limits->run);
    limits->laundry = (uint32_t)clamp_u64(count / 8, 1, 16 * RUN_BYTES >> shift);

    /* Free frames cache nothing, so they are kept to what spares a burst of misses the work of eviction. */
    uint64_t free_target = settings->free_target.value == SETTING_UNSET
                               ? clamp_u64(count / 128, UINT64_C(2) * limits->claim, 16 * RUN_BYTES >> shift)
                               : amount_pages(settings->free_target, count, shift);
    limits->free_target = (uint32_t)min_u64(free_target, count / 2);

    limits->cluster = (uint32_t)clamp_u64(settings->write_cluster >> shift, 1, count);
    limits->dirty =
        (uint32_t)clamp_u64(amount_pages(settings->dirty_limit, count, shift), 1, count - count / 8);
    limits->read_ahead =
        (uint32_t)min_u64(round_up(settings->read_ahead, vm->frames.page_size) >> shift, count / 8);
    /* At least 15, so that a load that straddles two pages of zeros keeps the first while it gets the second.
     */
    limits->idle_tables = (uint32_t)max_u64((count << shift) / 64 / os_page_size(), 15);
    limits->swap = settings->swap_limit >> shift;
    limits->dirty_age = settings->dirty_age;
    limits->release_after = settings->release_after;
    limits->idle_zero = settings->idle_zero;
    /* All the stashes together then keep at most a thirty-second of the frames. */
    limits->batch = (uint32_t)clamp_u64((count + 32) / (UINT64_C(32) * STASHES), 1, BATCH_MOST);

    os_mutex_lock(&vm->settings_mutex);
    groups_apply(vm);
    os_mutex_unlock(&vm->settings_mutex);
}

uint64_t vm_counted(const struct vm *vm, enum counter counter)
{
    uint64_t total = 0;

    for (int i = 0; i < STASHES; i++)
        total += load_relaxed(&vm->stashes[i].counters[counter]);
    return total > INT64_MAX ? 0 : total; /* a level, seen to fall in one stash before it rose in another */
}

void vm_note_stock(struct vm *vm)
{
    if (vm->daemon.due && ((vm->limits.idle_zero && frames_stock_is_low(&vm->frames)) ||
                           (!vm->is_releasing && vm->limits.release_after != SETTING_UNSET)))
        alarm_set(&vm->daemon, 0);
}

void *vm_allocate(struct vm *vm, size_t size)
{
    void *memory = os_allocate(size);

    if (memory && !ledger_charge(&vm->frames, ledger_heap_size(size))) {
        os_free(memory);
        return NULL;
    }
    return memory;
}

void vm_free(struct vm *vm, void *memory, size_t size)
{
    ledger_refund(&vm->frames, ledger_heap_size(size));
    os_free(memory);
}
