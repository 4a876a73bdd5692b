/*
 * The nodes of page indexes. They are cut from frames, so they lie inside the budget, and a lock-free reader
 * that follows a stale reference still reads mapped memory. Every call needs the cache's lock.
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
    MARK_HELD,     /* holds a place in swap */
    MARK_STORED,   /* that place has a copy of it */
    MARK_RESERVED, /* that place is kept even while it is zeros */
    MARKS
};

struct node {
    uint64_t marks[MARKS];
    uint32_t swap_chunk; /* of a leaf with any MARK_HELD */
    uint32_t next_free;
};

struct nodes {
    struct frames *frames;
    struct frame_list roomy; /* the frames that have a free node */
    uint32_t frame_count;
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

/* An empty node, or 0 if that needs a frame and none is available. */
uint32_t node_allocate(struct nodes *nodes);
void node_free(struct nodes *nodes, uint32_t reference);

#endif
