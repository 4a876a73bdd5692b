#include "frame/layout.h"

#include "frame/plots.h"
#include "os/areas.h"
#include "os/memory.h"

/* A parser that is fed a corrupt page may read a little past it, and must not crash on the last frame. */
#define OVERRUN_ROOM os_page_size()

/* For the arrays that have an element for each frame. */
static const uint16_t frame_bits[ARRAYS] = {
    [ARRAY_FREE] = 1,
    [ARRAY_TO_ZERO] = 1,
    [ARRAY_ZEROED] = 1,
    [ARRAY_GROUPS] = 8,
    [ARRAY_POLICY_NODES] = 8 * POLICY_NODE_SIZE,
    [ARRAY_INFOS] = 8 * sizeof(struct page_info),
    [ARRAY_PAGES] = 8 * sizeof(struct page),
};

/* With three entries or more for a frame, few resident pages share one. */
size_t lookaside_entries(uint32_t count)
{
    return (size_t)1 << (64 - __builtin_clzll(UINT64_C(3) * count | 63));
}

uint32_t history_frames(uint32_t count, uint32_t most)
{
    uint64_t quarter = UINT64_C(1) << (61 - __builtin_clzll(count | UINT64_C(4)));

    return (uint32_t)min_u64(round_up(count, quarter), most);
}

static size_t array_size(enum array array, uint32_t count, const struct layout *layout)
{
    switch (array) {
    case ARRAY_POLICY:
        return policy_state_size();
    case ARRAY_PLOTS:
        return (count * layout->page_size / os_table_span() + 1) * sizeof(struct plot);
    case ARRAY_HISTORY:
        return policy_history_size(history_frames(count, layout->most));
    case ARRAY_LOOKASIDE:
        return lookaside_entries(count) * sizeof(uint32_t);
    default:
        return round_up((uint64_t)count * frame_bits[array], 64) / 8;
    }
}

/* Lays the arrays out for `count` frames, and returns the memory that those take in all. */
static uint64_t lay_out(struct layout *layout, uint32_t count)
{
    size_t end = 0;

    for (int array = 0; array < ARRAYS; array++) {
        layout->starts[array] = round_up(end, CACHE_LINE);
        end = layout->starts[array] + array_size((enum array)array, count, layout);
    }
    layout->starts[ARRAYS] = round_up(end, os_page_size());
    layout->size = layout->starts[ARRAYS] + count * layout->page_size + OVERRUN_ROOM;

    /* The kernel keeps a page table in reserve even for a huge page. */
    return layout->size + (layout->size / os_table_span() + 4) * os_page_size();
}

uint32_t frames_fitting(uint64_t budget, size_t page_size, uint32_t most)
{
    struct layout layout = {.page_size = page_size};
    uint32_t count = 0;

    for (uint32_t step = UINT32_C(1) << 28; step; step /= 2) {
        layout.most = most ? most : count + step;
        if (count + step <= min_u64(budget / page_size, layout.most) &&
            lay_out(&layout, count + step) <= budget)
            count += step;
    }
    return count;
}

int layout_create(struct layout *layout, uint32_t most, size_t page_size)
{
    *layout = (struct layout){.page_size = page_size, .most = most};
    lay_out(layout, most);

    /* The arrays end where the arena starts, on a huge page's boundary; nothing is mapped before them. */
    size_t gap = round_up(layout->starts[ARRAYS], os_table_span()) - layout->starts[ARRAYS];
    void *reserved = NULL;
    int error = os_reserve_closed(gap + layout->size, os_table_span(), &reserved);

    if (error)
        return error;
    if (gap)
        os_unreserve(reserved, gap);
    layout->base = (char *)reserved + gap;
    os_allow_huge(layout->base, layout->size, false);
    return 0;
}

int layout_open(const struct layout *layout, uint32_t count)
{
    int error = os_protect(layout->base + layout->starts[ARRAYS], count * layout->page_size + OVERRUN_ROOM,
                           OS_READ_WRITE);

    for (int array = 0; array < ARRAYS && !error; array++) {
        size_t start = round_down(layout->starts[array], os_page_size());
        size_t end = layout->starts[array] + array_size((enum array)array, count, layout);

        error = os_protect(layout->base + start, round_up(end, os_page_size()) - start, OS_READ_WRITE);
    }
    return error;
}

void layout_destroy(const struct layout *layout)
{
    os_unreserve(layout->base, layout->size);
}

static void advise(const struct layout *layout, size_t from, size_t to, bool is_huge)
{
    if (from < to)
        os_allow_huge(layout->base + from, to - from, is_huge);
}

void layout_advise(const struct layout *layout, uint32_t count)
{
    size_t from = 0;

    for (int array = 0; array < ARRAYS; array++) {
        size_t used =
            round_up(layout->starts[array] + array_size((enum array)array, count, layout), os_page_size());
        size_t end = round_down(layout->starts[array + 1], os_page_size());

        if (used < end) {
            advise(layout, from, used, true);
            advise(layout, used, end, false);
            from = end;
        }
    }
    advise(layout, from, layout->starts[ARRAYS], true);
}

static void drop(const struct layout *layout, size_t from, size_t to)
{
    from = round_up(from, os_page_size());
    to = round_down(to, os_page_size());
    if (from < to)
        drop_splitting(layout->base + from, to - from);
}

void layout_drop_frames(const struct layout *layout, uint32_t first, uint32_t end)
{
    for (int array = 0; array < ARRAYS; array++)
        drop(layout, layout->starts[array] + round_up((uint64_t)first * frame_bits[array], 8) / 8,
             layout->starts[array] + (uint64_t)end * frame_bits[array] / 8);
}

uint64_t layout_cost(const struct layout *layout, uint32_t frames)
{
    uint64_t cost = (frames * layout->page_size / os_table_span() + 1) * os_page_size();

    for (int array = 0; array < ARRAYS; array++)
        cost += frame_bits[array] ? (uint64_t)frames * frame_bits[array] / 8 + os_page_size() : 0;
    return cost;
}

void layout_drop_guesses(const struct layout *layout, uint32_t count, uint32_t reach)
{
    static const enum array guesses[] = {ARRAY_HISTORY, ARRAY_LOOKASIDE};

    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        drop(layout, layout->starts[guesses[i]] + array_size(guesses[i], count, layout),
             layout->starts[guesses[i]] + array_size(guesses[i], reach, layout));
}
