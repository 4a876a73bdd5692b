/* S3-FIFO's queues with LIRS's admission test, and a queue in which pages wait for their reader. */
#include "policy/policy.h"

#include "policy/history.h"

#define TICK (POLICY_HITS + 1)

enum place { NOWHERE, AHEAD, SMALL, MAIN, PLACES };

struct node {
    uint32_t next, previous;
    uint32_t seen; /* the mark when the page was chosen, or began to wait */
    uint8_t place;
    bool chosen;
};

struct queue {
    uint32_t head, tail, length;
};

struct policy {
    struct policy_clock *clock;
    char *marks;
    size_t stride;
    struct node *nodes;
    struct history history;
    struct queue queues[PLACES];
    uint32_t frames, admitted, now;
    uint32_t full; /* the pages queued when a victim was last asked for */
};

static size_t round_to_line(size_t size)
{
    return (size + 63) & ~(size_t)63;
}

static _Atomic uint32_t *word_of(const struct policy *policy, uint32_t id)
{
    return &((struct policy_mark *)(void *)(policy->marks + policy->stride * id))->word;
}

static uint32_t mark_get(const struct policy *policy, uint32_t id)
{
    return atomic_load_explicit(word_of(policy, id), memory_order_relaxed);
}

static void mark_set(struct policy *policy, uint32_t id, uint32_t word)
{
    atomic_store_explicit(word_of(policy, id), word, memory_order_relaxed);
}

static void enqueue(struct policy *policy, uint32_t id, enum place place)
{
    struct queue *queue = &policy->queues[place];

    policy->nodes[id].place = (uint8_t)place;
    policy->nodes[id].chosen = false;
    policy->nodes[id].previous = queue->tail;
    if (queue->length++ == 0)
        queue->head = id;
    else
        policy->nodes[queue->tail].next = id;
    queue->tail = id;
}

static void dequeue(struct policy *policy, uint32_t id)
{
    const struct node *node = &policy->nodes[id];
    struct queue *queue = &policy->queues[node->place];

    queue->length--;
    if (queue->head == id)
        queue->head = node->next;
    else
        policy->nodes[node->previous].next = node->next;
    if (queue->tail == id)
        queue->tail = node->previous;
    else
        policy->nodes[node->next].previous = node->previous;
}

static void move(struct policy *policy, uint32_t id, enum place place)
{
    dequeue(policy, id);
    enqueue(policy, id, place);
}

static uint32_t queued(const struct policy *policy)
{
    return policy->queues[AHEAD].length + policy->queues[SMALL].length + policy->queues[MAIN].length;
}

static void tick(struct policy *policy)
{
    policy->now += TICK;
    atomic_store_explicit(&policy->clock->now, policy->now, memory_order_relaxed);
}

static uint32_t main_victim(struct policy *policy)
{
    for (uint32_t steps = policy->queues[MAIN].length * POLICY_HITS; steps > 0; steps--) {
        uint32_t id = policy->queues[MAIN].head;
        uint32_t word = mark_get(policy, id);

        if ((word & POLICY_HITS) == 0)
            break;
        mark_set(policy, id, word - 1);
        move(policy, id, MAIN);
    }
    return policy->queues[MAIN].head;
}

size_t policy_size(uint32_t frames)
{
    return round_to_line(sizeof(struct policy)) + round_to_line(frames * sizeof(struct node)) +
           history_size(2 * (uint64_t)frames);
}

struct policy *policy_init(void *memory, uint32_t frames, struct policy_clock *clock,
                           struct policy_mark *marks, size_t stride)
{
    struct policy *policy = memory;
    char *nodes = (char *)memory + round_to_line(sizeof(struct policy));

    *policy = (struct policy){.clock = clock, .marks = (char *)marks, .stride = stride};
    policy->frames = policy->full = frames;
    policy->nodes = (struct node *)(void *)nodes;
    history_init(&policy->history, nodes + round_to_line(frames * sizeof(struct node)), 2 * (uint64_t)frames);
    tick(policy);
    return policy;
}

void policy_admit(struct policy *policy, uint32_t id, uint64_t key, unsigned hints)
{
    enum place place = SMALL;
    uint32_t last_use;

    if (++policy->admitted > policy->full / 256) {
        policy->admitted = 0;
        tick(policy);
    }
    if (!(hints & POLICY_NOREUSE)) {
        if (policy->queues[MAIN].length < policy->full - policy->full / 10)
            place = MAIN;
        if (history_take(&policy->history, key, &last_use) && place != MAIN &&
            (int32_t)(last_use - mark_get(policy, main_victim(policy))) > 0)
            place = MAIN;
    }
    if (place == SMALL && (hints & POLICY_AHEAD) && !(hints & (POLICY_BLIND | POLICY_NOREUSE)))
        place = AHEAD;
    policy->nodes[id].seen = place == AHEAD ? policy->now - TICK : policy->now;
    mark_set(policy, id, policy->nodes[id].seen);
    enqueue(policy, id, place);
}

static void review_ahead(struct policy *policy)
{
    for (int step = 0; step < 4 && policy->queues[AHEAD].length > 0; step++) {
        uint32_t id = policy->queues[AHEAD].head;
        uint32_t word = mark_get(policy, id);
        bool read = (word & POLICY_HITS) != 0;

        if (read)
            mark_set(policy, id, word - 1);
        move(policy, id, read || policy->now - word > 256 * TICK ? SMALL : AHEAD);
    }
}

static uint32_t find_victim(struct policy *policy)
{
    const struct queue *small = &policy->queues[SMALL];

    review_ahead(policy);
    while (small->length > 0 && policy->queues[MAIN].length <= policy->full - policy->full / 10) {
        uint32_t id = small->head;
        uint32_t word = mark_get(policy, id);

        if ((word & POLICY_HITS) < 2)
            return id;
        mark_set(policy, id, word & ~POLICY_HITS);
        move(policy, id, MAIN);
    }
    return policy->queues[MAIN].length > 0 ? main_victim(policy) : policy->queues[AHEAD].tail;
}

uint32_t policy_victim(struct policy *policy)
{
    policy->full = queued(policy);
    if (policy->full == 0)
        return POLICY_NONE;

    uint32_t id = find_victim(policy);

    dequeue(policy, id);
    policy->nodes[id].chosen = true;
    policy->nodes[id].seen = mark_get(policy, id) & ~POLICY_HITS;
    if (policy->nodes[id].seen == policy->now)
        policy->nodes[id].seen -= TICK;
    mark_set(policy, id, policy->nodes[id].seen);
    return id;
}

bool policy_touched(const struct policy *policy, uint32_t id)
{
    return mark_get(policy, id) != policy->nodes[id].seen;
}

void policy_restore(struct policy *policy, uint32_t id)
{
    enqueue(policy, id, policy->nodes[id].place == MAIN ? MAIN : SMALL);
}

void policy_evict(struct policy *policy, uint32_t id, uint64_t key)
{
    history_put(&policy->history, key, mark_get(policy, id) & ~POLICY_HITS);
    policy_remove(policy, id);
}

void policy_remove(struct policy *policy, uint32_t id)
{
    if (policy->nodes[id].place != NOWHERE && !policy->nodes[id].chosen)
        dequeue(policy, id);
    policy->nodes[id].place = NOWHERE;
}
