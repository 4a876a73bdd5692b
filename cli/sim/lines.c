#include "sim/lines.h"

#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

/* Turns UTF-16 into bytes in place. Beyond ASCII, a character need only differ from others, as in a name. */
static size_t narrow(char *text, size_t length, bool big_endian)
{
    size_t kept = 0;

    for (size_t at = 0; at + 1 < length; at += 2) {
        unsigned high = (unsigned char)text[at + !big_endian];
        unsigned unit = high << 8 | (unsigned char)text[at + big_endian];

        if (unit != 0xfeff)
            text[kept++] = (char)(unit < 0x80 ? unit : 0x80 | (unit ^ high));
    }
    if (length % 2 != 0)
        text[kept++] = '?'; /* half a character: the file was cut short */
    return kept;
}

static void refill(struct lines *lines)
{
    memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
    lines->end -= lines->start;
    lines->start = 0;

    size_t room = (sizeof lines->buffer - lines->end) & ~(size_t)1;
    size_t got = fread(lines->buffer + lines->end, 1, room, lines->file);

    lines->ended = got < room;
    if (lines->encoding != BYTES)
        got = narrow(lines->buffer + lines->end, got, lines->encoding == UTF16_BIG);
    lines->end += got;
}

struct slice lines_start(struct lines *lines, FILE *file)
{
    lines->file = file;
    lines->number = lines->start = lines->end = 0;
    lines->encoding = BYTES;
    lines->after_cr = false;
    refill(lines);
    if (lines->end >= 2 && memcmp(lines->buffer, "\xff\xfe", 2) == 0)
        lines->encoding = UTF16_LITTLE;
    if (lines->end >= 2 && memcmp(lines->buffer, "\xfe\xff", 2) == 0)
        lines->encoding = UTF16_BIG;
    if (lines->encoding != BYTES)
        lines->end = narrow(lines->buffer, lines->end, lines->encoding == UTF16_BIG);
    return (struct slice){lines->buffer, lines->end};
}

enum line_status lines_next(struct lines *lines, struct slice *line)
{
    /* With more than a longest line and its ending in the buffer, no line straddles a refill. */
    while (!lines->ended && lines->end - lines->start < LINE_MAX_BYTES + 2)
        refill(lines);
    if (lines->ended && ferror(lines->file))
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
