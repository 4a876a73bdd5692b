/* First-in, first-out queues of page ids, linked through one array of nodes. */
#ifndef QUIRE_POLICY_QUEUE_H
#define QUIRE_POLICY_QUEUE_H

#include "policy/policy.h"

/* All that the policy keeps for a page, its usage apart. state.h explains all but the links. */
struct page_node {
    uint32_t next, previous;
    uint32_t stamp; /* an epoch, whose meaning depends on the queue */
    uint8_t queue;
    uint8_t hints;
    uint8_t past;
    uint8_t flags;
};

/* All zeros is an empty queue, whose head and tail mean nothing. */
struct page_queue {
    uint32_t head, tail, length;
};

static inline void page_queue_append(struct page_queue *queue, struct page_node *nodes, uint32_t id)
{
    nodes[id].next = POLICY_NONE;
    nodes[id].previous = queue->tail;
    if (queue->length++ == 0)
        queue->head = id;
    else
        nodes[queue->tail].next = id;
    queue->tail = id;
}

static inline void page_queue_unlink(struct page_queue *queue, struct page_node *nodes, uint32_t id)
{
    const struct page_node *node = &nodes[id];

    queue->length--;
    if (queue->head == id)
        queue->head = node->next;
    else
        nodes[node->previous].next = node->next;
    if (queue->tail == id)
        queue->tail = node->previous;
    else
        nodes[node->next].previous = node->previous;
}

/* Node `to` is a copy of `from`, and takes its place. */
static inline void page_queue_renumber(struct page_queue *queue, struct page_node *nodes, uint32_t from,
                                       uint32_t to)
{
    *(queue->head == from ? &queue->head : &nodes[nodes[to].previous].next) = to;
    *(queue->tail == from ? &queue->tail : &nodes[nodes[to].next].previous) = to;
}

#endif
