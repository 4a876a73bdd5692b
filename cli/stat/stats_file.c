#include "stat/stats_file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_:" DIGITS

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

struct parser {
    const char *at;
    const char *end;
    unsigned line_number;
    unsigned found_on[STATS_COUNTERS]; /* each counter's line, or 0 */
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

static bool parse_sample(struct parser *parser, enum stats_counter counter, const char *rest)
{
    const char *name = metric_names[counter];
    if (parser->found_on[counter])
        return refuse(parser, "%s is on both line %u and line %u: the file must describe one cache", name,
                      parser->found_on[counter], parser->line_number);
    parser->found_on[counter] = parser->line_number;

    rest += strspn(rest, BLANKS);
    if (*rest == '{' && !(rest = skip_labels(rest)))
        return refuse(parser, "line %u: the labels of %s do not end", parser->line_number, name);
    rest += strspn(rest, BLANKS);
    size_t length = strcspn(rest, BLANKS);
    if (!parse_count(rest, length, &parser->stats->values[counter]) || !is_line_end(rest + length))
        return refuse(parser, "line %u: %s must be a whole number, not '%.40s'", parser->line_number, name,
                      rest);
    return true;
}

static bool parse_line(struct parser *parser, const char *line)
{
    line += strspn(line, BLANKS);
    size_t length = strspn(line, NAME_CHARACTERS);
    for (enum stats_counter counter = 0; counter < STATS_COUNTERS; counter++) {
        if (strncmp(line, metric_names[counter], length) == 0 && metric_names[counter][length] == '\0')
            return parse_sample(parser, counter, line + length);
    }
    return true;
}

bool stats_parse(const void *data, size_t length, struct stats *stats, struct stats_error *error)
{
    struct parser parser = {.at = data, .stats = stats, .error = error};
    *stats = (struct stats){{0}};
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
    for (enum stats_counter counter = 0; counter < STATS_COUNTERS; counter++) {
        if (!parser.found_on[counter])
            return refuse(&parser, "it has no %s: this is not a whole Quire stats file",
                          metric_names[counter]);
    }
    return true;
}
