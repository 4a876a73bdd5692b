/*
 * Quire's own heap. A trapped call may come from a signal handler that interrupted malloc(), so Quire cannot
 * share the C library's. Callers are sheltered.
 */
#ifndef QUIRE_RUN_INNER_HEAP_H
#define QUIRE_RUN_INNER_HEAP_H

#include <stddef.h>

void *inner_calloc(size_t count, size_t size);
void *inner_malloc(size_t size);
void inner_free(void *memory);

/* For a fork. */
void inner_heap_lock(void);
void inner_heap_unlock(void);

#endif
