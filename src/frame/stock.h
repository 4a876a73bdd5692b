/*
 * The free frames that are zeroed, or waiting to be. Nothing here takes a lock, so the idle thread, which
 * may be kept from running at any moment, never holds anything that another thread waits for.
 */
#ifndef QUIRE_FRAME_STOCK_H
#define QUIRE_FRAME_STOCK_H

#include "frame/page.h"

/* A set of frames. A taker lowers the count first, which entitles it to one of the bits. */
struct stock {
    _Atomic uint64_t *bits;
    _Atomic uint32_t
        words; /* those that have ever had a bit, so that a search costs nothing for unused budget */
    _Atomic uint32_t count;
    _Atomic uint32_t cursor; /* where the last search ended: frames come out in address order */
};

static inline uint32_t stock_count(const struct stock *stock)
{
    return load_relaxed(&stock->count);
}

/* Of two sets together, while frames move from the first to the second. None is counted twice. */
static inline uint32_t stock_count_both(const struct stock *from, const struct stock *to)
{
    for (;;) {
        uint32_t moved = load_acquire(&to->count);
        uint32_t left = load_acquire(&from->count);

        if (moved == stock_count(to))
            return moved + left;
    }
}

void stock_put(struct stock *stock, uint32_t id);

/* Forgets them all. No other thread may be using it. */
void stock_clear(struct stock *stock);

/* Any frame of the set, or NO_FRAME. */
uint32_t stock_take(struct stock *stock);

#endif
