/*
 * Which blocks of swap are in use. They are handed out in runs, from a cursor that goes round, as in a log:
 * pages that leave together lie together. A block that is given back keeps its disk space, as a stale one,
 * until it is taken again or trimmed.
 */
#ifndef QUIRE_OBJECT_BLOCKS_H
#define QUIRE_OBJECT_BLOCKS_H

#include "base/ranges.h"
#include "object/tables.h"

/* The most blocks that are taken between blocks_open() and blocks_close(). */
#define BLOCKS_AT_ONCE 8192

/* As many as a slot of the index can name. */
#define SWAP_BLOCKS_MOST ((UINT32_C(1) << 31) - 64)

/* A bit for each of 64 blocks. */
struct block_word {
    uint64_t used;
    uint64_t backed; /* of a free block: it may have disk space */
};

struct blocks {
    struct tables *tables; /* (C) */
    uint32_t withheld;     /* (C) so many of the highest numbers mean something else */
    struct lock lock;
    struct block_word *words;     /* (L) */
    uint32_t capacity;            /* (L) blocks that `words` covers */
    uint32_t takers;              /* (L) */
    uint32_t cursor, end;         /* (L) no block from `end` on has been used */
    uint32_t run_cursor;          /* (L) a word */
    uint32_t empty_words;         /* (L) between the watermark and `end` */
    uint32_t frozen;              /* (L) blocks in use below the watermark */
    _Atomic uint32_t watermark;   /* (R) blocks below it are never taken or trimmed; a multiple of 64 */
    _Atomic uint32_t used, stale; /* (R) */
};

/* These two bracket calls of blocks_take(), and make room for them if they can. No lock may be held. */
void blocks_open(struct blocks *blocks);
void blocks_close(struct blocks *blocks);

/*
 * Up to `count` blocks in a row; none if the heap has failed. The file grows past `limit` blocks only when it
 * has no free one.
 */
struct range blocks_take(struct blocks *blocks, uint32_t count, uint64_t limit);

/* Up to `count` blocks in a row, and at least LONG_RUN of them, for which the file grows if it has to. */
#define LONG_RUN 16
struct range blocks_take_long(struct blocks *blocks, uint32_t count);

/* Gives back the end of a run that was never written. */
void blocks_untake(struct blocks *blocks, struct range run);

/* Gives back one that may have been. */
void blocks_give(struct blocks *blocks, uint32_t block);

/* Takes the next run of free blocks in `*within` that starts and ends with a stale one; none if there is
 * none. */
struct range blocks_take_stale(struct blocks *blocks, struct range *within);

/* Gives back such a run, which has no disk space any more. */
void blocks_give_trimmed(struct blocks *blocks, struct range run);

/* Frees the bitmaps if they say nothing, or if `is_last`. No lock may be held. */
void blocks_rest(struct blocks *blocks, bool is_last);

/* Moves the watermark to a multiple of 64, or past all blocks that have been used, and returns it. */
uint32_t blocks_set_watermark(struct blocks *blocks, uint64_t watermark);

bool blocks_any_used(struct blocks *blocks, struct range range);

#endif
