#include "object/twins.h"

#include "object/window.h"

#include <string.h>

uint32_t twins_room(const struct vm *vm)
{
    uint32_t most = vm->frames.page_size <= TWIN_PAGE_MOST ? vm->frames.count / 16 : 0;
    uint32_t twins = vm->twins;

    return most > twins ? most - twins : 0;
}

void twin_attach(const struct section *section, uint32_t id, uint32_t twin)
{
    struct page_info *info = info_of(section->vm, id);

    ASSERT(page_phase(section, id) == PHASE_DIRTY && !section->object->is_anonymous);
    info->flags |= PAGE_TWINNED;
    info->staging = twin;
    section->vm->twins++;
}

void twins_fill(struct section *section, uint64_t first, uint64_t end)
{
    struct vm *vm = section->vm;
    uint32_t twins[SECTION_PAGES];
    bool has_any = false;

    /* They are out of their pages meanwhile, so that nobody compares or frees one. */
    for (uint64_t index = first; index < end; index++) {
        uint32_t id = section_frame(section, index);

        twins[index - first] = NO_FRAME;
        if (page_has_twin(section, id)) {
            twins[index - first] = info_of(vm, id)->staging;
            info_of(vm, id)->staging = NO_FRAME;
            has_any = true;
        }
    }
    if (!has_any)
        return;
    section_unlock(section);
    for (uint64_t index = first; index < end; index++)
        if (twins[index - first] != NO_FRAME)
            memcpy(frame_data(&vm->frames, twins[index - first]), window_address(section->object, index),
                   vm->frames.page_size);
    section_lock(section, section->object, first);
    for (uint64_t index = first; index < end; index++)
        if (twins[index - first] != NO_FRAME)
            info_of(vm, section_frame(section, index))->staging = twins[index - first];
}

void twin_drop(const struct section *section, uint32_t id)
{
    struct page_info *info = info_of(section->vm, id);

    if (!page_has_twin(section, id))
        return;
    ASSERT(info->staging != NO_FRAME);
    info->flags &= (uint8_t)~PAGE_TWINNED;
    frames_give(&section->vm->frames, &info->staging, 1);
    info->staging = NO_FRAME;
    section->vm->twins--;
}

void twin_salvage(const struct section *section, uint32_t id)
{
    struct page_info *info = info_of(section->vm, id);

    if (!page_has_twin(section, id) || info->staging != NO_FRAME)
        return;
    info->flags &= (uint8_t)~PAGE_TWINNED;
    section->vm->twins--;
}

bool twin_matches(const struct section *section, uint32_t id)
{
    const struct vm *vm = section->vm;

    if (!page_has_twin(section, id))
        return false;
    racy_begin();
    bool matches = memcmp(window_address(section->object, page_index(vm, id)),
                          frame_data(&vm->frames, info_of(vm, id)->staging), vm->frames.page_size) == 0;
    racy_end();
    if (!matches)
        twin_drop(section, id);
    return matches;
}

uint32_t twins_review(struct object *object, struct range range)
{
    struct section section;
    uint32_t count = 0;

    section_lock(&section, object, range.first);
    section_each (index, &section, range.first, range.end, MARK_DIRTY) {
        uint32_t id = section_frame(&section, index);

        if (page_phase(&section, id) == PHASE_DIRTY && info_of(section.vm, id)->staging != NO_FRAME)
            count += twin_matches(&section, id);
    }
    section_unlock(&section);
    return count;
}
