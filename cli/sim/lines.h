/* Lines of text as editors and spreadsheets save them: any line ending, UTF-8 or UTF-16, any byte-order mark.
 */
#ifndef QUIRE_CLI_SIM_LINES_H
#define QUIRE_CLI_SIM_LINES_H

#include <iconv.h>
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

enum line_status { LINE_READ, LINE_END, LINE_TOO_LONG, LINE_FAILED };

/* Begins as all zeros. */
struct lines {
    FILE *file;
    uint64_t number; /* of the last line given, from 1 */
    int error;
    bool utf16, ended, after_cr;
    iconv_t decoder;
    size_t start, end, raw_length;
    char raw[LINE_MAX_BYTES]; /* UTF-16, which as UTF-8 grows by half at most */
    char buffer[4 * LINE_MAX_BYTES];
};

/* Gives the file's first bytes, to tell its kind by. */
struct slice lines_start(struct lines *lines, FILE *file);

/* The line, without its ending, holds until the next call. */
enum line_status lines_next(struct lines *lines, struct slice *line);

/* What has been read beyond the last line given: all the rest, once `ended`. */
struct slice lines_ahead(const struct lines *lines);

/* The cause of LINE_FAILED. */
const char *lines_failure(const struct lines *lines);

void lines_end(struct lines *lines);

#endif
