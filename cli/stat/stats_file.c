#include "stat/stats_file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_:" DIGITS

/* For "%.*s". */
#define NAME_OF(series) (int)(series)->name_length, (series)->name

static const char *const metric_names[STATS_COUNTERS] = {
    [STATS_BUDGET] = "quire_budget",
    [STATS_PAGE_SIZE] = "quire_page_size",
    [STATS_RESIDENT_PAGES] = "quire_resident_pages",
    [STATS_FREE_PAGES] = "quire_free_pages",
    [STATS_DIRTY_PAGES] = "quire_dirty_pages",
    [STATS_PINNED_PAGES] = "quire_pinned_pages",
    [STATS_SWAPPED_PAGES] = "quire_swapped_pages",
    [STATS_HITS] = "quire_hits_total",
    [STATS_MISSES] = "quire_misses_total",
    [STATS_EVICTIONS] = "quire_evictions_total",
    [STATS_READ_BYTES] = "quire_backing_read_bytes_total",
    [STATS_WRITE_BYTES] = "quire_backing_write_bytes_total",
    [STATS_MAP_FAULTS] = "quire_map_faults_total",
    [STATS_IO_ERRORS] = "quire_io_errors_total",
};

static const char *const group_metric_names[STATS_GROUP_COUNTERS] = {
    [STATS_GROUP_RESIDENT_PAGES] = "quire_group_resident_pages",
    [STATS_GROUP_DIRTY_PAGES] = "quire_group_dirty_pages",
    [STATS_GROUP_FLOOR_PAGES] = "quire_group_floor_pages",
    [STATS_GROUP_CEILING_PAGES] = "quire_group_ceiling_pages",
    [STATS_GROUP_HITS] = "quire_group_hits_total",
    [STATS_GROUP_MISSES] = "quire_group_misses_total",
    [STATS_GROUP_EVICTIONS] = "quire_group_evictions_total",
};

/* One line's parts. */
struct series {
    const char *name;
    size_t name_length;
    const char *rest;  /* all that follows the name */
    const char *value; /* after find_value() */
    size_t value_length;
};

struct parser {
    const char *at;
    const char *end;
    unsigned line_number;
    unsigned found_on[STATS_COUNTERS]; /* each counter's line, or 0 */
    unsigned group_found_on[STATS_MAX_GROUPS][STATS_GROUP_COUNTERS];
    unsigned budget_now_found_on, accesses_found_on;
    struct stats *stats;
    struct stats_error *error;
};

__attribute__((format(printf, 2, 3))) static bool refuse(const struct parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(parser->error->text, sizeof parser->error->text, format, arguments);
    va_end(arguments);
    return false;
}

/* Copies one line, without its end, to `line`. */
static bool read_line(struct parser *parser, char line[STATS_MAX_LINE + 1])
{
    size_t length = 0;
    parser->line_number++;
    for (; parser->at < parser->end && *parser->at != '\n' && *parser->at != '\r'; parser->at++) {
        if (*parser->at == '\0')
            return refuse(parser, "line %u has a NUL byte: a stats file is UTF-8 text", parser->line_number);
        if (length == STATS_MAX_LINE)
            return refuse(parser, "line %u is longer than %d bytes", parser->line_number, STATS_MAX_LINE);
        line[length++] = *parser->at;
    }
    line[length] = '\0';
    parser->at += parser->at < parser->end && *parser->at == '\r';
    parser->at += parser->at < parser->end && *parser->at == '\n';
    return true;
}

/* Passes over {name="value",...}. Returns NULL if it does not end. */
static const char *skip_labels(const char *at)
{
    bool quoted = false;
    for (; *at && (quoted || *at != '}'); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && at[1])
            at++;
    }
    return *at ? at + 1 : NULL;
}

/* Copies a quoted value without its escapes, as far as it fits. Gives its whole length, and moves past it. */
static size_t read_quoted(const char **at, char value[STATS_MAX_LABEL + 1])
{
    const char *next = *at + 1;
    size_t length = 0;
    for (; *next && *next != '"'; next++, length++) {
        bool is_escaped = *next == '\\' && next[1];
        next += is_escaped;
        if (length < STATS_MAX_LABEL)
            value[length] = (char)(is_escaped && *next == 'n' ? '\n' : *next);
    }
    value[length < STATS_MAX_LABEL ? length : STATS_MAX_LABEL] = '\0';
    *at = next + (*next == '"');
    return length;
}

