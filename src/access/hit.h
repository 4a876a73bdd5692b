/*
 * Hits within one page. They take no lock, and are short enough for the processor to overlap their trips to
 * memory.
 *
 * A hit finds its frame in the cache's lookaside table, with one load. An entry is only a guess, which the
 * frame's own identity confirms, so nothing ever has to invalidate one. After a wrong guess the index is
 * walked, and the entry corrected.
 */
#ifndef QUIRE_ACCESS_HIT_H
#define QUIRE_ACCESS_HIT_H

#include "access/handle.h"
#include "object/dirty.h"

#include <string.h>

/* Pages are this many 2^-24ths of an entry apart: neighbours share a cache line, and no stride keeps to a few
 * entries. It is 1 and a tenth of the golden ratio's fraction. */
#define LOOKASIDE_PITCH UINT64_C(17814105)

static ALWAYS_INLINE _Atomic uint32_t *lookaside_entry(const struct handle *handle, uint64_t index)
{
    return &handle->lookaside[(index + handle->salt) * LOOKASIDE_PITCH >> 24 &
                              load_relaxed(&handle->lookaside_mask)];
}

static ALWAYS_INLINE uint32_t guess_frame(const struct handle *handle, uint64_t index)
{
    return load_relaxed(lookaside_entry(handle, index));
}

static ALWAYS_INLINE void remember_frame(const struct handle *handle, uint64_t index, uint32_t id)
{
    if (guess_frame(handle, index) != id)
        store_relaxed(lookaside_entry(handle, index), id);
}

/* A better guess, or NO_FRAME, which the next guess_frame() will make too. */
static ALWAYS_INLINE uint32_t find_frame(const struct handle *handle, uint64_t index)
{
    const struct frames *frames = &handle->vm->frames;
    uint32_t id =
        index_peek_to_change(frames, &handle->object->trees[tree_of(index)], key_of(index)) - SLOT_FRAME;

    if (id >= load_relaxed(&frames->reach))
        return NO_FRAME;
    remember_frame(handle, index, id);
    return id;
}

/* A range within one page, and the frame that may have it. */
struct spot {
    uint64_t offset, index;
    size_t length;
    uint32_t id;
    unsigned shift;
};

static ALWAYS_INLINE struct spot spot_in(const struct handle *handle, uint32_t id, size_t length,
                                         uint64_t offset)
{
    return (struct spot){offset, offset >> handle->shift, length, id, handle->shift};
}

static ALWAYS_INLINE struct spot guessed_spot(const struct handle *handle, size_t length, uint64_t offset)
{
    return spot_in(handle, guess_frame(handle, offset >> handle->shift), length, offset);
}

/* Code for the usual page size keeps no size or mask in registers, and so has none to save. */
#define USUAL_SHIFT 12

/* Whether a range of 1 to `most` bytes lies in one page of the usual size. */
static ALWAYS_INLINE bool is_usual(const struct handle *handle, size_t length, uint64_t offset, size_t most)
{
    return handle->shift == USUAL_SHIFT && length - 1 < most &&
           offset % (1U << USUAL_SHIFT) + length <= 1U << USUAL_SHIFT;
}

static ALWAYS_INLINE struct spot usual_spot(const struct handle *handle, size_t length, uint64_t offset)
{
    uint64_t index = offset >> USUAL_SHIFT;

    return (struct spot){offset, index, length, guess_frame(handle, index), USUAL_SHIFT};
}

