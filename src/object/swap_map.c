#include "object/swap_map.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>

/* From this many leaves on, sorting their chunks costs less than punching each. */
#define MANY_LEAVES 32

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

/* The hole comes before the release, or it could land on a place's next owner. Failing only wastes disk. */
static void punch(struct object *object, uint64_t offset, uint64_t pages)
{
    vm_unlock(object->vm);
    object->pager->ops->discard(object->pager, offset, pages << object->vm->frames.shift);
    vm_lock(object->vm);
}

/* The bounds are whole leaves. */
static uint64_t next_held_leaf(const struct object *object, uint64_t index, uint64_t end)
{
    return round_down(object_next(object, index, end, MARK_HELD), NODE_SLOTS);
}

/* Counts the leaves that hold places, and stores the bounds of their chunks. */
static uint64_t survey_leaves(const struct object *object, uint64_t first, uint64_t end, struct range *chunks)
{
    uint64_t leaves = 0;

    *chunks = (struct range){UINT64_MAX, 0};
    for (uint64_t index = first; (index = next_held_leaf(object, index, end)) < end; index += NODE_SLOTS) {
        uint64_t chunk = index_leaf(&object->vm->nodes, &object->index, index)->swap_chunk;

        *chunks = (struct range){min_u64(chunks->first, chunk), max_u64(chunks->end, chunk + 1)};
        leaves++;
    }
    return leaves;
}

/*
 * Scattered pages get their chunks in the order in which they leave, so a large range that has no page left
 * is punched in the file's order: a few holes rather than one for each page. The bounds are whole leaves.
 */
static void release_leaves(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct range chunks;
    uint64_t index = first;

    if (first >= end || survey_leaves(object, first, end, &chunks) < MANY_LEAVES ||
        object_next(object, first, end, MARK_PRESENT) < end ||
        object_next(object, first, end, MARK_STORED) < end)
        return;
    uint64_t count = round_up(chunks.end - chunks.first, 8);
    uint8_t *owned = vm_allocate(vm, count / 8);
    if (!owned)
        return;
    for (index = first; (index = next_held_leaf(object, index, end)) < end; index += NODE_SLOTS) {
        uint64_t chunk = index_leaf(&vm->nodes, &object->index, index)->swap_chunk - chunks.first;

        owned[chunk / 8] |= (uint8_t)(1U << chunk % 8);
    }
    for (uint64_t chunk = 0, from = 0; chunk <= count; chunk++) {
        if (chunk < count && (owned[chunk / 8] >> chunk % 8 & 1))
            continue;
        if (from < chunk)
            punch(object, (chunks.first + from) * NODE_SLOTS << vm->frames.shift,
                  (chunk - from) * NODE_SLOTS);
        if (chunk < count && !owned[chunk / 8])
            chunk |= 7;
        from = chunk + 1;
    }
    vm_free(vm, owned, count / 8);
    for (index = first; (index = object_next(object, index, end, MARK_HELD)) < end;)
        release_place(object, index);
}

void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    if (reserved_too)
        release_leaves(object, round_up(first, NODE_SLOTS), round_down(end, NODE_SLOTS));
    for (uint64_t index = first; (index = object_next(object, index, end, MARK_HELD)) < end;) {
        if (is_needed(object, index, reserved_too)) {
            index++;
            continue;
        }
        uint64_t stop = releasable_end(object, index, end, reserved_too);

        punch(object, store_offset(object, index), stop - index);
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
