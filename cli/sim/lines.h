/* Lines of text as editors and spreadsheets save them: any line ending, UTF-8 or UTF-16, any byte-order mark.
 */
#ifndef QUIRE_CLI_SIM_LINES_H
#define QUIRE_CLI_SIM_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { LINE_MAX_BYTES = 65536 };

/* Bytes that something else owns, with no NUL after them. */
struct slice {
    const char *start;
    size_t length;
};

enum line_status { LINE_READ, LINE_END, LINE_TOO_LONG, LINE_FAILED /* errno says why */ };

struct lines {
    FILE *file;
    uint64_t number; /* of the last line given, from 1 */
    enum { BYTES, UTF16_LITTLE, UTF16_BIG } encoding;
    bool ended, after_cr;
    size_t start, end;
    char buffer[4 * LINE_MAX_BYTES];
};

/* Gives the file's first bytes, to tell its kind by. */
struct slice lines_start(struct lines *lines, FILE *file);

/* The line, without its ending, holds until the next call. */
enum line_status lines_next(struct lines *lines, struct slice *line);

#endif
