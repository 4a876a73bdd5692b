/*
 * Pages of the heap that are handed to the kernel. Quire leaves a pinned page alone, so under a lasting pin
 * the program may protect it, lock it, map over it or run on it. Held pages lie outside the budget.
 */
#ifndef QUIRE_RUN_HOLDS_H
#define QUIRE_RUN_HOLDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These three need no lock. */
bool is_held(uintptr_t address);
uint64_t holds_bytes(void);

/* The first address after `start` at which is_held() changes, or `end`. */
uintptr_t holds_run_end(uintptr_t start, uintptr_t end);

/* Holds the part of any range that is in the heap. It takes the pager's lock. */
bool holds_add_any(const void *memory, size_t size);

/* For the rest, the pager is locked. */
bool holds_add(uintptr_t start, uintptr_t end);

/* Lets go of the pages of a range that are now wholly unmapped. */
void holds_release(uintptr_t start, uintptr_t end);

/* A forked child inherits no pins. */
void holds_renew(void);

#endif
