/* A hash table from a page's key to the slot that holds it. Slots are filled in order, and may be reused. */
#ifndef QUIRE_CLI_SIM_INDEX_H
#define QUIRE_CLI_SIM_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_SLOT UINT32_MAX

/* The most slots: 1 TiB of 4 KiB pages, the largest budget. */
#define MAX_SLOTS (UINT32_C(1) << 28)

/* All zeros is an empty index. */
struct key_index {
    uint64_t *keys;    /* by slot */
    uint32_t *chains;  /* by slot: the next in its bucket */
    uint32_t *buckets; /* twice as many as there is room for slots */
    uint32_t count, room;
};

/* Turns a page number into a key, one to one (SplitMix64). */
static inline uint64_t mix_key(uint64_t value)
{
    value += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* Folds text into a key (FNV-1a). */
static inline uint64_t mix_text(uint64_t key, const char *text, size_t length)
{
    for (size_t at = 0; at < length; at++)
        key = (key ^ (unsigned char)text[at]) * UINT64_C(0x100000001b3);
    return mix_key(key);
}

static inline uint32_t *key_index_bucket(const struct key_index *index, uint64_t key)
{
    return &index->buckets[key & (2 * index->room - 1)];
}

static inline uint32_t key_index_find(const struct key_index *index, uint64_t key)
{
    uint32_t slot = index->room > 0 ? *key_index_bucket(index, key) : NO_SLOT;

    while (slot != NO_SLOT && index->keys[slot] != key)
        slot = index->chains[slot];
    return slot;
}

/* Puts an absent key in the next slot. Gives NO_SLOT and sets errno if there is no room. */
uint32_t key_index_add(struct key_index *index, uint64_t key);

/* Puts an absent key in a slot in place of another. */
void key_index_replace(struct key_index *index, uint32_t slot, uint64_t key);

void key_index_free(struct key_index *index);

#endif
