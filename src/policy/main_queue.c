#include "policy/main_queue.h"

/* Epochs for which a shortage is remembered, at least: longer than any burst of victims takes to refill. */
#define SPELL (EPOCHS / 8)

/* So many pages in a row, each idle for longer than the challenger was, show a new working set. */
#define STALE_RUN 64u
/* While mapped pages are presumed in use, PROBE_RUN contests in each PROBE_PERIOD may displace one. */
#define PROBE_RUN 16u
#define PROBE_PERIOD 256u

uint32_t main_limit(const struct policy *policy)
{
    uint32_t share = (uint32_t)(policy->small_share * policy->capacity);
    uint32_t least = (uint32_t)(SHARE_LEAST * policy->capacity) + length(policy, WAITING);
    uint32_t rest = (share > least ? share : least) + 1;

    return policy->capacity > rest ? policy->capacity - rest : 0;
}

void main_note_shortage(struct policy *policy)
{
    policy->capacity = policy->queued;

    uint32_t limit = main_limit(policy);

    if (limit < policy->low_limits[0])
        policy->low_limits[0] = limit;
}

void main_note_epoch(struct policy *policy)
{
    if (policy->admissions.units % SPELL != 0)
        return;
    if (policy->low_limits[0] == NO_SHORTAGE && policy->low_limits[1] == NO_SHORTAGE)
        policy->capacity = policy->frames;
    policy->low_limits[1] = policy->low_limits[0];
    policy->low_limits[0] = NO_SHORTAGE;
}

/*
 * The limit swings with each burst of victims and of read-ahead. Room that lasts only for a swing is not
 * given out, since taking it back would wear MAIN down. What is given out comes in runs, so that the part of
 * a file that stays out is still read in large pieces.
 */
bool main_has_room(const struct policy *policy)
{
    uint32_t pages = length(policy, MAIN);

    return pages < policy->low_limits[0] && pages < policy->low_limits[1] && pages < main_limit(policy);
}

uint32_t main_victim(struct policy *policy)
{
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t id = policy->queues[MAIN].head;
        uint32_t word = mark_get(policy, id);

        if ((word & POLICY_HITS) == 0)
            break;
        if (age(policy, word) <= age(policy, policy->challenger))
            policy->stale_run = 0;
        else if (policy->stale_run < STALE_RUN)
            policy->stale_run++;
        else
            break; /* hits that an abandoned working set earned protect it no longer */
        mark_set(policy, id, word - 1);
        policy->nodes[id].flags = 0;
        move(policy, id, MAIN);
    }
    return policy->queues[MAIN].head;
}

/*
 * A mapped page's mark says nothing of its use, so the only test is to evict it and see whether it comes
 * back. A few are tried. The rest may go once those have stayed away for longer than the challenger did.
 */
static bool may_displace_blind(struct policy *policy, const struct page_node *challenger)
{
    if (policy->probing && age(policy, policy->probe_start) > age(policy, challenger->stamp) + BURST)
        return true;
    if ((challenger->past & LEFT_BLIND) || policy->blind_contests++ % PROBE_PERIOD >= PROBE_RUN)
        return false;
    if (!policy->probing)
        policy->probe_start = now(policy);
    policy->probing = true;
    return true;
}

bool main_contest(struct policy *policy, const struct page_node *challenger)
{
    if (length(policy, MAIN) == 0)
        return true;
    policy->challenger = challenger->stamp;

    uint32_t victim = main_victim(policy);

    if (age(policy, mark_get(policy, victim)) <= age(policy, challenger->stamp))
        return false;
    if ((policy->nodes[victim].hints & POLICY_BLIND) && !may_displace_blind(policy, challenger))
        return false;
    /* It moves now, though it may leave much later, so that the next challenger meets another page. */
    if (length(policy, MAIN) >= main_limit(policy)) {
        policy->nodes[victim].stamp = arm(policy, victim);
        move(policy, victim, DISPLACED);
    }
    return true;
}
