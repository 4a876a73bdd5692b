/*
 * S3-FIFO's queues, LIRS's admission test, and a split between the queues that follows the workload.
 * docs/replacement.md has the method and its results.
 *
 *     read ahead -> WAITING -+-> SMALL -- hit again ---------> MAIN -- loses a contest -> DISPLACED
 *     a miss ----------------+-> BRIEF                          ^
 *                            '-- spare room, or wins a contest -'
 *
 * "MAIN" includes UNPROVEN, where pages that took spare room stay until the hand has passed them.
 *
 * Time is counted in admissions, and a "turnover" is as many of them as the cache holds pages. Nothing ages
 * while nothing misses.
 *
 * A hit races with the policy's own stores to a usage. Either may be lost, which costs one page one hit.
 */
#include "policy/policy.h"

#include "policy/main_queue.h"
#include "policy/state.h"

/* Records for each frame: a loop of up to about twice the cache is recognised on its second pass. */
#define HISTORY_PER_FRAME 2U

/* A lost contest is weak evidence of a loop, for which any SMALL is wasted. */
#define LOST_STEP 0.25

/* A page on its way out stays this many epochs, for the rest of its reader's small reads. */
#define GRACE 2U

static bool odometer_count(const struct policy *policy, struct odometer *odometer)
{
    if (++odometer->events < epoch_length(policy))
        return false;
    odometer->events = 0;
    odometer->units++;
    return true;
}

/* ---- Coming in ---- */

/* Gives room to whichever queue would have made more of it. */
static void adapt(struct policy *policy, unsigned past, bool won)
{
    double pages;

    if (past & LEFT_MAIN)
        pages = past & NEAR_MISS ? -NEAR_STEP : 0;
    else if (won)
        pages = past & NEAR_MISS ? NEAR_STEP : 0;
    else
        pages = -LOST_STEP;

    double share = policy->small_share + pages / policy->capacity;

    policy->small_share = share < SHARE_LEAST ? SHARE_LEAST : share > SHARE_MOST ? SHARE_MOST : share;
}

/* Queues a page at its first reference. Its node says what the cache and the history know of it. */
static void place_newcomer(struct policy *policy, uint32_t id)
{
    struct page_node *node = &policy->nodes[id];
    bool returned = node->past & RETURNED;
    bool won = false;

    main_note_newcomer(policy, node);
    if (returned) {
        won = main_contest(policy, node);
        adapt(policy, node->past, won);
        policy->last_return = now(policy);
    }
    node->flags = 0;
    node->stamp = epoch_of(usage_get(policy, id));
    if (won) {
        main_append(policy, id, MAIN);
    } else if ((returned || !(node->hints & POLICY_SEQUENTIAL)) && main_has_room(policy)) {
        main_append(policy, id, UNPROVEN);
    } else if ((node->hints & POLICY_SEQUENTIAL) || (returned && (node->hints & POLICY_STREAM))) {
        /* A stream that came back and lost is a loop too long to keep: it need not flush SMALL as well. */
        enqueue(policy, id, BRIEF);
    } else {
        enqueue(policy, id, SMALL);
    }
}

/* Queues a page that has had a reference since it was written off, as if it had just come in. */
static void place_afresh(struct policy *policy, uint32_t id)
{
    policy->nodes[id].hints &= POLICY_BLIND;
    policy->nodes[id].past = 0;
    place_newcomer(policy, id);
}

/*
 * Ends a page's wait, if it has been read or is overdue. A page whose reader will not touch it is taken as
 * read after an eighth of the frames have come in, since all streams together are no further ahead. One that
 * is POLICY_FAR waits longer, unless its reader is seen to pass.
 */
static bool end_wait(struct policy *policy, uint32_t id, bool force)
{
    struct page_node *node = &policy->nodes[id];
    uint32_t word = usage_get(policy, id);
    bool read = (word & POLICY_HITS) != 0;
    bool passed = (node->hints & (POLICY_NOREUSE | POLICY_FAR)) && !(word & POLICY_UNREAD);
    bool unseen = node->hints & (POLICY_BLIND | POLICY_NOREUSE);
    uint32_t eighths = node->hints & POLICY_FAR ? 3 : 1;
    uint32_t patience = unseen ? policy->frames / 8 * eighths / epoch_length(policy) : EPOCHS;

    if (!read && !passed && !force && age(policy, word) <= patience)
        return false;
    dequeue(policy, id);
    if (read)
        usage_set(policy, id, word - 1); /* that touch was its first reference, and no hit */
    else
        usage_set(policy, id, passed ? now(policy) : epoch_of(word));
    if (read && (node->hints & POLICY_NOREUSE))
        place_afresh(policy, id);
    else if (read || (node->hints & (POLICY_BLIND | POLICY_NOREUSE)) == POLICY_BLIND)
        place_newcomer(policy, id);
    else
        enqueue(policy, id, BRIEF);
    return true;
}

