#include "object/check.h"

#include "frame/ledger.h"
#include "object/dirty.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "object/twins.h"
#include "object/window.h"

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

struct tally {
    uint64_t pages, resident, staging, in_window, places[PAGE_PLACES];
    uint64_t dirty[2], noted[2], laundry[2]; /* by is_anonymous */
    uint64_t hot, twins, assigned, stored;
    uint64_t held[GROUPS], group_dirty[GROUPS];
};

static const char *check_phase(const struct section *section, uint64_t index, uint32_t id)
{
    const struct page_info *info = info_of(section->vm, id);
    uint64_t state = load_acquire(&page_of(section->vm, id)->state);
    uint64_t refs = load_acquire(&page_of(section->vm, id)->refs);
    bool is_valid = page_is(section, id, IS_VALID);

    REQUIRE(info->phase != PHASE_ABSENT && info->phase < PAGE_PHASES);
    REQUIRE(is_valid == ((state & STATE_VALID) != 0));
    REQUIRE((info->phase == PHASE_LEAVING) == (page_life(section->vm, id) % 2 == 0));
    REQUIRE(info->phase != PHASE_LEAVING || info->use == FRAME_LENT);
    REQUIRE(!is_valid || object_is_barred(section->object) || index < object_pages(section->object));
    REQUIRE(is_valid ? (refs & REFS_OPEN) || object_is_barred(section->object) : !(refs & REFS_OPEN));
    REQUIRE(page_is(section, id, IS_DIRTY) == section_marked(section, index, MARK_DIRTY));
    REQUIRE(!(state & STATE_WRITABLE) ||
            (page_is(section, id, IS_CHANGED) && !page_is(section, id, IS_SEALED)));
    REQUIRE(!(info->flags & PAGE_UNPROTECTING) || page_is(section, id, IS_CHANGED));
    REQUIRE(!page_has_twin(section, id) || (page_is(section, id, IS_DIRTY) && is_valid));
    REQUIRE(!(info->write_pins & WRITE_NOTED) || (page_is(section, id, IS_CHANGED) && (refs & REFS_PINS)));
    return NULL;
}

static const char *check_place(const struct section *section, uint64_t index, uint32_t id)
{
    enum page_place place = page_place(section->vm, id);
    uint64_t refs = load_acquire(&page_of(section->vm, id)->refs);

    REQUIRE((place == PLACE_LAUNDRY) == section_marked(section, index, MARK_LAUNDRY));
    REQUIRE((place == PLACE_PARKED) == ((refs & REFS_PARKED) != 0));
    REQUIRE(place != PLACE_PARKED || (refs & REFS_PINS));
    if (page_phase(section, id) == PHASE_LEAVING)
        return NULL;
    REQUIRE(page_is(section, id, IS_VALID) ? place != PLACE_AWAY : place <= PLACE_AWAY);
    REQUIRE((place != PLACE_LAUNDRY && place != PLACE_STUCK) || page_is(section, id, IS_DIRTY));
    REQUIRE(place != PLACE_STUCK || !page_is(section, id, IS_WRITING));
    REQUIRE((place != PLACE_CLEANED && place != PLACE_SHELTERED) || !page_is(section, id, IS_DIRTY));
    REQUIRE(group_number_of(section->vm, id) == section->object->group);
    return NULL;
}

/* For a last page that nobody can be changing. */
static const char *check_tail(const struct section *section, uint64_t index, uint32_t id)
{
    const struct object *object = section->object;
    const struct frames *frames = &section->vm->frames;

    if (object_is_barred(object) || (object->window && object->window->was_writable))
        return NULL;
    uint64_t size = object_size(object); /* once: it can still grow */
    if (index != size >> frames->shift || page_phase(section, id) != PHASE_CLEAN)
        return NULL;
    for (size_t at = size % frames->page_size; at < frames->page_size; at++)
        REQUIRE(page_data(object, index, id)[at] == 0);
    return NULL;
}

static const char *check_page(const struct section *section, uint64_t index, struct tally *tally)
{
    struct object *object = section->object;
    uint32_t id = section_frame(section, index);

    REQUIRE(id < section->vm->frames.extent);
    const struct page_info *info = info_of(section->vm, id);
    REQUIRE(info->object == object && frame_has(page_of(section->vm, id), object->id, index));
    REQUIRE(info->use == (object_in_window(object, index) ? FRAME_LENT : FRAME_POOL));

    const char *broken = check_phase(section, index, id);
    if (!broken)
        broken = check_place(section, index, id);
    tally->pages++;
    tally->held[object->group] += page_phase(section, id) != PHASE_LEAVING;
    tally->group_dirty[object->group] += page_is(section, id, IS_DIRTY);
    tally->resident += page_is(section, id, IS_VALID);
    tally->staging += page_has_twin(section, id) ||
                      (page_is(section, id, IS_ARRIVING | IS_WRITING) && info->staging != NO_FRAME);
    tally->twins += page_has_twin(section, id);
    tally->hot += page_is(section, id, IS_DIRTY) && page_is_hot(section, id);
    tally->in_window += info->use == FRAME_LENT;
    tally->places[page_place(section->vm, id)]++;
    tally->noted[object->is_anonymous] += (info->write_pins & WRITE_NOTED) != 0;
    return broken ? broken : check_tail(section, index, id);
}

