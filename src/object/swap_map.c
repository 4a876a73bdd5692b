#include "object/swap_map.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>

/* From this many leaves on, sorting their chunks costs less than punching each. */
#define MANY_LEAVES 32

/* There is a chunk for every node that the budget could hold, so one is always free. */
static uint32_t take_chunk(struct swap_space *swap)
{
    lock_acquire(&swap->lock);
    uint32_t word = swap->first_free_chunk / 64;
    while (swap->chunks[word] == UINT64_MAX)
        word++;
    uint32_t chunk = word * 64 + (unsigned)__builtin_ctzll(~swap->chunks[word]);
    swap->chunks[word] |= UINT64_C(1) << chunk % 64;
    swap->first_free_chunk = chunk;
    lock_release(&swap->lock);
    return chunk;
}

static void give_chunk(struct swap_space *swap, uint32_t chunk)
{
    lock_acquire(&swap->lock);
    swap->chunks[chunk / 64] &= ~(UINT64_C(1) << chunk % 64);
    swap->first_free_chunk = (uint32_t)min_u64(swap->first_free_chunk, chunk);
    lock_release(&swap->lock);
}

static struct node *leaf_of(const struct section *section, uint64_t index)
{
    return index_leaf(&section->vm->nodes, section->tree, section_key(section, index));
}

static uint64_t bit_of(uint64_t index)
{
    return UINT64_C(1) << index % NODE_SLOTS;
}

static bool swap_assign(const struct section *section, uint64_t index)
{
    struct swap_space *swap = &section->vm->swap;
    uint64_t assigned = swap->assigned;

    if (section_marked(section, index, MARK_ASSIGNED))
        return true;
    do {
        if (assigned >= section->vm->limits.swap)
            return false;
    } while (!atomic_compare_exchange_weak(&swap->assigned, &assigned, assigned + 1));
    if (!section_mark(section, index, MARK_ASSIGNED)) {
        swap->assigned--;
        return false;
    }

    struct node *leaf = leaf_of(section, index);
    if (leaf->marks[MARK_ASSIGNED] == bit_of(index))
        leaf->swap_chunk = take_chunk(swap);
    return true;
}

static uint64_t swap_locate(const struct section *section, uint64_t index)
{
    return ((uint64_t)leaf_of(section, index)->swap_chunk * NODE_SLOTS + index % NODE_SLOTS)
           << section->vm->frames.shift;
}

uint64_t swap_run_end(const struct section *section, uint64_t index, uint64_t end, enum mark mark)
{
    uint64_t start = swap_locate(section, index);

    end = min_u64(end, section->end);
    for (uint64_t next = index;;) {
        uint64_t leaf_end = min_u64(round_down(next, NODE_SLOTS) + NODE_SLOTS, end);

        next = section_next_without(section, next, leaf_end, mark);
        if (next < leaf_end || next == end || !section_marked(section, next, mark) ||
            swap_locate(section, next) != start + ((next - index) << section->vm->frames.shift))
            return next;
    }
}

static enum source swap_classify(const struct section *section, uint64_t index, uint64_t *end)
{
    bool is_swapped = section_marked(section, index, MARK_STORED);

    if (*end > index + 1)
        *end = is_swapped ? swap_run_end(section, index, *end, MARK_STORED)
                          : section_next(section, index, *end, MARK_STORED);
    return is_swapped ? SOURCE_STORE : SOURCE_ZEROS;
}

static size_t swap_read_length(const struct object *object, uint64_t index, uint32_t count)
{
    (void)index;
    return (size_t)count << object->vm->frames.shift;
}

static size_t swap_write_length(const struct object *object, uint64_t index)
{
    return swap_read_length(object, index, 1);
}

static void swap_note_write(const struct section *section, struct range pages, uint64_t store_end, int error)
{
    uint64_t new_copies = 0;

    (void)store_end;
    for (uint64_t index = pages.first; index < pages.end && !error; index++)
        new_copies +=
            !section_marked(section, index, MARK_STORED) && section_mark(section, index, MARK_STORED);
    section->vm->swap.stored += new_copies;
}

const struct kind anonymous_kind = {swap_classify,    swap_assign,       swap_locate,
                                    swap_read_length, swap_write_length, swap_note_write};

void swap_forget(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct section section;

    for (; section_find(&section, object, &first, end, MARK_STORED); first = section.end) {
        uint64_t count = 0;

        section_each (index, &section, first, end, MARK_STORED) {
            ASSERT(section_frame(&section, index) == NO_FRAME);
            index_replace(&vm->nodes, section.tree, section_key(&section, index), SLOT_EMPTY);
            section_unmark(&section, index, MARK_STORED);
            count++;
        }
        vm->swap.stored -= count;
        section_unlock(&section);
    }
}

/* Under the barrier, this changes for no page. */
static bool is_needed(const struct section *section, uint64_t index, bool reserved_too)
{
    const struct node *leaf = leaf_of(section, index);

    return ((leaf->marks[MARK_STORED] | leaf->marks[MARK_DIRTY] |
             (reserved_too ? 0 : leaf->marks[MARK_RESERVED])) &
            bit_of(index)) != 0;
}

