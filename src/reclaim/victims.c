#include "reclaim/victims.h"

#include "object/huge.h"
#include "object/pins.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "writeback/cleaner.h"

void scan_start(struct scan *scan, struct vm *vm)
{
    scan->vm = vm;
    scan->evicted = scan->laundered = scan->setbacks = 0;
    scan->breaks_floors = false;
    scan->after.id = NO_FRAME;
    removal_start(&scan->removal, vm);
}

void scan_end(struct scan *scan)
{
    if (scan->evicted)
        vm_count(scan->vm, COUNTER(evictions), scan->evicted);
    removal_end(&scan->removal);
}

/* Whether the holder of the barrier is about to change part of the page. */
static bool is_edge(const struct object *object, uint64_t index)
{
    return object_is_barred(object) && object->edge == index;
}

static bool try_evict(struct scan *scan, const struct section *section, uint32_t id)
{
    struct vm *vm = scan->vm;

    if (policy_touched(vm->places.policy, id) || is_edge(section->object, page_index(vm, id)) ||
        !page_close(section, id, REFS_PINS | REFS_READERS)) {
        page_set_place(section, id, page_is_pinned(vm, id) ? PLACE_PARKED : PLACE_QUEUED);
        scan->setbacks++;
        return false;
    }
    page_remove(&scan->removal, section, id, true);
    scan->evicted++;
    scan->setbacks = 0;
    return true;
}

static void evict(struct scan *scan, const struct section *section, uint32_t id)
{
    struct group *group = group_of(section->object);

    if (likely(!section->object->group)) {
        try_evict(scan, section, id);
        return;
    }
    /* Announced first, so that two threads cannot both take the last page above the floor. */
    uint32_t evicting = ++group->evicting;
    if (group->held < (uint64_t)group->floor + evicting && group->floor && !scan->breaks_floors)
        page_set_place(section, id, PLACE_SHELTERED);
    else if (try_evict(scan, section, id))
        group->evictions++;
    group->evicting--;
}

/* Evicts the rest of a victim's huge page with it, if all of it can go and none has proved useful. */
static bool evict_whole(struct scan *scan, const struct section *section, uint32_t victim)
{
    struct vm *vm = scan->vm;
    uint32_t count = UINT32_C(1) << vm->frames.huge_shift;
    uint64_t first = round_down(page_index(vm, victim), count);
    uint32_t ids[CLAIM_MOST];

    for (uint32_t i = 0; i < count; i++) {
        ids[i] = section_frame(section, first + i);
        if (ids[i] == NO_FRAME || page_phase(section, ids[i]) != PHASE_CLEAN || page_is_pinned(vm, ids[i]))
            return false;
    }
    if (!places_choose_with(section, victim, ids, count))
        return false;
    for (uint32_t i = 0; i < count; i++)
        evict(scan, section, ids[i]);
    return true;
}

static void evict_from_huge(struct scan *scan, const struct section *section, uint32_t id, bool follows)
{
    uint64_t pages = table_pages(section->object->window);
    uint64_t index = page_index(scan->vm, id);

    if (!follows && evict_whole(scan, section, id))
        return;
    evict(scan, section, id);

    uint32_t next = (index + 1) % pages ? section_frame(section, index + 1) : NO_FRAME;
    if (next != NO_FRAME && !scan->setbacks && (follows || index % pages == 0))
        scan->after = (struct page_name){next, page_life(scan->vm, next)};
}

/* The cleaner starts once the stripe is free. */
static void launder(struct scan *scan, const struct section *section, uint32_t id)
{
    bool has_room = section->object->kind->assign(section, page_index(scan->vm, id));

    page_set_place(section, id, has_room ? PLACE_LAUNDRY : PLACE_STUCK);
    scan->laundered += has_room;
    cleaner_wake(section->object);
}

static void settle(struct scan *scan, const struct section *section, uint32_t id, bool evicts)
{
    struct vm *vm = scan->vm;
    bool follows = scan->after.id == id;

    scan->after.id = NO_FRAME;
    if (!page_is(section, id, IS_VALID))
        page_set_place(section, id, PLACE_AWAY);
    else if (page_is_pinned(vm, id))
        page_set_place(section, id, PLACE_PARKED);
    else if (page_is(section, id, IS_DIRTY))
        launder(scan, section, id);
    else if (!evicts)
        page_set_place(section, id, PLACE_CLEANED);
    else if (window_is_huge(section->object, page_index(vm, id)))
        evict_from_huge(scan, section, id, follows);
    else
        evict(scan, section, id);
}

/* Starts fetching what the eviction of each victim will touch, so that their trips to memory overlap. */
static void expect_all(struct vm *vm, const struct page_name *victims, uint32_t count)
{
    uint32_t nodes[VICTIMS_MOST];

    racy_begin();
    for (uint32_t i = 0; i < count; i++) {
        uint64_t index = page_index(vm, victims[i].id);

        nodes[i] = info_of(vm, victims[i].id)->leaf;
        index_expect(&vm->frames, nodes[i], key_of(index), 0);
        places_expect(vm, load_relaxed(&page_of(vm, victims[i].id)->owner), index);
    }
    /* In a sparse object the nodes above are as cold as the leaves. */
    for (unsigned level = 1; level <= 2 && nodes_are_many(&vm->nodes); level++) {
        for (uint32_t i = 0; i < count; i++) {
            nodes[i] = index_guess_parent(&vm->frames, nodes[i]);
            index_expect(&vm->frames, nodes[i], key_of(page_index(vm, victims[i].id)), level);
        }
    }
    racy_end();
}

