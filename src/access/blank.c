#include "access/blank.h"

#include "access/fill.h"
#include "access/handle.h"
#include "reclaim/reclaim.h"

/* No lock is needed: only its filler makes a page valid. */
static bool is_blank(const struct object *object, uint64_t index)
{
    uint32_t id = object_frame(&object->vm->frames, object, index);

    return id != NO_FRAME && !(load_relaxed(&page_of(object->vm, id)->state) & STATE_VALID);
}

void blanks_drop(struct object *object, struct range range)
{
    struct vm *vm = object->vm;
    struct removal removal = {0};

    for (uint64_t index = range.first; index < range.end; index++)
        if (is_blank(object, index))
            page_remove(vm, object_frame(&vm->frames, object, index), false, &removal);
    removal_end(&removal);
}

uint32_t blanks_claim(struct object *object, struct range range, uint32_t lane, uint32_t absent)
{
    struct vm *vm = object->vm;
    uint32_t missing = absent;

    for (uint64_t index = range.first; missing;) {
        index = object_next_without(object, index, range.end, MARK_PRESENT);
        uint64_t end = object_next(object, index, min_u64(range.end, index + vm->limits.run), MARK_PRESENT);

        reclaim_now(vm, (uint32_t)(end - index) + vm->limits.claim - 1, object);
        uint32_t claimed = pages_claim(object, index, (uint32_t)(end - index), CLAIM_ZEROS);
        if (!claimed) {
            blanks_drop(object, range);
            return missing;
        }
        missing -= claimed;
    }
    for (uint64_t index = range.first; index < range.end; index++)
        if (is_blank(object, index))
            atomic_fetch_add(&page_of(vm, object_frame(&vm->frames, object, index))->refs, REFS_PIN);
    lane_add(lane, &vm->lanes[lane].pinned, absent);
    return 0;
}

int blanks_await_frames(struct object *object, uint32_t needed)
{
    struct vm *vm = object->vm;
    uint32_t promised = 0;
    int error = 0;

    /* Otherwise writers could take each frame as it is cleaned, and a large pin would wait for ever. */
    while (promised < needed && !error) {
        reclaim_now(vm, needed - promised, object);
        uint32_t more = (uint32_t)min_u64(frames_available(&vm->frames), needed - promised);

        promised += more;
        vm->frames.promised += more;
        if (promised < needed)
            error = reclaim_wait(vm, 1, object);
    }
    vm->frames.promised -= promised;
    vm_announce(vm);
    return error;
}

/* No lock is held. A mapping gets the pages write-protected, so that dropping them could lose no store. */
static int zero_blanks(struct object *object, struct range range, bool is_mapped)
{
    int error = 0;

    for (uint64_t first = range.first, end = 0; first < range.end && !error; first = end + 1) {
        for (end = first; end < range.end && is_blank(object, end);)
            end++;
        if (first < end)
            error = fill_zero_claimed(object, first, (uint32_t)(end - first), is_mapped);
    }
    return error;
}

static void publish_blank(struct vm *vm, uint32_t id, unsigned hints)
{
    vm->counters[COUNTER(misses)]++;
    vm->counters[COUNTER(zero_fills)]++;
    vm->counters[COUNTER(zero_fills_prezeroed)] += info_of(vm, id)->is_zeroed;
    page_publish(vm, id, hints);
}

int blanks_fill(struct object *object, struct range range, unsigned hints)
{
    struct vm *vm = object->vm;
    bool is_mapped = object_is_mapped(object, range.first);

    object->busy++;
    vm_unlock(vm);
    int error = zero_blanks(object, range, is_mapped);
    /* A store may land from here on, so the pin stands. If the protection stays, a store's fault lifts it. */
    bool is_protected = !error && is_mapped && window_protect(object, range.first, range.end, false) != 0;
    vm_lock(vm);

    for (uint64_t index = range.first; index < range.end && !error; index++) {
        uint32_t id = object_frame(&vm->frames, object, index);

        if (!is_blank(object, index))
            continue;
        publish_blank(vm, id, hints | (is_mapped ? POLICY_BLIND : 0U));
        if (is_protected)
            atomic_fetch_and(&page_of(vm, id)->state, ~STATE_WRITABLE);
    }
    vm_frames_freed(vm);
    object_end_busy(object);
    return error;
}
