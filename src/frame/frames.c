#include "frame/frames.h"

#include "frame/plots.h"
#include "frame/release.h"
#include "frame/retire.h"
#include "os/memory.h"

int frames_create(struct frames *frames, uint32_t most, size_t page_size)
{
    const struct layout *layout = &frames->layout;
    int error = layout_create(&frames->layout, most, page_size);

    if (error)
        return error;
    frames->arena = layout->base + layout->starts[ARRAYS];
    frames->pages = layout_array(layout, ARRAY_PAGES);
    frames->infos = layout_array(layout, ARRAY_INFOS);
    frames->plots = layout_array(layout, ARRAY_PLOTS);
    frames->free.bits = layout_array(layout, ARRAY_FREE);
    frames->to_zero.bits = layout_array(layout, ARRAY_TO_ZERO);
    frames->zeroed.bits = layout_array(layout, ARRAY_ZEROED);
    frames->page_size = page_size;
    frames->shift = (unsigned)__builtin_ctzll(page_size);
    frames->huge_shift = (unsigned)__builtin_ctzll(os_table_span()) - frames->shift;
    frames->most = most;
    frames->first_mended = NO_FRAME;
    frames->lock.rank = RANK_FRAMES;
    frames->bare = frames->collateral = FRAME_LIST_EMPTY;
    frames->leaving = frames->withheld[0] = frames->withheld[1] = FRAME_LIST_EMPTY;
    return 0;
}

void frames_destroy(struct frames *frames)
{
    if (frames->spares.slots)
        os_unreserve(frames->spares.base, frames->spares.slots * os_table_span());
    layout_destroy(&frames->layout);
}

uint32_t frames_next_used(const struct frames *frames, uint32_t id)
{
    for (; id < frames->extent; id = plot_of(frames, id)->used ? id + 1 : plot_end(frames, id))
        if (plot_of(frames, id)->used && frames->infos[id].use != FRAME_FRESH)
            return id;
    return NO_FRAME;
}

void frame_list_append(struct frames *frames, struct frame_list *list, uint32_t id)
{
    frames->infos[id].previous = list->last;
    frames->infos[id].next = NO_FRAME;
    *(list->count++ ? &frames->infos[list->last].next : &list->first) = id;
    list->last = id;
}

void frame_list_remove(struct frames *frames, struct frame_list *list, uint32_t id)
{
    const struct page_info *info = &frames->infos[id];

    *(info->previous == NO_FRAME ? &list->first : &frames->infos[info->previous].next) = info->next;
    *(info->next == NO_FRAME ? &list->last : &frames->infos[info->next].previous) = info->previous;
    list->count--;
}

uint32_t frame_list_take(struct frames *frames, struct frame_list *list)
{
    uint32_t id = list->first;

    if (id != NO_FRAME)
        frame_list_remove(frames, list, id);
    return id;
}

void frames_unlock(struct frames *frames)
{
    store_relaxed(&frames->supply, frames->free.count + frames->fresh_count);
    store_relaxed(&frames->bare_count, frames->bare.count);
    lock_release(&frames->lock);
}

uint32_t frames_takeable(const struct frames *frames, uint32_t count, uint32_t leave)
{
    uint32_t free = frames_free(frames);

    ASSERT_LOCKED(&frames->lock);
    return (uint32_t)min_u64(count, free > leave ? free - leave : 0);
}

/* Comes before a bare frame is taken. */
static void unpledge_one(struct frames *frames)
{
    if (frames_pledged(frames) && frames->bare.count <= frames_pledged(frames))
        spares_drop(&frames->spares);
}

static uint32_t redeem_bare(struct frames *frames)
{
    unpledge_one(frames);
    return frame_list_take(frames, &frames->bare);
}

static uint32_t take_bare(struct frames *frames)
{
    uint32_t id = redeem_bare(frames);

    if (id != NO_FRAME) {
        plot_of(frames, id)->gaps--;
        plot_mend(frames, id);
    }
    return id;
}

void frame_pull(struct frames *frames, uint32_t id)
{
    ASSERT_LOCKED(&frames->lock);
    if (frames->infos[id].use == FRAME_FREE) {
        free_set_remove(&frames->free, id);
        frames->infos[id].use = FRAME_POOL;
        return;
    }
    ASSERT(frames->infos[id].use == FRAME_BARE);
    unpledge_one(frames);
    frame_list_remove(frames, &frames->bare, id);
    frames->infos[id].use = FRAME_LENT;
}

static uint32_t take_unstocked(struct frames *frames)
{
    if (frames->free.count)
        return free_set_take(&frames->free);
    return frames->fresh_count ? fresh_take(frames, false) : NO_FRAME;
}

static uint32_t take_stocked(struct frames *frames)
{
    uint32_t id = stock_take(&frames->to_zero);

    if (id == NO_FRAME)
        return stock_take(&frames->zeroed);
    frames->zero_credit++;
    return id;
}

