/* The policy's state and its elementary steps. Private to src/policy; policy.c has the overview. */
#ifndef QUIRE_POLICY_STATE_H
#define QUIRE_POLICY_STATE_H

#include "policy/history.h"
#include "policy/policy.h"
#include "policy/queue.h"

/* Epochs in a turnover. Hits within one count once, which hides bursts; finer ones cost hits more stores. */
#define EPOCHS 128U
#define TICK (2 * POLICY_UNREAD)

/* A hit this many epochs after admission is no part of the burst that brought the page in. */
#define BURST (EPOCHS / 16)

/* SMALL's share: S3-FIFO's tenth at first, and never so much that MAIN could not hold half the budget. */
#define SHARE_FIRST 0.10
#define SHARE_LEAST 0.02
#define SHARE_MOST 0.40

/*
 * Laundry and reads under way can take a quarter of the frames off the queues. SMALL's share then falls as
 * far as SHARE_PRESSED, to leave MAIN the part of the frames that is half the budget.
 */
#define SHARE_PRESSED 0.25
#define MAIN_ASSURED 0.55

/* A near miss is one that a queue longer by 1/NEAR of the cache would have hit. It moves the split. */
#define NEAR 20U
#define NEAR_STEP 3

/* The most pages that one search looks at, so that no call is slow in a large cache. */
#define STEPS 1024U

enum queue_name {
    NOWHERE,
    WAITING,  /* read ahead, and not yet seen to be read; stamp: its last use before it left, if it did */
    BRIEF,    /* not expected to be used again */
    SMALL,    /* on probation; stamp: when that began */
    MAIN,     /* a clock, whose head is the hand; stamp: when it joined the tail */
    UNPROVEN, /* the part of MAIN that came in without a contest, until the hand passes it; stamp: as there */
    DISPLACED, /* lost its place in MAIN, and leaves first; stamp: its usage then */
    QUEUES,
};

/* page_node.flags */
enum {
    CHOSEN = 1,      /* off its queue; stamp: its usage when chosen */
    SECOND_TURN = 2, /* has been through SMALL once */
    UNUSED = 4,      /* no reference to it counts, so it leaves no history */
    PASSED = 8,      /* a subset's hand has been by; see policy/subset.h */
};

/* page_node.past: what the history said. The first two are stored in a record's word, below the epoch. */
enum { LEFT_MAIN = 1, LEFT_BLIND = 2, RETURNED = 4, NEAR_MISS = 8 };

/* The rest of `past`: the bits in the count of epochs for which it was away. */
#define AWAY_SHIFT 4
#define AWAY_BITS_MOST 15U

#define NO_SHORTAGE UINT32_MAX

/* Counts events in units that grow with the cache. */
struct odometer {
    uint32_t units, events;
};

struct policy {
    struct policy_clock *clock;
    char *usages;
    size_t stride;
    struct page_node *nodes;
    struct history history;
    struct page_queue queues[QUEUES];
    uint32_t frames;
    uint32_t queued;
    uint32_t capacity; /* the pages that were queued when room last ran out */
    double small_share;
    uint32_t low_limits[2];     /* MAIN's least limit in a shortage, in this spell and the last */
    struct odometer admissions; /* its units are epochs */
    struct odometer exits[2];   /* evictions, by LEFT_MAIN */
    uint32_t cursor;            /* the next page of WAITING to look at out of turn, or POLICY_NONE */
    uint32_t last_return;       /* when a page last came back from the history */
    uint32_t challenger;        /* the previous use of the last page that asked for a place in MAIN */
    uint32_t stale_run;
    uint32_t stream_life; /* the epochs for which a stream still counts as under way */
    uint32_t hand_credit; /* pages that the hand may give up to make good what has earned its way in */
    uint32_t blind_contests;
    uint32_t quick_returns;
    uint32_t thrashing; /* by how many those have outnumbered other admissions of late */
    bool probing;       /* a mapped page was displaced at probe_start, and none has come back since */
    uint32_t probe_start;
};

static inline _Atomic uint32_t *word_of(const struct policy *policy, uint32_t id)
{
    return &((struct policy_usage *)(void *)(policy->usages + policy->stride * id))->word;
}

static inline uint32_t usage_get(const struct policy *policy, uint32_t id)
{
    return atomic_load_explicit(word_of(policy, id), memory_order_relaxed);
}

static inline void usage_set(struct policy *policy, uint32_t id, uint32_t word)
{
    atomic_store_explicit(word_of(policy, id), word, memory_order_relaxed);
}

static inline uint32_t now(const struct policy *policy)
{
    return policy->admissions.units * TICK;
}

static inline uint32_t epoch_of(uint32_t word)
{
    return word & ~(TICK - 1);
}

/* The epochs since a usage or stamp. Only ages are compared, so the clock may wrap. */
static inline uint32_t age(const struct policy *policy, uint32_t word)
{
    return (now(policy) - epoch_of(word)) / TICK;
}

static inline uint32_t epoch_length(const struct policy *policy)
{
    return policy->capacity / EPOCHS + 1;
}

static inline uint32_t length(const struct policy *policy, enum queue_name queue)
{
    return policy->queues[queue].length;
}

static inline void enqueue(struct policy *policy, uint32_t id, enum queue_name queue)
{
    policy->nodes[id].queue = (uint8_t)queue;
    page_queue_append(&policy->queues[queue], policy->nodes, id);
    policy->queued++;
}

static inline void dequeue(struct policy *policy, uint32_t id)
{
    if (policy->cursor == id)
        policy->cursor = policy->nodes[id].next;
    page_queue_unlink(&policy->queues[policy->nodes[id].queue], policy->nodes, id);
    policy->queued--;
}

static inline void move(struct policy *policy, uint32_t id, enum queue_name queue)
{
    dequeue(policy, id);
    enqueue(policy, id, queue);
}

/* Clears a page's hits, and backdates a use in this epoch, so that the very next hit changes the usage. */
static inline uint32_t arm(struct policy *policy, uint32_t id)
{
    uint32_t word = epoch_of(usage_get(policy, id));

    if (word == now(policy))
        word -= TICK;
    usage_set(policy, id, word);
    return word;
}

#endif
