/* The arena and its free frames. frame/page.h explains the tags; here (L) is the frames' lock. */
#ifndef QUIRE_FRAME_FRAMES_H
#define QUIRE_FRAME_FRAMES_H

#include "base/event.h"
#include "frame/page.h"
#include "frame/spares.h"
#include "frame/stock.h"

/* First in, first out. */
struct frame_list {
    uint32_t first, last, count;
};

#define FRAME_LIST_EMPTY ((struct frame_list){NO_FRAME, NO_FRAME, 0})

/* Handed out in address order, going round, so that a run of pages gets adjacent frames wherever they exist.
 */
struct frame_set {
    uint64_t *bits;
    uint32_t count;
    uint32_t cursor; /* a word of `bits` */
};

/* The part of the arena that one huge page can back. */
struct plot {
    uint16_t gaps;        /* (L) its frames with no memory behind them */
    atomic_bool is_small; /* (A) the kernel has been told to keep it in small pages */
    bool is_listed;       /* (L) */
    uint32_t next_mended; /* (L) */
};

struct frames {
    /* (C) What a hit reads. */
    char *arena;
    struct page *pages;
    size_t page_size;
    unsigned shift;
    uint32_t count;

    /* (C) */
    struct page_info *infos;
    void *extra; /* the memory that frames_create() was asked to set aside */
    struct plot *plots;
    unsigned huge_shift; /* log2 of the frames in a huge page */
    uint32_t reserve;    /* free frames that only write-back may take */
    size_t mapping_size;
    void *mapping;

    _Alignas(CACHE_LINE) struct event freed; /* frames may be had that could not be before */

    _Alignas(CACHE_LINE) struct lock lock;
    struct frame_set free;          /* (L) */
    struct frame_list bare;         /* (L) */
    uint32_t fresh_low, fresh_high; /* (L) the pool grows from below and lending from above */
    uint32_t first_mended;          /* (L) plots that have lost their last gap, or NO_FRAME */

    /* (R) What the lock's last holder left. */
    _Atomic uint32_t supply; /* free frames with memory behind them, or never used, that no stock has */
    _Atomic uint32_t bare_count;

    _Alignas(CACHE_LINE) _Atomic uint32_t
        zero_credit; /* (A) zero fills that the stock has yet to make good */

    _Alignas(CACHE_LINE) struct frame_list collateral; /* (L) frames lent for `charged` */
    _Atomic uint32_t collateral_count;                 /* (R) */
    _Atomic uint64_t charged;                          /* (R) bytes of heap and page tables */

    _Alignas(CACHE_LINE) struct stock to_zero;
    _Alignas(CACHE_LINE) struct stock zeroed;
    _Alignas(CACHE_LINE) struct spares spares;
};

/* Fits as many frames as it can in `budget`, beside their descriptors, page tables and extra_size(frames). */
int frames_create(struct frames *frames, uint64_t budget, size_t page_size,
                  size_t (*extra_size)(uint32_t count, size_t page_size));
void frames_destroy(struct frames *frames);

static inline char *frame_data(const struct frames *frames, uint32_t id)
{
    return frames->arena + ((size_t)id << frames->shift);
}

/* The first frame from `id` on that has ever been used, or NO_FRAME. Nothing may be taking frames. */
uint32_t frames_next_used(const struct frames *frames, uint32_t id);

#define frames_each(id, frames) \
    for (uint32_t id = 0; ((id) = frames_next_used(frames, id)) != NO_FRAME; (id)++)

/* Without the lock, these two say how it was a moment ago. */
static inline uint32_t frames_free(const struct frames *frames)
{
    return load_relaxed(&frames->supply) + load_relaxed(&frames->bare_count) + stock_count(&frames->to_zero) +
           stock_count(&frames->zeroed);
}

/* The free frames beyond the reserve. The idle thread may lower this by one at any time. */
static inline uint32_t frames_available(const struct frames *frames)
{
    uint32_t free = frames_free(frames);

    return free > frames->reserve ? free - frames->reserve : 0;
}

/* The bare frames that pay for spares. */
static inline uint32_t frames_pledged(const struct frames *frames)
{
    return load_relaxed(&frames->spares.kept) << frames->huge_shift;
}

/* Takes up to `count` pool frames with any content, and leaves `leave` free. Returns how many. */
uint32_t frames_take(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave);

/* The same, but it lends them, and at most LEND_MOST. That takes system calls, so no lock may be held. */
#define LEND_MOST 512
uint32_t frames_lend(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave);

/* Frees frames, pool or lent. */
void frames_give(struct frames *frames, const uint32_t *ids, uint32_t count);

/* For this layer's other files. The last three need the lock. */
void frames_unlock(struct frames *frames);
uint32_t frames_takeable(const struct frames *frames, uint32_t count, uint32_t leave);
uint32_t frame_take(struct frames *frames);
void frame_give(struct frames *frames, uint32_t id);

/* A list is guarded by the lock of whoever keeps it. */
void frame_list_append(struct frames *frames, struct frame_list *list, uint32_t id);
void frame_list_remove(struct frames *frames, struct frame_list *list, uint32_t id);

/* Removes the first frame, or gives NO_FRAME. */
uint32_t frame_list_take(struct frames *frames, struct frame_list *list);

#endif
