#include "pins.h"

#include <errno.h>

enum { CACHE_LINE = 64, LARGEST_PREFETCH = 4096 };

/*
 * SQLite bisects a page, and each probe of a cold one waits for memory in turn. Asking for all of it at once
 * overlaps those waits, and costs little if it is hot. In a larger page, too much would be wasted.
 */
static void prefetch(const char *page, size_t length)
{
    for (size_t at = 0; length <= LARGEST_PREFETCH && at < length; at += CACHE_LINE)
        __builtin_prefetch(page + at);
}

int qvfs_pins_take(struct qvfs_pins *pins, quire_object *object, uint64_t offset, size_t length, void **page)
{
    *page = NULL;
    if (pins->count == QVFS_MAX_PINS)
        return 0;

    struct quire_span *span = &pins->spans[pins->count];
    int error = quire_pin(object, offset, length, 0, span);
    if (error == -ERANGE || error == -ENOBUFS) /* past the file or the window, or too many pins */
        return 0;
    if (error)
        return error;
    if (span->length < length) {
        quire_unpin(span);
        return 0;
    }
    prefetch(span->data, length);
    pins->count++;
    *page = span->data;
    return 0;
}

void qvfs_pins_drop(struct qvfs_pins *pins, const void *page)
{
    /* Cursors let go of their newest pages first. */
    for (size_t i = pins->count; i-- > 0;) {
        if (pins->spans[i].data != page)
            continue;
        quire_unpin(&pins->spans[i]);
        if (i != --pins->count)
            pins->spans[i] = pins->spans[pins->count];
        return;
    }
}
