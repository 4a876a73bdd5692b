/* The device's own speed, as fio measures it with io_uring and O_DIRECT. */
#ifndef QUIRE_BENCH_DEVICE_H
#define QUIRE_BENCH_DEVICE_H

#include "bench/harness.h"

/* A sample of reads ends after this long, so that a slow device does not stretch the run. */
enum { DEVICE_READ_SECONDS = 1 };

/* The names of two contenders that show what the copy costs a sequential row. */
#define BARE_LOOP "bare loop with a copy"
#define THROUGH_PINS "Quire pins"

enum device_work {
    DEVICE_READ,           /* in sequence */
    DEVICE_WRITE,          /* a new file in sequence, with its space reserved beforehand */
    DEVICE_WRITE_AND_SYNC, /* the same, then fsync() */
    DEVICE_RANDOM_SINGLE,  /* 4 KiB reads, one at a time */
    DEVICE_RANDOM_BATCHES, /* 32 of them, then wait for all */
    DEVICE_RANDOM_STEADY,  /* 32 in flight at all times */
};

struct device_job {
    enum device_work work;
    int fd; /* the writing kinds empty this file for each sample; the others only read it */
    uint64_t size;
    uint64_t reads; /* in a sample of the random kinds */
    bool bare;      /* in place of fio, a loop that also copies each byte once; sequential kinds only */

    /* Set by device_contender(). */
    size_t tuning;
    bool registered;
    char refusal[256];
};

/*
 * A contender that measures MiB/s. It tries the likely configurations first, and keeps the fastest.
 * It is skipped, with the reason, if none runs.
 */
struct bench_contender device_contender(const struct bench *bench, const char *name, struct device_job *job);

/* The same for the bare loop, doing the work of `like`. It fills in `job`. */
struct bench_contender bare_contender(const struct bench *bench, const struct device_job *like,
                                      struct device_job *job);

/* Empties a scratch file, and waits until its space is free. */
void empty_file(int fd);

#endif
