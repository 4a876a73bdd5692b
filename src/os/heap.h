/*
 * The heap behind os_allocate(). glibc reserves 64 MiB of address space for each thread that calls malloc()
 * or free(), so where address space is limited the library's threads call neither. Nor does a signal handler.
 */
#ifndef QUIRE_OS_HEAP_H
#define QUIRE_OS_HEAP_H

#include <stdbool.h>
#include <stddef.h>

/* Installs the handlers for fork(), once for the process. */
int os_heap_set_up(void);

/* Whether, from now on, this thread maps its blocks, and leaves malloc()'s for another thread to free. */
void os_heap_avoid_malloc(bool avoids);
bool os_heap_avoids_malloc(void);

/* Zeroed memory, or NULL. Any thread may give it back. */
void *os_heap_take(size_t size);
void os_heap_give(void *memory);

#endif
