/* Numbers on the command lines of the soak and the simulator. */
#ifndef QUIRE_SOAK_NUMBER_H
#define QUIRE_SOAK_NUMBER_H

#include <stdint.h>

enum { SOAK_EXIT_USAGE = 2 };

/* Exits, saying why, unless `text` is a number from `least` to `most`. */
uint64_t soak_number(const char *option, const char *text, uint64_t least, uint64_t most);

#endif
