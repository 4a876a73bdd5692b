/* The daemon's part in release_after: when to look at the free memory, and what else counts as free. */
#ifndef QUIRE_RECLAIM_UNUSED_H
#define QUIRE_RECLAIM_UNUSED_H

#include "object/vm.h"

/* A store of free memory that is given up when nothing has drawn on it for a while. */
struct drawing {
    uint64_t draws;
    uint8_t patience;
};

struct unused {
    uint64_t last_look;
    struct drawing stock, spares;
};

/* Returns when it is next due. */
uint64_t unused_release(struct unused *unused, struct vm *vm);

#endif
