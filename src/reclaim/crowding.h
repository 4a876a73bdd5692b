/* When mappings have too many of the kernel's areas, whole sections leave: single pages would only split
 * more. */
#ifndef QUIRE_RECLAIM_CROWDING_H
#define QUIRE_RECLAIM_CROWDING_H

#include "object/vm.h"

/* The daemon's. All zeros at first. */
struct crowding {
    uint32_t turn;     /* which of the sections go next */
    uint32_t rounds;   /* of this spell of shedding; 0 outside one */
    uint64_t patience; /* when it stops waiting for the last round's writes */
};

/* Counts the areas if that was asked for, and sheds a round. Returns when it is next due. */
uint64_t crowding_relieve(struct crowding *crowding, struct vm *vm);

#endif
