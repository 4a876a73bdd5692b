#include "frame/free_set.h"

#define BUNDLE_BITS ((UINT64_C(1) << BUNDLE) - 1)

/* The words that are searched to save a bundle: about a microsecond's worth. */
#define LOOSE_SEARCH 1024

/* The bits of a word that are in whole bundles. */
static uint64_t bundled(uint64_t word)
{
    for (unsigned length = 1; length < BUNDLE; length *= 2)
        word &= word >> length;
    return (word & UINT64_MAX / BUNDLE_BITS) * BUNDLE_BITS;
}

static bool is_bundled(const struct free_set *set, uint32_t id)
{
    return (set->bits[id / 64] >> round_down(id % 64, BUNDLE) & BUNDLE_BITS) == BUNDLE_BITS;
}

static bool has_loose(const struct free_set *set)
{
    return set->count > set->bundles * BUNDLE;
}

static void advance(const struct free_set *set, uint32_t *cursor)
{
    *cursor = *cursor < set->last ? *cursor + 1 : 0;
}

/* A few frames that go round, as copies do, are found at once and are still in the CPU's cache. */
void free_set_put(struct free_set *set, uint32_t id)
{
    if (!has_loose(set))
        set->loose_cursor = id / 64;
    set->bits[id / 64] |= UINT64_C(1) << id % 64;
    set->last = (uint32_t)max_u64(set->last, id / 64);
    set->count++;
    if (is_bundled(set, id) && set->bundles++ == 0)
        set->bundle_cursor = id / 64;
}

void free_set_remove(struct free_set *set, uint32_t id)
{
    set->bundles -= is_bundled(set, id);
    set->bits[id / 64] &= ~(UINT64_C(1) << id % 64);
    set->count--;
}

uint32_t free_set_find_bundle(struct free_set *set)
{
    while (!bundled(set->bits[set->bundle_cursor]))
        advance(set, &set->bundle_cursor);
    return set->bundle_cursor * 64 + (uint32_t)__builtin_ctzll(bundled(set->bits[set->bundle_cursor]));
}

static uint32_t find_loose(struct free_set *set)
{
    for (uint32_t words = 0; words < LOOSE_SEARCH || !set->bundles; words++) {
        uint64_t word = set->bits[set->loose_cursor];
        uint64_t loose = word && set->bundles ? word & ~bundled(word) : word;

        if (loose)
            return set->loose_cursor * 64 + (uint32_t)__builtin_ctzll(loose);
        advance(set, &set->loose_cursor);
    }
    return NO_FRAME;
}

uint32_t free_set_take(struct free_set *set)
{
    uint32_t id = has_loose(set) ? find_loose(set) : NO_FRAME;

    if (id == NO_FRAME) {
        id = free_set_find_bundle(set);
        set->loose_cursor = id / 64;
    }
    free_set_remove(set, id);
    return id;
}
