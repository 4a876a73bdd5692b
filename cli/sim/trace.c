#include "sim/trace.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "sim/fields.h"
#include "sim/index.h"

#define NO_COLUMN SIZE_MAX
#define QUOTED_BYTES 40

/* For "%.*s". */
#define QUOTE(slice) (int)((slice).length < QUOTED_BYTES ? (slice).length : QUOTED_BYTES), (slice).start

enum role { PAGE, OFFSET, SIZE, ACTION, HOST, FILE_NAME, ROLES };

static const char *const role_names[ROLES] = {
    [PAGE] = "page|pages|pagenumber|pagenum|pageno|pageid",
    [OFFSET] = "offset|offsetbytes|offsetb|byteoffset|iooffset|off|position|pos",
    [SIZE] = "size|sizebytes|sizeb|iosize|requestsize|length|lengthbytes|len|bytes|nbytes",
    [ACTION] = "type|iotype|op|opcode|operation|action|rw",
    [HOST] = "host|hostname",
    [FILE_NAME] = "disk|disknumber|diskid|device|deviceid|volume|volumeid|lun|file|filename|fileid|path",
};

/* Actions that bring no page into a cache. */
static const char no_reference[] = "trim|discard|flush|sync|fsync|datasync|syncfilerange|wait|add|open|close";

struct layout {
    size_t column[ROLES];
    size_t width; /* fields in the header; 0 if there is none */
    bool certain; /* false for a title or comment that may only happen to have a column's name in it */
};

struct parser {
    const struct trace_options *options;
    trace_sink *sink;
    void *context;
    struct trace_result *result;
    enum { UNKNOWN, PAGE_LIST, TABLE, IOLOG } format;
    bool timestamps; /* an iolog of version 3 */
    char separator;
    struct layout layout;
    uint64_t requests;
    struct fields fields;
    struct lines lines;
};

PRINTF_LIKE(2, 3) static bool refuse(struct parser *parser, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(parser->result->error, sizeof parser->result->error, format, arguments);
    va_end(arguments);
    parser->result->line = parser->lines.number;
    return false;
}

/* ---- Requests ---- */

static bool take_number(struct parser *parser, struct slice text, const char *what, uint64_t *out)
{
    const char *problem = parse_count(text, out);

    return problem == NULL || refuse(parser, "the %s \"%.*s\" %s", what, QUOTE(text), problem);
}

/* Where a file's pages begin. Among 2^64 numbers, two files' ranges are most unlikely to meet. */
static uint64_t add_name(uint64_t base, struct slice name)
{
    for (size_t at = 0; at < name.length; at++)
        base = (base ^ (unsigned char)name.start[at]) * UINT64_C(0x100000001b3); /* FNV-1a */
    return mix_key(base);
}

static bool is_transfer(struct slice action)
{
    return (action.length == 4 && strncasecmp(action.start, "read", 4) == 0) ||
           (action.length == 5 && strncasecmp(action.start, "write", 5) == 0);
}

static bool emit(struct parser *parser, uint64_t first, uint64_t count)
{
    parser->requests++;
    return parser->sink(parser->context, first, count);
}

static bool take_page(struct parser *parser, uint64_t base, struct slice text)
{
    uint64_t page;

    return take_number(parser, text, "page number", &page) && emit(parser, base + page, 1);
}

static bool take_range(struct parser *parser, uint64_t base, struct slice offset_text, struct slice size_text)
{
    uint64_t page_size = parser->options->page_size;
    uint64_t offset;
    uint64_t size;

    if (!take_number(parser, offset_text, "offset", &offset) ||
        !take_number(parser, size_text, "size", &size))
        return false;
    if (size == 0)
        return true;
    if (size > TRACE_MAX_REQUEST)
        return refuse(parser, "the size %.*s is past the limit of 4 GiB a request", QUOTE(size_text));
    if (size - 1 > UINT64_MAX - offset)
        return refuse(parser, "offset plus size does not fit in 64 bits");
    return emit(parser, base + offset / page_size, (offset + size - 1) / page_size - offset / page_size + 1);
}

/* ---- fio's iolog: "[TIME] FILE ACTION [OFFSET LENGTH]" ---- */

