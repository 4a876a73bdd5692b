/*
 * The nodes of page indexes. They are cut from frames, so they lie inside the budget, and a lock-free reader
 * that follows a stale reference still reads mapped memory. Calls may be made under a stripe.
 */
#ifndef QUIRE_OBJECT_NODES_H
#define QUIRE_OBJECT_NODES_H

#include "frame/frames.h"

#define NODE_BITS 6
#define NODE_SLOTS (1U << NODE_BITS)

/* A reference is a node's place in the arena, in units of its slots. 0 is never a node. */
#define NODE_SHIFT 8

/* Each 4 KiB holds 13 nodes: their slots, aligned, after three units' worth of headers. */
#define NODES_PER_BLOCK 13
#define NODE_BLOCK_SIZE 4096

/* In a leaf, a mark is set for a page; above, for a subtree that has such a page. */
enum mark {
    MARK_PRESENT,  /* has a frame */
    MARK_DIRTY,    /* dirty, or being written */
    MARK_LAUNDRY,  /* to be written so that it can leave */
    MARK_ASSIGNED, /* counts against swap_limit, so swap will find it a block */
    MARK_STORED,   /* its block has a copy of it */
    MARK_RESERVED, /* its block is kept even while it is zeros */
    MARKS
};

struct node {
    uint64_t marks[MARKS];
    uint32_t next_free;
    uint32_t parent; /* only a hint, for prefetching */
};

/* Threads share this many stashes, by their lanes. */
#define STASHES 16

/* Free nodes. In a sparse object each miss takes some, and each eviction frees some. */
struct node_stash {
    _Alignas(CACHE_LINE) struct lock lock;
    _Atomic uint32_t count; /* (R) */
    uint32_t first;         /* (L) */
};

struct nodes {
    struct frames *frames;                             /* (C) */
    _Alignas(CACHE_LINE) _Atomic uint32_t frame_count; /* (R) */
    _Alignas(CACHE_LINE) struct lock lock;
    struct frame_list roomy; /* (L) the frames that have a free node */
    struct node_stash stashes[STASHES];
};

static inline _Atomic uint32_t *node_slots(const struct frames *frames, uint32_t reference)
{
    return (_Atomic uint32_t *)(void *)(frames->arena + ((size_t)reference << NODE_SHIFT));
}

static inline struct node *node_header(const struct frames *frames, uint32_t reference)
{
    const uint32_t units = NODE_BLOCK_SIZE >> NODE_SHIFT;
    struct node *end = (void *)node_slots(frames, reference - reference % units + units - NODES_PER_BLOCK);

    return end - (units - reference % units);
}

void nodes_init(struct nodes *nodes, struct frames *frames);

/* An empty node, or 0 if that needs a frame and none is available. */
uint32_t node_allocate(struct nodes *nodes);

/* Its slots and marks are all zero. */
void node_free(struct nodes *nodes, uint32_t reference);

/* The same for a node that is not empty, and that is not to be used again soon. */
void node_scrap(struct nodes *nodes, uint32_t reference);

/* Whether they are too many for a processor's own cache, which has about a mebibyte. */
static inline bool nodes_are_many(const struct nodes *nodes)
{
    return (uint64_t)load_relaxed(&nodes->frame_count) << nodes->frames->shift > UINT64_C(1) << 20;
}

/* Whether its frame is to be emptied; see frame/retire.h. */
static inline bool node_straggles(const struct frames *frames, uint32_t reference)
{
    return reference >> (frames->shift - NODE_SHIFT) >= frames->count;
}

/* Empties the stashes, which may free frames. True if any had a node. */
bool nodes_drain(struct nodes *nodes);

#endif
