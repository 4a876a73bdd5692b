#include "object/nodes.h"

#include <string.h>

#define BLOCK_UNITS (NODE_BLOCK_SIZE >> NODE_SHIFT)

/* At the start of each frame of nodes. */
struct slab {
    uint32_t used;
    uint32_t carved; /* nodes that have ever been used */
    uint32_t first_free;
    bool is_roomy; /* on that list */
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

static void set_roomy(struct nodes *nodes, uint32_t id, bool is_roomy)
{
    struct slab *slab = slab_of(nodes->frames, id);

    if (slab->is_roomy != is_roomy)
        (is_roomy ? frame_list_append : frame_list_remove)(nodes->frames, &nodes->roomy, id);
    slab->is_roomy = is_roomy;
}

static uint32_t cut(struct nodes *nodes)
{
    struct frames *frames = nodes->frames;
    uint32_t id = NO_FRAME;

    ASSERT_LOCKED(&nodes->lock);
    while ((id = nodes->roomy.first) != NO_FRAME && id >= frames->count)
        set_roomy(nodes, id, false);
    if (id == NO_FRAME) {
        if (!frames_take(frames, &id, 1, frames->reserve))
            return 0;
        frame_set_use(frames, id, FRAME_NODES);
        *slab_of(frames, id) = (struct slab){0};
        set_roomy(nodes, id, true);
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
        set_roomy(nodes, id, false);
    return reference;
}

static void put_back(struct nodes *nodes, uint32_t reference)
{
    struct frames *frames = nodes->frames;
    uint32_t id = reference >> (frames->shift - NODE_SHIFT);
    struct slab *slab = slab_of(frames, id);

    set_roomy(nodes, id, --slab->used != 0);
    node_header(frames, reference)->next_free = slab->first_free;
    slab->first_free = reference;
    if (slab->used == 0) {
        nodes->frame_count--;
        frames_give(frames, &id, 1);
    }
}

void nodes_init(struct nodes *nodes, struct frames *frames)
{
    nodes->frames = frames;
    nodes->lock.rank = RANK_NODES;
    nodes->roomy = FRAME_LIST_EMPTY;
    for (int i = 0; i < STASHES; i++)
        nodes->stashes[i].lock.rank = RANK_NODE_STASH;
}

/* A stashed node can keep a whole frame. This is two batches of evictions, in a cache that can afford it. */
static uint32_t stash_most(const struct nodes *nodes)
{
    return (uint32_t)min_u64(load_relaxed(&nodes->frames->count) / 128, 128);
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
        for (uint32_t more = 0; nodes->roomy.count && load_relaxed(&stash->count) < stash_most(nodes) / 8 &&
                                (more = cut(nodes));)
            push(nodes, stash, more);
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
    if (load_relaxed(&stash->count) > stash_most(nodes))
        trim(nodes, stash, stash_most(nodes) / 2);
    lock_release(&stash->lock);
}

void node_scrap(struct nodes *nodes, uint32_t reference)
{
    for (unsigned slot = 0; slot < NODE_SLOTS; slot++)
        store_relaxed(&node_slots(nodes->frames, reference)[slot], 0);
    *node_header(nodes->frames, reference) = (struct node){0};
    lock_acquire(&nodes->lock);
    put_back(nodes, reference);
    lock_release(&nodes->lock);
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
