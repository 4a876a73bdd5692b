#include "reclaim/daemon.h"

#include "object/swap_share.h"
#include "reclaim/reclaim.h"
#include "reclaim/resize.h"
#include "writeback/cleaner.h"

/* Evictions in one round. */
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
    uint32_t target = vm->limits.free_target;

    if (before >= target)
        return false;
    reclaim_now(vm, (uint32_t)min_u64(before + STEP, target), NULL);
    return frames_available(&vm->frames) >= before + STEP;
}

/* What changes while frames are in demand. */
static uint64_t activity(const struct vm *vm)
{
    return vm_counted(vm, COUNTER(evictions)) + vm->frames.zero_credit;
}

static uint64_t do_chores(struct daemon *daemon)
{
    uint64_t due = NEVER;

    list_each (link, &daemon->chores) {
        struct chore *chore = container_of(link, struct chore, link);

        due = min_u64(due, chore->run(chore));
    }
    return due;
}

/* Returns when the next round is due: 0 for at once. `*lingers` says that it is only to look again. */
static uint64_t work(struct daemon *daemon, uint64_t *zero_fills, bool *lingers)
{
    struct vm *vm = daemon->vm;
    uint64_t before = activity(vm);

    workers_start_due(&vm->io.workers);
    bool has_more = free_some(vm);

    reclaim_for_packer(vm);
    has_more |= packer_tidy(vm);
    resize_tidy(vm, &daemon->next_tidy);

    /* Refilling would only slow down a burst that the stock is serving, so it waits for a pause. */
    uint64_t fills = vm_counted(vm, COUNTER(zero_fills));
    bool is_in_burst = fills != *zero_fills && stock_count(&vm->frames.zeroed) > STOCK_LOW;

    *zero_fills = fills;
    has_more |= !is_in_burst && zeroer_feed(&daemon->zeroer, vm);
    uint64_t due = min_u64(min_u64(cleaner_age(vm), jobs_wake_due(&vm->jobs)), do_chores(daemon));
    due = min_u64(min_u64(due, swap_review_in_time(vm)), crowding_relieve(&daemon->crowding, vm));
    due = min_u64(min_u64(due, watch_tidy(vm)), unused_release(&daemon->unused, vm));
    *lingers = is_in_burst || before != activity(vm);
    return has_more ? 0 : *lingers ? min_u64(due, os_now() + LINGER) : due;
}

static void *run(void *argument)
{
    struct daemon *daemon = argument;
    struct alarm *alarm = &daemon->vm->daemon;
    uint64_t zero_fills = 0;

    for (uint32_t ticket = event_arm(&alarm->call); !daemon->is_stopping; ticket = event_arm(&alarm->call)) {
        uint64_t unasked = NEVER;
        bool lingers = false;

        alarm->due = NEVER; /* so that a call during the round is noticed */
        fence(memory_order_seq_cst);
        os_mutex_lock(&daemon->round);
        uint64_t due = work(daemon, &zero_fills, &lingers);
        os_mutex_unlock(&daemon->round);
        if (due && lingers) {
            alarm->due = 0;
            ticket = event_arm(&alarm->call);
        }
        if (due && !daemon->is_stopping &&
            (lingers || atomic_compare_exchange_strong(&alarm->due, &unasked, due)))
            event_sleep(&alarm->call, ticket, due, "the daemon's next duty");
    }
    return NULL;
}

int daemon_start(struct daemon *daemon, struct vm *vm)
{
    daemon->vm = vm;
    list_init(&daemon->chores);
    zeroer_configure(&daemon->zeroer, &vm->settings);
    return os_thread_start(&daemon->thread, "quire-pages", run, daemon);
}

void daemon_stop(struct daemon *daemon)
{
    daemon->is_stopping = true;
    event_signal(&daemon->vm->daemon.call);
    os_thread_join(daemon->thread);
}

void daemon_add_chore(struct daemon *daemon, struct chore *chore)
{
    os_mutex_lock(&daemon->round);
    list_append(&daemon->chores, &chore->link);
    os_mutex_unlock(&daemon->round);
}

void daemon_remove_chore(struct daemon *daemon, struct chore *chore)
{
    os_mutex_lock(&daemon->round);
    list_remove(&chore->link);
    os_mutex_unlock(&daemon->round);
}
