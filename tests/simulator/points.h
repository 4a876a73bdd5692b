/* Copies in the middle of which another thread can run. */
#ifndef QUIRE_SIMULATOR_POINTS_H
#define QUIRE_SIMULATOR_POINTS_H

#include <stddef.h>

void *sim_move(void *to, const void *from, size_t length);
void *sim_set(void *to, int byte, size_t length);

#endif
