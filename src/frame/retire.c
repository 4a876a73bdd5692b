#include "frame/retire.h"

#include "frame/plots.h"
#include "os/memory.h"

/* Frames, or fresh plots, that are dealt with under one hold of the lock. */
#define STEPS 512

static void set_count(struct frames *frames, uint32_t count)
{
    frames->count = count;
    /* Enough copies in flight to keep a device busy, and three even when the idle thread holds one. */
    frames->reserve = (uint32_t)clamp_u64(count / 256, 4, 1024);
    frames->fresh_high = (uint32_t)min_u64(frames->fresh_high, count);
    frames->free.last = (uint32_t)min_u64(frames->free.last, (count - 1) / 64);
}

/* ---- Withheld frames ---- */

/* Frees it, if no straggler needs it. */
static void withhold(struct frames *frames, uint32_t id)
{
    bool is_bare = is_gap(frames->infos[id].use);

    if (frames->withheld[0].count + frames->withheld[1].count >= frames->stragglers) {
        frame_give(frames, id);
        return;
    }
    frames->infos[id].use = is_bare ? FRAME_WITHHELD_BARE : FRAME_WITHHELD;
    frame_list_append(frames, &frames->withheld[is_bare], id);
}

/* There is one straggler less. A frame of its own kind is of most use to whoever moves the next. */
static void release_one(struct frames *frames, bool prefers_bare)
{
    struct frame_list *lists = frames->withheld;

    if (--frames->stragglers < lists[0].count + lists[1].count)
        frame_give(frames,
                   frame_list_take(frames, &lists[lists[prefers_bare].count ? prefers_bare : !prefers_bare]));
}

static void retire(struct frames *frames, uint32_t id)
{
    bool is_bare = is_gap(frames->infos[id].use);

    frame_refresh(frames, id);
    release_one(frames, is_bare);
}

/* The count may have risen past one of them meanwhile. */
static void drop_leaving(void *argument)
{
    struct frames *frames = argument;

    lock_acquire(&frames->lock);
    for (uint32_t id = 0; (id = frame_list_take(frames, &frames->leaving)) != NO_FRAME;) {
        frames_unlock(frames);
        os_drop_pages(frame_data(frames, id), frames->page_size);
        lock_acquire(&frames->lock);
        if (id < frames->count)
            frame_give(frames, id);
        else
            retire(frames, id);
    }
    frames_unlock(frames);
    event_signal(&frames->freed);
}

void straggler_end(struct frames *frames, uint32_t id)
{
    if (frames->is_shrinking || is_gap(frames->infos[id].use)) {
        retire(frames, id);
        return;
    }
    frames->infos[id].use = FRAME_POOL;
    frame_list_append(frames, &frames->leaving, id);
    lock_defer(drop_leaving, frames);
}

/* ---- Growing ---- */

/* Up to the end of one plot. */
static void grow_to(struct frames *frames, uint32_t end)
{
    uint32_t first = frames->count;
    uint32_t fresh = end - first;
    bool is_untouched = first % plot_frames(frames) == 0 && !plot_of(frames, first)->used;

    set_count(frames, end);
    for (uint32_t id = first; plot_of(frames, first)->used && id < end; id++) {
        if (frames->infos[id].use != FRAME_FRESH) {
            release_one(frames, false);
            fresh--;
        }
    }
    fresh_add(frames, first, end, fresh);
    if (!is_untouched)
        plot_mend(frames, first);
}

/* Nobody else looks at a plot that is out of service and has no straggler. */
static void allow_huge(struct frames *frames, uint32_t first, uint32_t end)
{
    for (uint32_t id = first, stop = 0; id < end; id = stop + plot_frames(frames)) {
        lock_acquire(&frames->lock);
        for (stop = id; stop < end && !plot_of(frames, stop)->used; stop += plot_frames(frames))
            if (plot_of(frames, stop)->is_small)
                plot_of(frames, stop)->is_small = false;
        lock_release(&frames->lock);
        if (id < stop)
            os_allow_huge(frame_data(frames, id), (size_t)(stop - id) << frames->shift, true);
    }
}

int frames_grow(struct frames *frames, uint32_t count)
{
    int error = count > frames->reach ? layout_open(&frames->layout, count) : 0;

    if (error)
        return error;
    frames->reach = (uint32_t)max_u64(frames->reach, count);
    layout_advise(&frames->layout, count);
    allow_huge(frames, (uint32_t)round_up(frames->count, plot_frames(frames)),
               (uint32_t)round_down(count, plot_frames(frames)));
    frames->extent = (uint32_t)max_u64(frames->extent, count);
    while (frames->count < count) {
        lock_acquire(&frames->lock);
        for (int step = 0; step < STEPS && frames->count < count; step++)
            grow_to(frames, (uint32_t)min_u64(plot_end(frames, frames->count), count));
        frames_unlock(frames);
    }
    event_signal(&frames->freed);
    return 0;
}

/* ---- Shrinking ---- */

static uint32_t take_substitute(struct frames *frames, bool prefers_bare)
{
    uint32_t id = frames->bare.first;

    if (id == NO_FRAME || (!prefers_bare && frames->free.count + frames->fresh_count))
        return frame_take(frames);
    frame_pull(frames, id);
    return id;
}

