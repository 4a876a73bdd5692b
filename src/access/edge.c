#include "access/edge.h"

#include "object/dirty.h"

#include <string.h>

static bool is_ready(const struct section *section, uint64_t index)
{
    uint32_t id = section_frame(section, index);
    uint64_t end = index + 1;

    return id == NO_FRAME ? classify_absent(section, index, &end) == SOURCE_ZEROS
                          : !page_is_busy(section, id);
}

bool edge_is_ready(struct object *object, uint64_t index)
{
    struct section section;

    section_lock(&section, object, index);
    bool is_so = is_ready(&section, index);
    section_unlock(&section);
    return is_so;
}

/* Releases the stripe. Even a hole gets a frame: learning of a second edge's hole would forget the first. */
static int bring_in(struct demand *demand, struct section *section, uint64_t index)
{
    uint32_t id = section_frame(section, index);

    if (id != NO_FRAME && page_is(section, id, IS_VALID))
        return await_page(&demand->operation, section);
    demand->end = demand->noted_end = index + 1;
    return demand_page_in(demand, section, index);
}

int edge_prepare(struct demand *demand, uint64_t index)
{
    struct object *object = demand->reader.object;
    struct section section;

    section_lock(&section, object, index);
    uint32_t id = section_frame(&section, index);
    if (index >= object_pages(object) || (id != NO_FRAME && !page_is_busy(&section, id)))
        return section_leave(&section, STEP_DONE);
    return bring_in(demand, &section, index);
}

/* The page is ready. It releases the stripe. */
static int zero_in(struct section *section, uint64_t from, uint64_t to)
{
    const struct frames *frames = &section->vm->frames;
    uint64_t index = from >> frames->shift;
    uint32_t id = section_frame(section, index);
    size_t start = from % frames->page_size;

    if (id == NO_FRAME)
        return section_leave(section, STEP_DONE);
    const char *bytes = page_data(section->object, index, id) + start;
    if (!page_is(section, id, IS_DIRTY) && bytes[0] == 0 && memcmp(bytes, bytes + 1, to - from - 1) == 0)
        return section_leave(section, STEP_DONE);
    return page_zero_part(section, index, start, start + (to - from));
}

int edge_zero(struct operation *operation, struct object *object, uint64_t from, uint64_t to)
{
    uint64_t index = from >> object->vm->frames.shift;
    struct section section;

    ASSERT(object_is_barred(object));
    if (from >= to)
        return STEP_DONE;
    section_lock(&section, object, index);
    uint32_t id = section_frame(&section, index);
    if (id != NO_FRAME && page_phase(&section, id) == PHASE_BLANK)
        return section_leave(&section, STEP_DONE);
    return id != NO_FRAME && page_is_busy(&section, id) ? await_page(operation, &section)
                                                        : zero_in(&section, from, to);
}

bool edge_may_be_soiled(const struct object *object)
{
    const struct frames *frames = &object->vm->frames;
    uint64_t size = object_size(object);
    uint64_t index = size >> frames->shift;

    return size % frames->page_size && object_in_window(object, index) && object->window->was_writable;
}

int edge_before_growth(struct demand *demand, uint64_t size)
{
    struct object *object = demand->reader.object;
    const struct frames *frames = &object->vm->frames;
    uint64_t old = object_size(object);
    uint64_t index = old >> frames->shift;
    struct section section;

    if (size <= old || !edge_may_be_soiled(object))
        return STEP_DONE;
    section_lock(&section, object, index);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&demand->operation, object));
    if (object_size(object) != old)
        return section_leave(&section, STEP_AGAIN);

    /* Only swap keeps the bytes of a page past the object's end. */
    if (is_ready(&section, index) || (!object->is_anonymous && section_frame(&section, index) == NO_FRAME))
        return zero_in(&section, old, min_u64(size, round_up(old, frames->page_size)));
    return bring_in(demand, &section, index);
}

void edge_clear_poison(struct object *object, uint64_t old_size)
{
    if (edge_may_be_poisoned(object))
        window_clear_absent(object, pages_in(object->vm, old_size), object_pages(object));
}
