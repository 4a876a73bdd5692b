#include "object/check.h"

#include "frame/ledger.h"
#include "object/resident.h"

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

struct tally {
    uint64_t pages, filling, writing, staging, in_window, laundry, cleaned, stuck;
    uint64_t dirty_files, dirty_anonymous, write_pinned_files, held, stored, idle_tables;
};

static uint64_t count_marks(const struct vm *vm, const struct index *index, enum mark mark)
{
    uint64_t count = 0;

    for (uint64_t key = 0; (key = index_next(&vm->nodes, index, key, NO_PAGE, mark)) < NO_PAGE; key++)
        count++;
    return count;
}

static const char *check_page(struct object *object, uint64_t index, struct tally *tally)
{
    struct vm *vm = object->vm;
    uint32_t id = object_frame(&vm->frames, object, index);

    REQUIRE(id != NO_FRAME);
    const struct page_info *info = info_of(vm, id);
    uint64_t state = load_acquire(&page_of(vm, id)->state);
    uint64_t refs = load_acquire(&page_of(vm, id)->refs);
    bool is_filling = info->flags & PAGE_FILLING;

    REQUIRE(info->object == object && page_index(vm, id) == index && page_of(vm, id)->owner == object->id);
    REQUIRE(info->use == (object_in_window(object, index) ? FRAME_LENT : FRAME_POOL));
    REQUIRE(is_filling == !(state & STATE_VALID));
    if (is_filling && info->place != PLACE_NONE) /* a mapping's read-ahead */
        REQUIRE(object_is_mapped(object, index) &&
                (info->place == PLACE_QUEUED || info->place == PLACE_AWAY));
    REQUIRE(is_filling || (info->place != PLACE_NONE && info->place != PLACE_AWAY));
    REQUIRE(is_filling || index < object_pages(object));
    REQUIRE(is_filling || (refs & REFS_OPEN) || object->has_barrier);
    REQUIRE(page_is_dirty(vm, id) == object_marked(object, index, MARK_DIRTY));
    REQUIRE(!(state & STATE_WRITABLE) || (info->flags & (PAGE_DIRTY | PAGE_STABLE)) == PAGE_DIRTY);
    REQUIRE((info->place == PLACE_LAUNDRY) == object_marked(object, index, MARK_LAUNDRY));
    REQUIRE((info->place == PLACE_PARKED) == ((refs & REFS_PARKED) != 0));
    REQUIRE(info->place != PLACE_PARKED || (refs & REFS_PINS));
    REQUIRE((info->place != PLACE_LAUNDRY && info->place != PLACE_STUCK) || page_is_dirty(vm, id));
    REQUIRE(info->place != PLACE_CLEANED || !page_is_dirty(vm, id));
    REQUIRE(info->holds <= info->write_pins && info->write_pins <= (refs & REFS_PINS));
    REQUIRE(!info->write_pins || (info->flags & PAGE_DIRTY));

    tally->pages++;
    tally->filling += is_filling;
    tally->writing += (info->flags & PAGE_WRITEBACK) != 0;
    tally->staging += (info->flags & (PAGE_FILLING | PAGE_WRITEBACK)) && info->staging != NO_FRAME;
    tally->in_window += info->use == FRAME_LENT;
    tally->cleaned += info->place == PLACE_CLEANED;
    tally->stuck += info->place == PLACE_STUCK;
    tally->write_pinned_files += info->write_pins && !object->is_anonymous;
    return NULL;
}

/* Invariant 5, for a last page that nobody can be changing. */
static const char *check_tail(struct object *object)
{
    struct vm *vm = object->vm;
    uint64_t index = object_size(object) >> vm->frames.shift;
    uint32_t id = object_frame(&vm->frames, object, index);

    if (id == NO_FRAME || info_of(vm, id)->flags || (object->window && object->window->was_writable))
        return NULL;
    for (size_t at = object_size(object) % vm->frames.page_size; at < vm->frames.page_size; at++)
        REQUIRE(page_data(object, index, id)[at] == 0);
    return NULL;
}