static bool is_iolog_header(struct slice line)
{
    return line.length > 11 && strncasecmp(line.start, "fio version", 11) == 0 &&
           memmem(line.start, line.length, "iolog", 5) != NULL;
}

static bool start_iolog(struct parser *parser, struct slice line)
{
    parser->format = IOLOG;
    parser->separator = ' ';
    parser->result->format = "fio's iolog";
    parser->timestamps = slice_is(line, "fioversion3iolog");
    return parser->timestamps || slice_is(line, "fioversion2iolog") ||
           refuse(parser, "only versions 2 and 3 of fio's iolog are known, not \"%.*s\"", QUOTE(line));
}

/* It is read from the right, since a file's name may hold spaces. */
static bool take_iolog_line(struct parser *parser, struct slice line)
{
    const struct slice *field = parser->fields.field;
    size_t count = parser->fields.count;
    size_t name = parser->timestamps;

    if (count >= name + 2 && !isdigit((unsigned char)field[count - 1].start[0]) &&
        slice_is(field[count - 1], "add|open|close"))
        return true;
    if (is_iolog_header(line))
        return start_iolog(parser, line);
    if (count < name + 4)
        return refuse(parser, "expected \"%sFILE ACTION OFFSET LENGTH\", not \"%.*s\"",
                      parser->timestamps ? "TIME " : "", QUOTE(line));
    if (!is_transfer(field[count - 3]))
        return slice_is(field[count - 3], no_reference) ||
               refuse(parser, "\"%.*s\" is no action of fio's", QUOTE(field[count - 3]));

    uint64_t base = 0;

    for (; name < count - 3; name++)
        base = add_name(base, field[name]);
    return take_range(parser, base, field[count - 2], field[count - 1]);
}

/* ---- Tables ---- */

static struct layout empty_layout(void)
{
    struct layout layout = {.width = 0};

    for (size_t role = 0; role < ROLES; role++)
        layout.column[role] = NO_COLUMN;
    return layout;
}

static bool has(const struct layout *layout, enum role role)
{
    return layout->column[role] != NO_COLUMN;
}

/* Whether the fields name the columns that a trace needs. */
static bool read_header(const struct fields *fields, struct layout *layout)
{
    *layout = empty_layout();
    layout->width = fields->count;
    for (size_t column = 0; column < fields->count; column++)
        for (size_t role = 0; role < ROLES; role++)
            if (!has(layout, (enum role)role) && slice_is(fields->field[column], role_names[role]))
                layout->column[role] = column;
    if (!has(layout, OFFSET) || !has(layout, SIZE))
        return has(layout, PAGE);
    layout->column[PAGE] = NO_COLUMN;
    return true;
}

static struct slice field_for(const struct parser *parser, enum role role)
{
    size_t column = parser->layout.column[role];

    return column < parser->fields.count ? parser->fields.field[column] : (struct slice){"", 0};
}

static bool take_row(struct parser *parser)
{
    const struct layout *layout = &parser->layout;
    uint64_t base = add_name(add_name(0, field_for(parser, HOST)), field_for(parser, FILE_NAME));
    size_t count = parser->fields.count;

    if (has(layout, ACTION) && !is_transfer(field_for(parser, ACTION)) &&
        slice_is(field_for(parser, ACTION), no_reference))
        return true;
    if (layout->width > 0 && count > layout->width)
        return refuse(parser, "%zu fields, where the table has %zu", count, layout->width);
    if (has(layout, PAGE))
        return take_page(parser, base, field_for(parser, PAGE));
    for (enum role role = OFFSET; role <= SIZE; role++)
        if (layout->column[role] >= count)
            return refuse(parser, "the %s is missing: it belongs in column %zu, and the line has %zu",
                          role == OFFSET ? "offset" : "size", layout->column[role] + 1, count);
    return take_range(parser, base, field_for(parser, OFFSET), field_for(parser, SIZE));
}

static bool take_record(struct parser *parser, struct slice line)
{
    if (parser->format == IOLOG)
        return take_iolog_line(parser, line);
    if (parser->fields.open_quote)
        return refuse(parser, "a quote is not closed");
    if (parser->format == TABLE)
        return take_row(parser);
    if (parser->fields.count > 1)
        return refuse(parser, "expected one page number, as on the lines before, not \"%.*s\"", QUOTE(line));
    return take_page(parser, 0, parser->fields.field[0]);
}

