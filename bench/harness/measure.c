/* Takes the samples of a row, and keeps the results. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "bench/harness/results.h"

enum { DEFAULT_ROUNDS = 9, QUICK_ROUNDS = 3, QUICK_DIVISOR = 16, MOST_ATTEMPTS = 5, MAX_REMARK = 1024 };

struct kept_string {
    struct kept_string *next;
    char text[];
};

const char *bench_file(const struct bench *bench)
{
    return bench->file;
}

void *bench_other_library(const struct bench *bench)
{
    return bench->other_library;
}

bool bench_quick(const struct bench *bench)
{
    return bench->quick;
}

uint64_t bench_scaled(const struct bench *bench, uint64_t full)
{
    return bench->quick ? full / QUICK_DIVISOR : full;
}

static bool matches(const struct filters *filters, const char *name)
{
    for (size_t i = 0; i < filters->count; i++) {
        if (strcasestr(name, filters->texts[i]))
            return true;
    }
    return false;
}

bool bench_wants(const struct bench *bench, const char *work)
{
    return bench->only.count == 0 || matches(&bench->only, work);
}

bool bench_skips(const struct bench *bench, const char *contender)
{
    return matches(&bench->skip, contender);
}

static void *allocate_zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        bench_fail("out of memory");
    return memory;
}

/* A copy that lasts as long as the results. */
static const char *keep(struct bench *bench, const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    struct kept_string *kept = allocate_zeroed(sizeof *kept + size);
    kept->next = bench->strings;
    bench->strings = kept;
    return memcpy(kept->text, text, size);
}

static struct result *result_add(struct bench *bench, enum result_kind kind, const char *work,
                                 const char *text)
{
    struct result *result = allocate_zeroed(sizeof *result);
    result->kind = kind;
    result->experiment = bench->experiment;
    result->work = keep(bench, work);
    result->text = keep(bench, text);
    *(bench->last ? &bench->last->next : &bench->first) = result;
    bench->last = result;
    return result;
}

static void result_announce(const struct bench *bench, const struct result *result)
{
    status_clear_progress();
    if (!bench->json)
        table_print_result(bench, result);
}

void results_free(struct bench *bench)
{
    while (bench->first) {
        struct result *result = bench->first;
        bench->first = result->next;
        free(result->series);
        free(result);
    }
    while (bench->strings) {
        struct kept_string *kept = bench->strings;
        bench->strings = kept->next;
        free(kept);
    }
    bench->last = NULL;
    bench->last_row = NULL;
}

static const struct series *series_named(const struct result *row, const char *name)
{
    for (size_t i = 0; i < row->series_count; i++) {
        if (strcmp(row->series[i].name, name) == 0)
            return &row->series[i];
    }
    bench_fail("the row '%s' has no contender '%s'", row->work, name);
}

static struct result *row_begin(struct bench *bench, const struct bench_row *row)
{
    struct result *result = result_add(bench, RESULT_ROW, row->work, NULL);
    for (size_t i = 0; i < BENCH_MAX_METRICS && row->metrics[i].name; i++) {
        const struct bench_metric *metric = &row->metrics[i];
        result->metrics[result->metric_count++] = (struct bench_metric){
            keep(bench, metric->name), keep(bench, metric->unit), metric->higher_is_better};
    }
    result->series = allocate_zeroed(BENCH_MAX_CONTENDERS * sizeof *result->series);
    for (size_t i = 0; i < BENCH_MAX_CONTENDERS && row->contenders[i].name; i++) {
        struct series *series = &result->series[result->series_count++];
        series->name = keep(bench, row->contenders[i].name);
        series->skipped =
            bench_skips(bench, series->name) ? "--skip names it" : keep(bench, row->contenders[i].skipped);
    }
    result->limit = row->limit ? series_named(result, row->limit) : NULL;

    result->rounds = row->rounds ? row->rounds : DEFAULT_ROUNDS;
    if (bench->quick && result->rounds > QUICK_ROUNDS)
        result->rounds = QUICK_ROUNDS;
    if (bench->rounds)
        result->rounds = bench->rounds;
    if (result->rounds > BENCH_MAX_ROUNDS)
        result->rounds = BENCH_MAX_ROUNDS;
    return result;
}

static void take_sample(const struct bench_contender *contender, struct series *series, size_t round)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        double values[BENCH_MAX_METRICS] = {0};
        if (contender->sample(contender->context, values)) {
            for (size_t metric = 0; metric < BENCH_MAX_METRICS; metric++)
                series->samples[metric][round] = values[metric];
            return;
        }
        series->voided++;
    }
    series->skipped = "sample after sample was void";
}

