#include "object/swap_map.h"

#include "base/error.h"
#include "object/packer_entries.h"
#include "object/packer_read.h"
#include "object/packer_share.h"
#include "object/packer_store.h"
#include "object/phase.h"
#include "object/swap_share.h"

#include <errno.h>
#include <inttypes.h>

/* Objects that are cleaned at the same time take turns in the file by this many blocks. */
#define LEASE_BLOCKS 256

/* Spills take only long runs, so the blocks between those go stale. They may be twice those in use, and
 * these. */
#define STALE_SLACK 4096

/* What a page's home names: a block, a record, or NO_BLOCK. */
static uint32_t block_of(const struct section *section, uint64_t index)
{
    uint32_t home = swap_home(section, index);

    return home == SLOT_EMPTY ? NO_BLOCK : home - SLOT_BLOCK;
}

static bool is_record(const struct vm *vm, uint32_t block)
{
    return block != NO_BLOCK && swap_is_record(vm, block);
}

/* The block that a page has to itself, or NO_BLOCK. */
static uint32_t own_block(const struct section *section, uint64_t index)
{
    uint32_t block = block_of(section, index);

    if (!is_record(section->vm, block))
        return block;
    return section_marked(section, index, MARK_RESERVED) ? packer_reserved_block(section->vm, block)
                                                         : NO_BLOCK;
}

bool swap_has_block(const struct section *section, uint64_t index)
{
    return own_block(section, index) != NO_BLOCK;
}

/* Counts from `least` to `most` blocks against swap_limit, and says how many; 0 if there is no room. */
static uint32_t charge_blocks(struct vm *vm, uint32_t least, uint32_t most)
{
    uint64_t held = vm->swap.held;
    uint64_t count = 0;

    do {
        uint64_t limit = vm->limits.swap;

        count = min_u64(most, limit - min_u64(limit, held));
    } while (count >= least && !atomic_compare_exchange_weak(&vm->swap.held, &held, held + count));
    return count >= least ? (uint32_t)count : 0;
}

