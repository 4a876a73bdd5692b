/* Writes dirty pages out in batches: in order, with neighbours joined, and the next begun before the last
 * ends. */
#ifndef QUIRE_WRITEBACK_BATCH_H
#define QUIRE_WRITEBACK_BATCH_H

#include "object/swap_map.h"

/* Two batches fit on a small stack. */
#define BATCH_VECTORS 512

/* What a sweep does with a hot page that is no victim. */
enum hot_pages { HOT_WRITTEN, HOT_PASSED, HOT_COOLED };

/* A walk over an object's dirty pages. */
struct sweep {
    uint64_t next, end;
    enum mark mark;    /* MARK_DIRTY, or MARK_LAUNDRY for victims and their dirty neighbours */
    uint64_t before;   /* only pages whose changes are older than this sequence number */
    bool skips_pinned; /* leave out write-pinned pages, which would stay dirty */
    bool only_twins;   /* take only pages that are like their twins, and so need no write */
    enum hot_pages hot;

    /* What it has met so far. */
    uint64_t first_skipped; /* in other hands, or held; NO_PAGE if none */
    bool met_hold;
};

static inline struct sweep sweep_over(uint64_t first, uint64_t end, enum mark mark, uint64_t before)
{
    return (struct sweep){
        .next = first, .end = end, .mark = mark, .before = before, .first_skipped = NO_PAGE};
}

/* Pages in a row, in one section. */
struct piece {
    uint32_t first_id, count;
};

/* Pages that go out in one transfer: neighbours in a file, or any that were given a row of blocks in swap. */
struct cluster {
    struct transfer transfer;
    struct batch *batch;
    struct piece *pieces;
    uint32_t piece_count;
    uint32_t count;
    int error;        /* from its preparation */
    bool is_needless; /* its pages are like their twins, and only have to be protected again */
    bool has_blocks;  /* or it has nowhere to go, and fails */
    bool is_packed;   /* its pages are compressed, and need no blocks */
};

struct batch {
    struct object *object;
    uint64_t sequence;
    uint64_t start; /* a time */
    uint64_t bytes_wanted;
    bool is_mapped;
    bool has_copies;
    uint32_t pages, vectors, piece_count, count;
    _Atomic uint32_t written;
    _Atomic int error;
    struct lease lease; /* of an anonymous object */
    struct cluster clusters[IO_BATCH_MOST];
    struct iovec iov[BATCH_VECTORS];
    struct piece pieces[BATCH_VECTORS];
    struct transfers transfers;
};

/* One thread's writes to one object. They block on the device and on callbacks, so this is for work, not
 * steps. */
struct writer {
    struct object *object;
    struct io_port port;
    struct batch *in_flight; /* or NULL */
    uint64_t last_end;       /* a time */
    uint64_t sent;           /* pages */
    int error;               /* the first */
    struct batch batches[2];
};

void writer_open(struct writer *writer, struct object *object);

/*
 * Begins the sweep's next batch, moves the sweep on, and waits for the batch before. STEP_DONE, or STEP_WAIT
 * with nothing in flight.
 */
int writer_send(struct operation *operation, struct writer *writer, struct sweep *sweep);

/* Waits for the batch in flight. False if there was none. */
bool writer_settle(struct writer *writer);
void writer_close(struct writer *writer);

/* Makes the pages clean that were only unprotected. It waits in this thread, which counts in `refreshes`. */
void settle_twins(struct object *object);

#endif
