/* The queue of pages that have proved themselves: how long it may be, and who loses a place in it. */
#ifndef QUIRE_POLICY_MAIN_QUEUE_H
#define QUIRE_POLICY_MAIN_QUEUE_H

#include "policy/state.h"

/* The most pages that MAIN may hold. Read-ahead comes out of SMALL's share, as far as that goes. */
uint32_t main_limit(const struct policy *policy);

/* The cache wants a victim: what is queued now is all that it can hold. */
void main_note_shortage(struct policy *policy);

/* An epoch has begun. */
void main_note_epoch(struct policy *policy);

/* Whether a page may come in without a contest. */
bool main_has_room(const struct policy *policy);

/* Turns the hand to a page with no hits left. MAIN is not empty. */
uint32_t main_victim(struct policy *policy);

/* LIRS's test: a returning page displaces MAIN's victim if that has been idle for longer than it was. */
bool main_contest(struct policy *policy, const struct page_node *challenger);

#endif
