#include "object/huge.h"

#include "os/memory.h"

/* Read-ahead may have an eighth of the cache, which has to hold a few tables. */
bool windows_can_be_huge(const struct vm *vm)
{
    return vm->has_huge_pages &&
           UINT64_C(1) << vm->frames.huge_shift <= min_u64(SPARE_FRAMES_MOST, vm->frames.count / 24);
}

bool window_can_be_huge(const struct object *object, bool is_dirty)
{
    const struct window *window = object->window;
    const struct vm *vm = object->vm;

    if (!windows_can_be_huge(vm))
        return false;
    if (!window->is_registered)
        return true;
    /* Where a huge page arrives writable, a clean one may do so only if nobody is allowed to store. */
    return vm->window_ops->adopt && (is_dirty || vm->window_ops->adopts_protected ||
                                     (!window->writable_mappings && vm->frames.spares.slots));
}

void window_note_huge(struct object *object, uint64_t index)
{
    struct window *window = object->window;

    lock_acquire(&window->lock);
    index_mark(&object->vm->nodes, &window->tables, index >> window->table_shift, TABLE_HUGE);
    window->had_huge = true;
    lock_release(&window->lock);
}

static void forget_huge(struct object *object, uint64_t index)
{
    struct window *window = object->window;

    lock_acquire(&window->lock);
    index_unmark(&object->vm->nodes, &window->tables, index >> window->table_shift, TABLE_HUGE);
    lock_release(&window->lock);
}

static void split_at(struct object *object, uint64_t index)
{
    if (index % table_pages(object->window) && window_is_huge(object, index)) {
        os_split_huge(window_address(object, index));
        forget_huge(object, index);
    }
}

void window_split_ends(struct object *object, uint64_t first, uint64_t end)
{
    split_at(object, first);
    split_at(object, end);
}

void window_shelve(struct object *object, uint64_t first, uint64_t end, struct shelf *shelf)
{
    struct window_ops *ops = object->vm->window_ops;
    struct spares *spares = &object->vm->frames.spares;
    uint64_t pages = table_pages(object->window);

    for (uint64_t index = round_up(first, pages); index + pages <= end; index += pages) {
        if (!window_is_huge(object, index))
            continue;
        uint32_t slot = ops && shelf->count < COUNT_OF(shelf->slots) ? spares_take_vacant(spares) : NO_SPARE;

        forget_huge(object, index);
        if (slot == NO_SPARE)
            continue;
        if (ops->shelve(ops, spare_data(spares, slot), window_address(object, index)))
            shelf->slots[shelf->count++] = slot;
        else
            spares->states[slot] = SPARE_VACANT;
    }
}
