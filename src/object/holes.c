#include "object/holes.h"

#include <errno.h>

static void set_hole(struct object *object, uint64_t first, uint64_t end)
{
    struct object_holes *holes = &object->holes;
    uint32_t version = load_relaxed(&holes->version);

    ASSERT_LOCKED(&object->lock);
    store_relaxed(&holes->version, version + 1);
    fence(memory_order_release); /* orders the odd version before the bounds, for holes_peek() */
    store_relaxed(&holes->first, first);
    store_relaxed(&holes->end, end);
    store_release(&holes->version, version + 2);
}

static enum source classify_exactly(struct object *object, uint64_t index, uint64_t *end)
{
    uint64_t stored = pages_in(object->vm, object->store_size);

    /*
     * Read-ahead may ask under a barrier that it did not see. The store's end may then be ahead of the
     * object's, and holes_peek() would show zeros for the bytes that are being cut off.
     */
    if (index >= stored && !in_hole(object, index) && !object_is_barred(object))
        set_hole(object, stored, NO_PAGE);
    if (index >= stored)
        return SOURCE_ZEROS;
    if (in_hole(object, index)) {
        *end = min_u64(*end, object->holes.end);
        return SOURCE_ZEROS;
    }
    *end = min_u64(*end, stored);
    if (!seeks_holes(object))
        return SOURCE_STORE;
    uint64_t data_end = index < object->holes.dense_end ? object->holes.dense_end
                                                        : ranges_find(&object->holes.known_data, index);
    if (!data_end)
        return SOURCE_UNKNOWN;
    *end = min_u64(*end, data_end);
    return SOURCE_STORE;
}

/* The usual answers need no lock of the object's. Taking a hole for data is always safe. */
static enum source file_classify(const struct section *section, uint64_t index, uint64_t *end)
{
    struct object *object = section->object;
    uint64_t data_end = plain_data_end(object, index);

    ASSERT_LOCKED(&section->stripe->lock);
    if (data_end) {
        *end = min_u64(*end, data_end);
        return SOURCE_STORE;
    }
    if (index >= pages_in(section->vm, object->store_size) && in_hole(object, index))
        return SOURCE_ZEROS;
    lock_acquire(&object->lock);
    enum source source = classify_exactly(object, index, end);
    lock_release(&object->lock);
    return source;
}

static bool file_assign(const struct section *section, uint64_t index)
{
    (void)section;
    (void)index;
    return true;
}

static uint64_t file_locate(const struct section *section, uint64_t index)
{
    return index << section->vm->frames.shift;
}

static size_t file_read_length(const struct object *object, uint64_t index, uint32_t count)
{
    unsigned shift = object->vm->frames.shift;

    return min_u64((uint64_t)count << shift, object->store_size - (index << shift));
}

static size_t file_write_length(const struct object *object, uint64_t index)
{
    return min_u64(object->vm->frames.page_size, object_size(object) - (index << object->vm->frames.shift));
}

static void note_data(struct object_holes *holes, struct range data)
{
    if (data.first > holes->dense_end)
        ranges_add(&holes->known_data, data);
    else if (data.end > holes->dense_end)
        holes->dense_end = data.end;
}

/* Even a write that failed may have reached the store. */
static void file_note_write(const struct section *section, struct range pages, uint64_t store_end, int error)
{
    struct object *object = section->object;
    struct object_holes *holes = &object->holes;

    lock_acquire(&object->lock);
    if (pages.first < holes->end && pages.end > holes->first)
        set_hole(object, min_u64(pages.end, holes->end), holes->end);
    if (pages.first <= holes->dense_end || ranges_find(&holes->known_data, pages.first - 1))
        note_data(holes, pages);
    object->writes.changes++;
    if (store_end > object->store_size && error)
        object->writes.overhangs = true;
    else if (store_end > object->store_size)
        object->store_size = store_end;
    lock_release(&object->lock);
}

const struct kind file_kind = {file_classify,    file_assign,       file_locate,
                               file_read_length, file_write_length, file_note_write};

/* The pages from `index` that are all hole, or that hold data. */
static struct range find_alike(const struct object *object, uint64_t index, uint64_t end, bool *is_hole)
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

bool holes_probe(struct object *object, uint64_t index, uint64_t end)
{
    struct pager *pager = object->pager;
    bool is_hole = false;

    if (!object_begin_busy(object))
        return false;
    lock_acquire(&object->lock);
    uint64_t changes = object->writes.changes;
    uint64_t store_size = object->store_size;
    bool is_first = !object->holes.was_probed;
    object->holes.was_probed = true;
    lock_release(&object->lock);

    /* Most files have no hole, and one question settles that. */
    int64_t first_hole = is_first ? pager->ops->seek(pager, 0, true) : 0;
    struct range dense = {0, first_hole < 0 ? 0 : pages_in(object->vm, (uint64_t)first_hole)};
    if (first_hole == -EINVAL)
        dense.end = NO_PAGE;
    struct range found = index < dense.end ? dense : find_alike(object, index, end, &is_hole);

    /* "No more data" is also the answer past the end of a file that has shrunk, and a read must report that.
     */
    if (is_hole && found.end == NO_PAGE && pager->ops->refresh(pager) < (int64_t)store_size)
        changes--;

    lock_acquire(&object->lock);
    note_data(&object->holes, dense);
    if (!is_hole)
        note_data(&object->holes, found);
    else if (changes == object->writes.changes)
        set_hole(object, found.first, found.end);
    else /* a page may have been written there, and evicted, in the meantime */
        note_data(&object->holes, (struct range){index, min_u64(end, found.end)});
    lock_release(&object->lock);
    object_end_busy(object);
    return true;
}

void holes_forget(struct object *object, bool is_resized)
{
    struct object_holes *holes = &object->holes;

    ASSERT(object_is_barred(object));
    lock_acquire(&object->lock);
    /* The new version also keeps holes_peek() from missing a truncation that growth has since undone. */
    set_hole(object, 0, object->is_anonymous ? NO_PAGE : 0);
    holes->known_data = (struct ranges){0};
    holes->dense_end = 0;
    /* Looking again for the first hole may walk every extent, which only a change of size is worth. */
    holes->was_probed = holes->was_probed && !is_resized;
    lock_release(&object->lock);
}

/* In this order, or a hole that was learnt from the old end would outlast it. */
void holes_move_end(struct object *object, uint64_t store_size)
{
    lock_acquire(&object->lock);
    object->store_size = store_size;
    object->writes.changes++;
    lock_release(&object->lock);
    holes_forget(object, true);
}
