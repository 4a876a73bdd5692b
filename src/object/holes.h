/* Which absent pages are zeros, and so need neither a frame nor a read. */
#ifndef QUIRE_OBJECT_HOLES_H
#define QUIRE_OBJECT_HOLES_H

#include "object/kind.h"

/* Asks the store about the pages from `index`, at least up to `end`, and may block. False at the barrier. */
bool holes_probe(struct object *object, uint64_t index, uint64_t end);

/* The store has changed in ways that what is known of it does not reflect. */
void holes_forget(struct object *object, bool is_resized);

/* The same, for a store that is found to have this size. */
void holes_move_end(struct object *object, uint64_t store_size);

/* Without the object's lock, only a guess. */
static inline bool in_hole(const struct object *object, uint64_t index)
{
    return index >= load_relaxed(&object->holes.first) && index < load_relaxed(&object->holes.end);
}

/* A page that has become a hole by accident is just what a checksum is there to catch. */
static inline bool seeks_holes(const struct object *object)
{
    return object->pager->ops->seek && !object->hooks.after_read;
}

/* The end of the pages from `index` on that a file or pager plainly has data for, or 0. It takes no lock. */
static inline uint64_t plain_data_end(const struct object *object, uint64_t index)
{
    uint64_t end = pages_in(object->vm, object->store_size);

    if (seeks_holes(object))
        end = min_u64(end, object->holes.dense_end);
    return index < end && !in_hole(object, index) ? end : 0;
}

/* The end of the empty slots from `index` on, within its section and `stop`. */
static ALWAYS_INLINE uint64_t peek_empty(const struct object *object, uint64_t index, uint64_t stop)
{
    unsigned tree = tree_of(index);
    const struct stripe *stripe = stripe_of_tree(object->vm, object->id, tree);
    uint32_t removals = load_acquire(&stripe->removals);
    uint64_t end = index;
    uint64_t run = 0;

    stop = min_u64(stop, section_end_of(index));
    while (end < stop &&
           index_peek_run(&object->vm->frames, &object->trees[tree], key_of(end), &run) == SLOT_EMPTY)
        end += min_u64(run, stop - end);
    fence(memory_order_acquire);
    return load_relaxed(&stripe->removals) == removals ? end : index;
}

/* How many of `length` bytes at `offset` are certainly zeros in absent pages. It takes no lock. */
static ALWAYS_INLINE size_t holes_peek(const struct frames *frames, const struct object *object,
                                       uint64_t offset, size_t length)
{
    uint32_t version = load_acquire(&object->holes.version);
    uint64_t size = object_size(object);
    uint64_t index = offset >> frames->shift;
    uint64_t stop = min_u64(((offset + length - 1) >> frames->shift) + 1, load_relaxed(&object->holes.end));

    if (index < load_relaxed(&object->holes.first) || index >= stop || offset >= size)
        return 0;
    stop = min_u64(stop, ((size - 1) >> frames->shift) + 1);
    for (uint64_t next = index; index == next && index < stop; index = peek_empty(object, index, stop))
        next = section_end_of(index);

    /* Both sizes count: a write raises it after it adds pages, and a truncation lowers it before they go. */
    size = min_u64(size, object_size(object));
    uint64_t end = min_u64(min_u64(index << frames->shift, offset + length), size);
    fence(memory_order_acquire);
    return end > offset && load_relaxed(&object->holes.version) == (version & ~1U) ? end - offset : 0;
}

#endif