static const char *check_home(const struct section *section, uint64_t index, struct tally *tally)
{
    struct blocks *blocks = &section->vm->swap.blocks;
    uint32_t home = swap_home(section, index);
    uint64_t block = home - SLOT_BLOCK;

    tally->assigned++;
    if (home == SLOT_EMPTY) {
        REQUIRE(!section_marked(section, index, MARK_STORED) &&
                !section_marked(section, index, MARK_RESERVED));
        return NULL;
    }
    REQUIRE(home >= SLOT_BLOCK);
    REQUIRE(swap_is_record(section->vm, (uint32_t)block) ||
            blocks_any_used(blocks, (struct range){block, block + 1}));
    return NULL;
}

static uint64_t count_marks(const struct vm *vm, const struct index *index, enum mark mark)
{
    uint64_t count = 0;

    for (uint64_t key = 0; (key = index_next(&vm->nodes, index, key, NO_PAGE, mark)) < NO_PAGE; key++)
        count++;
    return count;
}

static const char *check_tree(struct object *object, unsigned number, struct tally *tally)
{
    const struct nodes *nodes = &object->vm->nodes;
    const struct index *tree = &object->trees[number];
    const char *broken = NULL;
    struct section section;

    for (uint64_t key = 0; !broken && (key = index_next(nodes, tree, key, NO_PAGE, MARK_PRESENT)) < NO_PAGE;
         key++) {
        section_describe(&section, object, index_at(number, key));
        broken = check_page(&section, index_at(number, key), tally);
    }
    for (uint64_t key = 0; (key = index_next(nodes, tree, key, NO_PAGE, MARK_STORED)) < NO_PAGE; key++) {
        REQUIRE(index_marked(nodes, tree, key, MARK_ASSIGNED));
        tally->stored++;
    }
    for (uint64_t key = 0; !broken && (key = index_next(nodes, tree, key, NO_PAGE, MARK_ASSIGNED)) < NO_PAGE;
         key++) {
        section_describe(&section, object, index_at(number, key));
        broken = check_home(&section, index_at(number, key), tally);
    }
    tally->dirty[object->is_anonymous] += count_marks(object->vm, tree, MARK_DIRTY);
    tally->laundry[object->is_anonymous] += count_marks(object->vm, tree, MARK_LAUNDRY);
    return broken;
}

static const char *check_window(struct object *object)
{
    struct window *window = object->window;

    lock_acquire(&window->lock);
    bool counts_agree = count_marks(object->vm, &window->tables, TABLE_IDLE) == window->idle_tables;
    lock_release(&window->lock);
    REQUIRE(counts_agree);
    return NULL;
}

static const char *check_object(struct object *object, struct tally *tally)
{
    struct tally before = *tally;
    bool kind = object->is_anonymous;
    const char *broken = object->window ? check_window(object) : NULL;

    for (unsigned tree = 0; tree < TREES && !broken; tree++)
        broken = check_tree(object, tree, tally);
    if (broken)
        return broken;
    REQUIRE(tally->dirty[kind] - before.dirty[kind] == object->dirty);
    REQUIRE(tally->laundry[kind] - before.laundry[kind] == object->laundry);
    REQUIRE(tally->noted[kind] - before.noted[kind] == object->write_pinned);
    REQUIRE(list_linked(&object->aging_link) == (object->dirty && !object->is_anonymous));
    REQUIRE(list_linked(&object->laundering_link) == (object->laundry != 0));
    /* The barrier first: it can be lowered meanwhile, but nobody gets past raising it. */
    REQUIRE(object_is_barred(object) || object->store_size <= object_size(object));
    return NULL;
}

