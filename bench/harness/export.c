/* Writes results for programs: JSON, and sample files for ministat. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <quire.h>

#include "bench/harness/results.h"

/* `prefix` is the JSON that comes before the value. */
static void put_string(const char *prefix, const char *text)
{
    printf("%s", prefix);
    print_json_string(stdout, text);
}

static void put_number(const char *prefix, double value)
{
    printf("%s", prefix);
    print_json_number(stdout, value);
}

static void put_verdict(enum verdict verdict)
{
    static const char *const values[] = {
        [VERDICT_NONE] = "null", [VERDICT_MET] = "true", [VERDICT_MISSED] = "false"};
    printf(",\"met\":%s", values[verdict]);
}

static void put_numbers(const double *values, size_t count)
{
    printf("[");
    for (size_t i = 0; i < count; i++)
        put_number(i ? "," : "", values[i]);
    printf("]");
}

static void put_series(const struct result *row, const struct series *series)
{
    put_string("{\"name\":", series->name);
    put_string(",\"skipped\":", series->skipped);
    printf(",\"voided\":%zu,\"medians\":", series->voided);
    put_numbers(series->medians, row->metric_count);
    printf(",\"samples\":[");
    for (size_t metric = 0; metric < row->metric_count; metric++) {
        printf("%s", metric ? "," : "");
        put_numbers(series->samples[metric], series->skipped ? 0 : row->rounds);
    }
    printf("]}");
}

static void put_comparison(const struct bench *bench, const struct comparison *comparison)
{
    put_string("{\"subject\":", comparison->subject->name);
    put_string(",\"baseline\":", comparison->baseline->name);
    printf(",\"metric\":%zu", comparison->metric);
    put_number(",\"ratio\":", comparison->ratio.value);
    put_number(",\"low\":", comparison->ratio.low);
    put_number(",\"high\":", comparison->ratio.high);
    if (comparison->target != 0)
        put_number(",\"target\":", comparison->target);
    put_verdict(comparison_verdict(bench, comparison));
    printf("}");
}

static void put_row(const struct bench *bench, const struct result *row)
{
    put_string(",\"limit\":", row->limit ? row->limit->name : NULL);
    printf(",\"metrics\":[");
    for (size_t i = 0; i < row->metric_count; i++) {
        put_string(i ? ",{\"name\":" : "{\"name\":", row->metrics[i].name);
        put_string(",\"unit\":", row->metrics[i].unit);
        printf(",\"higher_is_better\":%s}", row->metrics[i].higher_is_better ? "true" : "false");
    }
    printf("],\"contenders\":[");
    for (size_t i = 0; i < row->series_count; i++) {
        printf("%s\n  ", i ? "," : "");
        put_series(row, &row->series[i]);
    }
    printf("],\"ratios\":[");
    for (size_t i = 0; i < row->comparison_count; i++) {
        printf("%s\n  ", i ? "," : "");
        put_comparison(bench, &row->comparisons[i]);
    }
    printf("]");
}

static void put_result(const struct bench *bench, const struct result *result)
{
    static const char *const kinds[] = {
        [RESULT_ROW] = "row", [RESULT_FIGURE] = "figure", [RESULT_SKIP] = "skip", [RESULT_NOTE] = "note"};
    put_string("\n {\"kind\":", kinds[result->kind]);
    put_string(",\"experiment\":", result->experiment);
    put_string(",\"work\":", result->work);
    if (result->kind == RESULT_ROW) {
        put_row(bench, result);
    } else if (result->kind == RESULT_FIGURE) {
        put_number(",\"value\":", result->value);
        put_string(",\"unit\":", result->text);
        if (result->bound != BENCH_NO_BOUND)
            put_number(result->bound == BENCH_AT_MOST ? ",\"at_most\":" : ",\"at_least\":", result->target);
        put_verdict(figure_verdict(bench, result));
    } else {
        put_string(",\"text\":", result->text);
    }
    printf("}");
}

static void put_machine(void)
{
    char line[256];
    char model[128] = "";
    FILE *cpus = fopen("/proc/cpuinfo", "re");
    while (cpus && !model[0] && fgets(line, sizeof line, cpus))
        (void)sscanf(line, "model name : %127[^\n]", model);
    if (cpus)
        (void)fclose(cpus);

    struct utsname system;
    bench_system(uname(&system), "uname");
    put_string(",\"machine\":{\"cpu\":", model[0] ? model : system.machine);
    put_string(",\"kernel\":", system.release);
    printf(",\"cores\":%u,\"memory\":%lld}", bench_cores(),
           (long long)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

void export_json(const struct bench *bench)
{
    put_string("{\"version\":", quire_version());
    printf(",\"quick\":%s", bench->quick ? "true" : "false");
    put_string(",\"file\":", bench->file);
    put_string(",\"against\":", bench->against);
    put_machine();
    printf(",\"results\":[");
    for (const struct result *result = bench->first; result; result = result->next) {
        put_result(bench, result);
        printf("%s", result->next ? "," : "");
    }
    printf("]}\n");
}

/* Appends `words` to a file's name in lower case, with a hyphen for each run of other characters. */
static size_t append_slug(char *name, size_t length, const char *words)
{
    if (length > 0 && length < NAME_MAX)
        name[length++] = '.';
    bool gap = false;
    for (const unsigned char *at = (const unsigned char *)words; *at && length + 1 < NAME_MAX; at++) {
        if (isalnum(*at)) {
            if (gap)
                name[length++] = '-';
            name[length++] = (char)tolower(*at);
        }
        gap = !isalnum(*at);
    }
    name[length] = '\0';
    return length;
}

static void write_sample_file(const struct bench *bench, const struct result *row,
                              const struct series *series, size_t metric)
{
    const char *parts[] = {row->experiment, row->work, series->name, row->metrics[metric].name};
    char name[NAME_MAX + 1];
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        length = append_slug(name, length, parts[i]);

    char path[PATH_MAX + sizeof name];
    (void)snprintf(path, sizeof path, "%s/%s", bench->samples_directory, name);
    FILE *file = fopen(path, "we");
    if (!file)
        bench_fail("cannot create %s: %s", path, strerror(errno));
    (void)fprintf(file, "# %s: %s, in %s\n", row->work, series->name, row->metrics[metric].unit);
    for (size_t round = 0; round < row->rounds; round++)
        (void)fprintf(file, "%.9g\n", series->samples[metric][round]);
    if (fclose(file) != 0)
        bench_fail("cannot write %s: %s", path, strerror(errno));
}

void export_samples(const struct bench *bench, const struct result *row)
{
    for (size_t i = 0; i < row->series_count; i++) {
        for (size_t metric = 0; metric < row->metric_count && !row->series[i].skipped; metric++)
            write_sample_file(bench, row, &row->series[i], metric);
    }
}
