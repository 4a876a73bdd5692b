/* Sharing, recognising and making zeros. */
#ifndef QUIRE_FRAME_ZEROS_H
#define QUIRE_FRAME_ZEROS_H

#include <stdbool.h>
#include <stddef.h>

/* The process's one read-only region of zeros, aligned for O_DIRECT unless address space has run out. */
const void *zeros_region(size_t *size);

/* Stops at the first block that is not zero. `size` is a multiple of 128. */
bool zeros_test(const void *data, size_t size);

/* Zeroes whole pages without filling the CPU's caches with them. */
void zeros_store_uncached(void *data, size_t size);

#endif
