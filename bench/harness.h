/*
 * The harness that every benchmark shares.
 *
 * An experiment is a function that measures rows. A row is one piece of work, done by several contenders.
 * The harness takes one sample of each contender in every round, so that a noisy spell falls on all alike,
 * and reports medians, and ratios with their confidence intervals:
 *
 *     struct bench_row row = {
 *         .work = "random 4 KiB",
 *         .metrics = {{"time", "ns", false}},
 *         .contenders = {{"Quire", sample_quire, &state, NULL}, {"pread", sample_pread, &state, NULL}},
 *         .ratios = {{"Quire", "pread", 1.4, 0}},
 *     };
 *     if (bench_wants(bench, row.work)) {
 *         ...set up...
 *         bench_measure(bench, &row);
 *     }
 *
 * A benchmark cannot go on after an error, so the calls here print it and exit with status 1. Scratch files
 * vanish however the process ends. Experiments print nothing themselves, since stdout may be JSON.
 */
#ifndef QUIRE_BENCH_HARNESS_H
#define QUIRE_BENCH_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "output.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    BENCH_MAX_METRICS = 4,
    BENCH_MAX_CONTENDERS = 10,
    BENCH_MAX_RATIOS = 10,
    BENCH_MAX_ROUNDS = 201,
    BENCH_MAX_WORK = 128, /* room for a row's name */
};

/* ---- Programs ---- */

struct bench;

/* What an experiment accepts from the command line: a FILE, or --against. */
enum bench_input { BENCH_NO_INPUT, BENCH_FILE, BENCH_LIBRARY };

struct bench_experiment {
    const char *name;
    void (*run)(struct bench *bench);
    const char *summary;
    enum bench_input input;
};

/*
 * The whole of a benchmark's main(): reads the options, runs the experiment named (or all), and reports.
 * `command` is the program as typed. Returns the exit status; a missed target is not a failure.
 */
int bench_program(const char *command, const struct bench_experiment *experiments, size_t count, int argc,
                  char **argv);

/* The FILE argument, or NULL. It must only be read. */
const char *bench_file(const struct bench *bench);

/* The library that --against names, as a handle for dlsym(), or NULL. */
void *bench_other_library(const struct bench *bench);

/* With --quick an experiment shrinks until it takes a second or two. No target is then judged. */
bool bench_quick(const struct bench *bench);

/* `full`, or a sixteenth of it with --quick. */
uint64_t bench_scaled(const struct bench *bench, uint64_t full);

/* Whether --only lets this row run. Ask before a costly setup; the calls that record a row also ask. */
bool bench_wants(const struct bench *bench, const char *work);

/* Whether --skip leaves this contender out. bench_measure() asks, so only a costly setup has to. */
bool bench_skips(const struct bench *bench, const char *contender);

/* ---- Rows ---- */

/* Something that each sample measures. */
struct bench_metric {
    const char *name;
    const char *unit;
    bool higher_is_better;
};

/* Does the work once, and stores one value for each metric. False voids the sample, which is taken again. */
typedef bool bench_sampler(void *context, double *values);

struct bench_contender {
    const char *name;
    bench_sampler *sample;
    void *context;
    const char *skipped; /* why it cannot run here, or NULL */
};

/* How many times better `subject` is than `baseline`. Both are names of contenders. */
struct bench_ratio {
    const char *subject;
    const char *baseline;
    double target; /* the least that is wanted; 0 for none */
    size_t metric; /* an index into the row's metrics */
};

/* Each array ends at its first zeroed element. The harness copies the strings that it keeps. */
struct bench_row {
    const char *work;
    struct bench_metric metrics[BENCH_MAX_METRICS]; /* the bars show the first */
    struct bench_contender contenders[BENCH_MAX_CONTENDERS];
    struct bench_ratio ratios[BENCH_MAX_RATIOS];
    const char *limit; /* the contender that nothing could beat, or NULL */
    unsigned rounds;   /* 0 means 9; five or more give a fair interval */
    bool warm_up;      /* begin with a round that is thrown away */
};

