/* A pipe of the caller's that a lasting process kept open would keep its reader waiting for ever. */
#ifndef QUIRE_CLI_INHERITED_H
#define QUIRE_CLI_INHERITED_H

#include <stddef.h>

/* Closes every descriptor above 2, but for `count` in `kept`. */
void close_inherited(const int *kept, size_t count);

#endif
