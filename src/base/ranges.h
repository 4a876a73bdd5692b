/* A few ranges, for hints that an object keeps without allocating. */
#ifndef QUIRE_BASE_RANGES_H
#define QUIRE_BASE_RANGES_H

#include <stdbool.h>
#include <stdint.h>

#define RANGES_MOST 3

/* From `first` up to, but without, `end`. */
struct range {
    uint64_t first, end;
};

/* Oldest first. Unused entries are empty, and come last. */
struct ranges {
    struct range at[RANGES_MOST];
};

static inline bool ranges_empty(const struct ranges *ranges)
{
    return ranges->at[0].end == 0;
}

/* Adds a range, and forgets the oldest if there is no room. */
void ranges_add(struct ranges *ranges, struct range range);

/* Adds a range, and stretches the nearest one over it if there is no room. */
void ranges_cover(struct ranges *ranges, struct range range);

/* Removes the oldest range. */
bool ranges_take(struct ranges *ranges, struct range *range);

/* The end of a range that holds `position`, or 0. */
uint64_t ranges_find(const struct ranges *ranges, uint64_t position);

#endif
