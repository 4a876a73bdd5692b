#include "object/blocks.h"

#include <string.h>

/* The file may be twice as long as what it holds, and this many blocks more, before its gaps are filled. */
#define SLACK 1024

/* The most blocks in one hole: they cannot be taken while it is punched. */
#define TRIM_MOST (UINT64_C(1) << 18)

/* The most words that one search for a long run looks at. */
#define SEARCH_MOST 4096

static size_t words_size(uint32_t capacity)
{
    return capacity / 64 * sizeof(struct block_word);
}

/* The bits of a run that lie in the word of its first block. */
static uint64_t mask_of(struct range run)
{
    uint64_t count = min_u64(run.end - run.first, 64);

    return (count == 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1) << run.first % 64;
}

static uint32_t count_bits(uint64_t bits)
{
    return (uint32_t)__builtin_popcountll(bits);
}

static void add(_Atomic uint32_t *count, uint32_t amount)
{
    store_relaxed(count, load_relaxed(count) + amount);
}

/* For a run above the watermark. */
static void set_used(struct blocks *blocks, struct range run, bool is_used)
{
    uint32_t step = is_used ? 1 : UINT32_MAX;

    ASSERT_LOCKED(&blocks->lock);
    for (; run.first < run.end; run.first = round_down(run.first, 64) + 64) {
        struct block_word *word = &blocks->words[run.first / 64];
        uint64_t mask = mask_of(run);

        ASSERT((word->used & mask) == (is_used ? 0 : mask));
        blocks->empty_words -= !word->used;
        word->used ^= mask;
        blocks->empty_words += !word->used;
        add(&blocks->used, step * count_bits(mask));
        add(&blocks->stale, -step * count_bits(word->backed & mask));
    }
}

static void grow(struct blocks *blocks, uint32_t capacity)
{
    struct block_word *words = tables_allocate(blocks->tables, words_size(capacity));
    struct block_word *old = blocks->words;
    uint32_t old_capacity = blocks->capacity;

    if (!words)
        return;
    lock_acquire(&blocks->lock);
    if (old)
        memcpy(words, old, words_size(old_capacity));
    blocks->words = words;
    blocks->capacity = capacity;
    lock_release(&blocks->lock);
    tables_free(blocks->tables, old, words_size(old_capacity));
}

void blocks_open(struct blocks *blocks)
{
    tables_lock(blocks->tables);
    lock_acquire(&blocks->lock);
    uint64_t needed = blocks->end + (uint64_t)++blocks->takers * (BLOCKS_AT_ONCE + 64);
    lock_release(&blocks->lock);

    uint32_t most = SWAP_BLOCKS_MOST - blocks->withheld;
    if (min_u64(needed, most) > blocks->capacity)
        grow(blocks, (uint32_t)min_u64(round_up(needed + needed / 4, 64), most));
    tables_unlock(blocks->tables);
}

void blocks_close(struct blocks *blocks)
{
    lock_acquire(&blocks->lock);
    blocks->takers--;
    lock_release(&blocks->lock);
}

static bool is_free(const struct blocks *blocks, uint32_t block)
{
    return block < blocks->end && !(blocks->words[block / 64].used >> block % 64 & 1);
}

/* The first free block from the cursor on, going round; if `whole`, the first of an empty word. There is one.
 */
static uint32_t find_free(const struct blocks *blocks, bool whole)
{
    for (uint32_t block = blocks->cursor;; block = (uint32_t)round_down(block, 64) + 64) {
        block = block < blocks->end ? block : blocks->watermark;

        uint64_t used = blocks->words[block / 64].used;
        uint64_t later = ~used >> block % 64;
        if (whole && !used)
            return (uint32_t)round_down(block, 64);
        if (!whole && later && block + (uint32_t)__builtin_ctzll(later) < blocks->end)
            return block + (uint32_t)__builtin_ctzll(later);
    }
}

static struct range lengthen(struct blocks *blocks, uint64_t count)
{
    struct range run = {blocks->end, min_u64(blocks->end + count, blocks->capacity)};

    blocks->empty_words += (uint32_t)((round_up(run.end, 64) - round_up(run.first, 64)) / 64);
    blocks->end = (uint32_t)run.end;
    return run;
}

static struct range run_from(const struct blocks *blocks, uint32_t first, uint32_t count)
{
    uint32_t end = first + 1;

    while (end - first < count && is_free(blocks, end))
        end++;
    return (struct range){first, end};
}

static struct range choose_run(struct blocks *blocks, uint32_t count, uint64_t limit)
{
    uint64_t length = blocks->end - blocks->watermark;
    uint64_t used = blocks->used - blocks->frozen;
    uint64_t roomy = min_u64(min_u64(2 * used + SLACK, limit - min_u64(limit, blocks->frozen)),
                             blocks->capacity - blocks->watermark);
    uint32_t first = blocks->cursor;

    if (!is_free(blocks, first)) {
        if (!blocks->empty_words && (length < roomy || used == length))
            return lengthen(blocks, length < roomy ? min_u64(count, roomy - length) : 1);
        first = find_free(blocks, blocks->empty_words != 0);
    }
    return run_from(blocks, first, count);
}

struct range blocks_take(struct blocks *blocks, uint32_t count, uint64_t limit)
{
    lock_acquire(&blocks->lock);
    struct range run = choose_run(blocks, count, limit);
    set_used(blocks, run, true);
    blocks->cursor = (uint32_t)run.end;
    lock_release(&blocks->lock);
    return run;
}

