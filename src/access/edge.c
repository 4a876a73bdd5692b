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

/* Releases the stripe. */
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

/* Whether zeroing these bytes of a page that is ready would make a clean page dirty. */
static bool would_dirty(const struct section *section, uint64_t from, uint64_t to)
{
    const struct frames *frames = &section->vm->frames;
    uint64_t index = from >> frames->shift;
    uint32_t id = section_frame(section, index);

    if (id == NO_FRAME || page_is(section, id, IS_DIRTY))
        return false;
    const char *bytes = page_data(section->object, index, id) + from % frames->page_size;
    return bytes[0] != 0 || memcmp(bytes, bytes + 1, to - from - 1) != 0;
}

/* The page is ready. It releases the stripe. */
static int zero_in(struct section *section, uint64_t from, uint64_t to)
{
    struct object *object = section->object;
    uint64_t index = from >> section->vm->frames.shift;
    uint32_t id = section_frame(section, index);
    size_t start = from % section->vm->frames.page_size;
    bool dirties = would_dirty(section, from, to);

    if (!dirties && (id == NO_FRAME || !page_is(section, id, IS_DIRTY)))
        return section_leave(section, STEP_DONE);
    int result = page_zero_part(section, index, start, start + (to - from));
    if (dirties)
        admit_charge(object, index, index + 1);
    return result;
}

/* The same, once there is room for the page to be dirty. */
static int zero_admitted(struct demand *demand, struct section *section, uint64_t from, uint64_t to)
{
    struct object *object = section->object;

    if (!demand->admission.promised && would_dirty(section, from, to)) {
        section_unlock(section);
        return step_again_unless(
            admit_some(&demand->operation, &demand->admission, object, from >> object->vm->frames.shift, 1));
    }
    return zero_in(section, from, to);
}

int edge_discard(struct demand *demand, uint64_t from, uint64_t to)
{
    struct object *object = demand->reader.object;
    uint64_t index = from >> object->vm->frames.shift;
    struct section section;

    if (from >= to)
        return STEP_DONE;
    section_lock(&section, object, index);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&demand->operation, object));
    if (from >= object_size(object))
        return section_leave(&section, STEP_DONE);
    return is_ready(&section, index) ? zero_admitted(demand, &section, from, to)
                                     : bring_in(demand, &section, index);
}

bool edge_is_clean(struct object *object, uint64_t index)
{
    struct section section;

    section_lock(&section, object, index);
    uint32_t id = section_frame(&section, index);
    bool is_so = id != NO_FRAME && page_phase(&section, id) == PHASE_CLEAN;
    section_unlock(&section);
    return is_so;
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
        return zero_admitted(demand, &section, old, min_u64(size, round_up(old, frames->page_size)));
    return bring_in(demand, &section, index);
}

void edge_clear_poison(struct object *object, uint64_t old_size)
{
    if (edge_may_be_poisoned(object))
        window_clear_absent(object, pages_in(object->vm, old_size), object_pages(object));
}
