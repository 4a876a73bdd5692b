/* This process's part of the tree's budget. A thread keeps it in step with what the others need. */
#ifndef QUIRE_RUN_SHARE_H
#define QUIRE_RUN_SHARE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The thread is sheltered for all of these. */
uint64_t share_first_budget(void); /* to create the cache with */
void share_start_small(void);      /* until it has a share */
bool share_join(void);

/* Raises the budget past the share, to make room for a pin. False if it cannot go higher. */
bool share_overdraw(size_t size);

uint64_t share_clock(void);
void share_note_fault(uint64_t start);
void share_note_fatal_shortage(void);

void share_before_fork(void);
void share_in_parent(void);
void share_in_child(void);

extern atomic_bool share_seems_exhausted;
bool share_check_exhaustion(void);

/* Whether memory and swap are so nearly full that an allocation should fail, rather than a later fault. */
static inline bool share_is_exhausted(void)
{
    return atomic_load_explicit(&share_seems_exhausted, memory_order_relaxed) && share_check_exhaustion();
}

#endif
