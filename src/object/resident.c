#include "object/resident.h"

void page_join_group(struct vm *vm, uint32_t id, uint8_t number)
{
    if (group_number_of(vm, id) != number)
        vm->groups.numbers[id] = number;
}

bool page_claim(const struct section *section, uint64_t index, uint32_t id, enum page_phase phase)
{
    struct vm *vm = section->vm;
    struct page *page = page_of(vm, id);
    struct page_info *info = info_of(vm, id);

    ASSERT(section_frame(section, index) == NO_FRAME && page_life(vm, id) % 2 == 0);
    /* A reader that sees the new identity must see that the frame's old state has ended. */
    store_release(&page->index, index);
    store_release(&page->owner, section->object->id);
    if (section->object->is_anonymous)
        info->home = index_peek(&vm->frames, section->tree, section_key(section, index));
    uint32_t leaf = index_insert(&vm->nodes, section->tree, section_key(section, index), SLOT_FRAME + id);
    if (!leaf)
        return false;
    info->object = section->object;
    info->leaf = leaf;
    info->flags = 0;
    page_join_group(vm, id, section->object->group);
    if (section->object->group)
        group_of(section->object)->held++;
    page_enter(section, id, phase);
    store_release(&page->refs, load_relaxed(&page->refs) + REFS_LIFE);
    if (info->use == FRAME_LENT)
        store_relaxed(&section->stripe->in_windows, load_relaxed(&section->stripe->in_windows) + 1);
    return true;
}

void page_publish(const struct section *section, uint32_t id, bool is_unprotected)
{
    struct vm *vm = section->vm;
    struct page *page = page_of(vm, id);
    bool is_dirty = page_is(section, id, IS_DIRTY);
    uint64_t state = load_relaxed(&page->state) | STATE_VALID |
                     (is_dirty && is_unprotected ? STATE_WRITABLE : 0) |
                     (info_of(vm, id)->use == FRAME_LENT ? STATE_WINDOW : 0);

    page_enter(section, id, is_dirty ? PHASE_DIRTY : PHASE_CLEAN);
    info_of(vm, id)->flags &= (uint8_t)~PAGE_ZEROED;
    if (page_place(vm, id) == PLACE_AWAY)
        page_set_place(section, id, PLACE_QUEUED);
    store_relaxed(&section->stripe->resident, load_relaxed(&section->stripe->resident) + 1);

    /* Without the stripe nobody changes these words while the page is not valid. The stores release its
     * bytes.
     */
    store_release(&page->state, state + STATE_VERSION);
    store_release(&page->refs, load_relaxed(&page->refs) | REFS_OPEN);
}
