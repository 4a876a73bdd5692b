#include "reclaim/daemon.h"

#include "reclaim/reclaim.h"
#include "writeback/cleaner.h"

/* Evictions under one hold of the lock. */
#define STEP 128

/* The daemon lingers after work, so that a stream of misses or zero fills need not wake it for each batch. */
#define LINGER (2 * MILLISECOND)

/* A steady stream of zero fills is refilled once the stock is down to about what it uses between two looks.
 */
#define STOCK_LOW 1024

/* True if there is more that can be done at once. */
static bool free_some(struct vm *vm)
{
    uint32_t before = frames_available(&vm->frames);

    if (before >= vm->limits.free_target)
        return false;
    reclaim_now(vm, (uint32_t)min_u64(before + STEP, vm->limits.free_target), NULL);
    vm_announce(vm);
    return frames_available(&vm->frames) >= before + STEP;
}

static void *run(void *argument)
{
    struct daemon *daemon = argument;
    struct vm *vm = daemon->vm;
    uint64_t zero_fills = 0;

    vm_lock(vm);
    while (!daemon->is_stopping) {
        uint64_t before = vm->counters[COUNTER(evictions)] + vm->frames.zero_credit;
        bool has_more = free_some(vm);

        /* Refilling would only slow down a burst that the stock is serving, so it waits for a pause. */
        bool is_in_burst =
            zero_fills != vm->counters[COUNTER(zero_fills)] && stock_count(&vm->frames.zeroed) > STOCK_LOW;
        zero_fills = vm->counters[COUNTER(zero_fills)];
        has_more |= !is_in_burst && zeroer_feed(&daemon->zeroer, vm);
        uint64_t deadline = cleaner_age(vm);
        if (has_more) {
            vm_unlock(vm);
            vm_lock(vm);
        } else if (is_in_burst || before != vm->counters[COUNTER(evictions)] + vm->frames.zero_credit) {
            os_cond_wait(&vm->daemon_call, &vm->lock, min_u64(deadline, os_now() + LINGER));
        } else {
            vm->daemon_deadline = deadline;
            os_cond_wait(&vm->daemon_call, &vm->lock, deadline);
            vm->daemon_deadline = 0;
        }
    }
    vm_unlock(vm);
    return NULL;
}

int daemon_start(struct daemon *daemon, struct vm *vm)
{
    daemon->vm = vm;
    zeroer_configure(&daemon->zeroer, &vm->settings);
    return os_thread_start(&daemon->thread, "quire-pages", run, daemon);
}

void daemon_stop(struct daemon *daemon)
{
    vm_lock(daemon->vm);
    daemon->is_stopping = true;
    pthread_cond_signal(&daemon->vm->daemon_call);
    vm_unlock(daemon->vm);
    os_thread_join(daemon->thread);
}
