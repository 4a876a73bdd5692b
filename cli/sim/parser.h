/* What the readers of every format share: the state, the messages, and turning ranges into pages. */
#ifndef QUIRE_CLI_SIM_PARSER_H
#define QUIRE_CLI_SIM_PARSER_H

#include "output.h"
#include "sim/doubts.h"
#include "sim/families.h"

#define QUOTED_BYTES 40

/* For "%.*s". */
#define QUOTE(slice) (int)((slice).length < QUOTED_BYTES ? (slice).length : QUOTED_BYTES), (slice).start

/* Lines that were passed over. */
struct skipped {
    uint64_t count, first;
};

struct parser {
    const struct trace_options *options;
    trace_sink *sink;
    void *context;
    struct trace_result *result;
    enum { UNKNOWN, PAGE_LIST, TABLE, IOLOG, BLKPARSE } format;
    uint64_t requests;
    struct skipped titles, totals;
    bool file_named_total;

    uint64_t lost, recorded_page_size; /* what a cache's trace_file says in its comments, or 0 */

    bool timestamps;  /* an iolog of version 3 */
    char other_event; /* of blkparse's, one that could have been taken for a request */

    char separator;
    enum trace_family family;     /* that the layout came from */
    enum trace_family looks_like; /* by the first row */
    struct layout layout, header;
    struct doubts doubts;

    struct fields fields;
    struct lines lines;
};

/* Gives the cause of a failure on the current line. Returns false. */
PRINTF_LIKE(2, 3) bool refuse(struct parser *parser, const char *format, ...);

PRINTF_LIKE(2, 3) void add_note(struct parser *parser, const char *format, ...);

void skip_line(const struct parser *parser, struct skipped *skipped);

/* Where a file's pages begin. Among 2^64 numbers, two files' ranges are most unlikely to meet. */
uint64_t add_name(uint64_t base, struct slice name);

/* Each passes pages on, and is false if the text was refused or the sink has had enough. */
bool take_pages(struct parser *parser, uint64_t first, uint64_t count);
bool take_page(struct parser *parser, uint64_t base, struct slice text);
bool take_range(struct parser *parser, uint64_t base, struct slice offset_text, struct slice size_text);

/* For a format that has its own units and devices: false if an option would change them. */
bool check_no_table_options(struct parser *parser);

#endif
