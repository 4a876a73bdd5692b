/* The arena and its free frames. frame/page.h explains the tags; here (L) is the frames' lock. */
#ifndef QUIRE_FRAME_FRAMES_H
#define QUIRE_FRAME_FRAMES_H

#include "base/event.h"
#include "frame/free_set.h"
#include "frame/layout.h"
#include "frame/spares.h"
#include "frame/stock.h"

/* First in, first out. */
struct frame_list {
    uint32_t first, last, count;
};

#define FRAME_LIST_EMPTY ((struct frame_list){NO_FRAME, NO_FRAME, 0})

struct frames {
    /* (C) What a hit reads. */
    char *arena;
    struct page *pages;
    size_t page_size;
    unsigned shift;
    _Atomic uint32_t reach; /* (A) the most frames that it has ever had. A guess below this may be read */

    /* (C) */
    uint32_t most;
    struct page_info *infos;
    struct plot *plots;
    unsigned huge_shift; /* log2 of the frames in a huge page */

    /* (R) These follow the budget, so two reads may differ. */
    _Atomic uint32_t count;
    _Atomic uint32_t reserve; /* free frames that only write-back may take */
    _Atomic uint32_t extent;  /* the frames from here on are fresh, and have no memory */

    _Alignas(CACHE_LINE) struct event freed; /* frames may be had that could not be before */

    _Alignas(CACHE_LINE) struct lock lock;
    struct free_set free;           /* (L) */
    uint32_t run_next;              /* (L) the frame after the last that a run took from a bundle */
    struct frame_list bare;         /* (L) */
    uint32_t fresh_count;           /* (L) */
    uint32_t fresh_low, fresh_high; /* (L) round them; the pool grows from below and lending from above */
    uint64_t first_version;         /* (L) of a fresh frame */
    uint32_t first_mended;          /* (L) plots that have lost their last gap, or NO_FRAME */

    /* (R) What the lock's last holder left. */
    _Atomic uint32_t supply; /* free frames with memory behind them, or never used, that no stock has */
    _Atomic uint32_t bare_count;

    _Alignas(CACHE_LINE) _Atomic uint32_t
        zero_credit; /* (A) zero fills that the stock has yet to make good */

    _Alignas(CACHE_LINE) struct frame_list collateral; /* (L) frames lent for `charged` */
    _Atomic uint32_t collateral_count;                 /* (R) */
    _Atomic uint64_t charged;                          /* (R) bytes of heap and page tables */

    /* See frame/retire.h. */
    _Atomic uint32_t stragglers;   /* (R) */
    struct frame_list withheld[2]; /* (L) by whether they are gaps */
    struct frame_list leaving;     /* (L) stragglers that have been freed, and still have their memory */
    bool is_shrinking;             /* (L) */

    struct layout layout; /* (C) */

    _Alignas(CACHE_LINE) struct stock to_zero;
    _Alignas(CACHE_LINE) struct stock zeroed;
    _Alignas(CACHE_LINE) struct spares spares;
};

/* Reserves room for `most` frames. It has none until frames_grow(). */
int frames_create(struct frames *frames, uint32_t most, size_t page_size);
void frames_destroy(struct frames *frames);

static inline char *frame_data(const struct frames *frames, uint32_t id)
{
    return frames->arena + ((size_t)id << frames->shift);
}

/* The first frame from `id` on that is not fresh, or NO_FRAME. Nothing may be taking frames. */
uint32_t frames_next_used(const struct frames *frames, uint32_t id);

#define frames_each(id, frames) \
    for (uint32_t id = 0; ((id) = frames_next_used(frames, id)) != NO_FRAME; (id)++)

/* Without the lock, these two say how it was a moment ago. */
static inline uint32_t frames_free(const struct frames *frames)
{
    return load_relaxed(&frames->supply) + load_relaxed(&frames->bare_count) +
           stock_count_both(&frames->to_zero, &frames->zeroed);
}

/* The free frames beyond the reserve. The idle thread may lower this by one at any time. */
static inline uint32_t frames_available(const struct frames *frames)
{
    return less_or_zero(frames_free(frames), frames->reserve);
}

/*
 * So many more frames are freed for a long run than it needs, so that loose ones can wait for their
 * neighbours. With none to choose from, a stream's frames get more scattered on each lap.
 */
static inline uint32_t frames_leeway(const struct frames *frames)
{
    return (uint32_t)min_u64(frames->count / 128, 256);
}

/* The bare frames that pay for spares. */
static inline uint32_t frames_pledged(const struct frames *frames)
{
    return load_relaxed(&frames->spares.kept) << frames->huge_shift;
}

/* Takes up to `count` pool frames with any content, and leaves `leave` free. Returns how many. */
uint32_t frames_take(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave);

/* The same for the pages from `index` on, which get bundles where they can. */
uint32_t frames_take_run(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave,
                         uint64_t index);

/* As frames_take(), but it lends them, and at most LEND_MOST. That takes system calls, so no lock may be
 * held. */
#define LEND_MOST 512
uint32_t frames_lend(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave);

/* Says what a pool frame that was taken is for, if not a page. */
void frame_set_use(struct frames *frames, uint32_t id, enum frame_use use);

/* Frees frames, pool or lent. */
void frames_give(struct frames *frames, const uint32_t *ids, uint32_t count);

/* Makes the zeroed stock plain free frames again, and forgets the demand for it. */
void frames_unstock(struct frames *frames);

/* For this layer's other files, which hold the lock. */
void frames_unlock(struct frames *frames);
uint32_t frames_takeable(const struct frames *frames, uint32_t count, uint32_t leave);
uint32_t frame_take(struct frames *frames);
void frame_give(struct frames *frames, uint32_t id);

/* Takes a frame that is FRAME_FREE or FRAME_BARE, as FRAME_POOL or FRAME_LENT. */
void frame_pull(struct frames *frames, uint32_t id);

/* A list is guarded by the lock of whoever keeps it. */
void frame_list_append(struct frames *frames, struct frame_list *list, uint32_t id);
void frame_list_remove(struct frames *frames, struct frame_list *list, uint32_t id);

/* Removes the first frame, or gives NO_FRAME. */
uint32_t frame_list_take(struct frames *frames, struct frame_list *list);

#endif