/* Failing only wastes disk. */
static void punch(struct object *object, uint64_t offset, uint64_t pages)
{
    if (pages)
        object->pager->ops->discard(object->pager, offset, pages << object->vm->frames.shift);
}

/* One hole frees blocks that are not needed, and the gaps between them, as far as they lie in a row. */
static void punch_in_order(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    struct range hole = {0, 0};
    uint64_t hole_offset = 0;
    struct section section;

    for (uint64_t index = first; section_find(&section, object, &index, end, MARK_ASSIGNED); index++) {
        bool is_freed = !is_needed(&section, index, reserved_too);
        uint64_t offset = swap_locate(&section, index);

        section_unlock(&section);
        if (!is_freed || index / NODE_SLOTS > (hole.end - 1) / NODE_SLOTS + 1 ||
            offset != hole_offset + ((index - hole.first) << object->vm->frames.shift)) {
            punch(object, hole_offset, hole.end - hole.first);
            hole.first = hole.end;
        }
        if (is_freed && hole.first == hole.end) {
            hole.first = index;
            hole_offset = offset;
        }
        hole.end = is_freed ? index + 1 : hole.end;
    }
    punch(object, hole_offset, hole.end - hole.first);
}

/* Counts a range's leaves that have a chunk, widens `chunks` over those, and sets their bits in `owned`. */
static uint64_t survey_leaves(struct object *object, struct range range, struct range *chunks, uint8_t *owned)
{
    struct section section;
    uint64_t leaves = 0;

    for (uint64_t index = range.first; section_find(&section, object, &index, range.end, MARK_ASSIGNED);
         leaves++) {
        uint64_t chunk = leaf_of(&section, index)->swap_chunk;

        section_unlock(&section);
        *chunks = (struct range){min_u64(chunks->first, chunk), max_u64(chunks->end, chunk + 1)};
        if (owned)
            owned[(chunk - chunks->first) / 8] |= (uint8_t)(1U << (chunk - chunks->first) % 8);
        index = round_down(index, NODE_SLOTS) + NODE_SLOTS;
    }
    return leaves;
}

/*
 * Scattered pages get their chunks in the order in which they leave, so a large range that has no page left
 * is punched in the file's order: a few holes rather than one for each page. The bounds are whole leaves.
 */
static bool punch_chunks(struct object *object, struct range range)
{
    struct vm *vm = object->vm;
    struct range chunks = {UINT64_MAX, 0};

    if (range.first >= range.end || survey_leaves(object, range, &chunks, NULL) < MANY_LEAVES ||
        object_next(object, range.first, range.end, MARK_PRESENT) < range.end ||
        object_next(object, range.first, range.end, MARK_STORED) < range.end)
        return false;
    uint64_t count = round_up(chunks.end - chunks.first, 8);
    uint8_t *owned = vm_allocate(vm, count / 8);
    if (!owned)
        return false;
    survey_leaves(object, range, &chunks, owned);
    for (uint64_t chunk = 0, from = 0; chunk <= count; chunk++) {
        if (chunk < count && (owned[chunk / 8] >> chunk % 8 & 1))
            continue;
        punch(object, (chunks.first + from) * NODE_SLOTS << vm->frames.shift, (chunk - from) * NODE_SLOTS);
        if (chunk < count && !owned[chunk / 8])
            chunk |= 7;
        from = chunk + 1;
    }
    vm_free(vm, owned, count / 8);
    return true;
}

static void release_block(const struct section *section, uint64_t index)
{
    const struct node *leaf = leaf_of(section, index);

    if (leaf->marks[MARK_ASSIGNED] == bit_of(index))
        give_chunk(&section->vm->swap, leaf->swap_chunk);
    section_note_removal(section);
    section_unmark(section, index, MARK_RESERVED);
    section_unmark(section, index, MARK_ASSIGNED);
    section->vm->swap.assigned--;
    event_signal(&section->vm->frames.freed);
}

/* The holes come before the release, or they could land on a block's next owner. */
void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    struct range inner = {round_up(first, NODE_SLOTS), round_down(end, NODE_SLOTS)};
    struct section section;

    ASSERT(object_is_barred(object));
    if (!reserved_too || !punch_chunks(object, inner))
        inner = (struct range){end, end};
    punch_in_order(object, first, inner.first, reserved_too);
    punch_in_order(object, inner.end, end, reserved_too);
    for (; section_find(&section, object, &first, end, MARK_ASSIGNED); first = section.end) {
        section_each (index, &section, first, end, MARK_ASSIGNED) {
            if (!is_needed(&section, index, reserved_too))
                release_block(&section, index);
        }
        section_unlock(&section);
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
                       vm->limits.swap << vm->frames.shift);
}

int swap_failed(struct vm *vm, int error, const char *before, const char *after)
{
    os_mutex_lock(&vm->settings_mutex);
    error_cause(error, "%s%.300s%s: %s", before, vm->settings.swap_dir, after, error_text(error));
    os_mutex_unlock(&vm->settings_mutex);
    return error;
}