/* A bit for each block of a word at which LONG_RUN free ones begin. */
static uint64_t long_starts(uint64_t used)
{
    uint64_t starts = ~used;

    for (unsigned length = 1; length < LONG_RUN; length *= 2)
        starts &= starts >> length;
    return starts;
}

static struct range choose_long_run(struct blocks *blocks, uint32_t count)
{
    uint32_t first = blocks->watermark / 64;
    uint32_t end = blocks->end / 64;

    for (uint64_t left = min_u64(end - first, SEARCH_MOST); left; left--, blocks->run_cursor++) {
        if (blocks->run_cursor < first || blocks->run_cursor >= end)
            blocks->run_cursor = first;

        uint64_t starts = long_starts(blocks->words[blocks->run_cursor].used);
        if (starts)
            return run_from(blocks, blocks->run_cursor * 64 + (uint32_t)__builtin_ctzll(starts), count);
    }
    return lengthen(blocks, count);
}

struct range blocks_take_long(struct blocks *blocks, uint32_t count)
{
    lock_acquire(&blocks->lock);
    struct range run = choose_long_run(blocks, count);
    set_used(blocks, run, true);
    lock_release(&blocks->lock);
    return run;
}

void blocks_untake(struct blocks *blocks, struct range run)
{
    if (run.first == run.end)
        return;
    lock_acquire(&blocks->lock);
    set_used(blocks, run, false);
    if (blocks->cursor == run.end)
        blocks->cursor = (uint32_t)run.first;
    lock_release(&blocks->lock);
}

void blocks_give(struct blocks *blocks, uint32_t block)
{
    lock_acquire(&blocks->lock);
    blocks->words[block / 64].backed |= UINT64_C(1) << block % 64;
    if (block >= blocks->watermark) {
        set_used(blocks, (struct range){block, block + UINT64_C(1)}, false);
    } else {
        blocks->words[block / 64].used &= ~(UINT64_C(1) << block % 64);
        blocks->frozen--;
        add(&blocks->used, UINT32_MAX);
    }
    lock_release(&blocks->lock);
}

/* The first block of a range that is stale, or that is in use; or the range's end. */
static uint64_t next_block(const struct blocks *blocks, struct range range, bool stale)
{
    for (; range.first < range.end; range.first = round_down(range.first, 64) + 64) {
        const struct block_word *word = &blocks->words[range.first / 64];
        uint64_t found = (stale ? word->backed & ~word->used : word->used) & mask_of(range);

        if (found)
            return round_down(range.first, 64) + (unsigned)__builtin_ctzll(found);
    }
    return range.end;
}

struct range blocks_take_stale(struct blocks *blocks, struct range *within)
{
    lock_acquire(&blocks->lock);
    struct range rest = {max_u64(within->first, blocks->watermark), min_u64(within->end, blocks->end)};
    struct range run = {next_block(blocks, rest, true), rest.end};

    run.end = next_block(blocks, (struct range){run.first, min_u64(rest.end, run.first + TRIM_MOST)}, false);
    within->first = run.end;
    while (run.end > run.first && !(blocks->words[(run.end - 1) / 64].backed >> (run.end - 1) % 64 & 1))
        run.end--;
    set_used(blocks, run, true);
    lock_release(&blocks->lock);
    return run;
}

void blocks_give_trimmed(struct blocks *blocks, struct range run)
{
    lock_acquire(&blocks->lock);
    for (struct range rest = run; rest.first < rest.end; rest.first = round_down(rest.first, 64) + 64)
        blocks->words[rest.first / 64].backed &= ~mask_of(rest);
    set_used(blocks, run, false);
    lock_release(&blocks->lock);
}

void blocks_rest(struct blocks *blocks, bool is_last)
{
    if (blocks->used && !is_last)
        return;
    tables_lock(blocks->tables);
    lock_acquire(&blocks->lock);
    bool is_idle = is_last || !(blocks->used || blocks->stale || blocks->takers || blocks->watermark);
    struct block_word *words = is_idle ? blocks->words : NULL;
    size_t size = words_size(blocks->capacity);
    if (is_idle) {
        blocks->words = NULL;
        blocks->capacity = blocks->cursor = blocks->end = blocks->empty_words = 0;
    }
    lock_release(&blocks->lock);
    tables_free(blocks->tables, words, size);
    tables_unlock(blocks->tables);
}

uint32_t blocks_set_watermark(struct blocks *blocks, uint64_t watermark)
{
    uint32_t thawed = 0;
    uint32_t stale = 0;

    lock_acquire(&blocks->lock);
    /* The block before a watermark is left unused, so that no run of pages lies across it. */
    bool ends_in_use = watermark > blocks->end && blocks->end && !is_free(blocks, blocks->end - 1);
    blocks->end = (uint32_t)min_u64(round_up(blocks->end + ends_in_use, 64), blocks->capacity);
    uint32_t first = (uint32_t)min_u64(watermark, blocks->end);
    blocks->watermark = blocks->cursor = first;
    blocks->empty_words = 0;
    for (uint32_t i = first / 64; i < blocks->end / 64; i++) {
        thawed += count_bits(blocks->words[i].used);
        stale += count_bits(blocks->words[i].backed & ~blocks->words[i].used);
        blocks->empty_words += !blocks->words[i].used;
    }
    blocks->frozen = blocks->used - thawed;
    blocks->stale = stale;
    lock_release(&blocks->lock);
    return first;
}

bool blocks_any_used(struct blocks *blocks, struct range range)
{
    lock_acquire(&blocks->lock);
    range.end = min_u64(range.end, blocks->end);
    bool is_used = next_block(blocks, range, false) < range.end;
    lock_release(&blocks->lock);
    return is_used;
}
