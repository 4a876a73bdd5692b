#include "run/space.h"

#include <string.h>

#include "run/gate.h"

/* Far more than the mappings that the kernel would allow the program. */
enum { MAX_GAPS = 1 << 20 };

/* Sorted, and no two touch. */
static struct gap {
    uintptr_t start, end;
} * gaps;
static size_t gap_count;

bool space_set_up(void)
{
    gaps = unpaged_map(MAX_GAPS * sizeof *gaps);
    if (gaps)
        gaps[gap_count++] = (struct gap){PAGED_BASE, PAGED_BASE + HEAP_SIZE};
    return gaps != NULL;
}

static size_t first_ending_after(uintptr_t address)
{
    size_t low = 0;

    for (size_t high = gap_count; low < high;) {
        size_t middle = (low + high) / 2;

        if (gaps[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool space_mark(uintptr_t start, uintptr_t end, bool is_free)
{
    size_t first = first_ending_after(start - 1);
    size_t last = first;
    struct gap kept[2];
    size_t count = 0;

    while (last < gap_count && gaps[last].start <= end)
        last++;
    uintptr_t low = last > first ? least(gaps[first].start, start) : start;
    uintptr_t high = last > first ? most(gaps[last - 1].end, end) : end;
    if (is_free)
        kept[count++] = (struct gap){low, high};
    if (!is_free && low < start)
        kept[count++] = (struct gap){low, start};
    if (!is_free && high > end)
        kept[count++] = (struct gap){end, high};
    if (gap_count - (last - first) + count > MAX_GAPS)
        return false;
    memmove(gaps + first + count, gaps + last, (gap_count - last) * sizeof *gaps);
    memcpy(gaps + first, kept, count * sizeof *gaps);
    gap_count = gap_count - (last - first) + count;
    return true;
}

uintptr_t space_take(size_t size, size_t alignment)
{
    for (size_t i = 0; i < gap_count; i++) {
        uintptr_t start = align_up(gaps[i].start, alignment);

        if (start < gaps[i].end && gaps[i].end - start >= size)
            return space_mark(start, start + size, false) ? start : 0;
    }
    return 0;
}

bool space_is_free(uintptr_t start, uintptr_t end)
{
    size_t index = first_ending_after(start);

    return index < gap_count && gaps[index].start <= start && gaps[index].end >= end;
}

bool space_is_taken(uintptr_t start, uintptr_t end)
{
    size_t index = first_ending_after(start);

    return index == gap_count || gaps[index].start >= end;
}