/* Takes the samples, and reports the row. */
void bench_measure(struct bench *bench, const struct bench_row *row);

/* A median from the row that was measured last. NaN if that contender, or the row, was skipped. */
double bench_median(const struct bench *bench, const char *contender, size_t metric);

enum bench_bound { BENCH_NO_BOUND, BENCH_AT_MOST, BENCH_AT_LEAST };

/* Reports a row that is one number, such as a count of bytes, beside its bound. */
void bench_figure(struct bench *bench, const char *work, double value, const char *unit,
                  enum bench_bound bound, double target);

/* Reports a row that cannot run here. */
PRINTF_LIKE(3, 4) void bench_skip(struct bench *bench, const char *work, const char *format, ...);

/* Adds a remark to the report. */
PRINTF_LIKE(2, 3) void bench_note(struct bench *bench, const char *format, ...);

/* Says what is going on, if stderr is a terminal. */
PRINTF_LIKE(1, 2) void bench_progress(const char *format, ...);

/* ---- Failure ---- */

PRINTF_LIKE(1, 2) __attribute__((noreturn)) void bench_fail(const char *format, ...);

/* Returns the result of a Quire call, or fails with quire_last_error() if it is negative. */
int64_t bench_quire(int64_t result);

/* Returns the result of a system call, or fails with `what` and errno if it is negative. */
int64_t bench_system(int64_t result, const char *what);

/* ---- Scratch files ---- */

/* A directory of this run's own under --dir. It is emptied after each experiment. */
const char *bench_scratch_dir(void);

/* An empty file in it that has no name, open for reading and writing. quire_open_fd() takes it. */
int bench_scratch_file(void);

/* The same with `size` bytes of bench_pattern(), on the device and not in the kernel's cache. */
int bench_data_file(uint64_t size);

/* Fills `buffer` with what a data file holds at `offset`. Length and offset are multiples of 8. */
void bench_pattern(void *buffer, size_t length, uint64_t offset);

/* Writes out a file's pages and drops them from the kernel's cache. Mapped pages stay. */
void bench_uncache(int fd);

/* ---- Instruments ---- */

/* Seconds on the monotonic clock, and of CPU time used by all of this process's threads. */
double bench_now(void);
double bench_cpu_time(void);

void bench_sleep(double seconds);

/* How many cores this process may use. */
unsigned bench_cores(void);

/* The bytes that this process has had read from devices, and has dirtied for them or written to them. */
struct bench_io {
    uint64_t read;
    uint64_t written;
};
struct bench_io bench_device_bytes(void);

/* This process's resident memory and page tables, in bytes. */
uint64_t bench_memory(void);

/* Zeroed, faulted-in memory, on huge pages where the kernel gives them. */
void *bench_allocate(size_t size);
void bench_free(void *memory, size_t size);

/* The next number from a seeded generator (SplitMix64). */
static inline uint64_t bench_random(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* A number below `bound`, which is at most 2^32. It costs no division, so it may be called in a timed loop.
 */
static inline uint64_t bench_below(uint64_t *state, uint64_t bound)
{
    return (bench_random(state) >> 32) * bound >> 32;
}

/* Keeps the compiler from dropping the stores that filled `memory`. */
static inline void bench_keep(const void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
}

/* Hides a length from the compiler, which turns a memcpy() that it can bound into a slow `rep movsq`. */
static inline size_t bench_opaque(size_t length)
{
    __asm__ volatile("" : "+r"(length));
    return length;
}

/* ---- fio ---- */

/* What one run of fio did, reads and writes together. */
struct bench_fio_result {
    double bytes;
    double seconds;
};

/*
 * Runs one fio job with `options` ("--rw=read", ..., NULL), on the file behind `fd` unless that is -1.
 * Returns NULL, or why it could not: that text holds until the next call.
 */
const char *bench_fio(int fd, const char *const *options, struct bench_fio_result *result);

#ifdef __cplusplus
}
#endif

#endif
