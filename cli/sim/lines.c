#include "sim/lines.h"

#include <errno.h>
#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

static size_t read_bytes(struct lines *lines, char *to, size_t room)
{
    size_t got = fread(to, 1, room, lines->file);

    lines->ended = got < room;
    if (ferror(lines->file))
        lines->error = errno;
    return got;
}

/* The part of a character that a read cut off waits in `raw` for the next. */
static void decode(struct lines *lines)
{
    char *from = lines->raw;
    char *to = lines->buffer + lines->end;
    size_t room = sizeof lines->buffer - lines->end;

    if (iconv(lines->decoder, &from, &lines->raw_length, &to, &room) == (size_t)-1 &&
        (errno != EINVAL || lines->ended)) {
        lines->error = EILSEQ;
        lines->ended = true;
    }
    memmove(lines->raw, from, lines->raw_length);
    lines->end = (size_t)(to - lines->buffer);
}

static void refill(struct lines *lines)
{
    memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
    lines->end -= lines->start;
    lines->start = 0;
    if (lines->utf16) {
        lines->raw_length +=
            read_bytes(lines, lines->raw + lines->raw_length, sizeof lines->raw - lines->raw_length);
        decode(lines);
    } else {
        lines->end += read_bytes(lines, lines->buffer + lines->end, sizeof lines->buffer - lines->end);
    }
}

struct slice lines_start(struct lines *lines, FILE *file)
{
    lines->file = file;
    lines->end = read_bytes(lines, lines->buffer, 2);
    if (memcmp(lines->buffer, "\xff\xfe", 2) == 0 || memcmp(lines->buffer, "\xfe\xff", 2) == 0) {
        memcpy(lines->raw, lines->buffer, 2);
        lines->raw_length = 2;
        lines->end = 0;
        lines->decoder = iconv_open("UTF-8", "UTF-16");
        lines->utf16 = lines->decoder != (iconv_t)-1;
        if (!lines->utf16)
            lines->error = ENOTSUP;
    }
    if (!lines->ended && lines->error == 0)
        refill(lines);
    return lines_ahead(lines);
}

struct slice lines_ahead(const struct lines *lines)
{
    return (struct slice){lines->buffer + lines->start, lines->end - lines->start};
}

const char *lines_failure(const struct lines *lines)
{
    if (lines->error == ENOTSUP)
        return "it is UTF-16, which this system's iconv cannot read: save it as UTF-8";
    return lines->error == EILSEQ ? "it begins as UTF-16, but is damaged or cut short"
                                  : strerror(lines->error);
}

void lines_end(struct lines *lines)
{
    if (lines->utf16)
        iconv_close(lines->decoder);
}

enum line_status lines_next(struct lines *lines, struct slice *line)
{
    /* With more than a longest line and its ending in the buffer, no line straddles a refill. */
    while (!lines->ended && lines->error == 0 && lines->end - lines->start < LINE_MAX_BYTES + 2)
        refill(lines);
    if (lines->error != 0)
        return LINE_FAILED;
    if (lines->after_cr && lines->start < lines->end && lines->buffer[lines->start] == '\n')
        lines->start++;
    lines->after_cr = false;
    if (lines->start == lines->end)
        return LINE_END;

    size_t stop = lines->start;

    while (stop < lines->end && lines->buffer[stop] != '\n' && lines->buffer[stop] != '\r')
        stop++;
    *line = (struct slice){lines->buffer + lines->start, stop - lines->start};
    lines->number++;
    if (line->length > LINE_MAX_BYTES)
        return LINE_TOO_LONG;
    lines->after_cr = stop < lines->end && lines->buffer[stop] == '\r';
    lines->start = stop + (stop < lines->end);
    /* On any line, since files get joined with cat. */
    if (line->length >= 3 && memcmp(line->start, UTF8_MARK, 3) == 0)
        *line = (struct slice){line->start + 3, line->length - 3};
    return LINE_READ;
}
