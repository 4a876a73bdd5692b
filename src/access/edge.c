#include "access/edge.h"

#include "access/demand.h"
#include "object/holes.h"

#include <string.h>

bool edge_is_ready(struct object *object, uint64_t index)
{
    uint32_t id = object_frame(&object->vm->frames, object, index);
    uint64_t end = index + 1;

    if (id != NO_FRAME)
        return !(info_of(object->vm, id)->flags & (PAGE_FILLING | PAGE_STABLE));
    return holes_classify(object, index, &end) == SOURCE_ZEROS;
}

int edge_prepare(const quire_object *handle, uint64_t index)
{
    /* Even a hole gets a frame: learning of a second edge's hole would make the object forget the first. */
    struct demand demand = {
        .reader = {handle->object, handle, QUIRE_RANDOM, false}, .end = index + 1, .needs_frames = true};
    uint32_t id = object_frame(&handle->vm->frames, handle->object, index);

    if (id == NO_FRAME || !(info_of(handle->vm, id)->flags & PAGE_STABLE))
        return demand_page(&demand, index);
    vm_wait_page(handle->vm, id);
    return 0;
}

int edge_zero(struct object *object, uint64_t from, uint64_t to)
{
    struct vm *vm = object->vm;
    uint64_t index = from >> vm->frames.shift;
    uint32_t id = object_frame(&vm->frames, object, index);
    size_t start = from % vm->frames.page_size;

    if (id == NO_FRAME || from >= to)
        return 0;
    const char *bytes = page_data(object, index, id) + start;
    if (!page_is_dirty(vm, id) && bytes[0] == 0 && memcmp(bytes, bytes + 1, to - from - 1) == 0)
        return 0;
    return page_zero_part(object, index, start, start + (to - from));
}

bool edge_may_be_soiled(const struct object *object)
{
    uint64_t size = object_size(object);
    uint64_t index = size >> object->vm->frames.shift;

    /* Only swap keeps the bytes of a page past the object's end. */
    return size % object->vm->frames.page_size && object_in_window(object, index) &&
           object->window->was_writable &&
           (object->is_anonymous || object_marked(object, index, MARK_PRESENT));
}

int edge_before_growth(struct object *object, uint64_t size)
{
    uint64_t old = object_size(object);

    if (object->window && object->window->poisoned)
        window_clear_absent(object, object_pages(object), pages_in(object->vm, size));
    if (!edge_may_be_soiled(object))
        return 0;
    return edge_zero(object, old, min_u64(size, round_up(old, object->vm->frames.page_size)));
}
