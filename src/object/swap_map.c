#include "object/swap_map.h"

#include "base/error.h"
#include "object/swap_share.h"

#include <errno.h>
#include <inttypes.h>

/* Objects that are cleaned at the same time take turns in the file by this many blocks. */
#define LEASE_BLOCKS 256

static uint32_t block_of(const struct section *section, uint64_t index)
{
    uint32_t home = swap_home(section, index);

    return home == SLOT_EMPTY ? NO_BLOCK : home - SLOT_BLOCK;
}

/* For a page that is present or assigned. */
static void set_block(const struct section *section, uint64_t index, uint32_t block)
{
    uint32_t home = block == NO_BLOCK ? SLOT_EMPTY : SLOT_BLOCK + block;
    uint32_t id = section_frame(section, index);

    if (id == NO_FRAME)
        index_replace(&section->vm->nodes, section->tree, section_key(section, index), home);
    else
        info_of(section->vm, id)->home = home;
}

static bool swap_assign(const struct section *section, uint64_t index)
{
    struct swap_space *swap = &section->vm->swap;
    uint64_t assigned = swap->assigned;

    if (section_marked(section, index, MARK_ASSIGNED))
        return true;
    do {
        if (assigned >= min_u64(section->vm->limits.swap, SWAP_BLOCKS_MOST))
            return false;
    } while (!atomic_compare_exchange_weak(&swap->assigned, &assigned, assigned + 1));
    if (section_mark(section, index, MARK_ASSIGNED))
        return true;
    swap->assigned--;
    return false;
}

static uint64_t swap_locate(const struct section *section, uint64_t index)
{
    return (uint64_t)block_of(section, index) << section->vm->frames.shift;
}

/* The end of the stored pages from `index` on that lie in a row in swap. */
static uint64_t run_end(const struct section *section, uint64_t index, uint64_t end)
{
    uint32_t block = block_of(section, index);

    end = section_next_without(section, index, end, MARK_STORED);
    while (++index < end && block_of(section, index) == ++block)
        continue;
    return index;
}

static enum source swap_classify(const struct section *section, uint64_t index, uint64_t *end)
{
    bool is_swapped = section_marked(section, index, MARK_STORED);

