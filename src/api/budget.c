#include "api/budget.h"

#include "api/holder.h"
#include "os/headroom.h"
#include "os/machine.h"
#include "reclaim/resize.h"

#include <inttypes.h>
#include <stdio.h>

#ifndef LEAST_BUDGET /* the simulator lowers it, so that a short run fills a cache many times */
#define LEAST_BUDGET (UINT64_C(4) << 20)
#endif
#define LEAST_PAGES 64

/* The follower keeps an eighth of the limit free, within these bounds. */
#define MARGIN_LEAST (UINT64_C(8) << 20)
#define MARGIN_MOST (UINT64_C(1) << 30)

/* It looks again before memory that is taken at two bytes a nanosecond could run out. */
#define BYTES_A_NANOSECOND 2
#define LOOK_LEAST (10 * MILLISECOND)
#define LOOK_AFTER_FAILURE (250 * MILLISECOND)

static uint64_t least_budget(const struct settings *settings)
{
    return max_u64(LEAST_BUDGET, LEAST_PAGES * settings->page_size);
}

static int check_range(const struct settings *settings, const char *what, uint64_t budget)
{
    if (budget < least_budget(settings) || budget > QUIRE_MAX_BUDGET)
        return error_cause(-EINVAL, "a %s of %" PRIu64 " bytes is not between %" PRIu64 " MiB and 1 TiB",
                           what, budget, least_budget(settings) >> 20);
    return 0;
}

static int check_budget(const struct settings *settings)
{
    int error = check_range(settings, "budget", settings->budget);

    if (!error)
        error = check_range(settings, "max_budget", settings->max_budget);
    if (!error && settings->budget > settings->max_budget)
        return error_cause(-EINVAL,
                           "a budget of %" PRIu64 " bytes is past max_budget, %" PRIu64
                           " bytes; create the cache with a larger max_budget",
                           settings->budget, settings->max_budget);
    return error;
}

int budget_settle(struct settings *settings)
{
    if (settings->budget == 0)
        settings->budget =
            clamp_u64(min_u64(min_u64(os_headroom().limit, os_address_room()) / 4, settings->max_budget),
                      least_budget(settings), QUIRE_MAX_BUDGET);
    if (settings->max_budget == SETTING_UNSET)
        settings->max_budget = settings->budget;
    return check_budget(settings);
}

/* ---- Moving it ---- */

static void tell_handles(struct vm *vm)
{
    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.all) {
        list_each (each, &holder_of(container_of(link, struct object, link))->handle_list) {
            container_of(each, struct handle, link)->lookaside_mask = vm->lookaside_mask;
        }
    }
    lock_release(&vm->objects.lock);
}

static void note_moved(struct vm *vm, uint64_t budget)
{
    vm->budget = budget;
    vm_apply_settings(vm);
    tell_handles(vm);
    layout_drop_guesses(&vm->frames.layout, vm->frames.count, vm->frames.reach);
    watch_resize(vm);
    alarm_set(&vm->daemon, 0);
}

static int refuse(uint64_t budget, int error)
{
    char cause[1024];

    (void)snprintf(cause, sizeof cause, "%s", error_cause_text(error));
    return error_cause(-EBUSY, "it cannot shrink to a budget of %" PRIu64 " bytes: %s", budget, cause);
}

/* The least budget from `least` up to today's that has room for `count` frames. */
static uint64_t budget_for(const struct vm *vm, uint32_t count, uint64_t least)
{
    uint64_t most = vm->budget;

    while (least < most) {
        uint64_t middle = least + (most - least) / 2;

        if (vm_frames_for(vm, middle) < count)
            least = middle + 1;
        else
            most = middle;
    }
    return most;
}

/* A failure is undone. */
static int move_to(struct vm *vm, uint64_t budget)
{
    uint32_t before = vm->frames.count;
    uint32_t count = vm_frames_for(vm, budget);
    int error = count < before ? resize_check(vm, count) : 0;

    if (!error && count < before)
        error = resize_shrink(vm, count);
    if (error)
        error = refuse(budget, error);
    if (error && before > vm->frames.count)
        resize_grow(vm, before);
    if (count > before && (error = resize_grow(vm, count)) != 0)
        error = error_cause(
            error, "the kernel refuses a budget of %" PRIu64 " bytes: see ulimit -d and vm.overcommit_memory",
            budget);
    note_moved(vm, error ? vm->budget : budget);
    return error;
}

