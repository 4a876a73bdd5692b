/*
 * Where anonymous pages lie in swap. Each leaf of an index that holds any place owns one chunk of the file,
 * in which its pages keep their order. So neighbours go out and come back in one transfer, and the map costs
 * bits, not words, a page. The file is sparse, and swap_limit counts pages, not chunks.
 */
#ifndef QUIRE_OBJECT_SWAP_MAP_H
#define QUIRE_OBJECT_SWAP_MAP_H

#include "object/object.h"

static inline uint64_t swap_room(const struct vm *vm)
{
    return vm->limits.swap > vm->swap.held ? vm->limits.swap - vm->swap.held : 0;
}

/* Gives a page a place unless it has one. False at swap_limit, or if a node is needed and there is no room.
 */
bool swap_hold(struct object *object, uint64_t index);

/* Notes that a page's place has a copy of it. */
void swap_note_stored(struct object *object, uint64_t index);

/* Forgets the copies of a range that has no resident page. The places stay held. */
void swap_forget(struct object *object, uint64_t first, uint64_t end);

/*
 * Gives back the places in a range that have neither a copy nor a dirty page; reserved ones too, if asked.
 * The caller has the barrier. Drops the lock.
 */
void swap_release(struct object *object, uint64_t first, uint64_t end, bool reserved_too);

/* Where a page lies in its object's store. An anonymous one has a place. */
uint64_t store_offset(const struct object *object, uint64_t index);

/* The end of the pages from `index` on that have the mark, and lie in a row in swap. */
uint64_t swap_run_end(const struct object *object, uint64_t index, uint64_t end, enum mark mark);

/* -ENOMEM or -ENOSPC, with the cause noted. */
int swap_exhausted(const struct vm *vm);

#endif