static const char *check_totals(const struct vm *vm, const struct tally *tally)
{
    const struct dirt *dirts[] = {&vm->files, &vm->anonymous};
    uint64_t resident = 0;
    uint64_t in_windows = 0;

    for (int i = 0; i < STRIPES; i++) {
        resident += vm->stripes[i].resident;
        in_windows += vm->stripes[i].in_windows;
    }
    REQUIRE(tally->resident == resident && tally->in_window == in_windows);
    for (size_t i = 0; i < COUNT_OF(dirts); i++)
        REQUIRE(tally->dirty[i] == dirts[i]->pages && tally->noted[i] == dirts[i]->pinned &&
                tally->laundry[i] == dirts[i]->laundry);
    for (uint32_t i = 1; i < GROUPS; i++)
        REQUIRE(tally->held[i] == vm->groups.all[i].held && tally->group_dirty[i] == vm->groups.all[i].dirty);
    REQUIRE(tally->hot == vm->files.hot && tally->twins == vm->twins);
    REQUIRE(tally->places[PLACE_LAUNDRY] == places_count(vm, PLACE_LAUNDRY));
    REQUIRE(tally->places[PLACE_PARKED] == places_count(vm, PLACE_PARKED));
    REQUIRE(tally->assigned == vm->swap.assigned && tally->stored == vm->swap.stored);
    return NULL;
}

/* Frames in a thread's hands are in use, and in no index. */
static const char *check_frames(const struct vm *vm, const struct tally *tally, bool is_at_rest)
{
    const struct frames *frames = &vm->frames;
    uint64_t uses[FRAME_USES] = {0};
    uint64_t in_pool = tally->pages - tally->in_window;
    uint64_t stragglers = 0;

    frames_each (id, frames) {
        uses[frames->infos[id].use]++;
        stragglers += id >= frames->count;
    }
    REQUIRE(stragglers == frames->stragglers &&
            uses[FRAME_WITHHELD] + uses[FRAME_WITHHELD_BARE] <= stragglers);
    REQUIRE(uses[FRAME_WITHHELD] == frames->withheld[0].count &&
            uses[FRAME_WITHHELD_BARE] == frames->withheld[1].count);
    REQUIRE(uses[FRAME_FREE] == frames->free.count);
    REQUIRE(uses[FRAME_BARE] == frames->bare.count);
    REQUIRE(frames_pledged(frames) <= frames->bare.count);
    REQUIRE(uses[FRAME_POOL] >= in_pool + tally->staging);
    REQUIRE(uses[FRAME_LENT] >= tally->in_window);
    REQUIRE(uses[FRAME_NODES] == vm->nodes.frame_count && uses[FRAME_COLLATERAL] == frames->collateral.count);
    REQUIRE(uses[FRAME_PACKED] == vm->packer.frame_count);
    if (!is_at_rest)
        return NULL;
    REQUIRE(uses[FRAME_POOL] == stashes_frames(vm) && !uses[FRAME_LENT]);
    REQUIRE(frames_free(frames) + uses[FRAME_POOL] + uses[FRAME_NODES] + uses[FRAME_PACKED] +
                uses[FRAME_COLLATERAL] + 1 - frames->count <=
            1); /* the idle thread may have one */
    REQUIRE(frames->charged <= LEDGER_ALLOWANCE + ((uint64_t)frames->collateral.count << frames->shift));
    REQUIRE(!vm->swap.blocks.used);
    REQUIRE(!vm->files.promised && !vm->anonymous.promised && !vm->pins.blanks && !vm->idle_tables);
    for (int place = PLACE_QUEUED; place < PAGE_PLACES; place++)
        REQUIRE(places_count(vm, (enum page_place)place) == 0);
    return NULL;
}

static const char *check_stopped(struct vm *vm, bool is_at_rest)
{
    struct tally tally = {0};

    list_each (link, &vm->objects.all) {
        const char *broken = check_object(container_of(link, struct object, link), &tally);

        if (broken)
            return broken;
    }
    const char *broken = check_totals(vm, &tally);
    if (!broken)
        broken = packer_check(vm, is_at_rest);
    if (broken)
        return broken;
    lock_acquire(&vm->nodes.lock);
    lock_acquire(&vm->packer.lock);
    lock_acquire(&vm->frames.lock);
    broken = check_frames(vm, &tally, is_at_rest);
    lock_release(&vm->frames.lock);
    lock_release(&vm->packer.lock);
    lock_release(&vm->nodes.lock);
    return broken;
}

/* It takes all the stripes, in the same order as vm_lock_all(). */
const char *vm_check(struct vm *vm, bool is_at_rest)
{
    lock_acquire(&vm->stripes[0].lock);
    for (int i = 1; i < STRIPES; i++)
        os_mutex_lock(&vm->stripes[i].lock.mutex);
    lock_acquire(&vm->objects.lock);
    const char *broken = check_stopped(vm, is_at_rest);
    lock_release(&vm->objects.lock);
    for (int i = 1; i < STRIPES; i++)
        os_mutex_unlock(&vm->stripes[i].lock.mutex);
    lock_release(&vm->stripes[0].lock);
    return broken;
}
