/*
 * Where anonymous pages lie in swap. Any page can go to any block, which is chosen when its write is
 * gathered, so pages that leave together go out in one transfer. A page's home, which names its block, is in
 * its slot of the index while it is absent, and in its frame's descriptor while it is resident. So the map
 * takes no memory beyond the index, and cleaning a page never waits for a node. With compression, a home may
 * name a record instead; see object/packer.h.
 */
#ifndef QUIRE_OBJECT_SWAP_MAP_H
#define QUIRE_OBJECT_SWAP_MAP_H

#include "object/kind.h"

#define NO_BLOCK UINT32_MAX

/* In place of a block: the page is to be compressed. */
#define TO_PACKER (NO_BLOCK - 1)

static inline uint32_t swap_home(const struct section *section, uint64_t index)
{
    uint32_t value = index_peek(&section->vm->frames, section->tree, section_key(section, index));

    return slot_has_frame(value) ? info_of(section->vm, value - SLOT_FRAME)->home : value;
}

/* Whether the number in a home, which is not NO_BLOCK, is a record's. */
static inline bool swap_is_record(const struct vm *vm, uint32_t block)
{
    return vm->packer.codec && block >= FIRST_ENTRY;
}

/* What a compressed page will take is not known when it is assigned, so its write is what may be refused. */
static inline uint64_t swap_pages_most(const struct vm *vm)
{
    return vm->packer.codec ? ENTRIES_MOST : min_u64(vm->limits.swap, SWAP_BLOCKS_MOST);
}

/* The pages that may yet be assigned. */
static inline uint64_t swap_room(const struct vm *vm)
{
    uint64_t limit = swap_pages_most(vm);

    return limit - min_u64(limit, vm->swap.assigned);
}

/* The blocks that count against swap_limit. */
static inline uint64_t swap_held(const struct vm *vm)
{
    return vm->packer.codec ? vm->swap.held : vm->swap.assigned;
}

static inline uint64_t swap_block_room(const struct vm *vm)
{
    uint64_t limit = min_u64(vm->limits.swap, SWAP_BLOCKS_MOST);

    return limit - min_u64(limit, swap_held(vm));
}

/* The pages whose copy is in swap, and not in the packer's log. */
static inline uint64_t swap_copies(const struct vm *vm)
{
    uint64_t stored = vm->swap.stored;

    return stored - min_u64(stored, vm_counted(vm, COUNTER(compressed_pages)));
}

/* Whether a stored or reserved page has a block to itself. */
bool swap_has_block(const struct section *section, uint64_t index);

/* For a spill: `least` to `most` blocks in a row. It may block. -EAGAIN at swap_limit, or -ENOMEM. */
int swap_take_run(struct vm *vm, uint32_t least, uint32_t most, struct range *run);

/* Gives back the end of such a run that was never written, and one block that may have been. */
void swap_untake_run(struct vm *vm, struct range run);
void swap_give_block(struct vm *vm, uint32_t block);

/* Blocks that a thread has in hand, for the pages of one batch or one step of a reservation. */
struct lease {
    struct vm *vm;
    struct range run;
    bool has_entries; /* the heap has not failed the packer */
};

/* No lock may be held at these two. In between, at most BLOCKS_AT_ONCE pages are placed or reserved. */
void lease_open(struct lease *lease, struct vm *vm);
void lease_close(struct lease *lease);

/*
 * The block that an assigned page is to be written to, TO_PACKER, or NO_BLOCK if the heap has failed. A block
 * becomes the page's home if note_write() hears of a success.
 */
uint32_t swap_place(struct lease *lease, const struct section *section, uint64_t index);

/* Makes a record the home of a page that is being written. */
void swap_note_record(const struct section *section, uint64_t index, uint32_t name);

/* Gives a page a block that it keeps. -ENOSPC at swap_limit, -EAGAIN for want of a node, or -ENOMEM. */
int swap_reserve(struct lease *lease, const struct section *section, uint64_t index, uint32_t *block);

/* Forgets the copies of a range that has no resident page. Their blocks stay assigned. */
void swap_forget(struct object *object, uint64_t first, uint64_t end);

/*
 * Gives back the blocks in a range that have neither a copy nor a dirty page; reserved ones too, if asked.
 * The caller has the barrier, and the object is quiet. It may block.
 */
void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too);

/* Punches out the stale blocks of a range, in the file's order. Failing only wastes disk. */
void swap_trim(struct vm *vm, struct range within);

/* -ENOMEM or -ENOSPC, with the cause noted. */
int swap_exhausted(const struct vm *vm);

/* Notes "<before><swap_dir><after>: <the error's text>" as the cause. */
int swap_failed(struct vm *vm, int error, const char *before, const char *after);

#endif
