/* The memory behind the arena, a plot at a time. Here (L) is the frames' lock. */
#ifndef QUIRE_FRAME_PLOTS_H
#define QUIRE_FRAME_PLOTS_H

#include "frame/frames.h"

/* The part of the arena that one huge page can back. */
struct plot {
    uint16_t used;        /* (L) its frames that are not FRAME_FRESH */
    uint16_t gaps;        /* (L) those with no memory behind them */
    atomic_bool is_small; /* (A) the kernel has been told to keep it in small pages */
    bool is_listed;       /* (L) */
    uint8_t patience;     /* (L) looks until its free memory goes back; see frame/release.h */
    uint32_t next_mended; /* (L) */
};

static inline struct plot *plot_of(const struct frames *frames, uint32_t id)
{
    return &frames->plots[id >> frames->huge_shift];
}

static inline uint32_t plot_frames(const struct frames *frames)
{
    return UINT32_C(1) << frames->huge_shift;
}

/* The first frame of the next plot. */
static inline uint32_t plot_end(const struct frames *frames, uint32_t id)
{
    return (id | (plot_frames(frames) - 1)) + 1;
}

/* Lets a frame's plot have a huge page again once the lock is released, if it then has no gap. */
void plot_mend(struct frames *frames, uint32_t id);

/* The lowest fresh frame or the highest, as FRAME_POOL. There is one, and the lock is held. */
uint32_t fresh_take(struct frames *frames, bool from_above);

/* Counts `count` more fresh frames, which lie from `first` up to `end`. The lock is held. */
void fresh_add(struct frames *frames, uint32_t first, uint32_t end, uint32_t count);

/* Makes a frame in the caller's hands FRAME_FRESH, but does not count it. The lock is held. */
void frame_refresh(struct frames *frames, uint32_t id);

/* The rest make system calls. */

/* Gives the memory of frames that have just become gaps back to the kernel, in runs. */
void gaps_drop(struct frames *frames, uint32_t *ids, uint32_t count);

/* Unused frames are lent from the top down, but are of more use in order once they are back. */
void turn_descents(uint32_t *ids, uint32_t count);

/* Frees whole pages, though huge ones may reach past either end. */
void drop_splitting(char *address, size_t size);

#endif
