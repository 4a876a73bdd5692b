/* How the tree's memory is divided among its processes. */
#ifndef QUIRE_RUN_DIVIDE_H
#define QUIRE_RUN_DIVIDE_H

#include "run/ledger.h"

/* The least budget of a cache. A process has this much even if the others leave it nothing. */
uint64_t divide_floor(const struct ledger *ledger);

/* The ledger is locked for these. What a seat should come to have. */
uint64_t divide_target(const struct ledger *ledger, const struct seat *seat);

/* What it may have now: others must give memory back before it can take it. */
uint64_t divide_grant(const struct ledger *ledger, const struct seat *seat);

#endif