/* The order is shuffled, so that no contender always inherits the caches that one other leaves. */
static void take_round(const struct bench_row *row, struct result *result, size_t round)
{
    size_t order[BENCH_MAX_CONTENDERS] = {0};
    uint64_t seed = round;
    for (size_t i = 0; i < result->series_count; i++) {
        uint64_t other = round ? bench_below(&seed, i + 1) : i;
        order[i] = order[other];
        order[other] = i;
    }
    for (size_t i = 0; i < result->series_count; i++) {
        struct series *series = &result->series[order[i]];
        if (series->skipped)
            continue;
        bench_progress("%s: round %zu of %zu, %s", row->work, round + 1, result->rounds, series->name);
        take_sample(&row->contenders[order[i]], series, round);
    }
}

static struct comparison compare(const struct result *row, const struct bench_ratio *ratio)
{
    struct comparison comparison = {series_named(row, ratio->subject),
                                    series_named(row, ratio->baseline),
                                    ratio->metric,
                                    ratio->target,
                                    {NAN, NAN, NAN}};
    if (comparison.subject->skipped || comparison.baseline->skipped)
        return comparison;
    const double *subject = comparison.subject->samples[ratio->metric];
    const double *baseline = comparison.baseline->samples[ratio->metric];
    if (row->metrics[ratio->metric].higher_is_better)
        comparison.ratio = statistics_ratio(subject, baseline, row->rounds);
    else
        comparison.ratio = statistics_ratio(baseline, subject, row->rounds);
    return comparison;
}

void bench_measure(struct bench *bench, const struct bench_row *row)
{
    bench->last_row = NULL;
    if (!bench_wants(bench, row->work))
        return;
    struct result *result = row_begin(bench, row);
    if (row->warm_up)
        take_round(row, result, 0);
    for (size_t round = 0; round < result->rounds; round++)
        take_round(row, result, round);

    for (size_t i = 0; i < result->series_count; i++) {
        struct series *series = &result->series[i];
        for (size_t metric = 0; metric < result->metric_count; metric++)
            series->medians[metric] =
                series->skipped ? NAN : statistics_median(series->samples[metric], result->rounds);
    }
    for (size_t i = 0; i < BENCH_MAX_RATIOS && row->ratios[i].subject; i++)
        result->comparisons[result->comparison_count++] = compare(result, &row->ratios[i]);

    bench->last_row = result;
    if (bench->samples_directory)
        export_samples(bench, result);
    result_announce(bench, result);
}

double bench_median(const struct bench *bench, const char *contender, size_t metric)
{
    return bench->last_row ? series_named(bench->last_row, contender)->medians[metric] : NAN;
}

void bench_figure(struct bench *bench, const char *work, double value, const char *unit,
                  enum bench_bound bound, double target)
{
    if (!bench_wants(bench, work))
        return;
    struct result *result = result_add(bench, RESULT_FIGURE, work, unit);
    result->value = value;
    result->bound = bound;
    result->target = target;
    result_announce(bench, result);
}

PRINTF_LIKE(4, 0)
static void add_remark(struct bench *bench, enum result_kind kind, const char *work, const char *format,
                       va_list arguments)
{
    char text[MAX_REMARK];
    (void)vsnprintf(text, sizeof text, format, arguments);
    result_announce(bench, result_add(bench, kind, work, text));
}

void bench_skip(struct bench *bench, const char *work, const char *format, ...)
{
    if (!bench_wants(bench, work))
        return;
    va_list arguments;
    va_start(arguments, format);
    add_remark(bench, RESULT_SKIP, work, format, arguments);
    va_end(arguments);
}

void bench_note(struct bench *bench, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_remark(bench, RESULT_NOTE, NULL, format, arguments);
    va_end(arguments);
}

enum verdict comparison_verdict(const struct bench *bench, const struct comparison *comparison)
{
    if (bench->quick || comparison->target == 0 || isnan(comparison->ratio.value))
        return VERDICT_NONE;
    return comparison->ratio.value >= comparison->target ? VERDICT_MET : VERDICT_MISSED;
}

enum verdict figure_verdict(const struct bench *bench, const struct result *figure)
{
    if (bench->quick || figure->bound == BENCH_NO_BOUND || isnan(figure->value))
        return VERDICT_NONE;
    bool met =
        figure->bound == BENCH_AT_MOST ? figure->value <= figure->target : figure->value >= figure->target;
    return met ? VERDICT_MET : VERDICT_MISSED;
}
