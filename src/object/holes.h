/* Which absent pages are zeros, and so need neither a frame nor a read. */
#ifndef QUIRE_OBJECT_HOLES_H
#define QUIRE_OBJECT_HOLES_H

#include "object/object.h"

enum source {
    SOURCE_STORE,
    SOURCE_ZEROS,
    SOURCE_UNKNOWN, /* the store has to be asked */
};

/* Where the absent page `index` gets its bytes. Lowers `*end` to the end of the absent pages that do alike.
 */
enum source holes_classify(struct object *object, uint64_t index, uint64_t *end);

/* Asks the store about the pages from `index`, at least up to `end`. Drops the lock. */
void holes_probe(struct object *object, uint64_t index, uint64_t end);

/* Pages were written to the store, or may have been. */
void holes_note_written(struct object *object, uint64_t first, uint64_t end);

/* The store has changed in ways that what is known of it does not reflect. */
void holes_forget(struct object *object, bool is_resized);

/* How many of `length` bytes at `offset` are certainly zeros in absent pages. No lock is needed. */
static ALWAYS_INLINE size_t holes_peek(const struct frames *frames, const struct object *object,
                                       uint64_t offset, size_t length)
{
    uint32_t version = load_acquire(&object->index.version);
    uint64_t size = object_size(object);
    uint64_t index = offset >> frames->shift;
    uint64_t stop = min_u64(((offset + length - 1) >> frames->shift) + 1, load_relaxed(&object->hole_end));
    uint64_t run = 0;

    if (index < load_relaxed(&object->hole_first))
        return 0;
    while (index < stop && index_peek_run(frames, &object->index, index, &run) == SLOT_EMPTY)
        index += min_u64(run, stop - index);

    /* Both sizes count: a write raises it after it adds pages, and a truncation lowers it before they go. */
    size = min_u64(size, object_size(object));
    uint64_t end = min_u64(min_u64(index << frames->shift, offset + length), size);
    fence(memory_order_acquire);
    return end > offset && load_relaxed(&object->index.version) == (version & ~1U) ? end - offset : 0;
}

#endif