static bool take_label(const struct parser *parser, const struct series *series, const char *label,
                       char value[STATS_MAX_LABEL + 1])
{
    const char *at = series->rest + strspn(series->rest, BLANKS);
    for (char before = '{'; *at == before; before = ',', at += strspn(at, BLANKS)) {
        const char *name = at + 1 + strspn(at + 1, BLANKS);
        size_t length = strspn(name, NAME_CHARACTERS);
        at = name + length + strspn(name + length, BLANKS "=");
        if (*at != '"')
            break;
        bool fits = read_quoted(&at, value) <= STATS_MAX_LABEL;
        if (length == strlen(label) && strncmp(name, label, length) == 0)
            return fits || refuse(parser, "line %u: the label %s is longer than %d bytes",
                                  parser->line_number, label, STATS_MAX_LABEL);
    }
    return refuse(parser, "line %u: %.*s needs the label %s=\"...\"", parser->line_number, NAME_OF(series),
                  label);
}

/* A count. Tools that pass metrics on rewrite it as a float, such as 4096.0 or 1.6777216e+07. */
static bool parse_count(const char *text, size_t length, uint64_t *count)
{
    char *end;
    errno = 0;
    if (length > 0 && strspn(text, DIGITS) == length) {
        *count = strtoull(text, &end, 10);
        return errno == 0;
    }
    if (length == 0 || strspn(text, DIGITS ".eE+") != length)
        return false;
    double value = strtod(text, &end);
    if (end != text + length || !(value >= 0 && value < 0x1p64))
        return false;
    *count = (uint64_t)value;
    return (double)*count == value;
}

/* Nothing, or the format's timestamp. A short number is more likely the rest of a count like "16 384". */
static bool is_line_end(const char *at)
{
    enum { LEAST_TIMESTAMP_DIGITS = 10 };
    at += strspn(at, BLANKS);
    size_t digits = strspn(at, DIGITS);
    if (digits >= LEAST_TIMESTAMP_DIGITS)
        at += digits + strspn(at + digits, BLANKS);
    return *at == '\0' || *at == '#';
}

static bool find_value(const struct parser *parser, struct series *series)
{
    const char *at = series->rest + strspn(series->rest, BLANKS);
    const char *end = *at == '{' ? skip_labels(at) : at;
    series->value = end ? end + strspn(end, BLANKS) : at;
    series->value_length = strcspn(series->value, BLANKS);
    return end ||
           refuse(parser, "line %u: the labels of %.*s do not end", parser->line_number, NAME_OF(series));
}

static bool take_count(const struct parser *parser, struct series *series, unsigned *found_on,
                       uint64_t *count)
{
    if (*found_on)
        return refuse(parser, "%.*s is on both line %u and line %u: the file must describe one cache",
                      NAME_OF(series), *found_on, parser->line_number);
    *found_on = parser->line_number;
    if (!find_value(parser, series))
        return false;
    if (!parse_count(series->value, series->value_length, count) ||
        !is_line_end(series->value + series->value_length))
        return refuse(parser, "line %u: %.*s must be a whole number, not '%.40s'", parser->line_number,
                      NAME_OF(series), series->value);
    return true;
}

static bool take_group_count(struct parser *parser, struct series *series, enum stats_group_counter counter)
{
    struct stats *stats = parser->stats;
    char name[STATS_MAX_LABEL + 1] = "";
    if (!take_label(parser, series, "group", name))
        return false;

    size_t group = 0;
    while (group < stats->group_count && strcmp(stats->groups[group].name, name) != 0)
        group++;
    if (group == STATS_MAX_GROUPS)
        return refuse(parser, "line %u: there are more than %d groups", parser->line_number,
                      STATS_MAX_GROUPS);
    stats->group_count += group == stats->group_count;
    memcpy(stats->groups[group].name, name, strlen(name));
    return take_count(parser, series, &parser->group_found_on[group][counter],
                      &stats->groups[group].values[counter]);
}

