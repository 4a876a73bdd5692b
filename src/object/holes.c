#include "object/holes.h"

#include "object/swap_map.h"

#include <errno.h>

static void set_hole(struct object *object, uint64_t first, uint64_t end)
{
    uint32_t version = load_relaxed(&object->index.version);

    store_relaxed(&object->index.version, version + 1);
    fence(memory_order_release); /* orders the odd version before the bounds, for holes_peek() */
    store_relaxed(&object->hole_first, first);
    store_relaxed(&object->hole_end, end);
    store_release(&object->index.version, version + 2);
}

static bool in_hole(const struct object *object, uint64_t index)
{
    return index >= load_relaxed(&object->hole_first) && index < load_relaxed(&object->hole_end);
}

enum source holes_classify(struct object *object, uint64_t index, uint64_t *end)
{
    uint64_t stored = pages_in(object->vm, object->store_size);

    if (*end > index + 1)
        *end = object_next(object, index, *end, MARK_PRESENT);
    if (object->is_anonymous) {
        bool is_swapped = object_marked(object, index, MARK_STORED);

        if (*end > index + 1)
            *end = is_swapped ? swap_run_end(object, index, *end, MARK_STORED)
                              : object_next(object, index, *end, MARK_STORED);
        return is_swapped ? SOURCE_STORE : SOURCE_ZEROS;
    }
    if (index >= stored && !in_hole(object, index))
        set_hole(object, stored, NO_PAGE);
    if (in_hole(object, index)) {
        *end = min_u64(*end, load_relaxed(&object->hole_end));
        return SOURCE_ZEROS;
    }
    *end = min_u64(*end, stored);

    /* A page that has become a hole by accident is just what a checksum is there to catch. */
    if (!object->pager->ops->seek || object->hooks.after_read)
        return SOURCE_STORE;
    uint64_t data_end = ranges_find(&object->known_data, index);
    if (!data_end)
        return SOURCE_UNKNOWN;
    *end = min_u64(*end, data_end);
    return SOURCE_STORE;
}

/* The pages from `index` that are all hole, or that hold data. Taking a hole for data is always safe. */
static struct range find_extent(const struct object *object, uint64_t index, uint64_t end, bool *is_hole)
{
    struct pager *pager = object->pager;
    unsigned shift = object->vm->frames.shift;
    int64_t data = pager->ops->seek(pager, index << shift, false);

    *is_hole = data == -ENXIO || (data >= 0 && (uint64_t)data >> shift > index);
    if (*is_hole)
        return (struct range){index, data < 0 ? NO_PAGE : (uint64_t)data >> shift};

    /* Finding where data ends can walk a long list of extents, which one page is not worth. */
    int64_t hole = data >= 0 && end > index + 1 ? pager->ops->seek(pager, (uint64_t)data, true) : -1;
    return (struct range){index, hole < 0 ? end : max_u64(pages_in(object->vm, (uint64_t)hole), index + 1)};
}

void holes_probe(struct object *object, uint64_t index, uint64_t end)
{
    struct vm *vm = object->vm;
    struct pager *pager = object->pager;
    uint64_t changes = object->writes.changes;
    uint64_t store_size = object->store_size;
    bool is_first = !object->was_probed;
    bool is_hole = false;

    object->was_probed = true;
    object->busy++;
    vm_unlock(vm);
    /* Most files have no hole, and one question settles that. */
    int64_t first_hole = is_first ? pager->ops->seek(pager, 0, true) : 0;
    struct range dense = {0, first_hole < 0 ? 0 : pages_in(vm, (uint64_t)first_hole)};
    if (first_hole == -EINVAL)
        dense.end = NO_PAGE;
    struct range found = index < dense.end ? dense : find_extent(object, index, end, &is_hole);

    /* "No more data" is also the answer past the end of a file that has shrunk, and a read must report that.
     */
    if (is_hole && found.end == NO_PAGE && pager->ops->refresh(pager) < (int64_t)store_size)
        changes--;
    vm_lock(vm);
    object_end_busy(object);

    ranges_add(&object->known_data, dense);
    if (!is_hole)
        ranges_add(&object->known_data, found);
    else if (changes == object->writes.changes)
        set_hole(object, found.first, found.end);
    else /* a page may have been written there, and evicted, in the meantime */
        ranges_add(&object->known_data, (struct range){index, min_u64(end, found.end)});
}

void holes_note_written(struct object *object, uint64_t first, uint64_t end)
{
    uint64_t hole_first = load_relaxed(&object->hole_first);
    uint64_t hole_end = load_relaxed(&object->hole_end);

    if (first < hole_end && end > hole_first)
        set_hole(object, min_u64(end, hole_end), hole_end);
    if (first == 0 || ranges_find(&object->known_data, first - 1))
        ranges_add(&object->known_data, (struct range){first, end});
}

void holes_forget(struct object *object, bool is_resized)
{
    /* The new version also keeps holes_peek() from missing a truncation that growth has since undone. */
    set_hole(object, 0, object->is_anonymous ? NO_PAGE : 0);
    object->known_data = (struct ranges){0};
    /* Looking again for the first hole may walk every extent, which only a change of size is worth. */
    object->was_probed = object->was_probed && !is_resized;
}
