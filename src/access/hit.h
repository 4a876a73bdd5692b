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
    return &handle->lookaside[(index + handle->salt) * LOOKASIDE_PITCH >> 24 & handle->lookaside_mask];
}

static ALWAYS_INLINE uint32_t guess_frame(const struct handle *handle, uint64_t index)
{
    return load_relaxed(lookaside_entry(handle, index));
}

/* A better guess, or NO_FRAME, which the next guess_frame() will make too. */
static ALWAYS_INLINE uint32_t find_frame(const struct handle *handle, uint64_t index)
{
    const struct frames *frames = &handle->vm->frames;
    uint32_t id =
        index_peek_to_change(frames, &handle->object->trees[tree_of(index)], key_of(index)) - SLOT_FRAME;

    if (id >= frames->count)
        return NO_FRAME;
    if (guess_frame(handle, index) != id)
        store_relaxed(lookaside_entry(handle, index), id);
    return id;
}

static ALWAYS_INLINE char *pool_address(const struct handle *handle, uint32_t id, uint64_t offset)
{
    return handle->arena + ((size_t)id << handle->shift) + (offset & handle->page_mask);
}

static ALWAYS_INLINE char *address_in(const struct handle *handle, uint32_t id, uint64_t state,
                                      uint64_t offset)
{
    return unlikely(state & STATE_WINDOW) ? handle->object->window->base + offset
                                          : pool_address(handle, id, offset);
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
static ALWAYS_INLINE bool has_range(const struct handle *handle, const struct page *page, size_t length,
                                    uint64_t offset)
{
    return frame_has(page, handle->owner, offset >> handle->shift) &&
           offset + length <= object_size(handle->object);
}

/* The longest copy that passes through registers. */
#define SHORT_COPY 64

typedef char bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t bytes8 __attribute__((aligned(1), may_alias));
typedef uint32_t bytes4 __attribute__((aligned(1), may_alias));

/* Loads four pieces that cover `length`, which is one to four of them, and stores them if `is_good` then
 * holds. */
#define COPY_PIECES(type, target, source, length, is_good)                                        \
    do {                                                                                          \
        size_t last = (length) - sizeof(type);                                                    \
        size_t second = min_u64(last, sizeof(type));                                              \
        racy_begin();                                                                             \
        type a = *(const type *)(source), b = *(const type *)((source) + second);                 \
        type c = *(const type *)((source) + last - second), d = *(const type *)((source) + last); \
        racy_end();                                                                               \
        if (unlikely(!(is_good)))                                                                 \
            return false;                                                                         \
        *(type *)(target) = a;                                                                    \
        *(type *)((target) + second) = b;                                                         \
        *(type *)((target) + last - second) = c;                                                  \
        *(type *)((target) + last) = d;                                                           \
    } while (0)

/* Copies 1 to SHORT_COPY bytes, unless there is a `page` and it has changed. The two may overlap. */
static ALWAYS_INLINE bool copy_short(char *target, const char *source, size_t length, const struct page *page,
                                     uint64_t state)
{
    if (likely(length >= sizeof(bytes16)))
        COPY_PIECES(bytes16, target, source, length, !page || page_unchanged(page, state));
    else if (length >= sizeof(bytes8))
        COPY_PIECES(bytes8, target, source, length, !page || page_unchanged(page, state));
    else if (length >= sizeof(bytes4))
        COPY_PIECES(bytes4, target, source, length, !page || page_unchanged(page, state));
    else
        COPY_PIECES(char, target, source, length, !page || page_unchanged(page, state));
    return true;
}

/* Copies a range within one page, if `id` is its frame. */
static ALWAYS_INLINE bool copy_out(const struct handle *handle, uint32_t id, char *buffer, size_t length,
                                   uint64_t offset)
{
    const struct page *page = &handle->pages[id];
    const char *source = pool_address(handle, id, offset);
    uint64_t state = load_acquire(&page->state);

    if (length > SHORT_COPY)
        __builtin_prefetch(source);
    if (unlikely((state & READ_MASK) != STATE_VALID || !has_range(handle, page, length, offset)))
        return false;
    if (length > SHORT_COPY) {
        racy_begin();
        memmove(buffer, source, length);
        racy_end();
        if (unlikely(!page_unchanged(page, state))) {
            memset(buffer, 0, length); /* it may hold another object's bytes */
            return false;
        }
        return true;
    }
    return copy_short(buffer, source, length, page, state);
}

/* That, as a hit. It stores only to this thread's lane, and to the buffer. */
static ALWAYS_INLINE bool read_hit(const struct handle *handle, uint32_t lane, uint32_t id, char *buffer,
                                   size_t length, uint64_t offset)
{
    if (!copy_out(handle, id, buffer, length, offset))
        return false;
    handle_hit(handle, lane, id);
    return true;
}

/* A write within one page that is already dirty. It takes only the page's own lock. */
static ALWAYS_INLINE bool write_hit(const struct handle *handle, uint32_t lane, uint32_t id,
                                    const char *buffer, size_t length, uint64_t offset)
{
    struct page *page = &handle->pages[id];

    __builtin_prefetch(pool_address(handle, id, offset), 1);
    uint64_t state = load_acquire(&page->state);
    if (unlikely(!has_range(handle, page, length, offset) || !page_try_lock(page, state)))
        return false;

    /* Had a truncation cut into this page since, it would have changed the page's version. */
    if (length > SHORT_COPY)
        memmove(address_in(handle, id, state, offset), buffer, length);
    else
        copy_short(address_in(handle, id, state, offset), buffer, length, NULL, 0);
    page_unlock(page);
    handle_hit(handle, lane, id);
    return true;
}

#endif
