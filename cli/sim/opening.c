#include "sim/opening.h"

#include <ctype.h>
#include <string.h>

#include "sim/blkparse.h"
#include "sim/iolog.h"
#include "sim/table.h"

static size_t count_numeric(const struct fields *fields)
{
    size_t count = 0;

    for (size_t column = 0; column < fields->count; column++)
        count += looks_numeric(fields->field[column]);
    return count;
}

/* Whether a line before the first record is that record, and not a title. */
static bool is_record(const struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    const struct trace_options *options = parser->options;
    size_t size_column = options->size_column + families[options->family].layout.column[SIZE]; /* one is 0 */
    size_t numeric = count_numeric(fields);

    if (numeric == fields->count || row_likeness(fields).family != TRACE_ANY)
        return true;
    if (parser->header.certain) /* but for a row of units */
        return !slice_is(field_for(&parser->header, fields, SIZE), "b|byte|bytes|sectors");
    if (size_column != 0 && size_column <= fields->count && looks_numeric(fields->field[size_column - 1]))
        return true;
    if (options->size_column != 0)
        return false;

    size_t digits = 0;

    for (size_t at = 0; at < line.length; at++)
        digits += isdigit((unsigned char)line.start[at]) != 0;
    return parser->separator != ' ' && (numeric >= 2 || (fields->count > 1 && digits > line.length / 2));
}

/* "1,234" could be a page number as well as an offset and a size. */
static bool may_be_one_number(const struct parser *parser)
{
    const struct slice *field = parser->fields.field;

    return parser->separator == ',' && field[0].length <= 3 && field[0].start[0] != '0' &&
           field[1].length == 3 && !slice_is(field[1], "512") &&
           field[1].start == field[0].start + field[0].length + 1;
}

static bool use_family(struct parser *parser, enum trace_family family)
{
    const struct layout *header = &parser->header;
    struct layout *layout = &parser->layout;

    parser->family = family;
    parser->result->format = families[family].title;
    *layout = families[family].layout;
    if (layout->width > 0 && header->width > layout->width && header->certain)
        layout->width = header->width;
    if (header->certain &&
        (header->column[OFFSET] != layout->column[OFFSET] || header->column[SIZE] != layout->column[SIZE]))
        return refuse(parser, "the header is not that of %s: leave out --layout", families[family].title);
    return true;
}

/* A unit that the header gave holds only for the column that it was given for. */
static void move_column(struct layout *layout, enum role role, size_t column)
{
    if (layout->column[role] != column)
        layout->unit[role] = 0;
    layout->column[role] = column;
}

static bool use_columns(struct parser *parser)
{
    parser->layout.column[PAGE] = 0;
    move_column(&parser->layout, OFFSET, parser->options->offset_column);
    move_column(&parser->layout, SIZE, parser->options->size_column);
    return true;
}

static bool refuse_unknown_table(struct parser *parser, struct slice line)
{
    return refuse(
        parser, "cannot tell the offset and the size in \"%.*s\"%s", QUOTE(line),
        parser->looks_like != TRACE_ANY
            ? ""
            : ": name them \"offset\" and \"size\" in a header, or give --layout for a published trace, or "
              "--columns, with --offset-unit and --size-unit unless they count bytes, and --device-column if "
              "there are several devices");
}

static bool choose_layout(struct parser *parser, struct slice line, bool sure)
{
    const struct trace_options *options = parser->options;
    struct layout *layout = &parser->layout;
    size_t count = parser->fields.count;

    if (options->size_column != 0)
        return use_columns(parser);
    if (options->family != TRACE_ANY && options->family != TRACE_LIRS)
        return use_family(parser, options->family);
    if (options->family == TRACE_LIRS || (count == 1 && layout->width <= 1)) {
        parser->format = PAGE_LIST;
        return true;
    }
    if (has(layout, PAGE) || (has(layout, OFFSET) && has(layout, SIZE)))
        return true;
    /* Under a header of other names, only MSR's rows are distinct enough to go by. */
    if (sure && (layout->width == 0 || parser->looks_like == TRACE_MSR))
        return use_family(parser, parser->looks_like);
    if (count != 2 || layout->width != 0 || may_be_one_number(parser))
        return refuse_unknown_table(parser, line);
    *layout = (struct layout){.column = {[OFFSET] = 1, [SIZE] = 2}, .width = 2};
    return true;
}

