#include "sim/index.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FIRST_ROOM 1024
#define HUGE_PAGE ((size_t)2 << 20)

/* A lookup lands anywhere, so on small pages it would mostly wait for the page tables. */
static void *allocate(size_t size)
{
    if (size < HUGE_PAGE / 4)
        return malloc(size);
    size = size > HUGE_PAGE ? size : HUGE_PAGE;

    void *memory = aligned_alloc(HUGE_PAGE, size);

    if (memory != NULL)
        (void)madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void link_slot(struct key_index *index, uint32_t slot, uint64_t key)
{
    uint32_t *bucket = key_index_bucket(index, key);

    index->keys[slot] = key;
    index->chains[slot] = *bucket;
    *bucket = slot;
}

static bool grow(struct key_index *index)
{
    struct key_index old = *index;
    size_t room = old.room > 0 ? 2 * (size_t)old.room : FIRST_ROOM;

    if (room > MAX_SLOTS) {
        errno = EOVERFLOW;
        return false;
    }
    index->keys = allocate(room * sizeof *index->keys);
    index->chains = allocate(room * sizeof *index->chains);
    index->buckets = allocate(2 * room * sizeof *index->buckets);
    index->room = (uint32_t)room;
    if (index->keys == NULL || index->chains == NULL || index->buckets == NULL) {
        key_index_free(index);
        *index = old;
        return false;
    }
    memset(index->buckets, 0xff, 2 * room * sizeof *index->buckets);
    for (uint32_t slot = 0; slot < old.count; slot++)
        link_slot(index, slot, old.keys[slot]);
    key_index_free(&old);
    return true;
}

uint32_t key_index_add(struct key_index *index, uint64_t key)
{
    if (index->count == index->room && !grow(index))
        return NO_SLOT;
    link_slot(index, index->count, key);
    return index->count++;
}

void key_index_replace(struct key_index *index, uint32_t slot, uint64_t key)
{
    uint32_t *link = key_index_bucket(index, index->keys[slot]);

    while (*link != slot)
        link = &index->chains[*link];
    *link = index->chains[slot];
    link_slot(index, slot, key);
}

void key_index_free(struct key_index *index)
{
    free(index->keys);
    free(index->chains);
    free(index->buckets);
    *index = (struct key_index){.count = 0};
}
