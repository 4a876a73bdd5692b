#include "base/quantity.h"

#include "os/thread.h"

struct unit {
    const char *name;
    uint64_t scale;
};

#define BINARY(letter, shift)                                               \
    {letter, UINT64_C(1) << (shift)}, {letter "b", UINT64_C(1) << (shift)}, \
        {letter "i", UINT64_C(1) << (shift)},                               \
    {                                                                       \
        letter "ib", UINT64_C(1) << (shift)                                 \
    }

static const struct unit size_units[] = {
    {"", 1},         {"b", 1},        {"bytes", 1},    BINARY("k", 10), BINARY("m", 20),
    BINARY("g", 30), BINARY("t", 40), BINARY("p", 50), BINARY("e", 60), {NULL, 0},
};

static const struct unit duration_units[] = {
    {"", SECOND},       {"s", SECOND},        {"sec", SECOND},      {"ms", MILLISECOND}, {"us", MICROSECOND},
    {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {NULL, 0},
};

static const struct unit share_units[] = {{"%", WHOLE_SHARE / 100}, {NULL, 0}};

bool is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static const char *skip_spaces(const char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

bool is_word(const char *text, const char *lower_case_word)
{
    text = skip_spaces(text);
    for (; *lower_case_word; text++, lower_case_word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *lower_case_word)
            return false;
    return *skip_spaces(text) == '\0';
}

/* Integer arithmetic keeps large sizes exact, and the locale's decimal comma out of it. */
static bool parse(const char *text, const struct unit *units, uint64_t *out)
{
    const char *start = skip_spaces(text);
    uint64_t value = 0;
    uint64_t part = 0;

    for (text = start; is_digit(*text); text++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *text - '0', &value))
            return false;
    bool has_whole = text > start;
    const char *fraction = *text == '.' ? ++text : text;
    while (is_digit(*text))
        text++;
    if (!has_whole && text == fraction)
        return false;

    while (units->name && !is_word(text, units->name))
        units++;
    if (!units->name)
        return false;
    while (text > fraction)
        part = (part + (uint64_t)(*--text - '0') * units->scale) / 10;
    if (__builtin_mul_overflow(value, units->scale, &value) || __builtin_add_overflow(value, part, &value) ||
        value > INT64_MAX)
        return false;
    *out = value;
    return true;
}

bool quantity_size(const char *text, uint64_t *bytes)
{
    return parse(text, size_units, bytes);
}

bool quantity_duration(const char *text, uint64_t *nanoseconds)
{
    return parse(text, duration_units, nanoseconds);
}

bool quantity_share(const char *text, uint64_t *millionths)
{
    return parse(text, share_units, millionths) && *millionths <= WHOLE_SHARE;
}
