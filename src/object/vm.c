#include "object/vm.h"

#include "frame/ledger.h"
#include "frame/restock.h"
#include "os/machine.h"
#include "os/memory.h"

/* Threads' stacks, rings, and the cache's own structure. Beyond 1/256 of a small budget they come on top. */
#define FIXED_COST (UINT64_C(1) << 20)

/* A read of this size keeps a device as busy as any larger one, and its vector fits on a stack. */
#define RUN_BYTES (UINT64_C(1) << 20)

/* Two frames of index nodes, two page tables and their own index, at the deepest. */
#define CLAIM_BYTES (UINT64_C(24) << 10)

static uint32_t swap_chunk_count(uint32_t frames, size_t page_size)
{
    return (uint32_t)round_up(frames * (page_size / NODE_BLOCK_SIZE) * NODES_PER_BLOCK, 64);
}

static size_t extra_size(uint32_t frames, size_t page_size)
{
    return round_up(policy_size(frames), CACHE_LINE) + swap_chunk_count(frames, page_size) / 8;
}

int vm_create(struct vm *vm, uint64_t budget)
{
    struct frames *frames = &vm->frames;
    uint64_t fixed = LEDGER_ALLOWANCE + clamp_u64(budget / 256, sizeof *vm, FIXED_COST);
    int error = frames_create(frames, budget - fixed, vm->settings.page_size, extra_size);

    if (error)
        return error;
    error = io_start(&vm->io, (enum engine)vm->settings.io);
    if (error) {
        frames_destroy(frames);
        return error;
    }
    os_mutex_init(&vm->lock);
    os_cond_init(&vm->progress);
    os_cond_init(&vm->daemon_call);
    for (int i = 0; i < PAGE_WAIT_QUEUES; i++)
        os_cond_init(&vm->page_ready[i]);
    list_init(&vm->objects);
    list_init(&vm->aging);
    list_init(&vm->laundering);
    list_init(&vm->idle_windows);
    vm->cleaned = vm->stuck = FRAME_LIST_EMPTY;
    vm->nodes = (struct nodes){.frames = frames, .roomy = FRAME_LIST_EMPTY};
    vm->policy =
        policy_init(frames->extra, frames->count, &vm->clock, &frames->pages[0].mark, sizeof(struct page));
    vm->swap.chunks = (void *)((char *)frames->extra + round_up(policy_size(frames->count), CACHE_LINE));
    swap_pager_init(&vm->swap.pager, &vm->settings, &vm->lock);
    vm->has_huge_pages = os_huge_pages_enabled();
    vm->counters[COUNTER(budget)] = budget;
    vm_apply_settings(vm);
    return 0;
}

void vm_stop(struct vm *vm)
{
    io_stop(&vm->io);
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
    limits->floor =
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
}

void vm_wait(struct vm *vm, uint64_t deadline)
{
    vm->progress_waiters++;
    os_cond_wait(&vm->progress, &vm->lock, deadline);
    vm->progress_waiters--;
}

void vm_announce(struct vm *vm)
{
    if (vm->progress_waiters)
        pthread_cond_broadcast(&vm->progress);
}

void vm_wait_page(struct vm *vm, uint32_t id)
{
    vm->page_waiters++;
    os_cond_wait(&vm->page_ready[id % PAGE_WAIT_QUEUES], &vm->lock, NEVER);
    vm->page_waiters--;
}

void vm_announce_page(struct vm *vm, uint32_t id)
{
    if (vm->page_waiters)
        pthread_cond_broadcast(&vm->page_ready[id % PAGE_WAIT_QUEUES]);
}

void vm_call_daemon(struct vm *vm, uint64_t deadline)
{
    if (deadline < vm->daemon_deadline) {
        vm->daemon_deadline = 0;
        pthread_cond_signal(&vm->daemon_call);
    }
}

void vm_frames_freed(struct vm *vm)
{
    vm_announce(vm);
    if (vm->settings.idle_zero && frames_stock_is_low(&vm->frames))
        vm_call_daemon(vm, 0);
}

uint64_t pinned_pages(const struct vm *vm)
{
    int64_t total = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        total += load_relaxed(&vm->lanes[lane].pinned);
    return total > 0 ? (uint64_t)total : 0;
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
