#include "frame/frames.h"

#include "os/memory.h"

/* A parser that is fed a corrupt page may read a little past it, and must not crash on the last frame. */
#define OVERRUN_ROOM os_page_size()

struct layout {
    size_t infos, free, to_zero, zeroed, plots, extra, arena_at, arena_size;
};

static size_t set_aside(size_t *end, size_t size)
{
    size_t start = round_up(*end, CACHE_LINE);

    *end = start + size;
    return start;
}

/* Returns the memory that `count` frames take in all. */
static uint64_t lay_out(struct layout *layout, uint32_t count, size_t page_size, size_t extra_size)
{
    size_t end = count * sizeof(struct page);
    size_t bitmap = round_up(count, 64) / 8;

    layout->arena_size = count * page_size;
    layout->infos = set_aside(&end, count * sizeof(struct page_info));
    layout->free = set_aside(&end, bitmap);
    layout->to_zero = set_aside(&end, bitmap);
    layout->zeroed = set_aside(&end, bitmap);
    layout->plots = set_aside(&end, (layout->arena_size / os_table_span() + 1) * sizeof(struct plot));
    layout->extra = set_aside(&end, extra_size);
    end = round_up(end, os_page_size());
    layout->arena_at = end;

    /* The kernel keeps a page table in reserve even for a huge page. */
    uint64_t mapped = end + layout->arena_size + OVERRUN_ROOM;
    return mapped + (mapped / os_table_span() + 4) * os_page_size();
}

int frames_create(struct frames *frames, uint64_t budget, size_t page_size,
                  size_t (*extra_size)(uint32_t count, size_t page_size))
{
    struct layout layout;
    uint32_t count = 0;

    for (uint32_t step = UINT32_C(1) << 28; step; step /= 2)
        if (count + step <= budget / page_size &&
            lay_out(&layout, count + step, page_size, extra_size(count + step, page_size)) <= budget)
            count += step;
    lay_out(&layout, count, page_size, extra_size(count, page_size));

    /* The descriptors end where the arena starts, on a huge page's boundary; nothing is mapped before them.
     */
    size_t gap = round_up(layout.arena_at, os_table_span()) - layout.arena_at;
    size_t size = layout.arena_at + layout.arena_size + OVERRUN_ROOM;
    void *reserved = NULL;
    int error = os_reserve(gap + size, os_table_span(), true, &reserved);
    if (error)
        return error;
    if (gap)
        os_unreserve(reserved, gap);

    char *base = (char *)reserved + gap;
    frames->mapping = base;
    frames->mapping_size = size;
    frames->arena = base + layout.arena_at;
    frames->pages = (void *)base;
    frames->infos = (void *)(base + layout.infos);
    frames->plots = (void *)(base + layout.plots);
    frames->extra = base + layout.extra;
    frames->free.bits = (void *)(base + layout.free);
    frames->to_zero.bits = (void *)(base + layout.to_zero);
    frames->zeroed.bits = (void *)(base + layout.zeroed);
    frames->page_size = page_size;
    frames->shift = (unsigned)__builtin_ctzll(page_size);
    frames->huge_shift = (unsigned)__builtin_ctzll(os_table_span()) - frames->shift;
    frames->count = frames->fresh_high = count;
    frames->supply = count;
    frames->first_mended = NO_FRAME;
    frames->lock.rank = RANK_FRAMES;
    frames->bare = frames->collateral = FRAME_LIST_EMPTY;
    /* Enough copies in flight to keep a device busy, and three even when the idle thread holds one. */
    frames->reserve = (uint32_t)clamp_u64(count / 256, 4, 1024);
    return 0;
}

void frames_destroy(struct frames *frames)
{
    if (frames->spares.slots)
        os_unreserve(frames->spares.base, frames->spares.slots * os_table_span());
    os_unreserve(frames->mapping, frames->mapping_size);
}

uint32_t frames_next_used(const struct frames *frames, uint32_t id)
{
    id = id >= frames->fresh_low && id < frames->fresh_high ? frames->fresh_high : id;
    return id < frames->count ? id : NO_FRAME;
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
    store_relaxed(&frames->supply, frames->free.count + (frames->fresh_high - frames->fresh_low));
    store_relaxed(&frames->bare_count, frames->bare.count);
    lock_release(&frames->lock);
}

uint32_t frames_takeable(const struct frames *frames, uint32_t count, uint32_t leave)
{
    uint32_t free = frames_free(frames);

    ASSERT_LOCKED(&frames->lock);
    return (uint32_t)min_u64(count, free > leave ? free - leave : 0);
}

/*
 * A plot is huge only while it has no gap, since the kernel would otherwise fill the gaps, with memory that
 * the budget has spent elsewhere.
 */
static void set_plot_huge(struct frames *frames, uint32_t plot, bool huge)
{
    uint32_t first = plot << frames->huge_shift;
    uint32_t end = (uint32_t)min_u64(first + (UINT32_C(1) << frames->huge_shift), frames->count);

    os_allow_huge(frame_data(frames, first), (size_t)(end - first) << frames->shift, huge);
    if (!huge && frames->huge_shift)
        os_split_huge(frame_data(frames, first));
}

