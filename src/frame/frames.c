#include "frame/frames.h"

#include "os/memory.h"

/* A parser that is fed a corrupt page may read a little past it, and must not crash on the last frame. */
#define OVERRUN_ROOM os_page_size()

struct layout {
    size_t infos, free, to_zero, zeroed, gaps, extra, arena_at, arena_size;
};

static size_t place(size_t *end, size_t size)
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
    layout->infos = place(&end, count * sizeof(struct page_info));
    layout->free = place(&end, bitmap);
    layout->to_zero = place(&end, bitmap);
    layout->zeroed = place(&end, bitmap);
    layout->gaps = place(&end, (layout->arena_size / os_table_span() + 1) * sizeof(uint16_t));
    layout->extra = place(&end, extra_size);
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
    frames->extent_gaps = (void *)(base + layout.gaps);
    frames->extra = base + layout.extra;
    frames->free.bits = (void *)(base + layout.free);
    frames->to_zero.bits = (void *)(base + layout.to_zero);
    frames->zeroed.bits = (void *)(base + layout.zeroed);
    frames->page_size = page_size;
    frames->shift = (unsigned)__builtin_ctzll(page_size);
    frames->extent_shift = (unsigned)__builtin_ctzll(os_table_span()) - frames->shift;
    frames->count = frames->fresh_high = count;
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

/*
 * An extent is the part of the arena that one huge page can back. It is huge only while it has no gap, since
 * the kernel would otherwise fill the gaps, with memory that the budget has spent elsewhere.
 */
static void set_extent_huge(struct frames *frames, uint32_t extent, bool huge)
{
    uint32_t first = extent << frames->extent_shift;
    uint32_t end = (uint32_t)min_u64(first + (UINT32_C(1) << frames->extent_shift), frames->count);

    os_allow_huge(frame_data(frames, first), (size_t)(end - first) << frames->shift, huge);
    if (!huge && frames->extent_shift)
        os_split_huge(frame_data(frames, first));
}

static uint32_t redeem_bare(struct frames *frames)
{
    if (frames->spares.held && frames->bare.count <= frames_pledged(frames))
        spares_drop(&frames->spares);
    return frame_list_take(frames, &frames->bare);
}

static uint32_t take_bare(struct frames *frames)
{
    uint32_t id = redeem_bare(frames);

    if (id != NO_FRAME && --frames->extent_gaps[id >> frames->extent_shift] == 0)
        set_extent_huge(frames, id >> frames->extent_shift, true);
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

    if (id == NO_FRAME)
        id = take_stocked(frames);
    if (id == NO_FRAME)
        id = take_bare(frames);
    if (id != NO_FRAME)
        frames->infos[id].use = FRAME_POOL;
    return id;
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

uint32_t frames_lend(struct frames *frames, uint32_t *ids, uint32_t count)
{
    uint32_t lent = 0;
    uint32_t low = 0; /* the frames from here to `high` still have to lose their memory */
    uint32_t high = 0;

    for (; lent < count; lent++) {
        uint32_t id = frames->bare.count > frames_pledged(frames) ? NO_FRAME : take_to_lend(frames);

        if (id == NO_FRAME) {
            id = redeem_bare(frames);
            if (id == NO_FRAME)
                break;
        } else {
            if (frames->extent_gaps[id >> frames->extent_shift]++ == 0)
                set_extent_huge(frames, id >> frames->extent_shift, false);
            if (id != high && id + 1 != low) {
                if (low < high)
                    os_drop_pages(frame_data(frames, low), (size_t)(high - low) << frames->shift);
                low = high = id;
            }
            low = (uint32_t)min_u64(low, id);
            high = (uint32_t)max_u64(high, id + 1);
        }
        frames->infos[id].use = FRAME_LENT;
        ids[lent] = id;
    }
    if (low < high)
        os_drop_pages(frame_data(frames, low), (size_t)(high - low) << frames->shift);
    turn_descents(ids, lent);
    return lent;
}

void frame_give(struct frames *frames, uint32_t id)
{
    struct frame_set *set = &frames->free;

    if (frames->infos[id].use == FRAME_LENT) {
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
