#include "reclaim/reclaim.h"

#include "base/error.h"
#include "frame/ledger.h"
#include "object/huge.h"
#include "object/resident.h"
#include "object/swap_map.h"
#include "writeback/cleaner.h"

#include <errno.h>

/* A waiter looks again this often, since a store can turn slow without anything announcing it. */
#define LOOK_AGAIN (20 * MILLISECOND)

/* A scan that keeps meeting pages that are being read gives up after this many, and is tried again. */
#define SETBACKS_MOST 64

/* Sends a dirty victim to be cleaned. */
static void launder(struct vm *vm, uint32_t id)
{
    const struct page_info *info = info_of(vm, id);
    bool has_place = !info->object->is_anonymous || swap_hold(info->object, page_index(vm, id));

    page_set_place(vm, id, has_place ? PLACE_LAUNDRY : PLACE_STUCK);
    cleaner_wake(
        info->object); /* it starts once the lock is free, and so finds this scan's other victims too */
}

/* Takes a victim from the policy and puts it in the place that its state calls for. NO_FRAME if none. */
static uint32_t sort_victim(struct vm *vm)
{
    bool is_unstuck = vm->stuck.count && swap_room(vm);
    uint32_t id = is_unstuck ? vm->stuck.first : policy_victim(vm->policy);

    if (id == POLICY_NONE)
        return NO_FRAME;
    if (info_of(vm, id)->flags & PAGE_FILLING)
        page_set_place(vm, id, PLACE_AWAY);
    else if (page_is_pinned(vm, id))
        page_set_place(vm, id, PLACE_PARKED);
    else if (page_is_dirty(vm, id))
        launder(vm, id);
    else
        page_set_place(vm, id, PLACE_CLEANED);
    return id;
}

/* False if the page stays. */
static bool evict_cleaned(struct vm *vm, struct removal *removal)
{
    uint32_t id = vm->cleaned.first;

    if (policy_touched(vm->policy, id) || !page_freeze(vm, id, false)) {
        page_set_place(vm, id, page_is_pinned(vm, id) ? PLACE_PARKED : PLACE_QUEUED);
        return false;
    }
    page_remove(vm, id, true, removal);
    vm->counters[COUNTER(evictions)]++;
    return true;
}

/*
 * The laundry that is worth waiting for, rather than evicting pages that the policy would keep. An object
 * waits for its own, however slow, and the daemon for everyone's; a failing store's never comes.
 */
static uint32_t laundry_coming(struct vm *vm, const struct object *asker)
{
    uint64_t now = os_now();
    uint32_t coming = 0;

    list_each (link, &vm->laundering) {
        const struct object *object = container_of(link, struct object, laundering_link);

        if (!asker || asker == object ? !object->writes.error : cleaner_is_prompt(object, now))
            coming += object->laundry;
        if (coming >= vm->limits.laundry)
            break;
    }
    return coming;
}

/* Counts the laundry only as often as it can have reached its limit. */
static bool laundry_is_full(struct vm *vm, const struct object *asker, uint32_t *recount_at)
{
    if (vm->laundry < *recount_at)
        return false;
    uint32_t coming = laundry_coming(vm, asker);
    if (coming >= vm->limits.laundry)
        return true;
    *recount_at = vm->laundry + vm->limits.laundry - coming;
    return false;
}

/* Lines the rest of a victim's huge page up to leave with it, if all of it can and none has proved useful. */
static void sort_huge(struct vm *vm, uint32_t victim, const struct removal *removal)
{
    const struct object *object = info_of(vm, victim)->object;
    uint64_t index = page_index(vm, victim);
    uint32_t count = UINT32_C(1) << vm->frames.extent_shift;
    uint64_t first = round_down(index, count);
    uint32_t ids[CLAIM_MOST];

    if (info_of(vm, victim)->place != PLACE_CLEANED || !window_is_huge(object, index) ||
        (removal->object == object && removal->first < first + count && removal->end > first))
        return;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = ids[i] = object_frame(&vm->frames, object, first + i);

        if (id != victim &&
            (id == NO_FRAME || info_of(vm, id)->place != PLACE_QUEUED || info_of(vm, id)->flags ||
             page_is_pinned(vm, id) || !policy_may_follow(vm->policy, id, victim)))
            return;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (ids[i] != victim)
            policy_choose(vm->policy, ids[i]);
        page_set_place(vm, ids[i], PLACE_CLEANED);
    }
}