/* Whether a line that is no record is the header again, as where two files were joined. */
static bool repeats_header(const struct parser *parser)
{
    struct layout layout;

    return parser->layout.width > 0 && read_header(&parser->fields, &layout) &&
           memcmp(layout.column, parser->layout.column, sizeof layout.column) == 0;
}

/* ---- Telling the format ---- */

/* Meant as a number, well formed or not. A date or a time is not. */
static bool looks_numeric(struct slice text)
{
    size_t first = text.length > 1 && (text.start[0] == '-' || text.start[0] == '+');

    if (text.length == 0 || !isdigit((unsigned char)text.start[first]))
        return false;
    for (size_t at = first; at < text.length; at++)
        if (strchr(" /:-", text.start[at]) != NULL)
            return false;
    return true;
}

static size_t count_numeric(const struct fields *fields)
{
    size_t count = 0;

    for (size_t column = 0; column < fields->count; column++)
        count += looks_numeric(fields->field[column]);
    return count;
}

/* Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime */
static bool is_msr_row(const struct fields *fields)
{
    return (fields->count == 6 || fields->count == 7) && is_transfer(fields->field[3]);
}

/* Whether a line before the first record is that record, and not a title. */
static bool is_record(const struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    size_t numeric = count_numeric(fields);

    if (numeric == fields->count || is_msr_row(fields))
        return true;
    if (parser->layout.certain) /* but for a row of units */
        return !slice_is(field_for(parser, SIZE), "b|byte|bytes");
    if (parser->options->size_column != 0)
        return parser->options->size_column <= fields->count &&
               looks_numeric(fields->field[parser->options->size_column - 1]);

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

/* Settles the format at the first record. */
static bool choose_layout(struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    struct layout *layout = &parser->layout;

    if (!layout->certain && layout->width != fields->count)
        *layout = empty_layout();
    parser->format = TABLE;
    parser->result->format = "offsets and sizes";
    if (parser->options->size_column != 0) {
        layout->column[PAGE] = NO_COLUMN;
        layout->column[OFFSET] = parser->options->offset_column - 1;
        layout->column[SIZE] = parser->options->size_column - 1;
    } else if (fields->count == 1 && layout->width <= 1) {
        parser->format = PAGE_LIST;
        parser->result->format = "page numbers";
    } else if (has(layout, PAGE)) {
        parser->result->format = "page numbers";
    } else if (has(layout, OFFSET) && has(layout, SIZE)) {
        return true;
    } else if (is_msr_row(fields)) {
        *layout = (struct layout){
            .column =
                {[PAGE] = NO_COLUMN, [HOST] = 1, [FILE_NAME] = 2, [ACTION] = 3, [OFFSET] = 4, [SIZE] = 5},
            .width = 7};
        parser->result->format = "the MSR Cambridge layout";
    } else if (fields->count == 2 && layout->width == 0 && !may_be_one_number(parser)) {
        layout->column[OFFSET] = 0;
        layout->column[SIZE] = 1;
        layout->width = 2;
    } else {
        return refuse(parser,
                      "cannot tell the offset and the size in \"%.*s\": name those columns \"offset\" and "
                      "\"size\" in a header, or give --columns",
                      QUOTE(line));
    }
    return true;
}

/* A comment before the first record may be the header. */
static void study_comment(struct parser *parser, struct slice line)
{
    struct layout layout;

    split_fields(line, find_separator(line), &parser->fields);
    if (!parser->layout.certain && read_header(&parser->fields, &layout))
        parser->layout = layout;
}

static bool take_opening_line(struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    struct layout layout;

    if (is_iolog_header(slice_trim(line)))
        return start_iolog(parser, slice_trim(line));

    bool names_columns = read_header(fields, &layout);

    if (names_columns && count_numeric(fields) == 0) {
        layout.certain = parser->separator != ' ' || fields->count == 1;
        parser->layout = layout;
        return true;
    }
    if (is_record(parser, line))
        return choose_layout(parser, line) && take_record(parser, line);
    /* A header of other names, if the records turn out to be as wide: their columns must not be guessed. */
    if (!parser->layout.certain && parser->separator != ' ' && fields->count > 1)
        parser->layout = layout;
    if (parser->result->titles++ == 0)
        parser->result->first_title = parser->lines.number;
    return parser->result->titles <= TRACE_MAX_TITLES;
}

/* ---- Files ---- */

static bool take_line(struct parser *parser, struct slice line)
{
    uint64_t page;

    /* The usual case. With a comma the line could be two fields, so that takes the long way. */
    if (parser->format == PAGE_LIST && parse_count(line, &page) == NULL &&
        memchr(line.start, ',', line.length) == NULL)
        return emit(parser, page, 1);
    if (memchr(line.start, '\0', line.length) != NULL)
        return refuse(parser, "a NUL byte: this is binary data, or UTF-16 without a byte-order mark");

    struct slice text = slice_trim(line);

    if (is_filler(text))
        return true;
    if (is_comment(text) && !(parser->format == IOLOG && text.start[0] == '/')) {
        if (parser->format == UNKNOWN)
            study_comment(parser, slice_trim((struct slice){text.start + 1, text.length - 1}));
        return true;
    }
    if (parser->format == PAGE_LIST ||
        (parser->format == UNKNOWN && !(parser->layout.certain && parser->layout.width > 1)))
        parser->separator = find_separator(line);
    split_fields(line, parser->separator, &parser->fields);
    if (parser->fields.count == 0)
        return true;
    if (parser->format == UNKNOWN)
        return take_opening_line(parser, line);
    if (take_record(parser, line))
        return true;
    if (parser->result->line == 0 || !repeats_header(parser))
        return false;
    parser->result->line = 0;
    parser->result->error[0] = '\0';
    return true;
}

/* False for a compressed file or an archive. */
static bool check_unpacked(struct parser *parser, struct slice head)
{
    static const struct {
        size_t offset;
        const char *magic, *kind, *unpacker;
    } packings[] = {
        {0, "\x1f\x8b", "compressed with gzip", "gzip -dc"},
        {0, "\xfd\x37zXZ", "compressed with xz", "xz -dc"},
        {0, "\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc"},
        {0, "\x04\x22\x4d\x18", "compressed with lz4", "lz4 -dc"},
        {0, "BZh", "compressed with bzip2", "bzip2 -dc"},
        {0, "PK\x03\x04", "a zip archive (if it is a spreadsheet, save it as CSV)", "unzip -p"},
        {0, "7z\xbc\xaf", "a 7-Zip archive", "7z e -so"},
        {257, "ustar", "a tar archive", "tar -xOf"},
    };

    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        size_t length = strlen(packings[i].magic);

        if (head.length >= packings[i].offset + length &&
            memcmp(head.start + packings[i].offset, packings[i].magic, length) == 0) {
            parser->result->unpacker = packings[i].unpacker;
            return refuse(parser, "it is %s", packings[i].kind);
        }
    }
    return true;
}

