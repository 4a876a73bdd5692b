/* The contenders of `quire bench sync`: cached files, and the ways to dirty and to sync them. */
#ifndef QUIRE_BENCH_WRITERS_H
#define QUIRE_BENCH_WRITERS_H

#include "bench/experiments/fixtures.h"

/* One way to change a file: through Quire or the kernel, by calls or by stores to a mapping. */
struct writer {
    const struct subject *quire;        /* either this... */
    const struct resident_file *kernel; /* ...or this */
    bool mapped;
    const char *write_cluster; /* Quire's setting, or NULL for the default */
    enum quire_sync_level level;
};

/* Which blocks a sample dirties. It then syncs the whole range. */
struct dirtying {
    struct shuffle order; /* over the range, which starts the file */
    uint64_t blocks;
    int device_stat; /* the kernel's counters for the device, or -1 */
};

struct sync_job {
    struct writer writer;
    struct dirtying *dirtying;
};

enum { METRIC_SYNC, METRIC_DIRTYING, METRIC_WRITTEN };

/* `fd` is any file on the device. */
void dirtying_init(struct dirtying *dirtying, int fd, uint64_t range, uint64_t blocks);
void dirtying_free(struct dirtying *dirtying);

/* A bench_sampler for a sync_job: milliseconds to sync and to dirty, and bytes written per dirty byte. */
bool sample_sync(void *context, double *values);

struct overwrite_job {
    struct writer writer;
    size_t length; /* at most BLOCK */
    uint64_t range;
    uint64_t writes;
    uint64_t seed;
};

/* A bench_sampler for an overwrite_job: nanoseconds for each random write. */
bool sample_overwrites(void *context, double *values);

/* Writes each block of a range once. */
void writer_fill(const struct writer *writer, uint64_t offset, uint64_t length);

#endif
