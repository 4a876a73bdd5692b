#include "object/stash.h"

#include "object/places.h"

#include <string.h>

uint32_t stash_take_frame(struct vm *vm)
{
    struct stash *stash = own_stash(vm);
    uint32_t id = NO_FRAME;

    lock_acquire(&stash->lock);
    uint32_t count = load_relaxed(&stash->frame_count);
    bool refills = count == 0;
    if (refills) {
        count = frames_take(&vm->frames, stash->frames, vm->limits.batch, vm_kept_frames(vm));
        stash->next_frame = 0;
    }
    if (count) {
        id = stash->frames[stash->next_frame++];
        store_relaxed(&stash->frame_count, --count);
    }
    if (count) {
        __builtin_prefetch(page_of(vm, stash->frames[stash->next_frame]), 1);
        __builtin_prefetch(info_of(vm, stash->frames[stash->next_frame]), 1);
        __builtin_prefetch(frame_data(&vm->frames, stash->frames[stash->next_frame]));
    }
    lock_release(&stash->lock);
    if (refills) {
        vm_note_demand(vm);
        if (count) /* one who saw the pool empty, and the stash too, has missed these */
            event_signal(&vm->frames.freed);
    }
    return id;
}

uint32_t stash_fill(struct vm *vm, const uint32_t *ids, uint32_t count)
{
    struct stash *stash = own_stash(vm);
    uint32_t owed = less_or_zero(vm_kept_frames(vm), frames_free(&vm->frames));

    lock_acquire(&stash->lock);
    count = stash->frame_count || count <= owed ? 0 : (uint32_t)min_u64(count - owed, vm->limits.batch);
    if (count) {
        memcpy(stash->frames, ids, opaque_length(count * sizeof *ids));
        stash->next_frame = 0;
        store_relaxed(&stash->frame_count, count);
    }
    lock_release(&stash->lock);
    event_signal(&vm->frames.freed);
    return count;
}

static bool admit_arrivals(struct vm *vm, struct stash *stash)
{
    uint32_t count = load_relaxed(&stash->arrival_count);

    ASSERT_LOCKED(&stash->lock);
    if (count)
        places_admit(vm, stash->arrivals, count, stash->hints, 1);
    store_relaxed(&stash->arrival_count, 0);
    return count != 0;
}

void stash_arrival(struct vm *vm, struct page_name page, unsigned hints)
{
    struct stash *stash = own_stash(vm);

    lock_acquire(&stash->lock);
    uint32_t count = load_relaxed(&stash->arrival_count);
    stash->arrivals[count] = page;
    stash->hints[count] = (uint8_t)hints;
    store_relaxed(&stash->arrival_count, count + 1);
    if (count + 1 >= vm->limits.batch)
        admit_arrivals(vm, stash);
    lock_release(&stash->lock);
    event_signal(&vm->frames.freed);
}

static bool drain(struct vm *vm, struct stash *stash, bool frames_too)
{
    if (!stash->arrival_count && !(frames_too && stash->frame_count))
        return false;
    lock_acquire(&stash->lock);
    admit_arrivals(vm, stash);
    if (frames_too) {
        frames_give(&vm->frames, stash->frames + stash->next_frame, stash->frame_count);
        stash->frame_count = 0;
    }
    lock_release(&stash->lock);
    return true;
}

void stash_flush(struct vm *vm)
{
    drain(vm, own_stash(vm), false);
}

bool stashes_drain(struct vm *vm, bool frames_too)
{
    bool had_any = frames_too && nodes_drain(&vm->nodes);

    for (struct stash *stash = vm->stashes; stash < vm->stashes + STASHES; stash++)
        had_any |= drain(vm, stash, frames_too);
    return had_any;
}

uint32_t stashes_frames(const struct vm *vm)
{
    uint32_t count = 0;

    for (const struct stash *stash = vm->stashes; stash < vm->stashes + STASHES; stash++)
        count += load_relaxed(&stash->frame_count);
    return count;
}
