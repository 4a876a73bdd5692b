/* The experiments of `quire bench`. */
#ifndef QUIRE_BENCH_EXPERIMENTS_H
#define QUIRE_BENCH_EXPERIMENTS_H

#include "bench/harness.h"

void bench_read(struct bench *bench);
void bench_miss(struct bench *bench);
void bench_queue(struct bench *bench);
void bench_sync(struct bench *bench);
void bench_scan(struct bench *bench);
void bench_zero(struct bench *bench);
void bench_zfod(struct bench *bench);
void bench_swap(struct bench *bench);
void bench_compress(struct bench *bench);
void bench_map(struct bench *bench);
void bench_run(struct bench *bench);
void bench_budget(struct bench *bench);
void bench_forecast(struct bench *bench);
void bench_md(struct bench *bench);

#endif
