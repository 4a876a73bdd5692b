#include "sim/blkparse.h"

#include <ctype.h>
#include <string.h>

enum { DEVICE_FIELD, EVENT_FIELD = 5, RWBS_FIELD, SECTOR_FIELD, PLUS_FIELD, COUNT_FIELD };

static bool contains(struct slice text, char c)
{
    return memchr(text.start, c, text.length) != NULL;
}

static bool is_device(struct slice text)
{
    const char *comma = memchr(text.start, ',', text.length);
    size_t major = comma != NULL ? (size_t)(comma - text.start) : 0;

    return is_digits((struct slice){text.start, major}) &&
           is_digits((struct slice){text.start + major + 1, text.length - major - 1});
}

static bool is_event(const struct fields *fields)
{
    const struct slice *event = &fields->field[EVENT_FIELD];

    return fields->count > RWBS_FIELD && is_device(fields->field[DEVICE_FIELD]) && event->length >= 1 &&
           event->length <= 2 && isalpha((unsigned char)event->start[0]);
}

static bool names_input(struct slice line)
{
    return starts_with(line, "Input file ") && memmem(line.start, line.length, ".blktrace.", 10) != NULL;
}

/* The closing summary: "Label: figures", or "NAME (PID)" above those of a process. */
static bool is_summary(struct slice line)
{
    char last = line.start[line.length - 1];

    return last == ')' || (last != ']' && contains(line, ':')) || starts_with(line, "Input file ") ||
           starts_with(line, "discarded traces");
}

bool is_blkparse_line(struct slice line, const struct fields *fields)
{
    return names_input(line) ||
           (is_event(fields) && is_digits(fields->field[1]) && is_digits(fields->field[2]));
}

bool start_blkparse(struct parser *parser)
{
    parser->format = BLKPARSE;
    parser->separator = ' ';
    parser->layout = (struct layout){.unit = {[OFFSET] = SECTOR_BYTES, [SIZE] = SECTOR_BYTES}};
    parser->result->format = families[TRACE_BLKPARSE].title;
    return check_no_table_options(parser);
}

/* A flush has no range, and a command passed through to the device has only a length. Both end with a name.
 */
static bool lacks_range(const struct fields *fields, struct slice line)
{
    return (fields->count <= PLUS_FIELD || !starts_with(fields->field[PLUS_FIELD], "+")) &&
           contains(line, '[');
}

/* A request shows once at each stage of its way, so only one kind of event may count. */
bool take_blkparse_line(struct parser *parser, struct slice line)
{
    const struct fields *fields = &parser->fields;
    const struct slice *field = fields->field;

    if (!is_event(fields))
        return (!is_device(field[DEVICE_FIELD]) && is_summary(line)) ||
               refuse(parser, "\"%.*s\" is no event in blkparse's default format", QUOTE(line));

    char event = field[EVENT_FIELD].start[0];
    char wanted = (char)(parser->options->event != '\0' ? parser->options->event : 'Q');

    if ((!contains(field[RWBS_FIELD], 'R') && !contains(field[RWBS_FIELD], 'W')) || lacks_range(fields, line))
        return true;
    if (event != wanted) {
        if (strchr("QDC", event) != NULL && parser->other_event == '\0')
            parser->other_event = event;
        return true;
    }
    if (fields->count <= COUNT_FIELD || !starts_with(field[PLUS_FIELD], "+"))
        return refuse(parser, "expected \"SECTOR + SECTORS\" after \"%c %.*s\"", event,
                      QUOTE(field[RWBS_FIELD]));
    return take_range(parser, add_name(0, field[DEVICE_FIELD]), field[SECTOR_FIELD], field[COUNT_FIELD]);
}
