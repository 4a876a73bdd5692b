#include "simulator/inside.h"

#include "access/handle.h"
#include "object/kind.h"

void survey_page(quire_object *object, uint64_t offset)
{
    const struct handle *handle = handle_of(object);
    uint64_t index = offset >> handle->shift;
    uint64_t end = index + 1;
    struct section section;

    section_lock(&section, handle->object, index);
    classify_absent(&section, index, &end);
    section_unlock(&section);
}

uint64_t store_end(quire_object *object)
{
    return handle_of(object)->object->store_size;
}
