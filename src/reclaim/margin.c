#include "reclaim/margin.h"

#include "base/error.h"
#include "object/packer_spill.h"
#include "object/pins.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "reclaim/laundry.h"
#include "reclaim/reclaim.h"
#include "reclaim/victims.h"
#include "writeback/cleaner.h"

#include <errno.h>

/*
 * What one read needs, and a frame for the index nodes of the page that is admitted last. The rest of the
 * margin is for speed, and for the nodes of longer runs. A store that got its first page above half_margin()
 * must find its second above this.
 */
static uint32_t least_margin(const struct vm *vm)
{
    return (uint32_t)min_u64(vm->frames.reserve + vm->limits.claim + 2, half_margin(vm) - 1);
}

/* What is left above `margin` beside bookkeeping and `tied` pages. */
static uint32_t left_beside(const struct vm *vm, uint64_t tied, uint32_t margin)
{
    return less_or_zero(vm->frames.count, vm_bookkeeping(vm) + tied + margin);
}

static uint32_t promised_to_others(const struct tying *tying)
{
    return tying->object->vm->files.promised + tying->object->vm->anonymous.promised - tying->own_promise;
}

static uint64_t dirty_pages(const struct vm *vm)
{
    return (uint64_t)vm->files.pages + vm->anonymous.pages;
}

/* Sorts victims without evicting any. Returns how many. */
static uint32_t sort_victims(struct vm *vm, uint32_t most)
{
    struct scan scan;

    scan_start(&scan, vm);
    return scan_policy(&scan, most, false);
}

/* The pages that may be tied down: all that the policy knows of, but for the victims that proved clean. */
static uint64_t unsorted_or_tied(struct vm *vm)
{
    uint64_t count = vm->pins.blanks;

    stashes_drain(vm, false);
    lock_acquire(&vm->places.lock);
    for (int place = PLACE_QUEUED; place < PAGE_PLACES; place++)
        count += place == PLACE_CLEANED || place == PLACE_SHELTERED || place == PLACE_AWAY
                     ? 0
                     : places_count(vm, (enum page_place)place);
    uint32_t sheltered = places_count(vm, PLACE_SHELTERED); /* a pin does not move these */
    lock_release(&vm->places.lock);
    return count + (sheltered ? min_u64(sheltered, pinned_pages(vm)) : 0);
}

/* Pinned pages may be dirty too, and only sorting the victims tells how far the two overlap. */
static uint32_t count_untied(const struct tying *tying, uint32_t wanted, uint32_t margin)
{
    struct vm *vm = tying->object->vm;
    uint32_t untied = 0;

    do {
        uint32_t promised = promised_to_others(tying);

        untied = left_beside(vm, promised + unsorted_or_tied(vm), margin);
    } while (untied < wanted && !laundry_is_full(vm, tying->object) && sort_victims(vm, wanted - untied));
    return untied;
}

/* The cheap bounds come first. A promise ends only once it is kept, so the promises are read first. */
static uint32_t room_above(const struct tying *tying, uint32_t wanted, uint32_t margin)
{
    struct vm *vm = tying->object->vm;
    uint64_t dirty = promised_to_others(tying);

    dirty += dirty_pages(vm);
    uint32_t most = left_beside(vm, dirty, margin);
    if (tying->tie == TIE_DIRTY_PINNED || !vm->pins.allowed)
        return most;
    uint32_t least = left_beside(vm, dirty + vm->pins.allowed, margin);
    if (least < wanted)
        least = left_beside(vm, dirty + pinned_pages(vm), margin);
    if (least >= min_u64(wanted, most))
        return least;
    return (uint32_t)clamp_u64(count_untied(tying, wanted, margin), least, most);
}

/*
 * Files may go half way into that rest, or memory that has no swap would stop their writes. Each
 * takes half of what is left there, so that one whose store then fails leaves some to the others.
 */
static uint32_t room_in_margin(const struct tying *tying)
{
    const struct object *object = tying->object;
    uint32_t own = cleanable(object->dirty, object->write_pinned);

    if (object->writes.error)
        return 0;
    if (own && own < cleaner_least_dirty(object)) /* a store that has begun may need this page to end */
        return room_above(tying, 1, least_margin(object->vm)) != 0;
    uint32_t left = room_above(tying, own + 1, half_margin(object->vm));
    return left > own ? (left - own + 1) / 2 : 0;
}

