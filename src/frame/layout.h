/*
 * Where a cache's arrays and its arena lie. Each has room for the most frames that the cache may come to
 * have, and memory only for those that it has.
 */
#ifndef QUIRE_FRAME_LAYOUT_H
#define QUIRE_FRAME_LAYOUT_H

#include "frame/page.h"

/* In the order of their addresses. Those that hits read come last, where the huge pages are whole. */
enum array {
    ARRAY_POLICY,
    ARRAY_PLOTS,
    ARRAY_FREE,
    ARRAY_TO_ZERO,
    ARRAY_ZEROED,
    ARRAY_GROUPS,
    ARRAY_HISTORY,
    ARRAY_POLICY_NODES,
    ARRAY_INFOS,
    ARRAY_LOOKASIDE,
    ARRAY_PAGES,
    ARRAYS
};

struct layout {
    char *base;
    size_t size;
    size_t starts[ARRAYS + 1]; /* the last is the arena's */
    size_t page_size;
    uint32_t most;
};

/* The frames that fit in `budget` beside their arrays and page tables, in a cache that may come to have
 * `most`.
 */
uint32_t frames_fitting(uint64_t budget, size_t page_size, uint32_t most);

/* Reserves the address space. None of it may be touched yet. */
int layout_create(struct layout *layout, uint32_t most, size_t page_size);
void layout_destroy(const struct layout *layout);

/* Makes the part for `count` frames accessible. The rest is left out of core dumps, mlockall() and ulimit -d.
 */
int layout_open(const struct layout *layout, uint32_t count);

static inline void *layout_array(const struct layout *layout, enum array array)
{
    return layout->base + layout->starts[array];
}

/* A power of two. */
size_t lookaside_entries(uint32_t count);

/* The frames that the history is sized for. It forgets all when that changes, so it moves in steps. */
uint32_t history_frames(uint32_t count, uint32_t most);

/* Lets the arrays have huge pages as far as `count` frames use them, and no further. */
void layout_advise(const struct layout *layout, uint32_t count);

/* Frees what the arrays have for a run of frames that are all FRAME_FRESH. Nobody may be taking them. */
void layout_drop_frames(const struct layout *layout, uint32_t first, uint32_t end);

/* The most memory that the arrays and page tables keep for a run of frames whose neighbours were dropped. */
uint64_t layout_cost(const struct layout *layout, uint32_t frames);

/* Frees the history and the lookaside from their sizes for `count` up to those for `reach`. Both lose nothing
 * but guesses. */
void layout_drop_guesses(const struct layout *layout, uint32_t count, uint32_t reach);

#endif