/* Looks at a few waiting pages: the oldest, in order, and two out of turn, behind a slow stream. */
static void review_waiting(struct policy *policy)
{
    const struct page_queue *waiting = &policy->queues[WAITING];
    bool moved = false;

    for (int step = 0; step < 4; step++) {
        if (waiting->length == 0)
            return;
        /* Prefetch that nobody reads may not take the whole cache. */
        if (!end_wait(policy, waiting->head, waiting->length > policy->capacity - policy->capacity / 8))
            break;
        moved = true;
    }
    /* While the oldest move on, order is kept: pages that leave in order free adjacent frames. */
    for (int step = 0; step < 2 && !moved && waiting->length > 0; step++) {
        uint32_t id = policy->cursor != POLICY_NONE ? policy->cursor : waiting->head;

        policy->cursor = policy->nodes[id].next;
        end_wait(policy, id, false);
    }
}

static void recall(struct policy *policy, struct page_node *node, uint64_t key)
{
    struct history_record record;

    if (!history_take(&policy->history, key, &record))
        return;

    uint32_t since = (policy->exits[record.word & LEFT_MAIN].units - record.serial) % HISTORY_SERIALS;
    bool near = (uint64_t)since * epoch_length(policy) * NEAR < policy->capacity;
    uint32_t away_bits = 32 - (uint32_t)__builtin_clz(age(policy, record.word) | 1);

    node->stamp = epoch_of(record.word);
    node->past = (uint8_t)(RETURNED | (record.word & (LEFT_MAIN | LEFT_BLIND)) | (near ? NEAR_MISS : 0) |
                           (away_bits < AWAY_BITS_MOST ? away_bits : AWAY_BITS_MOST) << AWAY_SHIFT);
}

void policy_expect(const struct policy *policy, uint64_t key)
{
    history_prefetch(&policy->history, key);
}

void policy_admit(struct policy *policy, uint32_t id, uint64_t key, unsigned hints)
{
    struct page_node *node = &policy->nodes[id];

    if (policy->capacity <= policy->queued)
        policy->capacity = policy->queued + 1;
    if (odometer_count(policy, &policy->admissions)) {
        atomic_store_explicit(&policy->clock->now, now(policy), memory_order_relaxed);
        main_note_epoch(policy);
    }
    if (hints & POLICY_STREAM)
        main_note_stream(policy);
    review_waiting(policy);

    *node = (struct page_node){.hints = (uint8_t)hints, .flags = UNUSED};
    usage_set(policy, id, now(policy));
    if (!(hints & POLICY_NOREUSE))
        recall(policy, node, key);
    if (hints & POLICY_AHEAD) {
        usage_set(policy, id,
                  (now(policy) - TICK) | (hints & (POLICY_NOREUSE | POLICY_FAR) ? POLICY_UNREAD : 0));
        enqueue(policy, id, WAITING);
    } else if (hints & POLICY_NOREUSE) {
        enqueue(policy, id, BRIEF);
    } else {
        place_newcomer(policy, id);
    }
}

uint32_t policy_quick_returns(const struct policy *policy)
{
    return policy->quick_returns;
}

/* ---- Going out ---- */

/* Each review gives the page that should leave, or moves one page on and gives POLICY_NONE. */

static uint32_t review_displaced(struct policy *policy)
{
    uint32_t id = policy->queues[DISPLACED].head;

    if (!policy_touched(policy, id))
        return id;
    dequeue(policy, id);
    main_append(policy, id, MAIN);
    return POLICY_NONE;
}

static uint32_t review_brief(struct policy *policy)
{
    uint32_t id = policy->queues[BRIEF].head;

    if ((usage_get(policy, id) & POLICY_HITS) == 0)
        return id;
    dequeue(policy, id);
    place_afresh(policy, id);
    return POLICY_NONE;
}