/* Victims that leave in order may as well finish a huge page, which is far cheaper than splitting it. */
static bool next_continues_huge(struct vm *vm, const struct removal *removal)
{
    if (!removal->object || !window_splits_huge(removal->object, removal->first, removal->end))
        return false;
    if (!vm->cleaned.count)
        sort_victim(vm);
    uint32_t id = vm->cleaned.first;
    return id != NO_FRAME && info_of(vm, id)->object == removal->object && page_index(vm, id) == removal->end;
}

void reclaim_now(struct vm *vm, uint32_t wanted, const struct object *object)
{
    struct removal removal = {0};
    uint32_t recount_at = vm->limits.laundry;
    uint32_t laundry = vm->laundry;
    unsigned setbacks = 0;
    uint32_t id = 0;

    if (vm->idle_tables > vm->limits.idle_tables)
        windows_sweep(vm);
    if (frames_available(&vm->frames) >= wanted)
        return;
    vm->counters[COUNTER(direct_reclaims)] += object != NULL;
    bool was_cleaning = vm->laundry || vm->cleaned.count;

    while ((frames_available(&vm->frames) < wanted || next_continues_huge(vm, &removal)) &&
           setbacks < SETBACKS_MOST) {
        if (vm->cleaned.count)
            setbacks = evict_cleaned(vm, &removal) ? 0 : setbacks + 1;
        else if (laundry_is_full(vm, object, &recount_at) || (id = sort_victim(vm)) == NO_FRAME)
            break;
        else
            sort_huge(vm, id, &removal);
    }
    removal_end(&removal);

    /* While victims are dirty, keep the stores busy with the next ones, in batches of a useful size. */
    if ((was_cleaning || vm->laundry > laundry) &&
        vm->laundry + vm->cleaned.count <= vm->limits.laundry * 3 / 4) {
        while (vm->laundry + vm->cleaned.count < vm->limits.laundry && (id = sort_victim(vm)) != NO_FRAME &&
               info_of(vm, id)->place == PLACE_LAUNDRY)
            continue;
    }
}

/* 1 if some laundry may yet be cleaned; otherwise the error that keeps it dirty, or 0 if there is none. */
static int insist_on_laundry(struct vm *vm, uint64_t ticket, bool anonymous_only)
{
    uint64_t now = os_now();
    int verdict = 0;

    list_each (link, &vm->laundering) {
        struct object *object = container_of(link, struct object, laundering_link);

        if (object->is_anonymous || !anonymous_only) {
            int error = cleaner_insist(object, ticket);

            verdict = verdict == 1 || !error ? 1 : error;
            /* With thousands of objects, asking them all at each wake-up would cost more than their writes.
             */
            if (cleaner_is_prompt(object, now))
                break;
        }
    }
    return verdict;
}

/* Whether the policy has a victim at all, after a scan that gave up on pages in use. */
static bool has_victim(struct vm *vm)
{
    return vm->cleaned.count || sort_victim(vm) != NO_FRAME;
}

int reclaim_wait(struct vm *vm, uint32_t needed, const struct object *object)
{
    uint64_t ticket = vm->ticket;

    vm->counters[COUNTER(reclaim_waits)]++;
    for (;;) {
        reclaim_now(vm, needed, object);
        if (frames_available(&vm->frames) >= needed)
            return 0;
        if (windows_sweep(vm))
            continue;

        int verdict = insist_on_laundry(vm, ticket, false);
        if (verdict == 1 || vm->filling || (vm->writing && verdict == 0))
            vm_wait(vm, os_now() + LOOK_AGAIN);
        else if (has_victim(vm))
            vm_wait(vm, os_now() + 100 * MICROSECOND);
        else if (verdict)
            return verdict;
        else if (vm->stuck.count)
            return swap_exhausted(vm);
        else
            return error_cause(-ENOMEM,
                               "the budget is full of pinned pages and bookkeeping; unpin some, or give "
                               "the cache more");
    }
}

static int bookkeeping_is_full(void)
{
    return error_cause(-ENOMEM,
                       "the budget is full of bookkeeping and of pages that cannot leave; close or discard "
                       "something, or give the cache more");
}

