#include "sim/iolog.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

bool is_iolog_header(struct slice line)
{
    return line.length > 11 && strncasecmp(line.start, "fio version", 11) == 0 &&
           memmem(line.start, line.length, "iolog", 5) != NULL;
}

bool start_iolog(struct parser *parser, struct slice line)
{
    parser->format = IOLOG;
    parser->separator = ' ';
    parser->layout = (struct layout){.width = 0};
    parser->result->format = "fio's iolog";
    parser->timestamps = slice_is(line, "fioversion3iolog");
    if (!check_no_table_options(parser))
        return false;
    return parser->timestamps || slice_is(line, "fioversion2iolog") ||
           refuse(parser, "only versions 2 and 3 of fio's iolog are known, not \"%.*s\"", QUOTE(line));
}

/* It is read from the right, since a file's name may hold spaces. */
bool take_iolog_line(struct parser *parser, struct slice line)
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

    enum action action = read_action(field[count - 3], ANY_WORD);

    if (action != TRANSFER)
        return action == NO_TRANSFER ||
               refuse(parser, "\"%.*s\" is no action of fio's", QUOTE(field[count - 3]));

    uint64_t base = 0;

    for (; name < count - 3; name++)
        base = add_name(base, field[name]);
    return take_range(parser, base, field[count - 2], field[count - 1]);
}

/* The number that follows `start` in a comment, or 0. */
static uint64_t number_after(struct slice comment, const char *start)
{
    size_t length = strlen(start);
    uint64_t number = 0;

    if (comment.length <= length || memcmp(comment.start, start, length) != 0 ||
        parse_count((struct slice){comment.start + length, comment.length - length}, &number) != NULL)
        return 0;
    return number;
}

void take_iolog_comment(struct parser *parser, struct slice comment)
{
    parser->lost += number_after(comment, "# lost ");
    if (parser->recorded_page_size == 0)
        parser->recorded_page_size = number_after(comment, "# page_size ");
}

void review_iolog(struct parser *parser)
{
    if (parser->lost > 0)
        add_note(parser, "the trace lacks %" PRIu64 " accesses, which its cache could not record in time",
                 parser->lost);
    if (parser->recorded_page_size != 0 && parser->recorded_page_size != parser->options->page_size)
        add_note(parser, "its cache had other pages: give --page-size %" PRIu64 " to agree with its counters",
                 parser->recorded_page_size);
}
