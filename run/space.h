/* Which addresses of the heap are mapped, in the kernel's pages. The pager is locked for every call. */
#ifndef QUIRE_RUN_SPACE_H
#define QUIRE_RUN_SPACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool space_set_up(void);

/* The lowest free range of that size and alignment, now taken, or 0. */
uintptr_t space_take(size_t size, size_t alignment);

/* Marks a range as taken, or as free, whatever it was. False if there are too many gaps to record. */
bool space_mark(uintptr_t start, uintptr_t end, bool is_free);

bool space_is_free(uintptr_t start, uintptr_t end);
bool space_is_taken(uintptr_t start, uintptr_t end);

#endif
