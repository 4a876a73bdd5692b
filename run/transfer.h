/* Reads and writes, whose buffers may be larger than the budget. */
#ifndef QUIRE_RUN_TRANSFER_H
#define QUIRE_RUN_TRANSFER_H

#include "run/gate.h"

bool is_transfer(long number);

/* Gives the result or a negative errno. */
long transfer(const struct call *call);

#endif