/* Two hits earn a place in MAIN. So does one, if it came late, or if no returning page competes. */
static uint32_t review_small(struct policy *policy)
{
    uint32_t id = policy->queues[SMALL].head;
    struct page_node *node = &policy->nodes[id];
    uint32_t word = usage_get(policy, id);
    uint32_t hits = word & POLICY_HITS;

    if (hits == 0)
        return id;

    uint32_t delay = age(policy, node->stamp) - age(policy, word);

    if (hits > 1 || delay > BURST || (delay > 1 && age(policy, policy->last_return) > BURST)) {
        main_promote(policy, id);
    } else if (node->flags & SECOND_TURN) {
        return id;
    } else {
        node->flags |= SECOND_TURN;
        move(policy, id, SMALL);
    }
    return POLICY_NONE;
}

static uint32_t review_main(struct policy *policy)
{
    if (!main_owes_unproven(policy)) {
        policy->hand_credit -= policy->hand_credit > 0;
        return main_victim(policy);
    }
    move(policy, policy->queues[UNPROVEN].tail, SMALL);
    return POLICY_NONE;
}

/* The queue that owes a page. At least one is not empty. */
static enum queue_name debtor(const struct policy *policy)
{
    if (length(policy, DISPLACED) > 0)
        return DISPLACED;
    if (length(policy, BRIEF) > 0 && age(policy, usage_get(policy, policy->queues[BRIEF].head)) >= GRACE)
        return BRIEF;
    if (main_length(policy) > main_limit(policy))
        return MAIN;
    if (length(policy, SMALL) > 0)
        return SMALL;
    if (length(policy, BRIEF) > 0)
        return BRIEF;
    return main_length(policy) > 0 ? MAIN : WAITING;
}

static uint32_t find_victim(struct policy *policy)
{
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t id;

        switch (debtor(policy)) {
        case DISPLACED:
            id = review_displaced(policy);
            break;
        case BRIEF:
            id = review_brief(policy);
            break;
        case SMALL:
            id = review_small(policy);
            break;
        case MAIN:
            id = review_main(policy);
            break;
        default:
            return policy->queues[WAITING].tail; /* the furthest from its reader */
        }
        if (id != POLICY_NONE)
            return id;
    }

    enum queue_name queue = debtor(policy);

    return queue == MAIN && length(policy, UNPROVEN) > 0 ? policy->queues[UNPROVEN].tail
                                                         : policy->queues[queue].head;
}

void policy_choose(struct policy *policy, uint32_t id)
{
    dequeue(policy, id);
    policy->nodes[id].flags |= CHOSEN;
    policy->nodes[id].stamp = arm(policy, id);
}

uint32_t policy_victim(struct policy *policy)
{
    if (policy->queued == 0)
        return POLICY_NONE;
    review_waiting(policy);
    main_note_shortage(policy);

    uint32_t id = find_victim(policy);

    policy_choose(policy, id);
    if (policy->nodes[id].next != POLICY_NONE) { /* the likely next victim */
        __builtin_prefetch(word_of(policy, policy->nodes[id].next));
        __builtin_prefetch(&policy->nodes[policy->nodes[id].next]);
    }
    return id;
}

bool policy_touched(const struct policy *policy, uint32_t id)
{
    return usage_get(policy, id) != policy->nodes[id].stamp;
}

static bool was_in_main(const struct page_node *node)
{
    return node->queue == MAIN || node->queue == UNPROVEN || node->queue == DISPLACED;
}

bool policy_may_follow(struct policy *policy, uint32_t id, uint32_t victim)
{
    const struct page_node *node = &policy->nodes[id];

    if (policy->nodes[victim].queue == WAITING)
        return false;
    /* Pages that are always used together, as by a long pin, differ only in how often the hand has passed
     * them. */
    if (!(node->hints & POLICY_BLIND) && node->queue != WAITING &&
        age(policy, usage_get(policy, id)) + 1 >= age(policy, policy->nodes[victim].stamp))
        return true;
    if (was_in_main(&policy->nodes[victim]))
        return false;
    /* It came in with the victim, so a reader that cannot be seen has passed both. */
    if (node->queue == WAITING && (node->hints & POLICY_BLIND))
        end_wait(policy, id, true);
    return !(usage_get(policy, id) & POLICY_HITS) &&
           (node->queue == SMALL || node->queue == BRIEF || node->queue == UNPROVEN);
}

