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

uint32_t node_allocate(struct nodes *nodes)
{
    struct frames *frames = nodes->frames;
    uint32_t id = nodes->roomy.first;

    if (id == NO_FRAME) {
        id = frames_available(frames) ? frame_take(frames) : NO_FRAME;
        if (id == NO_FRAME)
            return 0;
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
    }
    if (++slab->used == slab_capacity(frames))
        frame_list_remove(frames, &nodes->roomy, id);
    *node_header(frames, reference) = (struct node){0};
    memset((void *)node_slots(frames, reference), 0, (size_t)1 << NODE_SHIFT);
    return reference;
}

void node_free(struct nodes *nodes, uint32_t reference)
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
        frame_give(frames, id);
        nodes->frame_count--;
    }
}