/* Has the compiler work a part of `value` out again, where it would save a register to keep that part in. */
static ALWAYS_INLINE uint64_t afresh(uint64_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

static ALWAYS_INLINE char *pool_address(const struct handle *handle, struct spot spot)
{
    return handle->arena + ((size_t)spot.id << spot.shift) +
           afresh(spot.offset) % (UINT64_C(1) << spot.shift);
}

static ALWAYS_INLINE char *address_in(const struct handle *handle, struct spot spot, uint64_t state)
{
    return unlikely(state & STATE_WINDOW) ? handle->object->window->base + spot.offset
                                          : pool_address(handle, spot);
}

/* A pool page can be copied while its state, under this mask, is STATE_VALID. */
#define READ_MASK (STATE_LOCKED | STATE_VALID | STATE_WINDOW | STATE_TRIGGER)

/* Whether the bytes that were just copied are those that the page had at `state`. */
static ALWAYS_INLINE bool page_unchanged(const struct page *page, uint64_t state)
{
    fence(memory_order_acquire); /* orders the copy before the second look */
    return ((load_relaxed(&page->state) ^ state) & ~(STATE_WRITABLE | STATE_TRIGGER)) == 0;
}

/* Whether the frame has the range's page, and the object all of the range. The caller has read its state or
 * refs. */
static ALWAYS_INLINE bool has_range(const struct handle *handle, const struct page *page, struct spot spot)
{
    return load_acquire(&page->index) == afresh(spot.offset) >> spot.shift &&
           load_acquire(&page->owner) == handle->owner &&
           spot.offset + spot.length <= object_size(handle->object);
}

/* The longest copy that passes through registers. */
#define SHORT_COPY 64

#define COPY_LEAD 1024

typedef char bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t bytes8 __attribute__((aligned(1), may_alias));
typedef uint32_t bytes4 __attribute__((aligned(1), may_alias));
typedef uint16_t bytes2 __attribute__((aligned(1), may_alias));

/* Loads a piece from each end of `length`, which is one to two of them, and stores them if `is_good` then
 * holds. */
#define COPY_ENDS(type, target, source, length, is_good)                 \
    do {                                                                 \
        racy_begin();                                                    \
        type head = *(const type *)(source);                             \
        type tail = *(const type *)((source) + (length) - sizeof(type)); \
        racy_end();                                                      \
        if (unlikely(!(is_good)))                                        \
            return false;                                                \
        *(type *)(target) = head;                                        \
        *(type *)((target) + (length) - sizeof(type)) = tail;            \
    } while (0)

/* Copies 33 to SHORT_COPY bytes, as copy_short() does. */
static ALWAYS_INLINE bool copy_quarters(char *target, const char *source, size_t length,
                                        const struct page *page, uint64_t state, bool is_checked)
{
    const bytes16 *head = (const bytes16 *)source, *end = (const bytes16 *)(source + length);

    racy_begin();
    bytes16 first = head[0], second = head[1], third = end[-2], fourth = end[-1];
    racy_end();
    if (is_checked && unlikely(!page_unchanged(page, state)))
        return false;
    ((bytes16 *)target)[0] = first;
    ((bytes16 *)target)[1] = second;
    ((bytes16 *)(target + length))[-2] = third;
    ((bytes16 *)(target + length))[-1] = fourth;
    return true;
}

/* Copies 1 to SHORT_COPY bytes, unless `is_checked` and the page has changed. The two may overlap. */
static ALWAYS_INLINE bool copy_short(char *target, const char *source, size_t length, const struct page *page,
                                     uint64_t state, bool is_checked)
{
    if (likely(length > 2 * sizeof(bytes16)))
        return copy_quarters(target, source, length, page, state, is_checked);
    if (length >= sizeof(bytes16))
        COPY_ENDS(bytes16, target, source, length, !is_checked || page_unchanged(page, state));
    else if (length >= sizeof(bytes8))
        COPY_ENDS(bytes8, target, source, length, !is_checked || page_unchanged(page, state));
    else if (length >= sizeof(bytes4))
        COPY_ENDS(bytes4, target, source, length, !is_checked || page_unchanged(page, state));
    else if (length >= sizeof(bytes2))
        COPY_ENDS(bytes2, target, source, length, !is_checked || page_unchanged(page, state));
    else
        COPY_ENDS(char, target, source, length, !is_checked || page_unchanged(page, state));
    return true;
}

/* Asks for the start of a long copy at once, where the processor would take several misses to see a stream.
 */
static ALWAYS_INLINE void expect_copy(const char *source, size_t length)
{
    for (size_t at = 0; at < min_u64(length, COPY_LEAD); at += CACHE_LINE)
        __builtin_prefetch(source + at);
}

/* Copies the range, if the frame has it. */
static ALWAYS_INLINE bool copy_out(const struct handle *handle, const struct page *page, struct spot spot,
                                   char *buffer)
{
    uint64_t state = load_acquire(&page->state);

    if (spot.length > SHORT_COPY)
        expect_copy(pool_address(handle, spot), spot.length);
    if (unlikely((state & READ_MASK) != STATE_VALID || !has_range(handle, page, spot)))
        return false;
    if (spot.length <= SHORT_COPY)
        return copy_short(buffer, pool_address(handle, spot), spot.length, page, state, true);

    racy_begin();
    memmove(buffer, pool_address(handle, spot), spot.length);
    racy_end();
    if (likely(page_unchanged(page, state)))
        return true;
    memset(buffer, 0, spot.length); /* it may hold another object's bytes */
    return false;
}

/* Follows a copy_out() or a copy_over(); as own_lane_hit(). */
static ALWAYS_INLINE ssize_t spot_hit(const struct handle *handle, struct page *page, struct spot spot,
                                      ssize_t result, unsigned how)
{
    return own_lane_hit(handle, page, result, afresh(spot.offset) >> spot.shift, how);
}

/* A copy_out(), as a hit. It stores only to this thread's lane, and to the buffer. */
static ALWAYS_INLINE bool read_hit(const struct handle *handle, struct spot spot, char *buffer)
{
    struct page *page = &handle->pages[spot.id];

    if (!copy_out(handle, page, spot, buffer))
        return false;
    spot_hit(handle, page, spot, 0, 0);
    return true;
}

/* A write to a page that is already dirty. It takes only the page's own lock. */
static ALWAYS_INLINE bool copy_over(const struct handle *handle, struct page *page, struct spot spot,
                                    const char *buffer)
{
    __builtin_prefetch(pool_address(handle, spot), 1);
    uint64_t state = load_acquire(&page->state);
    if (unlikely(!has_range(handle, page, spot) || !page_try_lock(page, state)))
        return false;

    /* Had a truncation cut into this page since, it would have changed the page's version. */
    if (spot.length > SHORT_COPY)
        memmove(address_in(handle, spot, state), buffer, spot.length);
    else
        copy_short(address_in(handle, spot, state), buffer, spot.length, page, state, false);
    page_unlock(page);
    return true;
}

static ALWAYS_INLINE bool write_hit(const struct handle *handle, struct spot spot, const char *buffer)
{
    struct page *page = &handle->pages[spot.id];

    if (!copy_over(handle, page, spot, buffer))
        return false;
    spot_hit(handle, page, spot, 0, WATCH_WRITE);
    return true;
}

#endif