static uint32_t room_for(const struct tying *tying)
{
    struct vm *vm = tying->object->vm;

    if (tying->tie == TIE_PIN && !dirty_pages(vm))
        return UINT32_MAX; /* pin_limit leaves the margin */
    uint32_t room = room_above(tying, tying->wanted, vm->limits.margin);
    if (room >= tying->wanted)
        return room;
    if (tying->tie == TIE_PIN) /* a few pins are a way to read */
        return pinned_pages(vm) + tying->wanted > vm->limits.claim + 1
                   ? room
                   : room_above(tying, tying->wanted, least_margin(vm));
    return room || tying->object->is_anonymous ? room : room_in_margin(tying);
}

/* Dirty pages reach their bound while frames are still free, so they need a push of their own. */
static void launder_ahead(const struct object *object, uint32_t wanted)
{
    struct vm *vm = object->vm;
    uint32_t coming = 0;

    while ((coming = vm->anonymous.laundry + (object->is_anonymous ? 0 : object->laundry)) < wanted &&
           sort_victims(vm, wanted - coming))
        continue;
}

uint32_t margin_room(const struct tying *tying)
{
    struct vm *vm = tying->object->vm;
    uint32_t room = room_for(tying);
    uint32_t untied =
        vm->anonymous.pages ? left_beside(vm, dirty_pages(vm), vm->limits.margin) : UINT32_MAX / 2;
    uint32_t limit = vm->limits.laundry;

    if (untied + vm->anonymous.laundry < limit * 3 / 4 && swap_room(vm))
        launder_ahead(tying->object, limit - untied);
    return room;
}

int pins_are_scattered(void)
{
    return error_cause(-EBUSY, "pinned pages lie scattered over more memory than that; unpin some");
}

/* Names the largest of the three things that keep frames in service. */
static int cannot_cut(struct vm *vm)
{
    uint64_t charged = vm->straggler_charge >> vm->frames.shift;
    uint64_t pins = pinned_pages(vm) + charged;
    bool has_swap = vm->packer.codec ? spill_has_room(vm) : swap_room(vm) != 0;
    uint64_t packed = has_swap ? 0 : vm->packer.frame_count;
    uint64_t homeless = has_swap ? 0 : vm->anonymous.pages + packed;
    uint64_t books = less_or_zero(vm_bookkeeping(vm), charged + packed);

    if (books >= max_u64(pins, homeless))
        return bookkeeping_is_full();
    if (homeless >= pins)
        return swap_exhausted(vm);
    return charged > pins / 2 ? pins_are_scattered()
                              : error_cause(-EBUSY, "too many pages are pinned; unpin some");
}

/* Why there is no room, when no write is failing. */
static int no_room(const struct tying *tying)
{
    struct vm *vm = tying->object->vm;

    if (tying->tie == TIE_CUT)
        return cannot_cut(vm);
    if (tying->tie == TIE_PIN)
        return error_cause(-ENOBUFS,
                           "the budget is full of pins and of anonymous memory that has no swap to go to");
    return swap_room(vm) || !(tying->object->is_anonymous || vm->anonymous.pages) ? bookkeeping_is_full()
                                                                                  : swap_exhausted(vm);
}

int margin_await(struct operation *operation, const struct tying *tying)
{
    struct object *object = tying->object;
    struct vm *vm = object->vm;

    /* Then cleaning files cannot help, and one that is written all the time must not keep this waiting. */
    bool needs_swap = object->is_anonymous && tying->tie != TIE_PIN &&
                      vm->anonymous.pages + tying->wanted > vm_capacity(vm);

    note_stall(operation, vm, STALL_ROOM);
    int swept = windows_free_idle(vm);
    if (swept != STEP_DONE || nodes_drain(&vm->nodes))
        return step_again_unless(swept);
    if (needs_swap && !swap_room(vm) && !vm->swap.assigned)
        return no_room(tying);
    launder_ahead(object, vm->limits.laundry);
    while (!needs_swap && !laundry_is_full(vm, object) && sort_victims(vm, VICTIMS_MOST))
        continue;

    /* Whatever is under way now may end in laundry or in room, so it is looked at before those. */
    bool is_under_way = promised_to_others(tying) || places_count(vm, PLACE_CHOSEN) ||
                        places_count(vm, PLACE_AWAY) || (!needs_swap && vm->writing);
    bool has_unsorted = stashes_drain(vm, false) || places_count(vm, PLACE_QUEUED);
    int verdict = laundry_insist(vm, operation->stalled_at, needs_swap);
    if (room_for(tying) >= tying->wanted || (verdict == 0 && has_unsorted))
        return STEP_PAUSE;
    if (verdict < 0)
        return verdict;
    return verdict || is_under_way || packer_yield(vm) ? laundry_await(operation, vm, object)
                                                       : no_room(tying);
}