void policy_restore(struct policy *policy, uint32_t id)
{
    struct page_node *node = &policy->nodes[id];
    bool touched = policy_touched(policy, id);

    node->flags &= UNUSED;
    if (was_in_main(node))
        main_append(policy, id, MAIN);
    else if (node->queue == BRIEF && !touched)
        enqueue(policy, id, BRIEF);
    else
        place_afresh(policy, id);
    /* A mapped page shows its use only on its way out. In SMALL it would be cleaned again and again. */
    if (touched && (node->hints & POLICY_BLIND) && node->queue == SMALL)
        main_promote(policy, id);
}

void policy_evict(struct policy *policy, uint32_t id, uint64_t key)
{
    const struct page_node *node = &policy->nodes[id];

    if (!(node->flags & UNUSED)) {
        uint32_t left = was_in_main(node) ? LEFT_MAIN | (node->hints & POLICY_BLIND ? LEFT_BLIND : 0) : 0;
        struct odometer *exits = &policy->exits[left & LEFT_MAIN];

        odometer_count(policy, exits);
        history_put(&policy->history, key,
                    (struct history_record){epoch_of(usage_get(policy, id)) | left, exits->units});
    }
    policy_remove(policy, id);
}

void policy_remove(struct policy *policy, uint32_t id)
{
    struct page_node *node = &policy->nodes[id];

    if (node->queue != NOWHERE && !(node->flags & CHOSEN))
        dequeue(policy, id);
    node->queue = NOWHERE;
}

void policy_renumber(struct policy *policy, uint32_t from, uint32_t to)
{
    struct page_node *node = &policy->nodes[from];

    policy->nodes[to] = *node;
    usage_set(policy, to, usage_get(policy, from));
    if (node->queue != NOWHERE && !(node->flags & CHOSEN))
        page_queue_renumber(&policy->queues[node->queue], policy->nodes, from, to);
    if (policy->cursor == from)
        policy->cursor = to;
    node->queue = NOWHERE;
}

/* ---- Setting up ---- */

static size_t round_to_line(size_t size)
{
    return (size + 63) & ~(size_t)63;
}

_Static_assert(sizeof(struct page_node) == POLICY_NODE_SIZE, "callers lay the nodes out");

size_t policy_state_size(void)
{
    return round_to_line(sizeof(struct policy));
}

size_t policy_history_size(uint32_t frames)
{
    return history_size((uint64_t)frames * HISTORY_PER_FRAME);
}

size_t policy_size(uint32_t frames)
{
    return policy_state_size() + round_to_line(frames * sizeof(struct page_node)) +
           policy_history_size(frames);
}

struct policy *policy_init_apart(const struct policy_memory *memory, struct policy_clock *clock,
                                 struct policy_usage *usages, size_t stride)
{
    struct policy *policy = memory->state;

    *policy = (struct policy){
        .clock = clock,
        .usages = (char *)usages,
        .stride = stride,
        .nodes = memory->nodes,
        .small_share = SHARE_FIRST,
        .cursor = POLICY_NONE,
    };
    history_init(&policy->history, memory->history, 0);
    atomic_store_explicit(&clock->now, now(policy), memory_order_relaxed);
    return policy;
}

void policy_resize(struct policy *policy, uint32_t frames, uint32_t history_frames)
{
    if (frames > policy->frames) {
        policy->capacity += frames - policy->frames;
        policy->low_limits[0] = policy->low_limits[1] = NO_SHORTAGE;
    }
    policy->frames = frames;
    if (policy->capacity > frames)
        policy->capacity = frames;
    history_resize(&policy->history, (uint64_t)history_frames * HISTORY_PER_FRAME);
}

struct policy *policy_init(void *memory, uint32_t frames, struct policy_clock *clock,
                           struct policy_usage *usages, size_t stride)
{
    char *nodes = (char *)memory + policy_state_size();
    struct policy_memory parts = {memory, nodes, nodes + round_to_line(frames * sizeof(struct page_node))};
    struct policy *policy = policy_init_apart(&parts, clock, usages, stride);

    policy_resize(policy, frames, frames);
    return policy;
}