    if (*end > index + 1)
        *end = is_swapped ? run_end(section, index, *end) : section_next(section, index, *end, MARK_STORED);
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

/* A page keeps its old block until it has a copy in the new one: on a full disk, the old is all that it can
 * use. */
static void settle_block(const struct section *section, uint64_t index, uint32_t block, int error)
{
    struct swap_space *swap = &section->vm->swap;
    uint32_t old = block_of(section, index);

    if (block == old)
        return;
    if (swap->is_tight != (error != 0))
        swap->is_tight = error != 0;
    if (!error)
        set_block(section, index, block);
    if (error || old != NO_BLOCK)
        blocks_give(&swap->blocks, error ? block : old);
}

static void swap_note_write(const struct section *section, struct range pages, uint64_t store_end, int error)
{
    uint64_t end_block = store_end >> section->vm->frames.shift;
    uint64_t new_copies = 0;

    for (uint64_t index = pages.first; index < pages.end; index++) {
        settle_block(section, index, (uint32_t)(end_block - (pages.end - index)), error);
        new_copies += !error && !section_marked(section, index, MARK_STORED) &&
                      section_mark(section, index, MARK_STORED);
    }
    section->vm->swap.stored += new_copies;
}

const struct kind anonymous_kind = {swap_classify,    swap_assign,       swap_locate,
                                    swap_read_length, swap_write_length, swap_note_write};

void swap_trim(struct vm *vm, struct range within)
{
    struct pager *pager = &vm->swap.pager.pager;

    while (vm->swap.blocks.stale) {
        struct range run = blocks_take_stale(&vm->swap.blocks, &within);

        if (run.first >= run.end)
            return;
        pager->ops->discard(pager, run.first << vm->frames.shift, (run.end - run.first) << vm->frames.shift);
        blocks_give_trimmed(&vm->swap.blocks, run);
    }
}

void lease_open(struct lease *lease, struct vm *vm)
{
    *lease = (struct lease){.vm = vm};
    if (vm->swap.is_tight)
        swap_trim(vm, (struct range){0, NO_BLOCK});
    blocks_open(&vm->swap.blocks);
}

void lease_close(struct lease *lease)
{
    blocks_untake(&lease->vm->swap.blocks, lease->run);
    blocks_close(&lease->vm->swap.blocks);
}

static uint32_t take_block(struct lease *lease)
{
    struct vm *vm = lease->vm;

    if (lease->run.first == lease->run.end)
        lease->run = blocks_take(&vm->swap.blocks, LEASE_BLOCKS, vm->limits.swap);
    return lease->run.first < lease->run.end ? (uint32_t)lease->run.first++ : NO_BLOCK;
}

static bool is_writable(const struct vm *vm, uint32_t block)
{
    return block != NO_BLOCK && block >= vm->swap.blocks.watermark;
}

/* A page that moves has two blocks for a while, so neither the limit nor the disk may be near. */
static bool may_move(const struct lease *lease)
{
    const struct swap_space *swap = &lease->vm->swap;

    return !swap->is_tight &&
           swap->blocks.used - (lease->run.end - lease->run.first) < lease->vm->limits.swap;
}

uint32_t swap_place(struct lease *lease, const struct section *section, uint64_t index)
{
    uint32_t old = block_of(section, index);
    bool may_stay = is_writable(section->vm, old);

    if (may_stay && (section_marked(section, index, MARK_RESERVED) || !may_move(lease)))
        return old;
    uint32_t block = take_block(lease);
    return block == NO_BLOCK && may_stay ? old : block;
}

int swap_reserve(struct lease *lease, const struct section *section, uint64_t index, uint32_t *block)
{
    if (!swap_assign(section, index))
        return swap_room(section->vm) ? -EAGAIN : -ENOSPC;
    *block = block_of(section, index);
    if (*block == NO_BLOCK) {
        *block = take_block(lease);
        if (*block == NO_BLOCK)
            return -ENOMEM;
        set_block(section, index, *block);
    }
    section_mark(section, index, MARK_RESERVED);
    *block = is_writable(section->vm, *block) ? *block : NO_BLOCK;
    return 0;
}

void swap_forget(struct object *object, uint64_t first, uint64_t end)
{
    struct section section;

    for (; section_find(&section, object, &first, end, MARK_STORED); first = section.end) {
        uint64_t count = 0;

        section_each (index, &section, first, end, MARK_STORED) {
            ASSERT(section_frame(&section, index) == NO_FRAME);
            section_unmark(&section, index, MARK_STORED);
            count++;
        }
        object->vm->swap.stored -= count;
        section_unlock(&section);
    }
}

/* Under the barrier, this changes for no page. */
static bool is_needed(const struct section *section, uint64_t index, bool reserved_too)
{
    const struct node *leaf = index_leaf(&section->vm->nodes, section->tree, section_key(section, index));
    uint64_t needed =
        leaf->marks[MARK_STORED] | leaf->marks[MARK_DIRTY] | (reserved_too ? 0 : leaf->marks[MARK_RESERVED]);

    return needed >> index % NODE_SLOTS & 1;
}

/* Widens `freed` over the page's block. */
static void release_page(const struct section *section, uint64_t index, struct range *freed)
{
    struct swap_space *swap = &section->vm->swap;
    uint32_t block = block_of(section, index);

    section_note_removal(section);
    if (block != NO_BLOCK) {
        set_block(section, index, NO_BLOCK);
        blocks_give(&swap->blocks, block);
        *freed = (struct range){min_u64(freed->first, block), max_u64(freed->end, block + UINT64_C(1))};
    }
    section_unmark(section, index, MARK_RESERVED);
    section_unmark(section, index, MARK_ASSIGNED);
    swap->assigned--;
}

void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too)
{
    struct vm *vm = object->vm;
    struct blocks *blocks = &vm->swap.blocks;
    struct range freed = {NO_BLOCK, 0};
    struct section section;

    ASSERT(object_is_barred(object));
    for (; section_find(&section, object, &first, end, MARK_ASSIGNED); first = section.end) {
        section_each (index, &section, first, end, MARK_ASSIGNED) {
            if (!is_needed(&section, index, reserved_too))
                release_page(&section, index, &freed);
        }
        section_unlock(&section);
        event_signal(&vm->frames.freed);
    }
    if (freed.first >= freed.end)
        return;
    swap_review(vm);
    /* The blocks that pages have moved from are left for the next writes, until they are the greater part. */
    swap_trim(vm, blocks->stale > blocks->used ? (struct range){0, NO_BLOCK} : freed);
    blocks_rest(blocks, false);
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
