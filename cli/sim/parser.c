#include "sim/parser.h"

#include <stdarg.h>

#include "sim/index.h"

bool refuse(struct parser *parser, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(parser->result->error, sizeof parser->result->error, format, arguments);
    va_end(arguments);
    parser->result->line = parser->lines.number;
    return false;
}

void add_note(struct parser *parser, const char *format, ...)
{
    struct trace_result *result = parser->result;
    va_list arguments;

    if (result->note_count == TRACE_MAX_NOTES)
        return;
    va_start(arguments, format);
    vsnprintf(result->notes[result->note_count++], sizeof result->notes[0], format, arguments);
    va_end(arguments);
}

void skip_line(const struct parser *parser, struct skipped *skipped)
{
    if (skipped->count++ == 0)
        skipped->first = parser->lines.number;
}

uint64_t add_name(uint64_t base, struct slice name)
{
    return mix_text(base, name.start, name.length);
}

static bool take_number(struct parser *parser, struct slice text, const char *what, uint64_t *out)
{
    const char *problem = parse_count(text, out);

    return problem == NULL || refuse(parser, "the %s \"%.*s\" %s", what, QUOTE(text), problem);
}

bool take_pages(struct parser *parser, uint64_t first, uint64_t count)
{
    parser->requests++;
    return parser->sink(parser->context, first, count);
}

static uint64_t unit_of(const struct parser *parser, enum role role)
{
    return parser->layout.unit[role] != 0 ? parser->layout.unit[role] : 1;
}

/* The offset is in its unit, and the size in bytes. */
static bool take_bytes(struct parser *parser, uint64_t base, uint64_t offset, uint64_t size)
{
    uint64_t page_size = parser->options->page_size;

    if (__builtin_mul_overflow(offset, unit_of(parser, OFFSET), &offset) || size - 1 > UINT64_MAX - offset)
        return refuse(parser, "offset plus size, in bytes, does not fit in 64 bits");
    return take_pages(parser, base + offset / page_size,
                      (offset + size - 1) / page_size - offset / page_size + 1);
}

bool take_page(struct parser *parser, uint64_t base, struct slice text)
{
    uint64_t unit = parser->options->offset_unit;
    uint64_t number;

    if (!take_number(parser, text, "page number", &number))
        return false;
    return unit != 0 ? take_bytes(parser, base, number, unit) : take_pages(parser, base + number, 1);
}

bool take_range(struct parser *parser, uint64_t base, struct slice offset_text, struct slice size_text)
{
    uint64_t offset;
    uint64_t size;

    if (!take_number(parser, offset_text, "offset", &offset) ||
        !take_number(parser, size_text, "size", &size))
        return false;
    if (size == 0)
        return true;
    if (__builtin_mul_overflow(size, unit_of(parser, SIZE), &size) || size > TRACE_MAX_REQUEST)
        return refuse(parser, "the size %.*s is past the limit of 4 GiB a request", QUOTE(size_text));
    doubts_add_range(&parser->doubts, offset, size);
    return take_bytes(parser, base, offset, size);
}

bool check_no_table_options(struct parser *parser)
{
    const struct trace_options *options = parser->options;

    if (options->offset_unit == 0 && options->size_unit == 0 && options->device_columns[0] == 0 &&
        !options->one_device)
        return true;
    return refuse(parser, "%s has its own units and devices: leave out the options for those",
                  parser->result->format);
}
