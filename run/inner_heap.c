#include "run/inner_heap.h"

#include <string.h>

#include "run/gate.h"

/* Blocks are powers of two, cut from slabs. Larger ones have a mapping each. */
enum { LEAST_SHIFT = 6, MOST_SHIFT = 13, SLAB_SIZE = 1 << 18 };

struct block {
    struct block *next; /* while it is free */
    size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *free_blocks[MOST_SHIFT + 1];
static char *slab;
static size_t slab_left;

void inner_heap_lock(void)
{
    pthread_mutex_lock(&lock);
}

void inner_heap_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static unsigned shift_for(size_t size)
{
    return (unsigned)most(LEAST_SHIFT, 64 - (unsigned)__builtin_clzl(size - 1));
}

static struct block *cut_block(size_t size)
{
    if (slab_left < size) {
        slab = unpaged_map(SLAB_SIZE);
        slab_left = slab ? SLAB_SIZE : 0;
    }
    if (!slab)
        return NULL;
    slab_left -= size;
    return (struct block *)(void *)(slab + slab_left);
}

static struct block *take_block(size_t size)
{
    unsigned shift = shift_for(size);

    inner_heap_lock();
    struct block *block = free_blocks[shift];
    if (block)
        free_blocks[shift] = block->next;
    else
        block = cut_block((size_t)1 << shift);
    inner_heap_unlock();
    return block ? memset(block, 0, size) : NULL;
}

void *inner_calloc(size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 2)
        return NULL;
    size += sizeof(struct block);
    struct block *block = shift_for(size) > MOST_SHIFT ? unpaged_map(size) : take_block(size);
    if (!block)
        return NULL;
    block->size = size;
    return block + 1;
}

void *inner_malloc(size_t size)
{
    return inner_calloc(1, size);
}

void inner_free(void *memory)
{
    if (!memory)
        return;
    struct block *block = (struct block *)memory - 1;
    unsigned shift = shift_for(block->size);

    if (shift > MOST_SHIFT) {
        unpaged_unmap(block, block->size);
        return;
    }
    inner_heap_lock();
    block->next = free_blocks[shift];
    free_blocks[shift] = block;
    inner_heap_unlock();
}
