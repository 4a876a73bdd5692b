/*
 * The least that any cache must do for a sequential pass: one thread keeps the device busy, and copies each
 * byte once. fio copies nothing, so where this falls behind it, the copy is the limit.
 */
#ifndef QUIRE_BENCH_BARE_LOOP_H
#define QUIRE_BENCH_BARE_LOOP_H

#include "bench/experiments/device.h"

struct bare_shape {
    unsigned length; /* of a transfer: a multiple of 256 KiB */
    unsigned depth;
};

/* Stores the rate in MiB/s. Returns NULL, or why it could not run. */
const char *bare_loop_run(const struct device_job *job, struct bare_shape shape, double *rate);

#endif
