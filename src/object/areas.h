/*
 * Keeping under vm.max_map_count, which the program shares. Each change of protection and each graft can add
 * two of the kernel's areas. That estimate is the process's, and a page daemon corrects it by a count when it
 * has grown.
 */
#ifndef QUIRE_OBJECT_AREAS_H
#define QUIRE_OBJECT_AREAS_H

#include "object/vm.h"

/* Follows such a change. */
void areas_note(struct vm *vm);

/* Whether there are enough for grafts that only save time. */
bool areas_are_plenty(void);

/* Whether faults and fills have to wait for the daemon, which signals `frames.freed`. */
bool areas_are_short(struct vm *vm);

/* Counts them. True if mappings that work by protection have more than their share; less so once
 * `is_shedding`. */
bool areas_recount(const struct vm *vm, bool is_shedding);

/* Lets faults go on although no more can be shed. */
void areas_give_up(void);

#endif
