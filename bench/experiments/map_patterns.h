/* The rows of `quire bench map` that compare access patterns, and long pins. */
#ifndef QUIRE_BENCH_MAP_PATTERNS_H
#define QUIRE_BENCH_MAP_PATTERNS_H

#include "bench/harness.h"

void measure_patterns(struct bench *bench);
void measure_skewed_pins(struct bench *bench);

#endif