static bool read_lines(struct parser *parser)
{
    struct slice line;
    enum line_status status;

    while ((status = lines_next(&parser->lines, &line)) == LINE_READ)
        if (!take_line(parser, line))
            break;
    if (status == LINE_TOO_LONG)
        return refuse(parser, "it is longer than the limit of %d bytes a line", LINE_MAX_BYTES);
    if (status == LINE_FAILED) {
        parser->lines.number = 0;
        return refuse(parser, "%s", strerror(errno));
    }
    if (parser->format == UNKNOWN && parser->result->titles > 0 && parser->result->line == 0) {
        parser->lines.number = parser->result->first_title;
        return refuse(parser, "expected a page number, fio's iolog, or a table with offset and size columns");
    }
    if (status == LINE_READ)
        return false;
    parser->lines.number = 0;
    return parser->requests > 0 || refuse(parser, "it holds no requests");
}

bool trace_read(FILE *file, const struct trace_options *options, trace_sink *sink, void *context,
                struct trace_result *result)
{
    struct parser *parser = calloc(1, sizeof *parser);

    *result = (struct trace_result){.format = NULL};
    if (parser == NULL) {
        snprintf(result->error, sizeof result->error, "%s", strerror(ENOMEM));
        return false;
    }
    parser->options = options;
    parser->sink = sink;
    parser->context = context;
    parser->result = result;
    parser->layout = empty_layout();

    bool read = check_unpacked(parser, lines_start(&parser->lines, file)) && read_lines(parser);

    free(parser);
    return read;
}