/* The options for units and devices have the last word. */
static bool apply_options(struct parser *parser)
{
    const struct trace_options *options = parser->options;
    struct layout *layout = &parser->layout;
    bool pages = parser->format == PAGE_LIST || has(layout, PAGE);

    if (pages && options->size_unit != 0)
        return refuse(parser, "page numbers have no size: leave out --size-unit");
    if (parser->format == PAGE_LIST && options->device_columns[0] != 0)
        return refuse(parser, "a list of pages has one column: leave out --device-column");
    if (pages)
        parser->result->format = "page numbers";
    if (options->offset_unit != 0)
        layout->unit[OFFSET] = options->offset_unit;
    if (options->size_unit != 0)
        layout->unit[SIZE] = options->size_unit;
    if (options->one_device || options->device_columns[0] != 0) {
        layout->column[DEVICE] = options->device_columns[0];
        layout->column[HOST] = options->device_columns[1];
    } else if (parser->family == TRACE_ANY && !has(layout, DEVICE)) {
        doubts_watch_columns(&parser->doubts, layout);
    }
    if (!pages && parser->family == TRACE_ANY && layout->unit[OFFSET] == SECTOR_BYTES)
        parser->result->format = "sectors and sizes";
    return true;
}

/* Adds to the refusal of a first row what would read it. */
static bool recommend_family(struct parser *parser)
{
    const struct family *family = &families[parser->looks_like];
    char *error = parser->result->error;
    size_t length = strlen(error);

    if (length > 0 && parser->looks_like != TRACE_ANY && parser->looks_like != parser->family)
        snprintf(error + length, sizeof parser->result->error - length,
                 "; it looks like %s: if it is, give --layout %s%s", family->title, family->name,
                 parser->options->size_column != 0 ? " in place of --columns" : ", and if not, --columns");
    return false;
}

static bool take_first_row(struct parser *parser, struct slice line)
{
    struct likeness likeness = row_likeness(&parser->fields);

    if (!parser->header.certain && parser->header.width != parser->fields.count)
        parser->header = (struct layout){.width = 0};
    parser->layout = parser->header;
    parser->looks_like = parser->header.certain ? TRACE_ANY : likeness.family;
    parser->format = TABLE;
    parser->result->format = "offsets and sizes";
    return (choose_layout(parser, line, likeness.sure) && apply_options(parser) && take_row(parser, line)) ||
           recommend_family(parser);
}

void study_comment(struct parser *parser, struct slice comment)
{
    struct layout layout;

    split_fields(comment, find_separator(comment), &parser->fields);
    if (!parser->header.certain && read_header(&parser->fields, &layout))
        parser->header = layout;
}

static bool take_table_opening(struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    struct layout layout;

    if (!parser->header.certain || parser->header.width <= 1)
        parser->separator = find_separator(line);
    split_fields(line, parser->separator, &parser->fields);
    if (fields->count == 0)
        return true;
    if (read_header(fields, &layout) && count_numeric(fields) == 0) {
        layout.certain = parser->separator != ' ' || fields->count == 1;
        parser->header = layout;
        return true;
    }
    if (is_record(parser, line))
        return take_first_row(parser, line);
    /* A header of other names, if the records turn out to be as wide: their columns must not be guessed. */
    if (!parser->header.certain && parser->separator != ' ' && fields->count > 1)
        parser->header = layout;
    skip_line(parser, &parser->titles);
    return parser->titles.count <= TRACE_MAX_TITLES;
}

bool take_opening_line(struct parser *parser, struct slice line)
{
    enum trace_family told = parser->options->family;
    struct slice text = slice_trim(line);

    if (told == TRACE_ANY && is_iolog_header(text))
        return start_iolog(parser, text);
    split_fields(text, ' ', &parser->fields);
    if (is_blkparse_line(text, &parser->fields)) {
        if (told != TRACE_ANY && told != TRACE_BLKPARSE)
            return refuse(parser, "this is blkparse's output: give --layout blkparse");
        return start_blkparse(parser) && take_blkparse_line(parser, text);
    }
    if (told != TRACE_BLKPARSE)
        return take_table_opening(parser, line);
    skip_line(parser, &parser->titles);
    return parser->titles.count <= TRACE_MAX_TITLES;
}