static void restore_mended(void *argument)
{
    struct frames *frames = argument;

    lock_acquire(&frames->lock);
    while (frames->first_mended != NO_FRAME) {
        uint32_t number = frames->first_mended;
        struct plot *plot = &frames->plots[number];

        frames->first_mended = plot->next_mended;
        plot->is_listed = false;
        if (plot->gaps)
            continue;
        plot->is_small = false;
        lock_release(&frames->lock);
        set_plot_huge(frames, number, true);
        lock_acquire(&frames->lock);
        if (plot->gaps) { /* a lender's advice may have come first */
            lock_release(&frames->lock);
            set_plot_huge(frames, number, false);
            lock_acquire(&frames->lock);
        }
    }
    lock_release(&frames->lock);
}

static uint32_t redeem_bare(struct frames *frames)
{
    if (frames_pledged(frames) && frames->bare.count <= frames_pledged(frames))
        spares_drop(&frames->spares);
    return frame_list_take(frames, &frames->bare);
}

static uint32_t take_bare(struct frames *frames)
{
    uint32_t id = redeem_bare(frames);
    struct plot *plot = id == NO_FRAME ? NULL : &frames->plots[id >> frames->huge_shift];

    if (plot && --plot->gaps == 0 && !plot->is_listed) {
        plot->is_listed = true;
        plot->next_mended = frames->first_mended;
        frames->first_mended = id >> frames->huge_shift;
        lock_defer(restore_mended, frames);
    }
    return id;
}

static uint32_t take_free(struct frames *frames)
{
    struct frame_set *set = &frames->free;

    if (!set->count)
        return NO_FRAME;
    /* Until no frame is fresh, the pool is what lies below them. */
    uint32_t last = (frames->fresh_low < frames->fresh_high ? frames->fresh_low : frames->count - 1) / 64;
    while (!set->bits[set->cursor])
        set->cursor = set->cursor < last ? set->cursor + 1 : 0;
    uint32_t id = set->cursor * 64 + (uint32_t)__builtin_ctzll(set->bits[set->cursor]);

    set->bits[set->cursor] &= set->bits[set->cursor] - 1;
    set->count--;
    return id;
}

static uint32_t take_unstocked(struct frames *frames)
{
    if (frames->free.count || frames->fresh_low == frames->fresh_high)
        return take_free(frames);
    return frames->fresh_low++;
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

uint32_t frames_take(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave)
{
    uint32_t taken = 0;

    if (frames_free(frames) <= leave)
        return 0;
    lock_acquire(&frames->lock);
    count = frames_takeable(frames, count, leave);
    while (taken < count && (ids[taken] = frame_take(frames)) != NO_FRAME)
        taken++;
    frames_unlock(frames);
    return taken;
}

static uint32_t take_to_lend(struct frames *frames)
{
    if (frames->fresh_low < frames->fresh_high)
        return --frames->fresh_high;
    return frames->free.count ? take_free(frames) : take_stocked(frames);
}

/* Unused frames are lent from the top down, but are of more use in order once they are back. */
static void turn_descents(uint32_t *ids, uint32_t count)
{
    for (uint32_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && ids[end] + 1 == ids[end - 1])
            end++;
        uint32_t least = ids[end - 1];
        for (uint32_t i = first; i < end; i++)
            ids[i] = least + i - first;
    }
}

/* Gives the memory of frames that have just been lent back to the kernel, in runs. */
static void drop_memory(struct frames *frames, uint32_t *ids, uint32_t count)
{
    turn_descents(ids, count);
    for (uint32_t i = 0; i < count; i++) {
        struct plot *plot = &frames->plots[ids[i] >> frames->huge_shift];

        if (!plot->is_small) {
            set_plot_huge(frames, ids[i] >> frames->huge_shift, false);
            plot->is_small = true;
        }
    }
    for (uint32_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && ids[end] == ids[end - 1] + 1)
            end++;
        os_drop_pages(frame_data(frames, ids[first]), (size_t)(end - first) << frames->shift);
    }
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
            frames->plots[id >> frames->huge_shift].gaps++;
            backed[backed_count++] = id;
        } else if ((id = redeem_bare(frames)) == NO_FRAME) {
            break;
        }
        frames->infos[id].use = FRAME_LENT;
        ids[lent] = id;
    }
    frames_unlock(frames);
    drop_memory(frames, backed, backed_count);
    turn_descents(ids, lent);
    return lent;
}

void frame_give(struct frames *frames, uint32_t id)
{
    struct frame_set *set = &frames->free;

    ASSERT_LOCKED(&frames->lock);
    ASSERT(frames->infos[id].use >= FRAME_POOL);
    if (frames->infos[id].use >= FRAME_LENT) {
        frames->infos[id].use = FRAME_BARE;
        frame_list_append(frames, &frames->bare, id);
        return;
    }
    frames->infos[id].use = FRAME_FREE;
    set->bits[id / 64] |= UINT64_C(1) << id % 64;
    /* A few frames that go round, as copies do, are then found at once and are still in the CPU's cache. */
    if (set->count++ == 0)
        set->cursor = id / 64;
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
