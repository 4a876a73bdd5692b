/* The heap and address space. */
#ifndef QUIRE_OS_MEMORY_H
#define QUIRE_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed heap memory, or NULL. */
void *os_allocate(size_t size);
void os_free(void *memory);

size_t os_page_size(void);

/* The address space that one page table maps, which is also the size of a huge page. */
size_t os_table_span(void);

/* Reserves zeros that no forked child inherits and that mlockall() has not populated. */
int os_reserve(size_t size, size_t alignment, bool huge, void **out);
void os_unreserve(void *address, size_t size);

/* The same, but inaccessible until os_protect(). */
int os_reserve_closed(size_t size, size_t alignment, void **out);

/* As os_reserve(), with small pages, and left out of core dumps, which would otherwise walk all of it. */
int os_reserve_window(size_t size, size_t alignment, void **out);

/* A stack with a guard below it, that mlockall() has not populated; or NULL. */
void *os_map_stack(size_t size);
void os_unmap_stack(void *stack, size_t size);

/* Whether mlockall(MCL_FUTURE) is in force. */
bool os_locks_new_memory(void);

bool os_address_space_is_limited(void);

/* Whether the process is at vm.max_map_count, or has no address space at all. */
bool os_is_out_of_mappings(void);

/* The process's one region of read-only zeros, or NULL. */
#define OS_ZEROS_SIZE ((size_t)2 << 20)
const void *os_zeros(void);

/* Frees the pages of a range, which then reads as zeros. */
void os_drop_pages(void *address, size_t size);

/* Faults a range in for writing. Nobody else may be storing to it. */
void os_populate(void *address, size_t size);

void os_allow_huge(void *address, size_t size, bool allow);

/* Splits the huge page at `address`. Dropping part of a whole one lowers RSS but frees nothing. */
void os_split_huge(void *address);

/* Moves a reservation over another in one step, which frees the page tables that were there. */
int os_move_over(void *from, void *to, size_t size);

#endif