void swap_give_block(struct vm *vm, uint32_t block)
{
    blocks_give(&vm->swap.blocks, block);
    if (vm->packer.codec)
        vm->swap.held--;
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

/* Gives back all that the page had, but for a block that stays its home. */
static void move_home(const struct section *section, uint64_t index, uint32_t block)
{
    uint32_t old = block_of(section, index);
    uint32_t own = own_block(section, index);

    set_block(section, index, block);
    if (is_record(section->vm, old))
        packer_drop(section->vm, old);
    if (own != NO_BLOCK && own != block)
        swap_give_block(section->vm, own);
}

static bool swap_assign(const struct section *section, uint64_t index)
{
    struct swap_space *swap = &section->vm->swap;
    uint64_t assigned = swap->assigned;

    if (section_marked(section, index, MARK_ASSIGNED))
        return true;
    do {
        if (assigned >= swap_pages_most(section->vm))
            return false;
    } while (!atomic_compare_exchange_weak(&swap->assigned, &assigned, assigned + 1));
    if (section_mark(section, index, MARK_ASSIGNED))
        return true;
    swap->assigned--;
    return false;
}

static uint64_t swap_locate(const struct section *section, uint64_t index)
{
    uint32_t block = block_of(section, index);

    return is_record(section->vm, block) ? PACKED_OFFSET + section_frame(section, index)
                                         : (uint64_t)block << section->vm->frames.shift;
}

/* The end of the stored pages from `index` on that lie in a row in swap, or that all have records. */
static uint64_t run_end(const struct section *section, uint64_t index, uint64_t end)
{
    uint32_t block = block_of(section, index);

    end = section_next_without(section, index, end, MARK_STORED);
    if (is_record(section->vm, block)) {
        while (++index < end && is_record(section->vm, block_of(section, index)))
            continue;
        return index;
    }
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
    bool is_new = block != own_block(section, index);

    if (is_new && swap->is_tight != (error != 0))
        swap->is_tight = error != 0;
    if (!error)
        move_home(section, index, block);
    else if (is_new)
        swap_give_block(section->vm, block);
}

static bool mark_stored(const struct section *section, uint64_t index)
{
    return !section_marked(section, index, MARK_STORED) && section_mark(section, index, MARK_STORED);
}

void swap_note_record(const struct section *section, uint64_t index, uint32_t name)
{
    move_home(section, index, name);
    if (mark_stored(section, index))
        section->vm->swap.stored++;
}

static void swap_note_write(const struct section *section, struct range pages, uint64_t store_end, int error)
{
    uint64_t end_block = store_end >> section->vm->frames.shift;
    uint64_t new_copies = 0;

    for (uint64_t index = pages.first; index < pages.end; index++) {
        settle_block(section, index, (uint32_t)(end_block - (pages.end - index)), error);
        new_copies += !error && mark_stored(section, index);
    }
    section->vm->swap.stored += new_copies;
}

/* A block costs only disk, so it stays. A record would take up the log until the page's next write. */
void swap_note_change(const struct section *section, uint32_t id)
{
    struct vm *vm = section->vm;
    uint32_t home = info_of(vm, id)->home;
    uint64_t index = page_index(vm, id);

    if (home == SLOT_EMPTY || !swap_is_record(vm, home - SLOT_BLOCK))
        return;
    section_note_removal(section);
    move_home(section, index, own_block(section, index));
    vm->swap.stored -=
        section_marked(section, index, MARK_STORED); /* a discard leaves a reserved page's record */
    section_unmark(section, index, MARK_STORED);
    if (info_of(vm, id)->home == SLOT_EMPTY)
        section_unmark(section, index, MARK_RESERVED);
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

int swap_take_run(struct vm *vm, uint32_t least, uint32_t most, struct range *run)
{
    struct blocks *blocks = &vm->swap.blocks;
    uint32_t count = charge_blocks(vm, least, most);

    if (!count)
        return -EAGAIN;
    if (vm->swap.is_tight || blocks->stale > swap_block_room(vm) ||
        blocks->stale > UINT64_C(2) * blocks->used + STALE_SLACK)
        swap_trim(vm, (struct range){0, NO_BLOCK});
    blocks_open(blocks);
    *run = blocks_take_long(blocks, count);
    blocks_close(blocks);
    vm->swap.held -= count - (run->end - run->first);
    if (run->end - run->first >= least)
        return 0;
    swap_untake_run(vm, *run);
    return -ENOMEM;
}

void swap_untake_run(struct vm *vm, struct range run)
{
    blocks_untake(&vm->swap.blocks, run);
    vm->swap.held -= run.end - run.first;
}

void lease_open(struct lease *lease, struct vm *vm)
{
    *lease = (struct lease){.vm = vm, .has_entries = vm->packer.codec && entries_make_room(vm, PACK_MOST)};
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

    if (vm->packer.codec && !charge_blocks(vm, 1, 1))
        return NO_BLOCK;
    if (lease->run.first == lease->run.end)
        lease->run = blocks_take(&vm->swap.blocks, LEASE_BLOCKS, vm->limits.swap);
    if (lease->run.first < lease->run.end)
        return (uint32_t)lease->run.first++;
    if (vm->packer.codec)
        vm->swap.held--;
    return NO_BLOCK;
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

/*
 * A full log spills before it refuses a page, so only one that can stay in its block goes round it. They all
 * do once bookkeeping has left no room even for an empty log.
 */
static bool goes_to_packer(const struct section *section, bool may_stay)
{
    struct vm *vm = section->vm;

    if (!vm->packer.codec || ((may_stay || !vm->packer.log.live) && log_is_full(vm)))
        return false;
    return packer_wants_page(section->object) || (vm->swap.is_tight && !may_stay);
}

uint32_t swap_place(struct lease *lease, const struct section *section, uint64_t index)
{
    uint32_t old = own_block(section, index);
    bool may_stay = is_writable(section->vm, old);

    if (may_stay && section_marked(section, index, MARK_RESERVED))
        return old;
    if (goes_to_packer(section, may_stay))
        return TO_PACKER;
    uint32_t block = may_stay && !may_move(lease) ? old : take_block(lease);
    if (block != NO_BLOCK)
        return block;
    return may_stay ? old : section->vm->packer.codec ? TO_PACKER : NO_BLOCK;
}

/* A record stays the page's home until its next write. */
static int add_block(struct lease *lease, const struct section *section, uint64_t index, uint32_t *block)
{
    struct vm *vm = section->vm;
    uint32_t name = block_of(section, index);

    *block = take_block(lease);
    if (*block == NO_BLOCK)
        return vm->packer.codec && !swap_block_room(vm) ? -ENOSPC : -ENOMEM;
    if (name == NO_BLOCK) {
        set_block(section, index, *block);
    } else if (!packer_reserve_block(vm, name, *block)) {
        swap_give_block(vm, *block);
        return lease->has_entries ? -EAGAIN : -ENOMEM;
    }
    return 0;
}

int swap_reserve(struct lease *lease, const struct section *section, uint64_t index, uint32_t *block)
{
    if (!swap_assign(section, index))
        return swap_room(section->vm) ? -EAGAIN : -ENOSPC;
    *block = own_block(section, index);

    int error = *block == NO_BLOCK ? add_block(lease, section, index, block) : 0;
    if (error)
        return error;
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

/* Widens `freed` over the page's block, or over all for a record, which may have been anywhere. */
static void release_page(const struct section *section, uint64_t index, struct range *freed)
{
    struct swap_space *swap = &section->vm->swap;
    uint32_t block = block_of(section, index);

    section_note_removal(section);
    if (block != NO_BLOCK) {
        move_home(section, index, NO_BLOCK);
        *freed = is_record(section->vm, block)
                     ? (struct range){0, NO_BLOCK}
                     : (struct range){min_u64(freed->first, block), max_u64(freed->end, block + UINT64_C(1))};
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
    packer_rest(vm);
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
