/* Copying out. No lock is held for any of these. */
#ifndef QUIRE_ACCESS_READ_H
#define QUIRE_ACCESS_READ_H

#include "access/handle.h"

#include <string.h>

/* A pool page can be copied while its state, under this mask, is STATE_VALID. */
#define READ_MASK (STATE_LOCKED | STATE_VALID | STATE_WINDOW | STATE_MARKER)

/* Whether the bytes that were just copied are those that the page had at `state`. */
static ALWAYS_INLINE bool page_unchanged(const struct page *page, uint64_t state)
{
    fence(memory_order_acquire); /* orders the copy before the second look */
    return ((load_relaxed(&page->state) ^ state) & ~(STATE_WRITABLE | STATE_MARKER)) == 0;
}

/* The hit path: a read that lies within one page. It takes no lock, and stores only to this thread's lane. */
static ALWAYS_INLINE bool read_hit(const quire_object *handle, uint32_t lane, void *buffer, size_t length,
                                   uint64_t offset)
{
    const struct frames *frames = &handle->vm->frames;
    const struct object *object = handle->object;
    uint64_t index = offset >> frames->shift;
    uint32_t id = object_frame(frames, object, index);

    if (unlikely(id == NO_FRAME))
        return false;
    const struct page *page = &frames->pages[id];
    const char *source = frame_data(frames, id) + (offset & (frames->page_size - 1));
    __builtin_prefetch(source);
    uint64_t state = load_acquire(&page->state);
    if (unlikely((state & READ_MASK) != STATE_VALID || !page_is(page, object, index) ||
                 offset + length > object_size(object)))
        return false;

    racy_begin();
    memmove(buffer, source, length);
    racy_end();
    if (unlikely(!page_unchanged(page, state))) {
        memset(buffer, 0, length); /* it may hold another object's bytes */
        return false;
    }
    handle_hit(handle, lane, id);
    return true;
}

/*
 * Copies as much as it can without the lock, from pages and from known zeros, and returns how much. Pages
 * before `served` are not counted. With no buffer, it only passes over what is there.
 */
size_t read_cached(const quire_object *handle, uint32_t lane, char *buffer, size_t length, uint64_t offset,
                   uint64_t served);

/* A whole read, with its misses. */
ssize_t read_range(const quire_object *handle, char *buffer, size_t length, uint64_t offset, uint64_t served,
                   bool no_wait);

#endif