/* What one read needs. The rest of the floor is a margin, for speed and for the index nodes of admitted
 * pages. */
static uint32_t least_floor(const struct vm *vm)
{
    return vm->frames.reserve + vm->limits.claim + 1;
}

static uint32_t half_floor(const struct vm *vm)
{
    return (vm->limits.floor + vm->frames.reserve + vm->limits.claim) / 2;
}

/* The dirty pages that are known to have nowhere to go. */
static uint64_t uncleanable(struct vm *vm)
{
    uint64_t count = vm->stuck.count;

    /* Asking every object is left until it can matter. */
    if (vm->dirty_files + vm->dirty_anonymous < vm_capacity(vm) / 2)
        return count;
    list_each (link, &vm->laundering) {
        const struct object *object = container_of(link, struct object, laundering_link);

        count += object->writes.error ? object->laundry : 0;
    }
    return count;
}

int reclaim_for_bookkeeping(struct vm *vm, uint64_t bytes)
{
    uint64_t cost = ledger_cost(&vm->frames, bytes);

    if (cost == 0)
        return 0;
    /* Half of the floor's margin, so that a cache that is full of anonymous memory can still open a file. */
    if (vm_bookkeeping(vm) + cost + uncleanable(vm) + half_floor(vm) > vm->frames.count ||
        vm->frames.collateral.count + cost > vm->frames.count - vm->frames.count / 4)
        return bookkeeping_is_full();

    /* The charges may change while this waits, and with them the rounding. */
    uint32_t needed = (uint32_t)cost + 2;
    return frames_available(&vm->frames) >= needed ? 0 : reclaim_wait(vm, needed, NULL);
}

void *reclaim_allocate(struct vm *vm, size_t size, int *error)
{
    *error = reclaim_for_bookkeeping(vm, ledger_heap_size(size));
    if (*error)
        return NULL;
    void *memory = vm_allocate(vm, size);
    if (!memory)
        *error = -ENOMEM;
    return memory;
}

/* What is left above `floor` beside bookkeeping and `tied` pages. */
static uint32_t left_beside(const struct vm *vm, uint64_t tied, uint32_t floor)
{
    uint64_t taken = vm_bookkeeping(vm) + tied + floor;

    return vm->frames.count > taken ? (uint32_t)(vm->frames.count - taken) : 0;
}

/* Pinned pages may be dirty too, and only sorting the victims tells how far the two overlap. */
static uint32_t count_untied(struct object *object, uint32_t wanted, uint32_t floor)
{
    struct vm *vm = object->vm;
    uint64_t kept = (uint64_t)floor + vm->frames.promised;
    uint32_t recount_at = vm->limits.laundry;
    uint64_t untied = 0;

    do
        untied = (uint64_t)frames_free(&vm->frames) + vm->cleaned.count + vm->prefetching;
    while (untied < kept + wanted && !laundry_is_full(vm, object, &recount_at) &&
           sort_victim(vm) != NO_FRAME);
    return (uint32_t)(clamp_u64(untied, kept, kept + wanted) - kept);
}

/* Exact up to `wanted`, and may be more. The cheap bounds come first. */
static uint32_t room_above(struct object *object, enum tie tie, uint32_t wanted, uint32_t floor)
{
    struct vm *vm = object->vm;
    uint64_t dirty = (uint64_t)vm->dirty_files + vm->dirty_anonymous;
    uint32_t most = left_beside(vm, dirty, floor);

    if (tie == TIE_DIRTY_PINNED || !vm->pins_allowed)
        return most;
    uint32_t least = left_beside(vm, dirty + vm->pins_allowed, floor);
    if (least < wanted)
        least = left_beside(vm, dirty + pinned_pages(vm), floor);
    if (least >= min_u64(wanted, most))
        return least;
    return (uint32_t)clamp_u64(count_untied(object, wanted, floor), least, most);
}

/*
 * Files may go half way into the floor's margin, or memory that has no swap would stop their writes. Each
 * takes half of what is left there, so that one whose store then fails leaves some to the others.
 */
