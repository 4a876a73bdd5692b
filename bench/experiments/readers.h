/* The timed loops of `quire bench read`: one file, read in each of six ways. */
#ifndef QUIRE_BENCH_READERS_H
#define QUIRE_BENCH_READERS_H

#include "bench/experiments/fixtures.h"

#define LONGEST_READ (64 * KIB)
enum { READ_BATCH = 32 };

/* Each copies the bytes into the caller's buffer, so that all do the same work. */
enum read_method { READ_COPY, READ_PIN, READ_BATCHED, READ_PREAD, READ_MMAP, READ_MEMCPY };

/* The part of a file under test, in every place that it is read from. */
struct read_source {
    int fd;
    uint64_t size;
    struct subject quire;
    char *map;
    char *copy;     /* in plain memory, for READ_MEMCPY */
    char *buffers;  /* READ_BATCH * LONGEST_READ bytes for each thread */
    bool checked;   /* Quire's bytes have been compared with the file's */
    bool cold;      /* each sample starts with nothing cached */
    double seconds; /* of one sample */
    uint64_t seed;  /* moves on, so that no sample finds another's bytes in the CPU's cache */
};

struct read_job {
    struct read_source *source;
    enum read_method method;
    bool random;
    size_t length;
    uint64_t span; /* reads fall within the first `span` bytes, which hold one at least */
    unsigned threads;
};

/* A bench_sampler for a read_job: nanoseconds of wall time for each read. */
bool sample_reads(void *context, double *values);

/* Fails unless the file holds `bytes` at `offset`. `length` is at most LONGEST_READ. */
void check_against_file(int fd, const void *bytes, size_t length, uint64_t offset);

/* Reads the whole source through Quire, by copies, pins and batches in turn, and checks every byte. */
void check_source(struct read_source *source);

#endif
