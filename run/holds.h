/*
 * Pages of the heap that are handed to the kernel. Quire leaves a pinned page alone, so under a lasting pin
 * the program may protect it, lock it, map over it or run on it. Held pages lie outside the budget.
 */
#ifndef QUIRE_RUN_HOLDS_H
#define QUIRE_RUN_HOLDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Why one of the kernel's pages is held. One of Quire's is held while any in it has a reason. */
enum hold_reason {
    HOLD_PROTECTED = 1,
    HOLD_LOCKED = 2,
    HOLD_REPLACED = 4,  /* mapped over, or made a guard */
    HOLD_LENT = 8,      /* as a stack, a robust mutex or an AIO buffer, until it is freed */
    HOLD_WIPED = 16,    /* MADV_WIPEONFORK */
    HOLD_UNFORKED = 32, /* MADV_DONTFORK */
    /* With HOLD_PROTECTED, what is still allowed. */
    HOLD_READABLE = 64,
    HOLD_WRITABLE = 128,
    HOLD_EXECUTABLE = 256,
    HOLD_ACCESS = HOLD_READABLE | HOLD_WRITABLE | HOLD_EXECUTABLE,
    HOLD_TRIAL = 512,    /* while the kernel decides on a call that would add a reason */
    HOLD_SPLICED = 1024, /* a pipe may have the page even after it is freed, until it is replaced */
    HOLD_ANY = 2047,
};

/* These four need no lock. */
bool is_held(uintptr_t address);
uint64_t holds_bytes(void);

/* Whether any page has been held since this thread last asked. */
bool holds_are_new(void);

/* The first address after `start` at which is_held() changes, or `end`. */
uintptr_t holds_run_end(uintptr_t start, uintptr_t end);

/* Holds the part of any range that is in the heap. It takes the pager's lock. */
bool holds_add_any(const void *memory, size_t size, enum hold_reason reason);

/* For the rest, the pager is locked. */
bool holds_add(uintptr_t start, uintptr_t end, enum hold_reason reason);
unsigned holds_reasons(uintptr_t address);

/* Drops reasons, and gives Quire back the pages that have none left. True if there was one. */
bool holds_drop(uintptr_t start, uintptr_t end, unsigned dropped);

/* A forked child inherits no pins. */
void holds_renew(void);

#endif