static uint32_t room_in_margin(struct object *object, enum tie tie)
{
    struct vm *vm = object->vm;
    uint32_t own = object->dirty - object->write_pinned;

    if (object->writes.error)
        return 0;
    if (own && own < cleaner_least_dirty(object)) /* a store that has begun may need this page to end */
        return room_above(object, tie, 1, least_floor(vm)) != 0;
    uint32_t left = room_above(object, tie, own + 1, half_floor(vm));
    return left > own ? (left - own + 1) / 2 : 0;
}

static uint32_t room_for(struct object *object, enum tie tie, uint32_t wanted)
{
    struct vm *vm = object->vm;

    if (tie == TIE_PIN && !vm->dirty_files && !vm->dirty_anonymous)
        return UINT32_MAX; /* pin_limit leaves the floor */
    uint32_t room = room_above(object, tie, wanted, vm->limits.floor);
    if (room >= wanted)
        return room;
    if (tie == TIE_PIN) /* a few pins are a way to read */
        return pinned_pages(vm) > vm->limits.claim ? room : room_above(object, tie, wanted, least_floor(vm));
    return room || object->is_anonymous ? room : room_in_margin(object, tie);
}

/* Dirty pages reach their bound while frames are still free, so they need a push of their own. */
static void launder_ahead(const struct object *object, uint32_t wanted)
{
    struct vm *vm = object->vm;

    while (vm->laundry_anonymous + (object->is_anonymous ? 0 : object->laundry) < wanted &&
           sort_victim(vm) != NO_FRAME)
        continue;
}

uint32_t reclaim_room(struct object *object, enum tie tie, uint32_t wanted)
{
    struct vm *vm = object->vm;
    uint32_t room = room_for(object, tie, wanted);
    uint32_t untied = left_beside(vm, (uint64_t)vm->dirty_files + vm->dirty_anonymous, vm->limits.floor);

    if (untied + vm->laundry_anonymous < vm->limits.laundry * 3 / 4 && vm->dirty_anonymous && swap_room(vm))
        launder_ahead(object, vm->limits.laundry - untied);
    return room;
}

/* Why there is no room, when no write is failing. */
static int no_room(const struct object *object, enum tie tie)
{
    const struct vm *vm = object->vm;

    if (tie == TIE_PIN)
        return error_cause(-ENOBUFS,
                           "the budget is full of pins and of anonymous memory that has no swap to go to");
    return swap_room(vm) || !(object->is_anonymous || vm->dirty_anonymous) ? bookkeeping_is_full()
                                                                           : swap_exhausted(vm);
}

int reclaim_wait_room(struct object *object, enum tie tie, uint32_t pages)
{
    struct vm *vm = object->vm;
    uint64_t ticket = vm->ticket;

    while (room_for(object, tie, pages) < pages) {
        /* Then cleaning files cannot help, and one that is written all the time must not keep this waiting.
         */
        bool needs_swap =
            object->is_anonymous && tie != TIE_PIN && vm->dirty_anonymous + pages > vm_capacity(vm);
        uint32_t recount_at = vm->limits.laundry;

        if (windows_sweep(vm))
            continue;
        if (needs_swap && !swap_room(vm) && !vm->swap.held)
            return swap_exhausted(vm);
        launder_ahead(object, vm->limits.laundry);
        while (!needs_swap && !laundry_is_full(vm, object, &recount_at) && sort_victim(vm) != NO_FRAME)
            continue;

        int verdict = insist_on_laundry(vm, ticket, needs_swap);
        if (verdict < 0)
            return verdict;
        if (verdict == 0 && !vm->filling && (needs_swap || !vm->writing))
            return room_for(object, tie, pages) < pages ? no_room(object, tie) : 0;
        vm_wait(vm, os_now() + LOOK_AGAIN);
    }
    return 0;
}

void reclaim_range(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct removal removal = {0};

    for (uint64_t index = first; (index = object_next(object, index, end, MARK_PRESENT)) < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);
        struct page_info *info = info_of(vm, id);

        if (info->flags & PAGE_FILLING || page_is_pinned(vm, id))
            continue;
        if (!page_is_dirty(vm, id)) {
            if (page_freeze(vm, id, true))
                page_remove(vm, id, false, &removal);
        } else {
            info->flags |= PAGE_UNWANTED;
        }
    }
    removal_end(&removal);
    cleaner_request(object, first, end);
    vm_frames_freed(vm);
}
