#include "object/relocate.h"

#include "object/pins.h"
#include "object/twins.h"
#include "object/window.h"

#include <string.h>

/* Leaves that are looked at under one hold of a lock. */
#define LEAVES_MOST 64

/* Shuts writers out as well as pins, and stores the state that the page had. */
static enum relocation make_still(const struct section *section, uint32_t id, uint64_t *state)
{
    struct vm *vm = section->vm;
    struct page *page = page_of(vm, id);
    enum page_phase phase = page_phase(section, id);

    if (page_is_pinned(vm, id) || page_place(vm, id) == PLACE_KEPT)
        return RELOCATION_PINNED;
    if ((phase != PHASE_CLEAN && phase != PHASE_DIRTY) || (info_of(vm, id)->flags & PAGE_UNPROTECTING) ||
        page_place(vm, id) == PLACE_NONE || object_is_barred(section->object) ||
        !page_close(section, id, REFS_PINS | REFS_READERS))
        return RELOCATION_BUSY;
    *state = load_acquire(&page->state);
    if (!(*state & STATE_LOCKED) &&
        atomic_compare_exchange_strong(&page->state, state, *state & ~STATE_WRITABLE))
        return RELOCATED;
    page_reopen(section, id);
    return RELOCATION_BUSY;
}

static void copy_identity(const struct section *section, uint32_t from, uint32_t to)
{
    struct vm *vm = section->vm;
    struct page_info *old = info_of(vm, from);
    struct page_info *info = info_of(vm, to);
    struct page *page = page_of(vm, to);

    store_release(&page->index, page_index(vm, from));
    store_release(&page->owner, section->object->id);
    info->object = old->object;
    info->dirty_since = old->dirty_since; /* or its home */
    info->phase = old->phase;
    info->flags = old->flags;
    page_join_group(vm, to, section->object->group);
    store_release(&page->refs, load_relaxed(&page->refs) + REFS_LIFE);
}

/* Readers go on using the old frame during the copy. It ends before the new one takes a write. */
static void move_page(const struct section *section, uint32_t from, uint32_t to, uint64_t state)
{
    struct vm *vm = section->vm;
    struct page *old = page_of(vm, from);
    struct page *page = page_of(vm, to);

    if (!(state & STATE_WINDOW))
        memcpy(frame_data(&vm->frames, to), frame_data(&vm->frames, from), vm->frames.page_size);
    twin_drop(section, from);
    copy_identity(section, from, to);
    page_renumber(section, from, to);

    uint64_t last = atomic_exchange(&old->state, round_down(state, STATE_VERSION) + STATE_VERSION);
    store_release(&old->refs, round_down(load_relaxed(&old->refs), REFS_LIFE) + REFS_LIFE);
    fence(memory_order_release); /* a reader that sees the frame's next bytes sees this version */
    info_of(vm, from)->phase = PHASE_ABSENT;

    index_replace(&vm->nodes, section->tree, section_key(section, page_index(vm, to)), SLOT_FRAME + to);
    store_release(&page->state, load_relaxed(&page->state) + STATE_VERSION +
                                    (last % STATE_VERSION | (state & STATE_WRITABLE)));
    store_release(&page->refs, load_relaxed(&page->refs) | REFS_OPEN);
}

enum relocation page_relocate(struct vm *vm, uint32_t from, uint32_t to)
{
    struct page_name name = {from, page_life(vm, from)};
    enum relocation result = RELOCATION_BUSY;
    struct section section;
    uint64_t state = 0;

    if (name.life % 2 && section_lock_page(&section, vm, name)) {
        if (info_of(vm, from)->use == info_of(vm, to)->use)
            result = make_still(&section, from, &state);
        if (result == RELOCATED)
            move_page(&section, from, to, state);
        section_unlock(&section);
    }
    frames_give(&vm->frames, result == RELOCATED ? &from : &to, 1);
    return result;
}

static void relocate_tree(struct object *object, unsigned tree)
{
    struct nodes *nodes = &object->vm->nodes;
    struct section section;

    for (uint64_t key = 0; key != NO_PAGE; section_unlock(&section)) {
        section_lock(&section, object, index_at(tree, 0));
        for (int leaves = 0; leaves < LEAVES_MOST && key != NO_PAGE; leaves++) {
            uint32_t old = index_relocate(nodes, section.tree, &key);

            if (old) {
                object->node_moves++;
                section_note_removal(&section);
                node_scrap(nodes, old);
            }
        }
    }
}

static void relocate_tables(struct nodes *nodes, struct window *window)
{
    for (uint64_t key = 0; key != NO_PAGE;) {
        lock_acquire(&window->lock);
        uint32_t old = index_relocate(nodes, &window->tables, &key);
        if (old)
            node_scrap(nodes, old);
        lock_release(&window->lock);
    }
}

void nodes_relocate(struct vm *vm)
{
    struct link *all = &vm->objects.all;

    nodes_drain(&vm->nodes);
    lock_acquire(&vm->objects.lock);
    /* If the object leaves the list meanwhile, the rest wait for the next call. */
    for (struct link *link = all->next; link && link != all;) {
        struct object *object = container_of(link, struct object, link);

        object->users++;
        lock_release(&vm->objects.lock);
        for (unsigned tree = 0; tree < TREES; tree++)
            if (load_acquire(&object->trees[tree].root))
                relocate_tree(object, tree);
        if (object->window)
            relocate_tables(&vm->nodes, object->window);
        lock_acquire(&vm->objects.lock);
        link = link->next;
        object_release(object);
    }
    lock_release(&vm->objects.lock);
    nodes_drain(&vm->nodes);
}
