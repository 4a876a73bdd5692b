#include "object/swap_map.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>

/* There is a chunk for every node that the budget could hold, so one is always free. */
static uint32_t take_chunk(struct swap_space *swap)
{
    uint32_t word = swap->first_free_chunk / 64;

    while (swap->chunks[word] == UINT64_MAX)
        word++;
    unsigned position = (unsigned)__builtin_ctzll(~swap->chunks[word]);
    swap->chunks[word] |= UINT64_C(1) << position;
    swap->first_free_chunk = word * 64 + position;
    return swap->first_free_chunk;
}

static void give_chunk(struct swap_space *swap, uint32_t chunk)
{
    swap->chunks[chunk / 64] &= ~(UINT64_C(1) << chunk % 64);
    swap->first_free_chunk = (uint32_t)min_u64(swap->first_free_chunk, chunk);
}

bool swap_hold(struct object *object, uint64_t index)
{
    struct vm *vm = object->vm;

    if (object_marked(object, index, MARK_HELD))
        return true;
    if (!swap_room(vm) || !index_mark(&vm->nodes, &object->index, index, MARK_HELD))
        return false;

    struct node *leaf = index_leaf(&vm->nodes, &object->index, index);
    if (leaf->marks[MARK_HELD] == UINT64_C(1) << index % NODE_SLOTS)
        leaf->swap_chunk = take_chunk(&vm->swap);
    vm->swap.held++;
    return true;
}

void swap_note_stored(struct object *object, uint64_t index)
{
    if (!object_marked(object, index, MARK_STORED)) {
        index_mark(&object->vm->nodes, &object->index, index, MARK_STORED);
        object->vm->swap.stored++;
    }
}

void swap_forget(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;

    for (uint64_t index = first; (index = object_next(object, index, end, MARK_STORED)) < end;) {
        index_replace(&vm->nodes, &object->index, index, SLOT_EMPTY);
        index_unmark(&vm->nodes, &object->index, index, MARK_STORED);
        vm->swap.stored--;
    }
}

static void release_place(struct object *object, uint64_t index)
{
    struct vm *vm = object->vm;
    const struct node *leaf = index_leaf(&vm->nodes, &object->index, index);

    if (leaf->marks[MARK_HELD] == UINT64_C(1) << index % NODE_SLOTS)
        give_chunk(&vm->swap, leaf->swap_chunk);
    index_unmark(&vm->nodes, &object->index, index, MARK_RESERVED);
    index_unmark(&vm->nodes, &object->index, index, MARK_HELD);
    vm->swap.held--;
}

static bool is_needed(const struct object *object, uint64_t index, bool reserved_too)
{
    return object_marked(object, index, MARK_STORED) || object_marked(object, index, MARK_DIRTY) ||
           (!reserved_too && object_marked(object, index, MARK_RESERVED));
}

/* The end of what one hole can free: places that are not needed, and the gaps between them, in a row. */
static uint64_t releasable_end(const struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    uint64_t start = store_offset(object, first);
    uint64_t last = first;

    for (uint64_t index = first; (index = object_next(object, index + 1, end, MARK_HELD)) < end; last = index)
        if (index / NODE_SLOTS > last / NODE_SLOTS + 1 || is_needed(object, index, reserved_too) ||
            store_offset(object, index) != start + ((index - first) << object->vm->frames.shift))
            break;
    return last + 1;
}

void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    struct vm *vm = object->vm;
    struct pager *pager = object->pager;

    for (uint64_t index = first; (index = object_next(object, index, end, MARK_HELD)) < end;) {
        if (is_needed(object, index, reserved_too)) {
            index++;
            continue;
        }
        uint64_t stop = releasable_end(object, index, end, reserved_too);
        uint64_t offset = store_offset(object, index);

        /* The hole comes first, or it could land on the place's next owner. Failing only wastes disk. */
        vm_unlock(vm);
        pager->ops->discard(pager, offset, (stop - index) << vm->frames.shift);
        vm_lock(vm);
        for (; (index = object_next(object, index, stop, MARK_HELD)) < stop; index++)
            if (!is_needed(object, index, reserved_too))
                release_place(object, index);
    }
}

uint64_t store_offset(const struct object *object, uint64_t index)
{
    if (object->is_anonymous)
        index = (uint64_t)index_leaf(&object->vm->nodes, &object->index, index)->swap_chunk * NODE_SLOTS +
                index % NODE_SLOTS;
    return index << object->vm->frames.shift;
}

uint64_t swap_run_end(const struct object *object, uint64_t index, uint64_t end, enum mark mark)
{
    uint64_t start = store_offset(object, index);

    for (uint64_t next = index;;) {
        uint64_t leaf_end = min_u64(round_down(next, NODE_SLOTS) + NODE_SLOTS, end);

        next = object_next_without(object, next, leaf_end, mark);
        if (next < leaf_end || next == end || !object_marked(object, next, mark) ||
            store_offset(object, next) != start + ((next - index) << object->vm->frames.shift))
            return next;
    }
}

int swap_exhausted(const struct vm *vm)
{
    if (vm->limits.swap == 0)
        return error_cause(-ENOMEM,
                           "the budget is full of anonymous memory and swap_limit is 0; discard some, or "
                           "raise swap_limit");
    return error_cause(-ENOSPC,
                       "swap is full at swap_limit, %" PRIu64 " bytes; discard some memory, or raise it",
                       vm->settings.swap_limit);
}
