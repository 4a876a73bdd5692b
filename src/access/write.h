/* Copying in. No lock is held for either of these. */
#ifndef QUIRE_ACCESS_WRITE_H
#define QUIRE_ACCESS_WRITE_H

#include "access/handle.h"

#include <string.h>

/* A write within one page that is already dirty. It takes only the page's own lock. */
static ALWAYS_INLINE bool write_hit(const quire_object *handle, uint32_t lane, const void *buffer,
                                    size_t length, uint64_t offset)
{
    const struct frames *frames = &handle->vm->frames;
    const struct object *object = handle->object;
    uint64_t index = offset >> frames->shift;
    uint32_t id = object_frame(frames, object, index);

    if (id == NO_FRAME)
        return false;
    struct page *page = &frames->pages[id];
    char *target = page_data(object, index, id) + (offset & (frames->page_size - 1));
    __builtin_prefetch(target, 1);
    uint64_t state = load_acquire(&page->state);
    if (!page_is(page, object, index) || offset + length > object_size(object) || !page_try_lock(page, state))
        return false;

    /* Had a truncation cut into this page since, it would have changed the page's version. */
    memmove(target, buffer, length);
    page_unlock(page);
    handle_hit(handle, lane, id);
    return true;
}

/* A whole write. If it stops short, `*error` says why. */
size_t write_range(const quire_object *handle, const char *buffer, size_t length, uint64_t offset,
                   int *error);

#endif
