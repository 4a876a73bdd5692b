/* Writes dirty pages out: one batch at a time, in order, with neighbours joined. */
#ifndef QUIRE_WRITEBACK_BATCH_H
#define QUIRE_WRITEBACK_BATCH_H

#include "object/object.h"

/* A walk over an object's dirty pages. */
struct sweep {
    uint64_t next, end;
    enum mark mark;   /* MARK_DIRTY, or MARK_LAUNDRY for victims and their dirty neighbours */
    uint64_t before;  /* only pages whose changes are older than this ticket */
    bool skip_pinned; /* leave out write-pinned pages, which would stay dirty */

    /* What it has met so far. */
    uint64_t first_skipped; /* in flight for somebody else, or held; NO_PAGE if none */
    bool met_hold;
    uint64_t written, failed;
    int error;
};

static inline struct sweep sweep_over(uint64_t first, uint64_t end, enum mark mark, uint64_t before)
{
    return (struct sweep){
        .next = first, .end = end, .mark = mark, .before = before, .first_skipped = NO_PAGE};
}

/* Writes the sweep's next batch, and moves it on. Drops the lock. */
void write_batch(struct object *object, struct sweep *sweep);

#endif
