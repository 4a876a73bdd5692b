/* The kernel's areas: the runs of address space with one protection, of which vm.max_map_count allows so
 * many. */
#ifndef QUIRE_OS_AREAS_H
#define QUIRE_OS_AREAS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint32_t os_areas_most(void);

/* Counts the process's areas, and those whose start `is_own` accepts. False without /proc. */
bool os_count_areas(bool (*is_own)(uintptr_t start), uint32_t *all, uint32_t *own);

enum os_access { OS_NO_ACCESS, OS_READ_ONLY, OS_READ_WRITE };

int os_protect(void *address, size_t size, enum os_access access);

/* Replaces a range, in one step, by one that is inaccessible and has no memory, and that joins its like. */
int os_make_gap(void *address, size_t size);

/* Makes gaps of the parts of a range where nothing is mapped. */
void os_fill_with_gaps(void *address, size_t size);

/* Readable and writable zeros, for os_move_over() or os_unreserve(). */
int os_map_scratch(size_t size, void **out);

/* Faults a range in for writing, where the kernel can do that with one call. */
void os_try_populate(void *address, size_t size);

/* As os_move_over(), but the source stays, empty. */
int os_move_pages(void *from, void *to, size_t size);

/* Gives a range that has been moved into a window what os_reserve_window() would have. */
void os_settle_in_window(void *address, size_t size);

/* Says whether a forked child gets a copy of a reservation. */
int os_allow_fork(void *address, size_t size, bool allow);

/* Whether the kernel keeps userfaultfd's write protection when it splits a huge page. */
bool os_split_keeps_protection(void);

#endif
