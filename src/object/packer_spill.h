/* The log's oldest records go on to swap, end to end, in one long write. */
#ifndef QUIRE_OBJECT_PACKER_SPILL_H
#define QUIRE_OBJECT_PACKER_SPILL_H

#include "object/packer_entries.h"

/* Whether swap_limit leaves room for a spill. */
bool spill_has_room(const struct vm *vm);

/* Spills a buffer's worth, if the log is past its share or if `is_needed`. False if no record left. It
 * blocks. */
bool spill_some(struct vm *vm, bool is_needed);

/* Has a worker spill until the log is within its share. */
void spill_if_due(struct vm *vm);

/* Gives back the blocks that only this spilled record had. It needs the packer's lock. */
void spill_forget(struct vm *vm, const struct entry *entry);

#endif
