/* The parts of `quire bench miss`. */
#ifndef QUIRE_BENCH_MISS_H
#define QUIRE_BENCH_MISS_H

#include "bench/experiments/fixtures.h"

/* The longest miss while a large object is closed, truncated or discarded. */
void measure_removals(struct bench *bench);

/* The slowest misses while another thread scans. */
void measure_misses_beside_scans(struct bench *bench);

/* The longest QUIRE_NOWAIT call while a store stalls. */
void measure_nowait(struct bench *bench);

#endif
