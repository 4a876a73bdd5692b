/*
 * The addresses that the command's filter and the preloaded library agree on. They are the same in every
 * process, so one filter serves a whole tree, and they are unusual, so it never fires without the library.
 */
#ifndef QUIRE_RUN_LAYOUT_H
#define QUIRE_RUN_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

#define KERNEL_PAGE UINT64_C(4096)

/* Above the hints that JITs draw at random, and below where the kernel puts programs and their mappings. */
#define PAGED_BASE UINT64_C(0x4c0000000000)
#define PAGED_SIZE (UINT64_C(1) << 42)

_Static_assert(PAGED_BASE % PAGED_SIZE == 0, "the filter tests an address with one mask");

/* The heap comes first, and mapped files take the second half. */
#define HEAP_SIZE (UINT64_C(1) << 40)
#define FILES_BASE (PAGED_BASE + PAGED_SIZE / 2)

/* The filter passes every call that is made from this page. */
#define GATE_ADDRESS (PAGED_BASE - (UINT64_C(1) << 32))

/* Tells the filter's traps from those of a filter of the program's own. */
enum { TRAP_MARK = 0x5152 };

static inline bool is_paged(uintptr_t address)
{
    return address - PAGED_BASE < PAGED_SIZE;
}

static inline bool is_in_heap(uintptr_t address)
{
    return address - PAGED_BASE < HEAP_SIZE;
}

static inline uint64_t least(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static inline uint64_t most(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

/* `unit` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
    return align_down(value + unit - 1, unit);
}

#endif
