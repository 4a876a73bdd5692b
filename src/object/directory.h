/*
 * The process's mapped windows, by address. A forked child starts with none. They are the process's, since
 * two threads that copy between the mappings of two caches could otherwise each hold the page that the other
 * faults on.
 */
#ifndef QUIRE_OBJECT_DIRECTORY_H
#define QUIRE_OBJECT_DIRECTORY_H

#include "os/compiler.h"

#include <stdbool.h>

struct vm;
struct window;

int directory_add(struct window *window);
void directory_remove(const struct window *window);

/*
 * The window around an address, whose object then has one more user; or NULL. Unless `vm` is NULL, only that
 * cache's windows count. It is safe in a signal handler, and the caller has asynchronous signals blocked.
 */
struct window *directory_find(uintptr_t address, const struct vm *vm);

/* Whether a range meets a window. It takes no lock, and says yes while one is being added or removed. */
bool directory_meets(uintptr_t start, size_t length);

/* The bounds of them all. */
extern HIDDEN _Atomic uintptr_t mapped_low, mapped_high;

/* The quick half of may_fault(). */
static inline bool is_near_mappings(const void *memory, size_t length)
{
    return (uintptr_t)memory < load_relaxed(&mapped_high) &&
           (uintptr_t)memory + length > load_relaxed(&mapped_low);
}

/* Whether touching this memory could fault into a cache. */
static inline bool may_fault(const void *memory, size_t length)
{
    return is_near_mappings(memory, length) && directory_meets((uintptr_t)memory, length);
}

#endif