static uint32_t settle_all(struct scan *scan, const struct page_name *victims, uint32_t count, bool evicts)
{
    struct section section;

    expect_all(scan->vm, victims, count);
    for (uint32_t i = 0; i < count; i++) {
        if (removal_is_full(&scan->removal) && scan->after.id != victims[i].id)
            removal_end(&scan->removal);
        if (!section_lock_page(&section, scan->vm, victims[i]))
            continue;
        if (page_place(scan->vm, victims[i].id) == PLACE_CHOSEN)
            settle(scan, &section, victims[i].id, evicts);
        section_unlock(&section);
    }
    return count;
}

uint32_t scan_cleaned(struct scan *scan, uint32_t most)
{
    struct page_name victims[VICTIMS_MOST];

    return settle_all(scan, victims,
                      places_choose(scan->vm, PLACE_CLEANED, victims, (uint32_t)min_u64(most, VICTIMS_MOST)),
                      true);
}

uint32_t scan_group(struct scan *scan, struct group *group, enum page_place from, uint32_t most, bool evicts)
{
    struct page_name victims[VICTIMS_MOST];

    return settle_all(scan, victims,
                      places_choose_in(scan->vm, group, from, victims, (uint32_t)min_u64(most, VICTIMS_MOST)),
                      evicts);
}

uint32_t scan_sheltered(struct scan *scan, uint32_t most)
{
    struct groups *groups = &scan->vm->groups;
    uint32_t count = 0;

    for (uint32_t number = 1; number < groups->end && count < most; number++) {
        struct group *group = &groups->all[number];
        uint32_t surplus = scan->breaks_floors ? most : less_or_zero(group->held, group->floor);

        if (surplus)
            count += scan_group(scan, group, PLACE_SHELTERED, (uint32_t)min_u64(most - count, surplus), true);
    }
    return count;
}

/* Pages that found no swap come first, once there is some. */
static uint32_t choose_anew(struct vm *vm, struct page_name *victims, uint32_t most)
{
    uint32_t count = places_count(vm, PLACE_STUCK) && swap_room(vm)
                         ? places_choose(vm, PLACE_STUCK, victims, (uint32_t)min_u64(most, swap_room(vm)))
                         : 0;

    if (!count)
        count = places_choose(vm, PLACE_QUEUED, victims, most);
    if (!count && stashes_drain(vm, false))
        count = places_choose(vm, PLACE_QUEUED, victims, most);
    return count;
}

uint32_t scan_policy(struct scan *scan, uint32_t most, bool evicts)
{
    struct page_name victims[VICTIMS_MOST];

    return settle_all(scan, victims, choose_anew(scan->vm, victims, (uint32_t)min_u64(most, VICTIMS_MOST)),
                      evicts);
}

void scan_finish_huge(struct scan *scan)
{
    struct page_name victim;

    while (scan->after.id != NO_FRAME &&
           (places_choose(scan->vm, PLACE_CLEANED, &victim, 1) || choose_anew(scan->vm, &victim, 1))) {
        bool follows = victim.id == scan->after.id && victim.life == scan->after.life;

        settle_all(scan, &victim, 1, follows);
        if (!follows)
            return;
    }
}

/* False if a reader is still copying out of the page. */
static bool let_go(struct removal *removal, const struct section *section, uint32_t id)
{
    if (!page_is(section, id, IS_VALID) || page_is_pinned(section->vm, id) ||
        page_place(section->vm, id) == PLACE_KEPT)
        return true;
    if (page_is(section, id, IS_DIRTY))
        info_of(section->vm, id)->flags |= PAGE_UNWANTED;
    else if (page_close(section, id, REFS_PINS | REFS_READERS))
        page_remove(removal, section, id, false);
    else
        return page_is_pinned(section->vm, id);
    return true;
}

int reclaim_range(struct operation *operation, struct object *object, struct range *range)
{
    struct removal removal;
    struct section section;
    int result = STEP_DONE;

    removal_start(&removal, object->vm);
    while (result == STEP_DONE && section_find(&section, object, &range->first, range->end, MARK_PRESENT)) {
        if (object_is_barred(object)) {
            result = await_barrier(operation, object);
        } else {
            section_each (index, &section, range->first, range->end, MARK_PRESENT) {
                if (!let_go(&removal, &section, section_frame(&section, index)))
                    result = STEP_PAUSE;
            }
        }
        range->first = result == STEP_DONE ? section.end : range->first;
        section_unlock(&section);
        if (removal_is_full(&removal))
            removal_end(&removal);
    }
    removal_end(&removal);
    vm_note_stock(object->vm);
    return result;
}
