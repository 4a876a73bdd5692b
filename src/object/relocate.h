/* Moves pages and index nodes out of stragglers; see frame/retire.h. Neither changes what any caller sees. */
#ifndef QUIRE_OBJECT_RELOCATE_H
#define QUIRE_OBJECT_RELOCATE_H

#include "object/object.h"

enum relocation {
    RELOCATED,
    RELOCATION_BUSY, /* the frame is in some thread's hands, or its page in a transfer */
    RELOCATION_PINNED,
};

/* Moves the page of frame `from`, if it has one, to `to`, and frees whichever is left over. */
enum relocation page_relocate(struct vm *vm, uint32_t from, uint32_t to);

/* Moves the nodes of every index, as far as there are frames for them. */
void nodes_relocate(struct vm *vm);

#endif
