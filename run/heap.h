/* jemalloc, which serves the paged heap. jemalloc.symbols renames what it defines and what it calls. */
#ifndef QUIRE_RUN_HEAP_H
#define QUIRE_RUN_HEAP_H

#include <stddef.h>
#include <sys/types.h>

void *heap_malloc(size_t size);
void *heap_calloc(size_t count, size_t size);
void *heap_realloc(void *memory, size_t size);
void *heap_memalign(size_t alignment, size_t size);
void heap_free(void *memory);
size_t heap_usable_size(void *memory);

/* What it calls, and its options. */
extern const char *heap_options;
void *heap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int heap_madvise(void *address, size_t size, int advice);
void *heap_sbrk(long change);

#endif
