/* Comes before each source of the simulated library. */
#include "simulator/points.h"

#include <string.h>

#define memcpy(...) sim_move(__VA_ARGS__)
#define memmove(...) sim_move(__VA_ARGS__)
#define memset(...) sim_set(__VA_ARGS__)
