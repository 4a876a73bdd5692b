/* What no report shows. The library's own headers cannot be included beside the tests' support. */
#ifndef QUIRE_TEST_FORECAST_INSIDE_H
#define QUIRE_TEST_FORECAST_INSIDE_H

#include <stdbool.h>

#include <quire.h>

/* Whether the forecast samples nothing for now. */
bool rests(quire_cache *cache);

/* The bytes that the ledger has charged to the budget. */
uint64_t charged(quire_cache *cache);

#endif
