/* The queue of pages that have proved themselves: how long it may be, and who loses a place in it. */
#ifndef QUIRE_POLICY_MAIN_QUEUE_H
#define QUIRE_POLICY_MAIN_QUEUE_H

#include "policy/state.h"

static inline uint32_t main_length(const struct policy *policy)
{
    return length(policy, MAIN) + length(policy, UNPROVEN);
}

/* Queues a page in MAIN or in UNPROVEN. */
void main_append(struct policy *policy, uint32_t id, enum queue_name queue);

/* The most pages that MAIN may hold. Read-ahead comes out of SMALL's share, as far as that goes. */
uint32_t main_limit(const struct policy *policy);

/* The cache wants a victim: what is queued now is all that it can hold. */
void main_note_shortage(struct policy *policy);

/* A page of a sequential stream has come in. */
void main_note_stream(struct policy *policy);

/* Any page is being placed for the first time since it came in. */
void main_note_newcomer(struct policy *policy, const struct page_node *node);

/* An epoch has begun. */
void main_note_epoch(struct policy *policy);

/* Whether a page may come in without a contest. */
bool main_has_room(const struct policy *policy);

/* Whether the page to give up, when MAIN is over its limit, is UNPROVEN's newest. */
bool main_owes_unproven(const struct policy *policy);

/* Turns the hand to the page that MAIN gives up when it is over its limit. MAIN is not empty. */
uint32_t main_victim(struct policy *policy);

/* LIRS's test: a returning page displaces MAIN's victim if that has been idle for longer than it was. */
bool main_contest(struct policy *policy, const struct page_node *challenger);

/* Moves a page from SMALL, in place of MAIN's victim. */
void main_promote(struct policy *policy, uint32_t id);

#endif
