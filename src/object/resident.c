#include "object/resident.h"

#include "base/error.h"
#include "frame/restock.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Pages mostly come in order, so the history of one this far on is fetched while others are handled.
 */
#define EXPECT_AHEAD 4

/* The finaliser of SplitMix64: every bit of the object and the page number reaches every bit of the key. */
static uint64_t history_key(const struct object *object, uint64_t index)
{
    uint64_t key = index + object->id * UINT64_C(0x9E3779B97F4A7C15);

    key = (key ^ key >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    key = (key ^ key >> 27) * UINT64_C(0x94D049BB133111EB);
    return key ^ key >> 31;
}

static bool enter(struct object *object, uint64_t index, uint32_t id, uint32_t staging, bool is_zeroed)
{
    struct vm *vm = object->vm;
    struct page *page = page_of(vm, id);
    bool in_window = object_in_window(object, index);

    if (in_window && !window_add_page(object, index))
        return false;
    /* A reader that sees the new identity must see that the frame's old state has ended. */
    store_release(&page->index, index);
    store_release(&page->owner, object->id);
    if (!index_insert(&vm->nodes, &object->index, index, SLOT_FRAME + id)) {
        if (in_window)
            window_remove_page(object, index);
        return false;
    }
    *info_of(vm, id) = (struct page_info){
        .object = object,
        .staging = staging,
        .is_zeroed = is_zeroed,
        .flags = PAGE_FILLING,
        .use = info_of(vm, id)->use,
    };
    vm->filling++;
    vm->counters[COUNTER(window_pages)] += in_window;
    return true;
}

static uint32_t claim_in_pool(struct object *object, uint64_t first, uint32_t count, bool zeros)
{
    struct frames *frames = &object->vm->frames;
    uint32_t ids[CLAIM_MOST];
    bool is_zeroed[CLAIM_MOST];
    uint32_t taken = 0;
    uint32_t claimed = 0;

    /* All are taken before the index takes any, to keep them adjacent: a device is far slower on many pieces.
     */
    for (; taken < count; taken++) {
        is_zeroed[taken] = false;
        ids[taken] = zeros ? frame_take_for_zeros(frames, &is_zeroed[taken]) : frame_take(frames);
        if (ids[taken] == NO_FRAME)
            break;
    }
    while (claimed < taken && enter(object, first + claimed, ids[claimed], NO_FRAME, is_zeroed[claimed]))
        claimed++;
    for (uint32_t i = claimed; i < taken; i++)
        frame_give(frames, ids[i]);
    return claimed;
}

static uint32_t claim_in_window(struct object *object, uint64_t first, uint32_t count, bool staged)
{
    struct frames *frames = &object->vm->frames;
    uint32_t staging[CLAIM_MOST];
    uint32_t ids[CLAIM_MOST];
    uint32_t taken = 0;
    uint32_t claimed = 0;

    /* Staging frames go first, to get the free frames that still have their memory. */
    while (staged && taken < count && (staging[taken] = frame_take(frames)) != NO_FRAME)
        taken++;
    uint32_t lent = frames_lend(frames, ids, staged ? taken : count);
    while (claimed < lent &&
           enter(object, first + claimed, ids[claimed], claimed < taken ? staging[claimed] : NO_FRAME, false))
        claimed++;
    for (uint32_t i = claimed; i < lent; i++)
        frame_give(frames, ids[i]);
    for (uint32_t i = claimed; i < taken; i++)
        frame_give(frames, staging[i]);
    return claimed;
}

uint32_t pages_claim(struct object *object, uint64_t first, uint32_t count, unsigned how)
{
    struct vm *vm = object->vm;
    uint32_t available = frames_available(&vm->frames);
    uint32_t bookkeeping = vm->limits.claim - 3;
    uint32_t room = available > bookkeeping ? available - bookkeeping : 0;

    count = (uint32_t)min_u64(min_u64(count, CLAIM_MOST), how & CLAIM_STAGED ? room / 2 : room);
    if (object_in_window(object, first))
        count = claim_in_window(object, first, (uint32_t)min_u64(count, object->window->pages - first),
                                how & CLAIM_STAGED);
    else
        count = claim_in_pool(object, first, count, how & CLAIM_ZEROS);
    if (frames_available(&vm->frames) < vm->limits.free_target / 2)
        vm_call_daemon(vm, 0);
    return count;
}

void page_announce(struct vm *vm, uint32_t id)
{
    struct page_info *info = info_of(vm, id);

    vm_announce_page(vm, id);
    if (info->flags & PAGE_AWAITED) {
        info->flags &= (uint8_t)~PAGE_AWAITED;
        vm->window_ops->wake(vm->window_ops, window_address(info->object, page_index(vm, id)),
                             vm->frames.page_size);
    }
}

static void end_filling(struct vm *vm, uint32_t id)
{
    struct page_info *info = info_of(vm, id);

    if (info->staging != NO_FRAME)
        frame_give(&vm->frames, info->staging);
    info->flags &= (uint8_t)~PAGE_FILLING;
    vm->filling--;
    page_announce(vm, id);
}

void page_enlist(struct vm *vm, uint32_t id, unsigned hints)
{
    struct page_info *info = info_of(vm, id);
    uint64_t index = page_index(vm, id);

    info->place = PLACE_QUEUED;
    policy_expect(vm->policy, history_key(info->object, index + EXPECT_AHEAD));
    policy_admit(vm->policy, id, history_key(info->object, index), hints);
}

void page_publish(struct vm *vm, uint32_t id, unsigned hints)
{
    struct page *page = page_of(vm, id);
    struct page_info *info = info_of(vm, id);
    uint64_t state = load_relaxed(&page->state) | STATE_VALID;

    end_filling(vm, id);
    if (info->place == PLACE_NONE)
        page_enlist(vm, id, hints);
    else if (info->place == PLACE_AWAY)
        page_set_place(vm, id, PLACE_QUEUED);
    vm->resident++;
    if (info->use == FRAME_LENT)
        state |= STATE_WINDOW;
    if (info->flags & PAGE_DIRTY)
        state |= STATE_WRITABLE;

    /* Nobody else changes these words while the page is not valid. The stores release its bytes. */
    store_release(&page->state, state + STATE_VERSION);
    store_release(&page->refs, (load_relaxed(&page->refs) + REFS_LIFE) | REFS_OPEN);
}

bool page_freeze(struct vm *vm, uint32_t id, bool wait)
{
    struct page *page = page_of(vm, id);
    uint64_t refs = load_relaxed(&page->refs);
    unsigned turns = 0;

    do {
        if (refs & (wait ? REFS_PINS : REFS_PINS | REFS_READERS))
            return false;
    } while (!atomic_compare_exchange_weak(&page->refs, &refs, refs & ~REFS_OPEN));
    while (load_acquire(&page->refs) & REFS_READERS)
        os_back_off(&turns);
    return true;
}

void page_thaw(struct vm *vm, uint32_t id)
{
    atomic_fetch_or(&page_of(vm, id)->refs, REFS_OPEN);
}

static void count_laundry(struct object *object, uint64_t index, bool add)
{
    struct vm *vm = object->vm;
    uint32_t step = add ? 1 : UINT32_MAX;

    if (add)
        index_mark(&vm->nodes, &object->index, index, MARK_LAUNDRY);
    else
        index_unmark(&vm->nodes, &object->index, index, MARK_LAUNDRY);
    if (object->laundry == 0)
        list_append(&vm->laundering, &object->laundering_link);
    object->laundry += step;
    vm->laundry += step;
    vm->laundry_anonymous += object->is_anonymous ? step : 0;
    if (object->laundry == 0)
        list_remove(&object->laundering_link);
}

static void leave_place(struct vm *vm, uint32_t id)
{
    struct page_info *info = info_of(vm, id);

    if (info->place == PLACE_PARKED)
        atomic_fetch_and(&page_of(vm, id)->refs, ~REFS_PARKED);
    else if (info->place == PLACE_LAUNDRY)
        count_laundry(info->object, page_index(vm, id), false);
    else if (info->place == PLACE_STUCK)
        frame_list_remove(&vm->frames, &vm->stuck, id);
    else if (info->place == PLACE_CLEANED)
        frame_list_remove(&vm->frames, &vm->cleaned, id);
    info->place = PLACE_NONE;
}

void page_set_place(struct vm *vm, uint32_t id, enum page_place place)
{
    struct page_info *info = info_of(vm, id);

    leave_place(vm, id);
    /* If the last pin has just gone, nobody would bring the page back. */
    if (place == PLACE_PARKED && !(atomic_fetch_or(&page_of(vm, id)->refs, REFS_PARKED) & REFS_PINS)) {
        atomic_fetch_and(&page_of(vm, id)->refs, ~REFS_PARKED);
        place = PLACE_QUEUED;
    }
    info->place = (uint8_t)place;
    if (place == PLACE_QUEUED)
        policy_restore(vm->policy, id);
    else if (place == PLACE_LAUNDRY)
        count_laundry(info->object, page_index(vm, id), true);
    else if (place == PLACE_STUCK)
        frame_list_append(&vm->frames, &vm->stuck, id);
    else if (place == PLACE_CLEANED)
        frame_list_append(&vm->frames, &vm->cleaned, id);
}

void page_await_writer(const struct page *page)
{
    unsigned turns = 0;

    while (load_acquire(&page->state) & STATE_LOCKED)
        os_back_off(&turns);
}

void removal_end(struct removal *removal)
{
    if (removal->object)
        window_clear(removal->object, removal->first, removal->end);
    removal->object = NULL;
}

static void remove_from_window(struct object *object, uint64_t index, struct removal *removal)
{
    window_remove_page(object, index);
    object->vm->counters[COUNTER(window_pages)]--;
    if (!removal)
        return;
    if (removal->object != object || (removal->end != index && removal->first != index + 1)) {
        removal_end(removal);
        *removal = (struct removal){object, index, index};
    }
    removal->first = min_u64(removal->first, index);
    removal->end = max_u64(removal->end, index + 1);
}

void page_remove(struct vm *vm, uint32_t id, bool remember, struct removal *removal)
{
    struct page *page = page_of(vm, id);
    struct page_info *info = info_of(vm, id);
    struct object *object = info->object;
    uint64_t index = page_index(vm, id);

    if (info->flags & PAGE_DIRTY) {
        atomic_fetch_and(&page->state, ~STATE_WRITABLE);
        page_await_writer(page);
    }
    store_relaxed(&page->state, round_down(load_relaxed(&page->state), STATE_VERSION) + STATE_VERSION);
    fence(memory_order_release); /* a reader that sees the frame's next bytes sees this version */

    if (info->flags & PAGE_FILLING)
        end_filling(vm, id);
    else
        vm->resident--;
    leave_place(vm, id);
    if (remember)
        policy_evict(vm->policy, id, history_key(object, index));
    else
        policy_remove(vm->policy, id);
    if (info->flags & PAGE_DIRTY)
        page_set_clean(vm, id);
    bool is_swapped = object->is_anonymous && object_marked(object, index, MARK_STORED);
    index_remove(&vm->nodes, &object->index, index, is_swapped ? SLOT_SWAPPED : SLOT_EMPTY);
    if (info->use == FRAME_LENT)
        remove_from_window(object, index, removal);
    info->object = NULL;
    info->flags = 0;
    frame_give(&vm->frames, id);
}

void page_set_dirty(struct vm *vm, uint32_t id)
{
    struct page_info *info = info_of(vm, id);
    struct object *object = info->object;
    bool was_dirty = page_is_dirty(vm, id);

    info->flags |= PAGE_DIRTY;
    if (was_dirty)
        return;
    if (info->place == PLACE_CLEANED)
        page_set_place(vm, id, PLACE_QUEUED);
    index_mark(&vm->nodes, &object->index, page_index(vm, id), MARK_DIRTY);
    info->dirty_since = vm->ticket;
    *(object->is_anonymous ? &vm->dirty_anonymous : &vm->dirty_files) += 1;
    if (object->dirty++ == 0 && !object->is_anonymous) {
        object->dirty_at = os_now();
        list_append(&vm->aging, &object->aging_link);
        if (vm->settings.dirty_age != SETTING_UNSET)
            vm_call_daemon(vm, object->dirty_at + vm->settings.dirty_age);
    }
}

void page_set_clean(struct vm *vm, uint32_t id)
{
    struct object *object = info_of(vm, id)->object;

    index_unmark(&vm->nodes, &object->index, page_index(vm, id), MARK_DIRTY);
    *(object->is_anonymous ? &vm->dirty_anonymous : &vm->dirty_files) -= 1;
    if (--object->dirty == 0) {
        object->writes.error = 0;
        if (!object->is_anonymous)
            list_remove(&object->aging_link);
    }
}

int pages_make_writable(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    bool is_protected = false;

    /* Dirty first: a store may land the moment that the protection is gone. */
    for (uint64_t index = first; index < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        page_set_dirty(vm, id);
        info_of(vm, id)->flags &= (uint8_t)~PAGE_UNWANTED;
        is_protected |= !(load_relaxed(&page_of(vm, id)->state) & STATE_WRITABLE);
    }
    if (!is_protected)
        return 0;
    int error = object_is_mapped(object, first) ? window_protect(object, first, end, false) : 0;
    for (uint64_t index = first; index < end && !error; index++)
        atomic_fetch_or(&page_of(vm, object_frame(&vm->frames, object, index))->state, STATE_WRITABLE);
    return error;
}

int page_zero_part(struct object *object, uint64_t index, size_t from, size_t to)
{
    uint32_t id = object_frame(&object->vm->frames, object, index);
    struct page *page = page_of(object->vm, id);
    int error = pages_make_writable(object, index, index + 1);

    if (error)
        return error;
    while (!page_try_lock(page, load_relaxed(&page->state)))
        page_await_writer(page);
    memset(page_data(object, index, id) + from, 0, to - from);
    page_unlock(page);
    return 0;
}

int pages_freeze(struct object *object, uint64_t first, uint64_t end, bool clean_only)
{
    struct vm *vm = object->vm;

    for (uint64_t index = first; (index = object_next(object, index, end, MARK_PRESENT)) < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (clean_only && page_is_dirty(vm, id) ? page_is_pinned(vm, id) : !page_freeze(vm, id, true)) {
            pages_thaw(object, first, index);
            return error_cause(-EBUSY, "the page at offset %" PRIu64 " is pinned; unpin it first",
                               index << vm->frames.shift);
        }
    }
    return 0;
}

void pages_thaw(struct object *object, uint64_t first, uint64_t end)
{
    for (uint64_t index = first; (index = object_next(object, index, end, MARK_PRESENT)) < end; index++)
        page_thaw(object->vm, object_frame(&object->vm->frames, object, index));
}

void pages_remove_frozen(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct removal removal = {0};

    for (uint64_t index = first; (index = object_next(object, index, end, MARK_PRESENT)) < end; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (!(load_relaxed(&page_of(vm, id)->refs) & REFS_OPEN))
            page_remove(vm, id, false, &removal);
    }
    removal_end(&removal);
    if (object_is_mapped(object, first))
        window_clear_absent(object, first, end);
    vm_frames_freed(vm);
}
