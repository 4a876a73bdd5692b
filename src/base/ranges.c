#include "base/ranges.h"

#include "os/compiler.h"

static uint64_t distance(struct range a, struct range b)
{
    uint64_t first = max_u64(a.first, b.first);
    uint64_t end = min_u64(a.end, b.end);

    return first > end ? first - end : 0;
}

static void stretch(struct range *range, struct range over)
{
    *range = (struct range){min_u64(range->first, over.first), max_u64(range->end, over.end)};
}

static bool fit(struct ranges *ranges, struct range range)
{
    if (range.first >= range.end)
        return true;
    for (int i = 0; i < RANGES_MOST; i++) {
        if (ranges->at[i].end == 0)
            ranges->at[i] = range;
        if (distance(ranges->at[i], range) == 0) {
            stretch(&ranges->at[i], range);
            return true;
        }
    }
    return false;
}

void ranges_add(struct ranges *ranges, struct range range)
{
    struct range oldest;

    while (!fit(ranges, range))
        ranges_take(ranges, &oldest);
}

void ranges_cover(struct ranges *ranges, struct range range)
{
    struct range *nearest = ranges->at;

    if (fit(ranges, range))
        return;
    for (int i = 1; i < RANGES_MOST; i++)
        if (distance(ranges->at[i], range) < distance(*nearest, range))
            nearest = &ranges->at[i];
    stretch(nearest, range);
}

bool ranges_take(struct ranges *ranges, struct range *range)
{
    *range = ranges->at[0];
    for (int i = 0; i < RANGES_MOST; i++)
        ranges->at[i] = i + 1 < RANGES_MOST ? ranges->at[i + 1] : (struct range){0, 0};
    return range->end != 0;
}

uint64_t ranges_find(const struct ranges *ranges, uint64_t position)
{
    for (int i = 0; i < RANGES_MOST; i++)
        if (position >= ranges->at[i].first && position < ranges->at[i].end)
            return ranges->at[i].end;
    return 0;
}
