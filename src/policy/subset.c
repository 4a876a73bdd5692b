#include "policy/subset.h"

#include "policy/state.h"

/* After this many, all the pages are being hit as fast as the hand ages them, and any will do. */
#define BARREN_MOST (POLICY_HITS + 3)

/* A small subset can turn over many times in one epoch, in which a page's usage would show no further hit. */
static void expect_hit(struct policy *policy, uint32_t id, uint32_t hits)
{
    usage_set(policy, id, arm(policy, id) | hits);
}

static bool is_kept(struct policy *policy, const struct policy_hand *hand, uint32_t id)
{
    const struct page_node *node = &policy->nodes[id];
    uint32_t hits = usage_get(policy, id) & POLICY_HITS;

    /* The first touch of a page that was read ahead is no hit, and until then it has a claim to stay. */
    if (node->queue == WAITING && hits <= 1)
        return hits == 0 && !hand->ages;
    if (hand->patience && age(policy, usage_get(policy, id)) > hand->patience)
        return false;
    if (hits && hand->ages)
        expect_hit(policy, id, hits - 1);
    return hits != 0;
}

bool policy_hand_visit(struct policy *policy, struct policy_hand *hand, uint32_t id)
{
    struct page_node *node = &policy->nodes[id];

    hand->seen++;
    if (hand->barren < BARREN_MOST && is_kept(policy, hand, id)) {
        hand->kept++;
        return false;
    }
    if (hand->barren < BARREN_MOST && !(node->flags & PASSED)) {
        node->flags |= PASSED;
        if (node->queue != WAITING)
            expect_hit(policy, id, 0);
        return false;
    }
    hand->chosen++;
    hand->returned += (node->past & RETURNED) != 0;
    hand->away_bits += node->past >> AWAY_SHIFT;
    hand->barren = 0;
    policy_choose(policy, id);
    return true;
}

void policy_hand_turn(struct policy_hand *hand)
{
    bool has_returns = hand->returned > hand->chosen / 4;

    *hand = (struct policy_hand){
        .patience = has_returns ? UINT32_C(1) << (hand->away_bits + hand->returned - 1) / hand->returned : 0,
        .barren = (uint8_t)(hand->chosen ? 0 : hand->barren + (hand->barren < BARREN_MOST)),
        .ages = UINT64_C(10) * hand->kept > UINT64_C(9) * hand->seen ||
                hand->seen - hand->kept < POLICY_NEWCOMERS_LEAST};
}
