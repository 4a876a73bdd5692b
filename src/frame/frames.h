/* The arena and its free frames. Every call needs the cache's lock. */
#ifndef QUIRE_FRAME_FRAMES_H
#define QUIRE_FRAME_FRAMES_H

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

struct frames {
    /* (C) What a hit reads. */
    char *arena;
    struct page *pages;
    size_t page_size;
    unsigned shift;
    uint32_t count;

    /* (C) */
    struct page_info *infos;
    void *extra;           /* the memory that frames_create() was asked to set aside */
    uint16_t *extent_gaps; /* (L) for each huge page of the arena, its frames with no memory behind them */
    unsigned extent_shift; /* log2 of the frames in one */
    size_t mapping_size;
    void *mapping;

    /* (L) */
    _Alignas(CACHE_LINE) struct frame_set free;
    struct frame_list bare;
    uint32_t fresh_low, fresh_high; /* the pool grows from below and lending from above */
    uint32_t reserve;               /* free frames that only write-back may take */
    uint32_t promised;              /* free frames that are kept for those who gather many */
    uint32_t zero_credit;           /* zero fills that the stock has not yet been refilled for */
    struct frame_list collateral;   /* frames lent for `charged` */
    uint64_t charged;               /* bytes of heap and page tables */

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

static inline uint32_t frames_free(const struct frames *frames)
{
    return frames->free.count + frames->bare.count + (frames->fresh_high - frames->fresh_low) +
           stock_count(&frames->to_zero) + stock_count(&frames->zeroed);
}

/* The free frames that anyone may take. The idle thread may lower this by one at any time. */
static inline uint32_t frames_available(const struct frames *frames)
{
    uint32_t free = frames_free(frames);
    uint32_t kept = frames->reserve + frames->promised;

    return free > kept ? free - kept : 0;
}

/* The bare frames that pay for spares. */
static inline uint32_t frames_pledged(const struct frames *frames)
{
    return frames->spares.held << frames->extent_shift;
}

/* A pool frame with any content, or NO_FRAME. The caller minds the reserve. */
uint32_t frame_take(struct frames *frames);

/* Lends up to `count` frames. Returns how many. */
uint32_t frames_lend(struct frames *frames, uint32_t *ids, uint32_t count);

/* Frees a frame, pool or lent. */
void frame_give(struct frames *frames, uint32_t id);

void frame_list_append(struct frames *frames, struct frame_list *list, uint32_t id);
void frame_list_remove(struct frames *frames, struct frame_list *list, uint32_t id);

/* Removes the first frame, or gives NO_FRAME. */
uint32_t frame_list_take(struct frames *frames, struct frame_list *list);

#endif
