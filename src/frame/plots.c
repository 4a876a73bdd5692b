#include "frame/plots.h"

#include "os/memory.h"

/*
 * A plot is huge only while it has no gap and lies within the budget, since the kernel would otherwise fill
 * it with memory that has been spent elsewhere.
 */
static bool may_be_huge(const struct frames *frames, uint32_t number)
{
    return !frames->plots[number].gaps && (number + UINT64_C(1)) << frames->huge_shift <= frames->count;
}

static void set_plot_huge(struct frames *frames, uint32_t plot, bool huge)
{
    uint32_t first = plot << frames->huge_shift;
    uint32_t end = (uint32_t)min_u64(plot_end(frames, first), frames->most);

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
        if (!may_be_huge(frames, number))
            continue;
        plot->is_small = false;
        lock_release(&frames->lock);
        set_plot_huge(frames, number, true);
        lock_acquire(&frames->lock);
        if (!may_be_huge(frames, number)) { /* the other advice may have come first */
            lock_release(&frames->lock);
            set_plot_huge(frames, number, false);
            lock_acquire(&frames->lock);
        }
    }
    lock_release(&frames->lock);
}

void plot_mend(struct frames *frames, uint32_t id)
{
    struct plot *plot = plot_of(frames, id);

    if (plot->gaps || plot->is_listed)
        return;
    plot->is_listed = true;
    plot->next_mended = frames->first_mended;
    frames->first_mended = id >> frames->huge_shift;
    lock_defer(restore_mended, frames);
}

/* A full plot's descriptors are not looked at, so they may be on their way back to the kernel. */
static uint32_t find_fresh(struct frames *frames, bool from_above)
{
    for (;;) {
        uint32_t id = from_above ? --frames->fresh_high : frames->fresh_low++;

        if (plot_of(frames, id)->used < plot_frames(frames)) {
            if (frames->infos[id].use == FRAME_FRESH)
                return id;
        } else if (from_above) {
            frames->fresh_high = (uint32_t)round_down(id, plot_frames(frames));
        } else {
            frames->fresh_low = plot_end(frames, id);
        }
    }
}

uint32_t fresh_take(struct frames *frames, bool from_above)
{
    uint32_t id = find_fresh(frames, from_above);

    ASSERT_LOCKED(&frames->lock);
    frames->fresh_count--;
    plot_of(frames, id)->used++;
    frames->infos[id].use = FRAME_POOL;
    /* A reader may still have a version and a life that the frame had before its descriptor was dropped. Two
     * steps of life take at least one of version. */
    if (frames->first_version) {
        store_relaxed(&frames->pages[id].state, frames->first_version * STATE_VERSION);
        store_relaxed(&frames->pages[id].refs, 2 * frames->first_version * REFS_LIFE);
    }
    return id;
}

void fresh_add(struct frames *frames, uint32_t first, uint32_t end, uint32_t count)
{
    ASSERT_LOCKED(&frames->lock);
    frames->fresh_low = frames->fresh_count ? (uint32_t)min_u64(frames->fresh_low, first) : first;
    frames->fresh_high = frames->fresh_count ? (uint32_t)max_u64(frames->fresh_high, end) : end;
    frames->fresh_count += count;
}

void frame_refresh(struct frames *frames, uint32_t id)
{
    struct plot *plot = plot_of(frames, id);

    ASSERT_LOCKED(&frames->lock);
    frames->first_version =
        max_u64(frames->first_version, load_relaxed(&frames->pages[id].state) / STATE_VERSION + 1);
    plot->gaps = (uint16_t)(plot->gaps - is_gap(frames->infos[id].use));
    plot->used--;
    frames->infos[id].use = FRAME_FRESH;
}

void turn_descents(uint32_t *ids, uint32_t count)
{
    for (uint32_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && ids[end] + 1 == ids[end - 1])
            end++;
        uint32_t least = ids[end - 1];
        for (uint32_t i = first; i < end; i++)
            ids[i] = least + i - first;
    }
}

void gaps_drop(struct frames *frames, uint32_t *ids, uint32_t count)
{
    turn_descents(ids, count);
    for (uint32_t i = 0; i < count; i++) {
        struct plot *plot = plot_of(frames, ids[i]);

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

void drop_splitting(char *address, size_t size)
{
    if ((uintptr_t)address % os_table_span())
        os_split_huge(address);
    if ((uintptr_t)(address + size) % os_table_span())
        os_split_huge(address + size - os_page_size());
    os_drop_pages(address, size);
}
