/* A row of `quire bench sync`: the pages that a store with a write-ahead log writes, beside a CLOCK pool. */
#ifndef QUIRE_BENCH_LOGGED_STORE_H
#define QUIRE_BENCH_LOGGED_STORE_H

#include "bench/harness.h"

void measure_logged_store(struct bench *bench);

#endif
