/*
 * A radix tree from page numbers to 32-bit values, with marks that can be searched in order.
 *
 * index_peek() takes no lock. It may follow a node that has been freed and reused, so its answer is only a
 * guess: the caller checks a frame against the frame's own identity, and an empty slot against a count
 * of removals. Every other call needs the lock of the index's owner.
 */
#ifndef QUIRE_OBJECT_INDEX_H
#define QUIRE_OBJECT_INDEX_H

#include "object/nodes.h"

/* What an object's index holds for a page. */
#define SLOT_EMPTY 0U
#define SLOT_FRAME 2U                  /* plus the frame's id */
#define SLOT_BLOCK (UINT32_C(1) << 31) /* plus a block of swap; see object/swap_map.h */

static inline bool slot_has_frame(uint32_t value)
{
    return value >= SLOT_FRAME && value < SLOT_BLOCK;
}

#define NO_PAGE UINT64_MAX

struct index {
    _Atomic uint64_t root; /* (R) a node in the low half; in the high half, the key bits that it covers */
};

/* Also stores how many keys from `key` on are known to have the same answer. */
static ALWAYS_INLINE uint32_t index_peek_run(const struct frames *frames, const struct index *index,
                                             uint64_t key, uint64_t *run)
{
    uint64_t root = load_acquire(&index->root);
    unsigned bits = (unsigned)(root >> 32);
    uint32_t value = (uint32_t)root;
    uint64_t limit = (uint64_t)load_relaxed(&frames->reach) << (frames->shift - NODE_SHIFT);

    if (unlikely(key >> bits || !value)) {
        *run = NO_PAGE - key;
        return SLOT_EMPTY;
    }
    racy_begin();
    do {
        bits -= NODE_BITS;
        value = load_acquire(&node_slots(frames, value)[key >> bits & (NODE_SLOTS - 1)]);
    } while (bits && likely(value - UINT64_C(1) < limit - 1));
    racy_end();
    *run = (UINT64_C(1) << bits) - (key & ((UINT64_C(1) << bits) - 1));
    return value;
}

/* The value at `key`. Exact under the lock, and for a key that nothing can remove. */
static ALWAYS_INLINE uint32_t index_peek(const struct frames *frames, const struct index *index, uint64_t key)
{
    uint64_t run = 0;

    return index_peek_run(frames, index, key, &run);
}

/* Starts fetching what a change at `key` will touch in a node, which is only a guess. The leaf is level 0. */
static ALWAYS_INLINE void index_expect(const struct frames *frames, uint32_t node, uint64_t key,
                                       unsigned level)
{
    __builtin_prefetch(&node_slots(frames, node)[(key >> level * NODE_BITS) % NODE_SLOTS], 1);
    __builtin_prefetch(node_header(frames, node), 1);
}

/* A guess at a node's parent, from any guess at the node; or 0. */
static ALWAYS_INLINE uint32_t index_guess_parent(const struct frames *frames, uint32_t node)
{
    bool is_in_arena = node >> (frames->shift - NODE_SHIFT) < load_relaxed(&frames->reach);

    return node && is_in_arena ? node_header(frames, node)->parent : 0;
}

/* As index_peek(), for a key that may be about to change: the marks of the last two nodes are fetched too. */
static ALWAYS_INLINE uint32_t index_peek_to_change(const struct frames *frames, const struct index *index,
                                                   uint64_t key)
{
    uint64_t root = load_acquire(&index->root);
    unsigned bits = (unsigned)(root >> 32);
    uint32_t value = key >> bits ? 0 : (uint32_t)root;
    uint64_t limit = (uint64_t)load_relaxed(&frames->reach) << (frames->shift - NODE_SHIFT);

    racy_begin();
    while (bits && value - UINT64_C(1) < limit - 1) {
        bits -= NODE_BITS;
        if (bits <= NODE_BITS)
            __builtin_prefetch(node_header(frames, value));
        value = load_acquire(&node_slots(frames, value)[key >> bits & (NODE_SLOTS - 1)]);
    }
    racy_end();
    return value;
}

/* Stores a value, sets MARK_PRESENT, and gives the leaf. 0 if there is no room for the nodes; nothing changes
 * then. */
uint32_t index_insert(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value);

/* Clears MARK_PRESENT and leaves `value` in the slot. Nodes with nothing present or assigned are freed. */
void index_remove(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value);

/* Changes the value of a key that is present or assigned. */
void index_replace(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value);

/* Sets a mark. That can fail, for want of nodes, only for a key with nothing present or assigned near it. */
bool index_mark(struct nodes *nodes, struct index *index, uint64_t key, enum mark mark);
void index_unmark(struct nodes *nodes, struct index *index, uint64_t key, enum mark mark);

/* The leaf that covers `key`, or NULL. */
struct node *index_leaf(const struct nodes *nodes, const struct index *index, uint64_t key);

bool index_marked(const struct nodes *nodes, const struct index *index, uint64_t key, enum mark mark);

/* The first key from `key` on that has the mark, or lacks it; `end` if there is none before that. */
uint64_t index_next(const struct nodes *nodes, const struct index *index, uint64_t key, uint64_t end,
                    enum mark mark);
uint64_t index_next_without(const struct nodes *nodes, const struct index *index, uint64_t key, uint64_t end,
                            enum mark mark);

/*
 * Replaces the first straggling node on the way to the first leaf from `*key` on, and gives the old one, for
 * node_scrap() once lock-free readers have been warned. If it replaces none it gives 0, and moves `*key` past
 * that leaf, or to NO_PAGE.
 */
uint32_t index_relocate(struct nodes *nodes, struct index *index, uint64_t *key);

#endif
