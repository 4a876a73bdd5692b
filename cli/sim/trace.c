#include "sim/trace.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim/blkparse.h"
#include "sim/iolog.h"
#include "sim/opening.h"
#include "sim/table.h"

/* Such as "Total", or "Total requests:". */
static bool is_total_label(struct slice label)
{
    struct slice word = {label.start, 0};

    while (word.length < label.length && isalpha((unsigned char)label.start[word.length]))
        word.length++;
    if (word.length == 0 || (word.length < label.length && strchr(" :", label.start[word.length]) == NULL))
        return false;
    return slice_is(word, "total|totals|subtotal|sum") || slice_is(label, "grandtotal");
}

static bool is_last_row(const struct parser *parser)
{
    return parser->lines.ended && is_void(lines_ahead(&parser->lines));
}

/* The column of such a label, from 1; or 0. Before the last row, it must come first or in a file's place. */
static size_t total_column(const struct parser *parser)
{
    const struct fields *fields = &parser->fields;
    bool last = is_last_row(parser);

    for (size_t column = 0; column < fields->count; column++) {
        if (is_total_label(fields->field[column]))
            return column + 1;
        if (fields->field[column].length > 0 && !last)
            break;
    }
    return is_total_label(field_for(&parser->layout, fields, DEVICE)) ? parser->layout.column[DEVICE] : 0;
}

/* "total" can be a file's name too, if it stands where names do, and not only in the last row. */
static bool may_be_file_name(const struct parser *parser, size_t column)
{
    return parser->format == IOLOG ||
           ((column == parser->layout.column[DEVICE] || column == parser->layout.column[HOST]) &&
            (!is_last_row(parser) || parser->file_named_total));
}

static bool take_record(struct parser *parser, struct slice line)
{
    size_t total = total_column(parser);

    if (total != 0 && !may_be_file_name(parser, total)) {
        skip_line(parser, &parser->totals);
        return true;
    }
    if (parser->format == IOLOG ? take_iolog_line(parser, line) : take_row(parser, line)) {
        parser->file_named_total |= total != 0;
        return true;
    }
    if (parser->result->line == 0 || (total == 0 && !repeats_header(parser)))
        return false;
    if (total != 0)
        skip_line(parser, &parser->totals);
    parser->result->line = 0;
    parser->result->error[0] = '\0';
    return true;
}

/* The LIRS traces have lines of one star among their pages. */
static bool is_star(const struct parser *parser, struct slice text)
{
    return text.length == 1 && text.start[0] == '*' &&
           (parser->format == PAGE_LIST || parser->format == UNKNOWN);
}

static bool take_unknown_line(struct parser *parser, struct slice line)
{
    if (!take_opening_line(parser, line))
        return false;
    if (parser->format == UNKNOWN || parser->format == BLKPARSE)
        return true;
    parser->file_named_total = is_total_label(field_for(&parser->layout, &parser->fields, DEVICE));
    return parser->options->event == '\0' ||
           refuse(parser, "this is not blkparse's output: leave out --event");
}

static bool take_line(struct parser *parser, struct slice line)
{
    uint64_t page;

    /* The usual case. With a comma the line could be two fields, so that takes the long way. */
    if (parser->format == PAGE_LIST && parser->options->offset_unit == 0 &&
        parse_count(line, &page) == NULL && memchr(line.start, ',', line.length) == NULL)
        return take_pages(parser, page, 1);
    if (memchr(line.start, '\0', line.length) != NULL)
        return refuse(parser, "a NUL byte: this is binary data, or UTF-16 without a byte-order mark");

    struct slice text = slice_trim(line);

    if (is_filler(text) || is_star(parser, text))
        return true;
    if (is_comment(text) && !(parser->format == IOLOG && text.start[0] == '/')) {
        if (parser->format == UNKNOWN)
            study_comment(parser, slice_trim((struct slice){text.start + 1, text.length - 1}));
        if (parser->format == IOLOG)
            take_iolog_comment(parser, text);
        return true;
    }
    if (parser->format == UNKNOWN)
        return take_unknown_line(parser, line);
    if (parser->format == PAGE_LIST)
        parser->separator = find_separator(line);
    split_fields(line, parser->separator, &parser->fields);
    if (parser->fields.count == 0 || (parser->fields.count == 1 && is_star(parser, parser->fields.field[0])))
        return true;
    return parser->format == BLKPARSE ? take_blkparse_line(parser, text) : take_record(parser, line);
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
        {0, "\x07tae", "blktrace's binary output", "blkparse -i"},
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

static bool refuse_titles(struct parser *parser)
{
    const struct trace_options *options = parser->options;

    parser->lines.number = parser->titles.first;
    if (options->family != TRACE_ANY)
        return refuse(parser, "expected %s", families[options->family].title);
    if (options->size_column != 0)
        return refuse(parser, "expected a size in column %u, as --columns says", options->size_column);
    return refuse(
        parser,
        "expected a page number, fio's iolog, blkparse's output, or a table with offset and size columns");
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
        return refuse(parser, "%s", lines_failure(&parser->lines));
    }
    if (parser->format == UNKNOWN && parser->titles.count > 0 && parser->result->line == 0)
        return refuse_titles(parser);
    return status == LINE_END;
}

static void note_skipped(struct parser *parser, struct skipped skipped, const char *what)
{
    if (skipped.count > 0)
        add_note(parser, "skipped %" PRIu64 " line%s of %s, from line %" PRIu64, skipped.count,
                 skipped.count == 1 ? "" : "s", what, skipped.first);
}

static bool finish(struct parser *parser)
{
    parser->lines.number = 0;
    if (parser->requests == 0 && parser->other_event != '\0')
        return refuse(parser, "its reads and writes are other events than those that count: give --event %c",
                      parser->other_event);
    if (parser->requests == 0)
        return refuse(parser, "it holds no requests");
    note_skipped(parser, parser->titles, "title");
    note_skipped(parser, parser->totals, "totals");
    if (parser->format == TABLE)
        review_table(parser);
    if (parser->format == IOLOG)
        review_iolog(parser);
    return true;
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

    bool read =
        check_unpacked(parser, lines_start(&parser->lines, file)) && read_lines(parser) && finish(parser);

    lines_end(&parser->lines);
    free(parser);
    return read;
}
