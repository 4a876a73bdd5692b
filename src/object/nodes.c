#include "object/nodes.h"

#include <string.h>

#define BLOCK_UNITS (NODE_BLOCK_SIZE >> NODE_SHIFT)

/* At the start of each frame of nodes. */
struct slab {
    uint32_t used;
    uint32_t carved; /* nodes that have ever been used */
    uint32_t first_free;
};

_Static_assert(sizeof(struct slab) + NODES_PER_BLOCK * sizeof(struct node) <=
                   (size_t)(BLOCK_UNITS - NODES_PER_BLOCK) << NODE_SHIFT,
               "the headers fit before the slots");

static struct slab *slab_of(const struct frames *frames, uint32_t id)
{
    return (void *)frame_data(frames, id);
}

static uint32_t slab_capacity(const struct frames *frames)
{
    return (uint32_t)(frames->page_size / NODE_BLOCK_SIZE * NODES_PER_BLOCK);
}

static uint32_t cut(struct nodes *nodes)
{
    struct frames *frames = nodes->frames;
    uint32_t id = nodes->roomy.first;

    ASSERT_LOCKED(&nodes->lock);
    if (id == NO_FRAME) {
        if (!frames_take(frames, &id, 1, frames->reserve))
            return 0;
        frames->infos[id].use = FRAME_NODES;
        *slab_of(frames, id) = (struct slab){0};
        frame_list_append(frames, &nodes->roomy, id);
        nodes->frame_count++;
    }

    struct slab *slab = slab_of(frames, id);
    uint32_t reference = slab->first_free;
    if (reference) {
        slab->first_free = node_header(frames, reference)->next_free;
    } else {
        reference = (id << (frames->shift - NODE_SHIFT)) + slab->carved / NODES_PER_BLOCK * BLOCK_UNITS +
                    (BLOCK_UNITS - NODES_PER_BLOCK) + slab->carved % NODES_PER_BLOCK;
        slab->carved++;
        *node_header(frames, reference) = (struct node){0};
        memset((void *)node_slots(frames, reference), 0, (size_t)1 << NODE_SHIFT);
    }
    if (++slab->used == slab_capacity(frames))
        frame_list_remove(frames, &nodes->roomy, id);
    return reference;
}

static void put_back(struct nodes *nodes, uint32_t reference)
{
    struct frames *frames = nodes->frames;
    uint32_t id = reference >> (frames->shift - NODE_SHIFT);
    struct slab *slab = slab_of(frames, id);

    if (slab->used-- == slab_capacity(frames))
        frame_list_append(frames, &nodes->roomy, id);
    node_header(frames, reference)->next_free = slab->first_free;
    slab->first_free = reference;
    if (slab->used == 0) {
        frame_list_remove(frames, &nodes->roomy, id);
        nodes->frame_count--;
        frames_give(frames, &id, 1);
    }
}

void nodes_init(struct nodes *nodes, struct frames *frames)
{
    nodes->frames = frames;
    /* A stashed node can keep a whole frame. This is two batches of evictions, in a cache that can afford it.
     */
    nodes->stash_most = (uint32_t)min_u64(frames->count / 128, 128);
    nodes->lock.rank = RANK_NODES;
    nodes->roomy = FRAME_LIST_EMPTY;
    for (int i = 0; i < STASHES; i++)
        nodes->stashes[i].lock.rank = RANK_NODE_STASH;
}

static void push(const struct nodes *nodes, struct node_stash *stash, uint32_t reference)
{
    node_header(nodes->frames, reference)->next_free = stash->first;
    stash->first = reference;
    store_relaxed(&stash->count, load_relaxed(&stash->count) + 1);
}

static uint32_t pop(const struct nodes *nodes, struct node_stash *stash)
{
    uint32_t reference = stash->first;

    stash->first = node_header(nodes->frames, reference)->next_free;
    store_relaxed(&stash->count, load_relaxed(&stash->count) - 1);
    return reference;
}

static void trim(struct nodes *nodes, struct node_stash *stash, uint32_t count)
{
    ASSERT_LOCKED(&stash->lock);
    lock_acquire(&nodes->lock);
    while (load_relaxed(&stash->count) > count)
        put_back(nodes, pop(nodes, stash));
    lock_release(&nodes->lock);
}

uint32_t node_allocate(struct nodes *nodes)
{
    struct node_stash *stash = &nodes->stashes[os_local.lane % STASHES];
    uint32_t reference = 0;

    lock_acquire(&stash->lock);
    if (stash->first) {
        reference = pop(nodes, stash);
    } else {
        lock_acquire(&nodes->lock);
        reference = cut(nodes);
        while (nodes->roomy.count && load_relaxed(&stash->count) < nodes->stash_most / 8)
            push(nodes, stash, cut(nodes));
        lock_release(&nodes->lock);
    }
    lock_release(&stash->lock);
    return reference;
}

void node_free(struct nodes *nodes, uint32_t reference)
{
    struct node_stash *stash = &nodes->stashes[os_local.lane % STASHES];

    lock_acquire(&stash->lock);
    push(nodes, stash, reference);
    if (load_relaxed(&stash->count) > nodes->stash_most)
        trim(nodes, stash, nodes->stash_most / 2);
    lock_release(&stash->lock);
}

bool nodes_drain(struct nodes *nodes)
{
    bool had_any = false;

    for (struct node_stash *stash = nodes->stashes; stash < nodes->stashes + STASHES; stash++) {
        if (stash->count) {
            lock_acquire(&stash->lock);
            trim(nodes, stash, 0);
            lock_release(&stash->lock);
            had_any = true;
        }
    }
    return had_any;
}
