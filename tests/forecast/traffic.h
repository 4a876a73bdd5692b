/* A cache over a store that costs nothing, and traffic for it. */
#ifndef QUIRE_TEST_TRAFFIC_H
#define QUIRE_TEST_TRAFFIC_H

#include "support/support.h"

struct site {
    quire_cache *cache;
    quire_object *object;
};

/* An object of 1 TiB whose reads and writes do nothing. */
quire_object *open_idle(quire_cache *cache);

struct site site_start(uint64_t budget, const char *settings);
void site_end(struct site site);

void read_page(quire_object *object, uint64_t page);

/* Reads the first `pages` pages in order, so many times. */
void read_loop(quire_object *object, uint64_t pages, unsigned passes);

/* Reads pages below `pages`, the low ones far more often. */
void read_skewed(quire_object *object, uint64_t pages, uint64_t count, struct rng *rng);

uint64_t accesses(quire_cache *cache);

/* The number that follows `key` in a report. */
uint64_t reported(quire_cache *cache, enum quire_format format, const char *key);

bool report_has(quire_cache *cache, enum quire_format format, const char *part);

#endif
