/* A thread that moves the budget, and the floors and ceilings of groups, while the workers work. */
#ifndef QUIRE_SOAK_GOVERNOR_H
#define QUIRE_SOAK_GOVERNOR_H

#include "soak/round.h"

/* The budget moves between the round's own and this many times that. */
#define GOVERNOR_REACH 3

void governor_create_groups(struct round *round);
void governor_destroy_groups(struct round *round);

/* For world_thread_start(), with the round. It ends when that stops. */
void *governor_run(void *argument);

#endif
