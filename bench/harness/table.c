/* Prints results for people. */
#include <math.h>
#include <string.h>

#include "bench/harness/results.h"

enum { BAR_WIDTH = 24, VALUE_WIDTH = 14, LEAST_NAME_WIDTH = 16 };

static const char *const verdict_words[] = {
    [VERDICT_NONE] = "", [VERDICT_MET] = "  met", [VERDICT_MISSED] = "  MISSED"};

static int widen(int width, const char *text)
{
    int length = (int)strlen(text);
    return length > width ? length : width;
}

static void print_value(double value, const char *unit)
{
    char text[2 * sizeof(struct short_text)] = "-";
    if (!isnan(value))
        (void)snprintf(text, sizeof text, "%s %s", number_text(value).text, unit);
    printf(" %*s", VALUE_WIDTH, text);
}

/* A longer bar is always better: for a time it shows the speed. */
static double share_of_best(const struct result *row, const struct series *series)
{
    bool higher = row->metrics[0].higher_is_better;
    double own = series->medians[0];
    double best = own;
    for (size_t i = 0; i < row->series_count; i++)
        best = higher ? fmax(best, row->series[i].medians[0]) : fmin(best, row->series[i].medians[0]);
    if (own == best)
        return higher && own == 0 ? 0 : 1;
    return higher ? own / best : best / own;
}

static void print_series(const struct result *row, const struct series *series, int name_width)
{
    printf("  %-*s  ", name_width, series->name);
    if (series->skipped) {
        printf("skipped: ");
        print_text(stdout, series->skipped);
    } else {
        print_bar(stdout, share_of_best(row, series), BAR_WIDTH);
        for (size_t metric = 0; metric < row->metric_count; metric++)
            print_value(series->medians[metric], row->metrics[metric].unit);
        if (series->voided)
            printf("  (%zu void)", series->voided);
    }
    printf("\n");
}

static void print_comparison(const struct bench *bench, const struct result *row,
                             const struct comparison *comparison)
{
    if (isnan(comparison->ratio.value))
        return;
    printf("  > %s against %s", comparison->subject->name, comparison->baseline->name);
    if (row->metric_count > 1)
        printf(", %s", row->metrics[comparison->metric].name);
    printf(": %sx [%s, %s]", number_text(comparison->ratio.value).text,
           number_text(comparison->ratio.low).text, number_text(comparison->ratio.high).text);
    if (comparison->target != 0)
        printf("  target %.3gx%s", comparison->target, verdict_words[comparison_verdict(bench, comparison)]);
    printf("\n");
}

static void print_row(const struct bench *bench, const struct result *row)
{
    int name_width = LEAST_NAME_WIDTH;
    for (size_t i = 0; i < row->series_count; i++)
        name_width = widen(name_width, row->series[i].name);
    printf("%s\n", row->work);
    if (row->metric_count > 1) {
        printf("  %*s  %*s", name_width, "", BAR_WIDTH, "");
        for (size_t metric = 0; metric < row->metric_count; metric++)
            printf(" %*s", VALUE_WIDTH, row->metrics[metric].name);
        printf("\n");
    }
    for (size_t i = 0; i < row->series_count; i++)
        print_series(row, &row->series[i], name_width);
    for (size_t i = 0; i < row->comparison_count; i++)
        print_comparison(bench, row, &row->comparisons[i]);
}

static void print_bound(const struct bench *bench, const struct result *figure)
{
    if (figure->bound != BENCH_NO_BOUND)
        printf("  target at %s %g%s", figure->bound == BENCH_AT_MOST ? "most" : "least", figure->target,
               verdict_words[figure_verdict(bench, figure)]);
    printf("\n");
}

void table_print_result(const struct bench *bench, const struct result *result)
{
    switch (result->kind) {
    case RESULT_ROW:
        print_row(bench, result);
        break;
    case RESULT_FIGURE:
        printf("%s: %s %s", result->work, number_text(result->value).text, result->text);
        print_bound(bench, result);
        break;
    case RESULT_SKIP:
    case RESULT_NOTE:
        if (result->work)
            printf("%s: skipped: ", result->work);
        print_text(stdout, result->text);
        printf("\n");
        break;
    }
    printf("\n");
    (void)fflush(stdout);
}

/* ---- The closing table: one line for each target ---- */

struct tally {
    size_t verdicts[VERDICT_MISSED + 1];
    const char *experiment; /* the last whose name was printed */
    int width;
};

static void begin_line(struct tally *tally, const struct result *result, enum verdict verdict)
{
    if (!tally->experiment)
        printf("%-*s %*s %*s %*s %8s\n", tally->width + 2, "Targets", VALUE_WIDTH, "Quire", VALUE_WIDTH,
               "kernel or peer", VALUE_WIDTH, "limit", "ratio");
    if (tally->experiment != result->experiment)
        printf("%s\n", result->experiment);
    tally->experiment = result->experiment;
    tally->verdicts[verdict]++;
    printf("  %-*s", tally->width, result->work);
}

static void summarize_comparison(const struct bench *bench, struct tally *tally, const struct result *row,
                                 const struct comparison *comparison)
{
    size_t metric = comparison->metric;
    const char *unit = row->metrics[metric].unit;
    enum verdict verdict = comparison_verdict(bench, comparison);
    begin_line(tally, row, verdict);
    print_value(comparison->subject->medians[metric], unit);
    print_value(comparison->baseline->medians[metric], unit);
    print_value(row->limit ? row->limit->medians[metric] : NAN, unit);
    if (isnan(comparison->ratio.value))
        printf(" %8s", "skipped");
    else
        printf(" %7sx", number_text(comparison->ratio.value).text);
    printf("  target %.3gx%s  (%s / %s)\n", comparison->target, verdict_words[verdict],
           comparison->subject->name, comparison->baseline->name);
}

static bool has_target(const struct result *result)
{
    for (size_t i = 0; i < result->comparison_count; i++) {
        if (result->comparisons[i].target != 0)
            return true;
    }
    return result->bound != BENCH_NO_BOUND;
}

void table_print_summary(const struct bench *bench)
{
    struct tally tally = {0};
    for (const struct result *result = bench->first; result; result = result->next) {
        if (has_target(result))
            tally.width = widen(tally.width, result->work);
    }
    for (const struct result *result = bench->first; result; result = result->next) {
        for (size_t i = 0; i < result->comparison_count; i++) {
            if (result->comparisons[i].target != 0)
                summarize_comparison(bench, &tally, result, &result->comparisons[i]);
        }
        if (result->bound != BENCH_NO_BOUND) {
            begin_line(&tally, result, figure_verdict(bench, result));
            print_value(result->value, result->text);
            printf(" %*s %*s %8s", VALUE_WIDTH, "-", VALUE_WIDTH, "-", "-");
            print_bound(bench, result);
        }
    }
    if (bench->quick)
        printf("\nA quick run shows that the experiments work. Its sizes are too small to judge a target.\n");
    else if (tally.experiment)
        printf("\nTargets: %zu met, %zu missed, %zu not measured.\n", tally.verdicts[VERDICT_MET],
               tally.verdicts[VERDICT_MISSED], tally.verdicts[VERDICT_NONE]);
}