uint32_t frame_take(struct frames *frames)
{
    uint32_t id = take_unstocked(frames);

    ASSERT_LOCKED(&frames->lock);
    if (id == NO_FRAME)
        id = take_stocked(frames);
    if (id == NO_FRAME)
        id = take_bare(frames);
    if (id != NO_FRAME)
        frames->infos[id].use = FRAME_POOL;
    return id;
}

/* Fresh frames cost memory, so they make a bundle only while few that have some are free. */
static bool finds_bundle(struct frames *frames)
{
    uint32_t few = frames->reserve + frames_leeway(frames) + 2 * BUNDLE;

    while (!frames->free.bundles && frames->fresh_count && frames->free.count < few)
        frame_give(frames, fresh_take(frames, false));
    return frames->free.bundles != 0;
}

/* For the page at `index`, the first of `left`. A run that was cut short goes on in the same bundle. */
static uint32_t take_in_run(struct frames *frames, uint64_t index, uint32_t left)
{
    uint32_t id = frames->run_next;

    if (index % BUNDLE == 0 && left >= BUNDLE && finds_bundle(frames))
        id = free_set_find_bundle(&frames->free);
    else if (index % BUNDLE == 0 || id % BUNDLE != index % BUNDLE || !free_set_has(&frames->free, id))
        return frame_take(frames);
    frame_pull(frames, id);
    frames->run_next = id + 1;
    return id;
}

/* `index` is NULL for frames that will be used one by one. */
static uint32_t take_some(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave,
                          const uint64_t *index)
{
    uint32_t taken = 0;

    if (frames_free(frames) <= leave)
        return 0;
    lock_acquire(&frames->lock);
    for (uint32_t most = frames_takeable(frames, count, leave); taken < most; taken++) {
        ids[taken] = index ? take_in_run(frames, *index + taken, count - taken) : frame_take(frames);
        if (ids[taken] == NO_FRAME)
            break;
    }
    frames_unlock(frames);
    return taken;
}

uint32_t frames_take(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave)
{
    return take_some(frames, ids, count, leave, NULL);
}

uint32_t frames_take_run(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave, uint64_t index)
{
    return take_some(frames, ids, count, leave, &index);
}

void frame_set_use(struct frames *frames, uint32_t id, enum frame_use use)
{
    lock_acquire(&frames->lock);
    frames->infos[id].use = (uint8_t)use;
    lock_release(&frames->lock);
}

static uint32_t take_to_lend(struct frames *frames)
{
    if (frames->fresh_count)
        return fresh_take(frames, true);
    return frames->free.count ? free_set_take(&frames->free) : take_stocked(frames);
}

uint32_t frames_lend(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave)
{
    uint32_t backed[LEND_MOST];
    uint32_t backed_count = 0;
    uint32_t lent = 0;

    ASSERT_NO_LOCK();
    lock_acquire(&frames->lock);
    for (count = frames_takeable(frames, (uint32_t)min_u64(count, LEND_MOST), leave); lent < count; lent++) {
        uint32_t id = frames->bare.count > frames_pledged(frames) ? NO_FRAME : take_to_lend(frames);

        if (id != NO_FRAME) {
            plot_of(frames, id)->gaps++;
            backed[backed_count++] = id;
        } else if ((id = redeem_bare(frames)) == NO_FRAME) {
            break;
        }
        frames->infos[id].use = FRAME_LENT;
        ids[lent] = id;
    }
    frames_unlock(frames);
    gaps_drop(frames, backed, backed_count);
    turn_descents(ids, lent);
    return lent;
}

void frame_give(struct frames *frames, uint32_t id)
{
    ASSERT_LOCKED(&frames->lock);
    ASSERT(frames->infos[id].use >= FRAME_POOL);
    if (unlikely(id >= load_relaxed(&frames->count))) {
        straggler_end(frames, id);
        return;
    }
    plot_of(frames, id)->patience = RELEASE_LOOKS;
    if (is_gap(frames->infos[id].use)) {
        frames->infos[id].use = FRAME_BARE;
        frame_list_append(frames, &frames->bare, id);
        return;
    }
    frames->infos[id].use = FRAME_FREE;
    free_set_put(&frames->free, id);
}

void frames_give(struct frames *frames, const uint32_t *ids, uint32_t count)
{
    if (!count)
        return;
    lock_acquire(&frames->lock);
    for (uint32_t i = 0; i < count; i++)
        frame_give(frames, ids[i]);
    frames_unlock(frames);
    event_signal(&frames->freed);
}

void frames_unstock(struct frames *frames)
{
    for (uint32_t count = LEND_MOST, id = 0; count == LEND_MOST;) {
        lock_acquire(&frames->lock);
        for (count = 0; count < LEND_MOST && (id = take_stocked(frames)) != NO_FRAME; count++) {
            uint8_t patience = plot_of(frames, id)->patience;

            frames->infos[id].use = FRAME_POOL;
            frame_give(frames, id);
            plot_of(frames, id)->patience = patience ? patience : 1; /* it was free all along */
        }
        frames->zero_credit = 0;
        frames_unlock(frames);
        if (count)
            event_signal(&frames->freed);
    }
}
