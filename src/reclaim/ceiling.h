/* A group at its ceiling evicts its own pages. It goes past only for pages that cannot leave. */
#ifndef QUIRE_RECLAIM_CEILING_H
#define QUIRE_RECLAIM_CEILING_H

#include "object/object.h"

/* How many of `wanted` pages may come in now, after evicting what can go at once. */
uint32_t ceiling_room(struct vm *vm, struct group *group, uint32_t wanted);

/* A step. STEP_DONE once `wanted` more pages would fit, or no more can leave. */
int ceiling_await(struct operation *operation, struct vm *vm, struct group *group, uint32_t wanted);

/* Brings a group down to its ceiling, waiting in this thread. */
void ceiling_enforce(struct vm *vm, struct group *group);

#endif
