/*
 * Where anonymous pages lie in swap. Any page can go to any block, which is chosen when its write is
 * gathered, so pages that leave together go out in one transfer. A page's home, which names its block, is in
 * its slot of the index while it is absent, and in its frame's descriptor while it is resident. So the map
 * takes no memory beyond the index, and cleaning a page never waits for a node.
 */
#ifndef QUIRE_OBJECT_SWAP_MAP_H
#define QUIRE_OBJECT_SWAP_MAP_H

#include "object/kind.h"

#define NO_BLOCK UINT32_MAX

static inline uint32_t swap_home(const struct section *section, uint64_t index)
{
    uint32_t value = index_peek(&section->vm->frames, section->tree, section_key(section, index));

    return slot_has_frame(value) ? info_of(section->vm, value - SLOT_FRAME)->home : value;
}

/* The pages that may yet be assigned. */
static inline uint64_t swap_room(const struct vm *vm)
{
    uint64_t limit = min_u64(vm->limits.swap, SWAP_BLOCKS_MOST);
    uint64_t assigned = vm->swap.assigned;

    return limit > assigned ? limit - assigned : 0;
}

/* Blocks that a thread has in hand, for the pages of one batch or one step of a reservation. */
struct lease {
    struct vm *vm;
    struct range run;
};

/* No lock may be held at these two. In between, at most BLOCKS_AT_ONCE pages are placed or reserved. */
void lease_open(struct lease *lease, struct vm *vm);
void lease_close(struct lease *lease);

/*
 * The block that an assigned page is to be written to, or NO_BLOCK if the heap has failed. It becomes the
 * page's home if note_write() hears of a success.
 */
uint32_t swap_place(struct lease *lease, const struct section *section, uint64_t index);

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
