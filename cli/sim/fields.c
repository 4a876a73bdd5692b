#include "sim/fields.h"

#include <ctype.h>
#include <string.h>

#include "output.h"

#define NO_BREAK_SPACE "\xc2\xa0"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

struct slice slice_trim(struct slice text)
{
    const char *start = text.start;
    const char *end = start + text.length;

    while (start < end) {
        size_t width = end - start >= 2 && memcmp(start, NO_BREAK_SPACE, 2) == 0 ? 2 : is_blank(*start);

        if (width == 0)
            break;
        start += width;
    }
    while (start < end) {
        size_t width = end - start >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0 ? 2 : is_blank(end[-1]);

        if (width == 0)
            break;
        end -= width;
    }
    return (struct slice){start, (size_t)(end - start)};
}

bool slice_is(struct slice text, const char *words)
{
    char word[24];
    size_t length = 0;

    for (size_t at = 0; at < text.length; at++) {
        if (!isalnum((unsigned char)text.start[at]))
            continue;
        if (length == sizeof word)
            return false;
        word[length++] = (char)tolower((unsigned char)text.start[at]);
    }
    while (*words != '\0') {
        size_t span = strcspn(words, "|");

        if (span == length && memcmp(words, word, length) == 0)
            return true;
        words += span + (words[span] == '|');
    }
    return false;
}

bool starts_with(struct slice text, const char *prefix)
{
    return text.length >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

bool is_void(struct slice text)
{
    for (size_t at = 0; at < text.length; at++)
        if (strchr(",;|\t\r\n \"\x1a", text.start[at]) == NULL) /* the last is DOS's end of file */
            return false;
    return true;
}

bool is_filler(struct slice text)
{
    return starts_with(text, "---") || starts_with(text, "===") || starts_with(text, "```") || is_void(text);
}

bool is_comment(struct slice text)
{
    static const char *const errors[] = {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NAME?", "#NULL!"};

    if (!starts_with(text, "#"))
        return starts_with(text, "//");
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (starts_with(text, errors[i]))
            return false;
    return true;
}

static bool begins_comment(const char *start, const char *at)
{
    return *at == '#' && at > start && is_blank(at[-1]);
}

char find_separator(struct slice line)
{
    /* A comma comes after the first two, since where they separate, it may be a decimal point. */
    static const char candidates[] = ";\t,|";
    size_t best = sizeof candidates - 1;
    bool quoted = false;
    char previous = '\0';

    line = slice_trim(line);
    for (const char *at = line.start; at < line.start + line.length; previous = *at++) {
        const char *found = memchr(candidates, *at, best);

        quoted ^= *at == '"';
        if (!quoted && begins_comment(line.start, at))
            break;
        if (!quoted && found != NULL && !(*at == '\t' && previous == ',')) /* that tab only aligns */
            best = (size_t)(found - candidates);
    }
    return (char)(candidates[best] != '\0' ? candidates[best] : ' ');
}

static struct slice unquote(struct slice field)
{
    if (field.length > 0 && (signed char)field.start[0] > '"' &&
        (signed char)field.start[field.length - 1] > '"')
        return field;
    field = slice_trim(field);
    if (field.length >= 2 && field.start[0] == '"' && field.start[field.length - 1] == '"')
        return slice_trim((struct slice){field.start + 1, field.length - 2});
    return field;
}

void split_fields(struct slice line, char separator, struct fields *fields)
{
    const char *at = line.start;
    const char *end = at + line.length;
    bool quoted = false;
    size_t count = 0;

    fields->count = 0;
    while (count < MAX_FIELDS) {
        while (separator == ' ' && at < end && is_blank(*at))
            at++;

        const char *start = at;

        for (; at < end; at++) {
            while (at < end - 1 && *at > '#' && *at != separator) /* most bytes mean nothing here */
                at++;
            /* A quote in the middle of a field, as in 3.5", is only a character. */
            if (*at == '"' && (quoted || at == start || at[-1] == '"' || is_blank(at[-1])))
                quoted = !quoted;
            if (quoted)
                continue;
            if (begins_comment(line.start, at))
                end = at;
            if (at == end || *at == separator || (separator == ' ' && *at == '\t'))
                break;
        }
        fields->field[count] = unquote((struct slice){start, (size_t)(at - start)});
        if (fields->field[count++].length > 0)
            fields->count = count;
        if (at == end)
            break;
        at++;
    }
    fields->open_quote = quoted;
}

static const char *parse_digits(const char **cursor, const char *end, unsigned base, uint64_t *value)
{
    const char *at = *cursor;

    for (; at < end && (base == 16 ? isxdigit((unsigned char)*at) != 0 : is_digit(*at)); at++) {
        unsigned digit = (unsigned)(is_digit(*at) ? *at - '0' : tolower((unsigned char)*at) - 'a' + 10);

        if (__builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit, value))
            return "does not fit in 64 bits";
    }
    if (at == *cursor)
        return "is not a number";
    *cursor = at;
    return NULL;
}

/* Whether `at` is a separator and exactly three digits. */
static bool is_group(const char *at, const char *end, char separator)
{
    return end - at >= 4 && at[0] == separator && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3]) &&
           (end - at == 4 || !is_digit(at[4]));
}

/* Judges what follows a number's digits. Only a fraction of zeros may. */
static const char *check_tail(const char *at, const char *end)
{
    bool whole = true;

    if (is_group(at, end, '.'))
        return "has a point that may or may not group thousands: save plain digits";
    if (*at == '.' || *at == ',')
        for (at++; at < end && is_digit(*at); at++)
            whole &= *at == '0';
    if (end - at >= 2 && (*at == 'e' || *at == 'E') && (at[1] == '+' || is_digit(at[1])))
        return "has an exponent, so it may have been rounded: save plain digits";
    if (at < end)
        return "is not a number";
    return whole ? NULL : "is not a whole number";
}

const char *parse_count(struct slice text, uint64_t *out)
{
    const char *at = text.start;
    const char *end = at + text.length;

    *out = 0;
    if (text.length == 0)
        return "is empty";
    if (text.length > 1 && at[0] == '-' && is_digit(at[1]))
        return "is negative";
    at += *at == '+';

    bool hex = end - at > 2 && at[0] == '0' && (at[1] == 'x' || at[1] == 'X');

    at += hex ? 2 : 0;

    const char *problem = parse_digits(&at, end, hex ? 16 : 10, out);
    bool grouped = !hex && *out > 0 && *out < 1000;

    while (problem == NULL && grouped && is_group(at, end, ',')) {
        at++;
        problem = parse_digits(&at, end, 10, out);
    }
    return problem != NULL || at == end ? problem : check_tail(at, end);
}

bool looks_numeric(struct slice text)
{
    size_t first = text.length > 1 && (text.start[0] == '-' || text.start[0] == '+');

    if (text.length == 0 || !isdigit((unsigned char)text.start[first]))
        return false;
    for (size_t at = first; at < text.length; at++)
        if (strchr(" /:-", text.start[at]) != NULL)
            return false;
    return true;
}

bool is_digits(struct slice text)
{
    for (size_t at = 0; at < text.length; at++)
        if (!is_digit(text.start[at]))
            return false;
    return text.length > 0;
}