/* Shrinks as far towards `budget` as it can. False if that was not all the way. */
static bool shrink_towards(struct vm *vm, uint64_t budget)
{
    uint32_t count = (uint32_t)max_u64(vm_frames_for(vm, budget), resize_least(vm));

    resize_shrink(vm, count);
    note_moved(vm, budget_for(vm, vm->frames.count, budget));
    return vm->budget == budget;
}

/* ---- Following a limit ---- */

/* The part of the budget that has memory behind it, or may have. */
static uint64_t memory_held(struct vm *vm)
{
    struct frames *frames = &vm->frames;

    lock_acquire(&frames->lock);
    uint64_t empty = frames->fresh_count + less_or_zero(frames->bare.count, frames_pledged(frames));
    lock_release(&frames->lock);
    return vm->budget - min_u64(empty << frames->shift, vm->budget);
}

/*
 * The budget that would leave the margin free once it was full. It moves only when it is well off that, and
 * grows by half the way, since others may see the same room.
 */
static uint64_t budget_allowed(struct vm *vm, const struct os_headroom *headroom, uint64_t most)
{
    uint64_t margin = clamp_u64(headroom->limit / 8, MARGIN_LEAST, MARGIN_MOST);
    uint64_t within = memory_held(vm) + min_u64(headroom->room, 2 * QUIRE_MAX_BUDGET);
    uint64_t allowed = within - min_u64(margin, within);
    uint64_t budget = vm->budget;

    if (allowed < budget)
        budget = allowed - min_u64(margin / 4, allowed);
    else if (allowed >= most + margin / 4)
        budget = most;
    else if (allowed > budget + margin / 2)
        budget += (allowed - budget) / 2;
    return clamp_u64(budget, least_budget(&vm->settings), most);
}

/* Returns when to look again. */
static uint64_t follow(struct vm *vm)
{
    struct os_headroom headroom = os_headroom();
    uint64_t budget = budget_allowed(vm, &headroom, vm->settings.budget);

    if (budget > vm->budget)
        move_to(vm, budget);
    else if (budget < vm->budget && !shrink_towards(vm, budget))
        return os_now() + LOOK_AFTER_FAILURE;
    return os_now() + clamp_u64(headroom.room / BYTES_A_NANOSECOND, LOOK_LEAST, SECOND);
}

static void *run(void *argument)
{
    quire_cache *cache = argument;
    struct follower *follower = &cache->follower;

    for (uint32_t ticket = event_arm(&follower->call); !follower->is_stopping;
         ticket = event_arm(&follower->call)) {
        os_mutex_lock(&cache->vm.budget_mutex);
        uint64_t due = cache->vm.settings.follow_limit ? follow(&cache->vm) : NEVER;
        os_mutex_unlock(&cache->vm.budget_mutex);
        event_sleep(&follower->call, ticket, due, "the next look at the memory limit");
    }
    return NULL;
}

int follower_start(quire_cache *cache, const struct settings *settings)
{
    struct follower *follower = &cache->follower;
    int error = 0;

    if (settings->follow_limit && !follower->is_started) {
        error = os_thread_start(&follower->thread, "quire-limit", run, cache);
        follower->is_started = error == 0;
    }
    event_signal(&follower->call);
    return error;
}

void follower_stop(quire_cache *cache)
{
    struct follower *follower = &cache->follower;

    follower->is_stopping = true;
    event_signal(&follower->call);
    if (follower->is_started)
        os_thread_join(follower->thread);
}

int budget_configure(quire_cache *cache, const struct settings *settings)
{
    struct vm *vm = &cache->vm;
    int error = check_budget(settings);
    uint64_t budget = settings->budget;

    if (!error)
        error = follower_start(cache, settings);
    if (error || (budget == vm->settings.budget && settings->follow_limit == vm->settings.follow_limit))
        return error;
    /* Under a limit, a larger budget is only a wish, and a smaller one an order. */
    if (settings->follow_limit && budget > vm->budget) {
        struct os_headroom headroom = os_headroom();

        budget = max_u64(budget_allowed(vm, &headroom, budget), vm->budget);
    }
    return budget == vm->budget ? 0 : move_to(vm, budget);
}