static bool take_ratio(const struct parser *parser, struct series *series, double *ratio)
{
    char *end;
    if (!find_value(parser, series))
        return false;
    *ratio = strtod(series->value, &end);
    if (end == series->value || end != series->value + series->value_length ||
        strspn(series->value, DIGITS ".eE+-") != series->value_length || !(*ratio >= 0 && *ratio <= 1) ||
        !is_line_end(end))
        return refuse(parser, "line %u: %.*s must be a number from 0 to 1, like 0.25, not '%.40s'",
                      parser->line_number, NAME_OF(series), series->value);
    return true;
}

static bool take_point(const struct parser *parser, struct series *series)
{
    struct stats_forecast *forecast = &parser->stats->forecast;
    struct stats_point point = {0};
    char budget[STATS_MAX_LABEL + 1] = "";
    if (!take_label(parser, series, "budget", budget) || !take_ratio(parser, series, &point.miss_ratio))
        return false;
    if (!parse_count(budget, strlen(budget), &point.budget))
        return refuse(parser, "line %u: the budget must be a whole number, not '%.40s'", parser->line_number,
                      budget);

    size_t at = 0;
    while (at < forecast->count && forecast->points[at].budget < point.budget)
        at++;
    if (at < forecast->count && forecast->points[at].budget == point.budget)
        return refuse(parser, "line %u: the forecast has that budget twice", parser->line_number);
    if (forecast->count == STATS_MAX_POINTS)
        return refuse(parser, "line %u: the forecast has more than %d budgets", parser->line_number,
                      STATS_MAX_POINTS);
    memmove(&forecast->points[at + 1], &forecast->points[at], (forecast->count++ - at) * sizeof point);
    forecast->points[at] = point;
    return true;
}

static bool is_named(const struct series *series, const char *name)
{
    return strncmp(series->name, name, series->name_length) == 0 && name[series->name_length] == '\0';
}

static bool parse_line(struct parser *parser, const char *line)
{
    struct stats *stats = parser->stats;
    struct series series = {.name = line + strspn(line, BLANKS)};
    series.name_length = strspn(series.name, NAME_CHARACTERS);
    series.rest = series.name + series.name_length;
    for (enum stats_counter counter = 0; counter < STATS_COUNTERS; counter++) {
        if (is_named(&series, metric_names[counter]))
            return take_count(parser, &series, &parser->found_on[counter], &stats->values[counter]);
    }
    for (enum stats_group_counter counter = 0; counter < STATS_GROUP_COUNTERS; counter++) {
        if (is_named(&series, group_metric_names[counter]))
            return take_group_count(parser, &series, counter);
    }
    if (is_named(&series, "quire_budget_now"))
        return take_count(parser, &series, &parser->budget_now_found_on, &stats->budget_now);
    if (is_named(&series, "quire_forecast_accesses"))
        return take_count(parser, &series, &parser->accesses_found_on, &stats->forecast.accesses);
    return !is_named(&series, "quire_forecast_miss_ratio") || take_point(parser, &series);
}

static bool finish(const struct parser *parser)
{
    struct stats *stats = parser->stats;
    for (enum stats_counter counter = 0; counter < STATS_COUNTERS; counter++) {
        if (!parser->found_on[counter])
            return refuse(parser, "it has no %s: this is not a whole Quire stats file",
                          metric_names[counter]);
    }
    for (size_t group = 0; group < stats->group_count; group++) {
        for (enum stats_group_counter counter = 0; counter < STATS_GROUP_COUNTERS; counter++) {
            if (!parser->group_found_on[group][counter])
                return refuse(parser, "it has no %s for the group '%.40s'", group_metric_names[counter],
                              stats->groups[group].name);
        }
    }
    if (!parser->budget_now_found_on)
        stats->budget_now = stats->values[STATS_BUDGET];
    stats->forecast.is_on = parser->accesses_found_on || stats->forecast.count;
    return true;
}

bool stats_parse(const void *data, size_t length, struct stats *stats, struct stats_error *error)
{
    struct parser parser = {.at = data, .stats = stats, .error = error};
    memset(stats, 0, sizeof *stats);
    error->text[0] = '\0';
    if (length == 0)
        return refuse(&parser, "the file is empty");
    if (length > STATS_MAX_BYTES)
        return refuse(&parser, "a stats file has at most %d bytes", STATS_MAX_BYTES);
    parser.end = parser.at + length;

    char line[STATS_MAX_LINE + 1];
    while (parser.at < parser.end) {
        if (!read_line(&parser, line) || !parse_line(&parser, line))
            return false;
    }
    return finish(&parser);
}
