#include "sim/table.h"

#include <string.h>

static struct slice field_of(const struct parser *parser, enum role role)
{
    return field_for(&parser->layout, &parser->fields, role);
}

static bool check_columns(struct parser *parser)
{
    static const char *const needed[ROLES] = {[OFFSET] = "offset", [SIZE] = "size"};
    const struct layout *layout = &parser->layout;
    size_t count = parser->fields.count;

    if (layout->width > 0 && count > layout->width)
        return refuse(parser, "%zu fields, where the table has %zu", count, layout->width);
    for (enum role role = OFFSET; role <= SIZE && !has(layout, PAGE); role++)
        if (layout->column[role] > count)
            return refuse(parser, "the %s is missing: it belongs in column %zu, and the line has %zu",
                          needed[role], layout->column[role], count);
    for (size_t i = 0; i < COUNT_OF(parser->options->device_columns); i++)
        if (parser->options->device_columns[i] > count)
            return refuse(parser, "the device is missing: it belongs in column %u, and the line has %zu",
                          parser->options->device_columns[i], count);
    return true;
}

static bool take_table_row(struct parser *parser)
{
    const struct layout *layout = &parser->layout;
    uint64_t base = add_name(add_name(0, field_of(parser, HOST)), field_of(parser, DEVICE));
    enum action action =
        has(layout, ACTION) ? read_action(field_of(parser, ACTION), layout->actions) : TRANSFER;

    if (action == NO_TRANSFER)
        return true;
    if (!check_columns(parser))
        return false;
    if (action == UNKNOWN_ACTION && layout->actions != ANY_WORD)
        return refuse(parser, "the opcode \"%.*s\" in column %zu is not %s", QUOTE(field_of(parser, ACTION)),
                      layout->column[ACTION], layout->actions == R_OR_W ? "R or W" : "a byte in hexadecimal");
    doubts_add_row(&parser->doubts, &parser->fields);
    if (has(layout, PAGE))
        return take_page(parser, base, field_of(parser, PAGE));
    return take_range(parser, base, field_of(parser, OFFSET), field_of(parser, SIZE));
}

bool take_row(struct parser *parser, struct slice line)
{
    if (parser->fields.open_quote)
        return refuse(parser, "a quote is not closed");
    if (parser->format == TABLE)
        return take_table_row(parser);
    if (parser->fields.count > 1)
        return refuse(parser, "expected one page number%s, not \"%.*s\"",
                      parser->requests > 0 ? ", as on the lines before" : "", QUOTE(line));
    return take_page(parser, 0, parser->fields.field[0]);
}

bool repeats_header(const struct parser *parser)
{
    struct layout layout;

    return parser->header.width > 0 && read_header(&parser->fields, &layout) &&
           memcmp(layout.column, parser->header.column, sizeof layout.column) == 0;
}

static void warn_of_doubts(struct parser *parser)
{
    const struct layout *layout = &parser->layout;
    const struct doubts *doubts = &parser->doubts;
    size_t column = device_like_column(doubts);

    if (layout->unit[OFFSET] == 0 && offsets_look_like_sectors(doubts))
        add_note(parser,
                 "warning: the offsets look like sectors, and were read as bytes: give --offset-unit 512, "
                 "or --offset-unit 1 if they are bytes");
    if (layout->unit[SIZE] == 0 && sizes_look_like_sectors(doubts))
        add_note(parser,
                 "warning: the sizes look like sectors, and were read as bytes: give %s--size-unit 512, "
                 "or --size-unit 1 if they are bytes",
                 layout->unit[OFFSET] == 0 ? "--offset-unit 512 " : "");
    if (column != 0)
        add_note(parser,
                 "warning: column %zu has %zu values that may be devices, which were read as one: give "
                 "--device-column %zu, or --device-column none",
                 column, doubts->columns[column - 1].count, column);
}

/* Whether --columns took the offset and the size of the family that the rows look like, and missed the rest.
 */
static bool is_family_by_halves(const struct parser *parser)
{
    const struct layout *layout = &parser->layout;
    const struct layout *like = &families[parser->looks_like].layout;
    bool devices_told = has(layout, DEVICE) || parser->options->one_device;

    return layout->column[OFFSET] == like->column[OFFSET] && layout->column[SIZE] == like->column[SIZE] &&
           ((layout->unit[OFFSET] == 0 && like->unit[OFFSET] > 1) || (has(like, DEVICE) && !devices_told));
}

void review_table(struct parser *parser)
{
    const struct layout *layout = &parser->layout;
    const struct family *family = &families[parser->family];

    warn_of_doubts(parser);
    if (parser->family == TRACE_ANY && is_family_by_halves(parser))
        add_note(parser,
                 "warning: the rows look like %s: --layout %s, in place of --columns, knows its units and "
                 "devices",
                 families[parser->looks_like].title, families[parser->looks_like].name);
    if (parser->options->family == TRACE_ANY &&
        (parser->family == TRACE_SPC || parser->family == TRACE_ALIBABA))
        add_note(parser, "took the rows for %s (--layout %s); if they are not, give --columns", family->title,
                 family->name);
    if (parser->family == TRACE_ARC && parser->options->offset_unit == 0 &&
        parser->options->page_size != layout->unit[OFFSET])
        add_note(
            parser,
            "took a block for 512 bytes; to make each a page, as the ARC paper does, give --page-size 512");
}