static const char *check_window(struct object *object, uint64_t pages, struct tally *tally)
{
    struct vm *vm = object->vm;
    const struct index *spans = &object->window->spans;
    uint64_t counted = 0;

    for (uint64_t span = 0; (span = index_next(&vm->nodes, spans, span, NO_PAGE, MARK_PRESENT)) < NO_PAGE;
         span++)
        counted += index_peek(&vm->frames, spans, span) - 1;
    REQUIRE(counted == pages + object->window->poisoned);
    REQUIRE(count_marks(vm, spans, SPAN_IDLE) == object->window->idle_tables);
    tally->idle_tables += object->window->idle_tables;
    return NULL;
}

static const char *check_object(struct object *object, struct tally *tally)
{
    struct vm *vm = object->vm;
    uint64_t in_window = tally->in_window;
    const char *broken = NULL;

    for (uint64_t i = 0; !broken && (i = object_next(object, i, NO_PAGE, MARK_PRESENT)) < NO_PAGE; i++)
        broken = check_page(object, i, tally);
    if (!broken && object->window)
        broken = check_window(object, tally->in_window - in_window, tally);
    if (broken)
        return broken;
    for (uint64_t i = 0; (i = object_next(object, i, NO_PAGE, MARK_STORED)) < NO_PAGE; i++, tally->stored++)
        REQUIRE(object_marked(object, i, MARK_HELD) &&
                index_peek(&vm->frames, &object->index, i) != SLOT_EMPTY);
    REQUIRE(count_marks(vm, &object->index, MARK_DIRTY) == object->dirty);
    REQUIRE(count_marks(vm, &object->index, MARK_LAUNDRY) == object->laundry);
    REQUIRE(list_linked(&object->aging_link) == (object->dirty && !object->is_anonymous));
    REQUIRE(object->store_size <= object_size(object));
    *(object->is_anonymous ? &tally->dirty_anonymous : &tally->dirty_files) += object->dirty;
    tally->laundry += object->laundry;
    tally->held += count_marks(vm, &object->index, MARK_HELD);
    return check_tail(object);
}

static const char *check_frames(const struct vm *vm, const struct tally *tally)
{
    const struct frames *frames = &vm->frames;
    uint64_t uses[FRAME_LENT + 1] = {0};

    for (uint32_t id = 0; id < frames->count; id++) {
        if (id == frames->fresh_low)
            id = frames->fresh_high;
        if (id < frames->count)
            uses[frames->infos[id].use]++;
    }
    REQUIRE(uses[FRAME_FRESH] == 0 && uses[FRAME_FREE] == frames->free.count);
    REQUIRE(uses[FRAME_BARE] == frames->bare.count);
    REQUIRE(frames_pledged(frames) <= frames->bare.count);
    REQUIRE(uses[FRAME_POOL] == tally->pages - tally->in_window + tally->staging + vm->nodes.frame_count);
    REQUIRE(uses[FRAME_LENT] == tally->in_window + frames->collateral.count);
    REQUIRE(frames->charged <= LEDGER_ALLOWANCE + ((uint64_t)frames->collateral.count << frames->shift));
    REQUIRE(!list_empty(&vm->objects) || vm->nodes.frame_count == 0);
    return NULL;
}

const char *vm_check(struct vm *vm)
{
    struct tally tally = {0};

    list_each (link, &vm->objects) {
        const char *broken = check_object(container_of(link, struct object, link), &tally);

        if (broken)
            return broken;
    }
    REQUIRE(tally.pages == vm->resident + vm->filling && tally.filling == vm->filling);
    REQUIRE(tally.writing == vm->writing && tally.laundry == vm->laundry);
    REQUIRE(tally.cleaned == vm->cleaned.count && tally.stuck == vm->stuck.count);
    REQUIRE(tally.dirty_files == vm->dirty_files && tally.dirty_anonymous == vm->dirty_anonymous);
    REQUIRE(tally.write_pinned_files == vm->write_pinned_files);
    REQUIRE(tally.held == vm->swap.held && tally.stored == vm->swap.stored);
    REQUIRE(tally.in_window == vm->counters[COUNTER(window_pages)] && tally.idle_tables == vm->idle_tables);
    return check_frames(vm, &tally);
}
