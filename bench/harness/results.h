/* Inside the harness: a run's options, and the results that it has gathered. */
#ifndef QUIRE_BENCH_RESULTS_H
#define QUIRE_BENCH_RESULTS_H

#include "bench/harness.h"
#include "bench/harness/statistics.h"

enum { MAX_FILTERS = 32 };

/* The values of an option that may be repeated. */
struct filters {
    const char *texts[MAX_FILTERS];
    size_t count;
};

/* One contender's samples. */
struct series {
    const char *name;
    const char *skipped;
    size_t voided;
    double samples[BENCH_MAX_METRICS][BENCH_MAX_ROUNDS];
    double medians[BENCH_MAX_METRICS];
};

struct comparison {
    const struct series *subject;
    const struct series *baseline;
    size_t metric;
    double target;
    struct estimate ratio; /* NaN if either side was skipped */
};

enum result_kind { RESULT_ROW, RESULT_FIGURE, RESULT_SKIP, RESULT_NOTE };

struct result {
    struct result *next;
    enum result_kind kind;
    const char *experiment;
    const char *work;
    const char *text; /* a figure's unit, the reason for a skip, or a note */

    /* A figure. */
    double value;
    enum bench_bound bound;
    double target;

    /* A row. */
    size_t rounds;
    size_t metric_count;
    size_t series_count;
    size_t comparison_count;
    struct bench_metric metrics[BENCH_MAX_METRICS];
    struct series *series;
    struct comparison comparisons[BENCH_MAX_RATIOS];
    const struct series *limit;
};

struct kept_string;

struct bench {
    const char *file;
    const char *directory;
    const char *samples_directory;
    const char *against;
    void *other_library;
    struct filters only;
    struct filters skip;
    unsigned rounds; /* 0: as each row asks */
    bool quick;
    bool json;

    const char *experiment; /* the one that is running */
    struct result *first;
    struct result *last;
    const struct result *last_row;
    struct kept_string *strings;
};

enum verdict { VERDICT_NONE, VERDICT_MET, VERDICT_MISSED };

/* measure.c */
enum verdict comparison_verdict(const struct bench *bench, const struct comparison *comparison);
enum verdict figure_verdict(const struct bench *bench, const struct result *figure);
void results_free(struct bench *bench);

/* table.c */
void table_print_result(const struct bench *bench, const struct result *result);
void table_print_summary(const struct bench *bench);

/* export.c */
void export_json(const struct bench *bench);
void export_samples(const struct bench *bench, const struct result *row);

/* status.c */
void status_set_command(const char *command);
void status_clear_progress(void);

/* scratch.c */
void scratch_create(const char *parent);
void scratch_empty(void);

#endif
