/*
 * Victims from among some of the pages, for a group at its ceiling. The caller takes a hand round those pages
 * in a fixed order, and shows it each that is queued.
 *
 * A page leaves at the hand's second visit, unless it has been hit. Pages with hits stay for as long as they
 * leave a tenth of the subset to newcomers, so a scan does not wear them down. While pages keep coming back,
 * those that have been idle for longer than these were away make room for them.
 */
#ifndef QUIRE_POLICY_SUBSET_H
#define QUIRE_POLICY_SUBSET_H

#include "policy/policy.h"

/* Newcomers have at least this many places. */
#define POLICY_NEWCOMERS_LEAST 8

/* All zeros is ready for use. */
struct policy_hand {
    uint32_t seen, kept, chosen; /* in this round */
    uint32_t returned;           /* of the chosen, those that had left before and come back */
    uint64_t away_bits;          /* their sum; see policy/state.h */
    uint32_t patience;           /* epochs after which an idle page loses its hits, or 0 for never */
    uint8_t barren;              /* rounds in a row that chose none */
    bool ages;                   /* this round takes a hit from each page that has one */
};

/* Whether it has made the page a victim, as policy_choose() does. */
bool policy_hand_visit(struct policy *policy, struct policy_hand *hand, uint32_t id);

/* The hand has been all the way round. */
void policy_hand_turn(struct policy_hand *hand);

#endif
