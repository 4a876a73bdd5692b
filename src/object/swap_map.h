/*
 * Where anonymous pages lie in swap. Each leaf of an index in which any page is assigned a block owns one
 * chunk of the file, in which its pages keep their order. So neighbours go out and come back in one transfer,
 * and the map costs bits, not words, a page. The file is sparse, and swap_limit counts blocks, not chunks.
 */
#ifndef QUIRE_OBJECT_SWAP_MAP_H
#define QUIRE_OBJECT_SWAP_MAP_H

#include "object/kind.h"

static inline uint64_t swap_room(const struct vm *vm)
{
    uint64_t limit = vm->limits.swap;
    uint64_t assigned = vm->swap.assigned;

    return limit > assigned ? limit - assigned : 0;
}

/* Forgets the copies of a range that has no resident page. Their blocks stay assigned. */
void swap_forget(struct object *object, uint64_t first, uint64_t end);

/*
 * Gives back the blocks in a range that have neither a copy nor a dirty page; reserved ones too, if asked.
 * The caller has the barrier, and the object is quiet. It may block.
 */
void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too);

/* The end of the pages from `index` on that have the mark, and lie in a row in swap. */
uint64_t swap_run_end(const struct section *section, uint64_t index, uint64_t end, enum mark mark);

/* -ENOMEM or -ENOSPC, with the cause noted. */
int swap_exhausted(const struct vm *vm);

/* Notes "<before><swap_dir><after>: <the error's text>" as the cause. */
int swap_failed(struct vm *vm, int error, const char *before, const char *after);

#endif