/* Takes the highest frame out of service. False if no frame is free. */
static bool cut_top(struct frames *frames)
{
    uint32_t id = frames->count - 1;
    uint8_t use = frames->infos[id].use;
    uint32_t substitute = NO_FRAME;

    if (use == FRAME_FRESH) {
        frames->fresh_count--;
    } else if (use == FRAME_FREE || use == FRAME_BARE) {
        frame_pull(frames, id);
        frame_refresh(frames, id);
    } else if ((substitute = take_substitute(frames, is_gap(use))) == NO_FRAME) {
        return false;
    } else if (use == FRAME_WITHHELD || use == FRAME_WITHHELD_BARE) {
        frame_list_remove(frames, &frames->withheld[is_gap(use)], id);
        frame_refresh(frames, id);
    } else {
        frames->stragglers++;
    }
    set_count(frames, id);
    if (substitute < id)
        withhold(frames, substitute);
    else if (substitute != NO_FRAME) /* a straggler from the stock */
        retire(frames, substitute);
    return true;
}

uint32_t frames_cut(struct frames *frames, uint32_t most, uint32_t leave)
{
    uint32_t before = frames->count;

    lock_acquire(&frames->lock);
    uint32_t end = before - frames_takeable(frames, most, leave);
    frames->is_shrinking = true;
    for (int step = 0; step < STEPS && frames->count > end; step++) {
        uint32_t first = (uint32_t)max_u64(round_down(frames->count - 1, plot_frames(frames)), end);

        if (!plot_of(frames, first)->used) {
            frames->fresh_count -= frames->count - first;
            set_count(frames, first);
        } else if (!cut_top(frames)) {
            break;
        }
    }
    frames_unlock(frames);
    return before - frames->count;
}

uint32_t straggler_next(struct frames *frames, uint32_t id, enum frame_use *use)
{
    if (!frames->stragglers)
        return NO_FRAME;
    lock_acquire(&frames->lock);
    id = frames_next_used(frames, (uint32_t)max_u64(id, frames->count));
    *use = id == NO_FRAME ? FRAME_FRESH : (enum frame_use)frames->infos[id].use;
    lock_release(&frames->lock);
    return id;
}

/* ---- Giving the memory back ---- */

static void drop_withheld(struct frames *frames)
{
    uint32_t ids[LEND_MOST];

    for (uint32_t count = LEND_MOST; count == LEND_MOST;) {
        lock_acquire(&frames->lock);
        for (count = 0; count < LEND_MOST && frames->withheld[0].count; count++) {
            ids[count] = frame_list_take(frames, &frames->withheld[0]);
            frames->infos[ids[count]].use = FRAME_LENT;
            plot_of(frames, ids[count])->gaps++;
        }
        lock_release(&frames->lock);
        gaps_drop(frames, ids, count);
        lock_acquire(&frames->lock);
        for (uint32_t i = 0; i < count; i++)
            withhold(frames, ids[i]);
        frames_unlock(frames);
    }
    event_signal(&frames->freed);
}

/* Dropping pages leaves their page tables, which a new range in their place does not. */
static void renew_plots(struct frames *frames, uint32_t first, uint32_t end)
{
    size_t size = (size_t)(end - first) << frames->shift;
    void *fresh = NULL;

    if (os_reserve(size, os_table_span(), false, &fresh) == 0 &&
        os_move_over(fresh, frame_data(frames, first), size) != 0)
        os_unreserve(fresh, size);
}

static void drop_run(struct frames *frames, uint32_t first, uint32_t end)
{
    uint32_t first_whole = (uint32_t)round_up(first, plot_frames(frames));
    uint32_t end_whole = (uint32_t)round_down(end, plot_frames(frames));

    drop_splitting(frame_data(frames, first), (size_t)(end - first) << frames->shift);
    if (first_whole < end_whole)
        renew_plots(frames, first_whole, end_whole);
}

/*
 * The descriptors of a plot that has a frame in use stay, since others read them. So does the page in which
 * the last of them ends.
 */
static uint64_t drop_between_stragglers(struct frames *frames)
{
    uint32_t extent = frames->count;
    uint64_t kept = 0;

    for (uint32_t first = extent, end = 0; first < frames->extent; first = end + 1) {
        enum frame_use use = FRAME_FRESH;
        uint32_t straggler = straggler_next(frames, first, &use);
        uint32_t next_plot = (uint32_t)round_up(first, plot_frames(frames));

        end = (uint32_t)min_u64(straggler, frames->extent);
        if (first < end)
            drop_run(frames, first, end);
        uint32_t stop =
            straggler == NO_FRAME ? frames->reach : (uint32_t)round_down(end, plot_frames(frames));
        if (next_plot < stop)
            layout_drop_frames(&frames->layout, next_plot, stop);
        if (straggler != NO_FRAME) {
            kept += straggler >= next_plot ? layout_cost(&frames->layout, plot_frames(frames)) : 0;
            extent = straggler + 1;
        }
    }
    frames->extent = extent;
    return kept;
}

uint64_t frames_trim(struct frames *frames)
{
    uint32_t last_plot = (uint32_t)round_down(frames->count, plot_frames(frames));

    lock_acquire(&frames->lock);
    frames->is_shrinking = false;
    lock_release(&frames->lock);
    if (frames->extent == frames->count)
        return 0;
    os_allow_huge(frame_data(frames, last_plot), (size_t)(frames->extent - last_plot) << frames->shift,
                  false);
    layout_advise(&frames->layout, frames->count);
    drop_withheld(frames);
    return drop_between_stragglers(frames);
}
