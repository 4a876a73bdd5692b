/*
 * Dirty pages and pins tie frames down, and whether a store will take a page is known only too late. So
 * together they always leave a margin of frames, with which what is stored can still be read.
 */
#ifndef QUIRE_RECLAIM_MARGIN_H
#define QUIRE_RECLAIM_MARGIN_H

#include "object/object.h"

enum tie {
    TIE_DIRTY,
    TIE_PIN,
    TIE_DIRTY_PINNED, /* the pages are pinned already */
    TIE_CUT,          /* the frames leave service */
};

struct tying {
    struct object *object;
    enum tie tie;
    uint32_t wanted;
    uint32_t own_promise; /* of the promised pages, those that are the caller's */
};

/* How many more pages may be tied down now. Exact up to what is wanted, and may be more. */
uint32_t margin_room(const struct tying *tying);

/* A step for one who needs all that it wants. It never gives STEP_DONE. */
int margin_await(struct operation *operation, const struct tying *tying);

/* -EBUSY, for a budget that the bookkeeping of pinned stragglers would fill. */
int pins_are_scattered(void);

#endif
