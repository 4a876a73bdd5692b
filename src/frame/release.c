#include "frame/release.h"

#include "frame/plots.h"
#include "os/memory.h"

/* Splitting a huge page slows the hits on what stays, which is not worth less than this share of it. */
#define SPLIT_SHARE 8

/* Descriptors go back only for a run of this share of the cache, so that theirs stay huge too. */
#define RUN_SHARE 8

/* Plots that are looked at under one hold of the lock. */
#define STEPS 1024

static uint32_t end_of(const struct frames *frames, uint32_t first)
{
    return (uint32_t)min_u64(plot_end(frames, first), frames->count);
}

/* Counts the plot's free frames that may have memory, and says whether all the others are free too. */
static uint32_t survey(const struct frames *frames, uint32_t first, bool *is_whole)
{
    uint32_t backed = 0;
    uint32_t bare = 0;

    for (uint32_t id = first; id < end_of(frames, first); id++) {
        backed += frames->infos[id].use == FRAME_FREE || frames->infos[id].use == FRAME_FRESH;
        bare += frames->infos[id].use == FRAME_BARE;
    }
    *is_whole = backed + bare == end_of(frames, first) - first &&
                (!bare || frames->bare.count >= frames_pledged(frames) + bare);
    return backed;
}

static void pull(struct frames *frames, uint32_t id)
{
    if (frames->infos[id].use != FRAME_FRESH) {
        frame_pull(frames, id);
        return;
    }
    uint32_t low = frames->fresh_low;

    frames->fresh_low = id;
    fresh_take(frames, false);
    frames->fresh_low = low;
}

/* These two release the lock meanwhile. */
static void release_whole(struct frames *frames, uint32_t first)
{
    uint32_t end = end_of(frames, first);

    for (uint32_t id = first; id < end; id++)
        pull(frames, id);
    frames_unlock(frames);
    os_drop_pages(frame_data(frames, first), (size_t)(end - first) << frames->shift);
    lock_acquire(&frames->lock);
    for (uint32_t id = first; id < end; id++)
        frame_refresh(frames, id);
    fresh_add(frames, first, end, end - first);
    if (plot_of(frames, first)->is_small)
        plot_mend(frames, first);
}

static void release_part(struct frames *frames, uint32_t first)
{
    uint32_t ids[LEND_MOST];

    for (uint32_t id = first, count = 0; id < end_of(frames, first); count = 0) {
        for (; id < end_of(frames, first) && count < LEND_MOST; id++) {
            if (frames->infos[id].use == FRAME_FREE || frames->infos[id].use == FRAME_FRESH) {
                pull(frames, id);
                frames->infos[id].use = FRAME_LENT;
                plot_of(frames, id)->gaps++;
                ids[count++] = id;
            }
        }
        frames_unlock(frames);
        gaps_drop(frames, ids, count);
        lock_acquire(&frames->lock);
        for (uint32_t i = 0; i < count; i++)
            frame_give(frames, ids[i]);
    }
    plot_of(frames, first)->patience = 0;
}

/* True if it was free as a whole. */
static bool release_plot(struct frames *frames, uint32_t first, uint32_t leave)
{
    bool is_whole = false;
    uint32_t backed = survey(frames, first, &is_whole);
    uint32_t taken = is_whole ? end_of(frames, first) - first : backed;

    if (frames_takeable(frames, taken, leave) < taken)
        return false;
    if (is_whole)
        release_whole(frames, first);
    else if (backed && (plot_of(frames, first)->is_small || backed >= plot_frames(frames) / SPLIT_SHARE))
        release_part(frames, first);
    return is_whole;
}

static void set_used(struct frames *frames, uint32_t first, uint32_t end, uint32_t used)
{
    for (uint32_t id = first; id < end; id += plot_frames(frames))
        plot_of(frames, id)->used = (uint16_t)used;
}

/* While the descriptors of a run of fresh plots are dropped, the plots pass for full. */
static void release_descriptors(struct frames *frames, uint32_t leave)
{
    uint32_t whole_end = (uint32_t)round_down(frames->count, plot_frames(frames));

    for (uint32_t first = 0, end = 0; first < whole_end; first = end + plot_frames(frames)) {
        lock_acquire(&frames->lock);
        uint32_t most = frames_takeable(frames, UINT32_MAX, leave);
        for (end = first;
             end < whole_end && !plot_of(frames, end)->used && end + plot_frames(frames) - first <= most;)
            end += plot_frames(frames);
        if (end - first > frames->count / RUN_SHARE) {
            set_used(frames, first, end, plot_frames(frames));
            frames->fresh_count -= end - first;
            frames_unlock(frames);
            layout_drop_frames(&frames->layout, first, end);
            lock_acquire(&frames->lock);
            set_used(frames, first, end, 0);
            fresh_add(frames, first, end, end - first);
        }
        frames_unlock(frames);
    }
}

bool frames_release(struct frames *frames, uint32_t leave)
{
    bool has_more = false;
    bool freed_plots = false;

    for (uint32_t first = 0; first < frames->count;) {
        lock_acquire(&frames->lock);
        for (int step = 0; step < STEPS && first < frames->count; step++, first += plot_frames(frames)) {
            struct plot *plot = plot_of(frames, first);

            if (plot->patience && --plot->patience == 0 && plot->used) {
                freed_plots |= release_plot(frames, first, leave);
                step = STEPS;
            }
            has_more |= plot->patience != 0;
        }
        frames_unlock(frames);
        event_signal(&frames->freed);
    }
    if (freed_plots)
        release_descriptors(frames, leave);
    event_signal(&frames->freed);
    return has_more;
}

void frames_release_spares(struct frames *frames)
{
    frames->spares.credit = 0;
    while (frames->spares.kept) {
        lock_acquire(&frames->lock);
        if (frames->spares.kept)
            spares_drop(&frames->spares);
        lock_release(&frames->lock);
    }
}
