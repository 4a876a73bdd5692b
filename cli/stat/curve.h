/* `quire stat --forecast`: the miss ratio at each budget, and what follows from it. */
#ifndef QUIRE_CLI_STAT_CURVE_H
#define QUIRE_CLI_STAT_CURVE_H

#include "stat/stats_file.h"

void curve_print(const struct stats *stats);

#endif
