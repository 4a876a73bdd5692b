/* The fields of a line, and the words and numbers in them. */
#ifndef QUIRE_CLI_SIM_FIELDS_H
#define QUIRE_CLI_SIM_FIELDS_H

#include "sim/lines.h"

/* Fields after this many are ignored. */
enum { MAX_FIELDS = 256 };

struct fields {
    size_t count; /* without empty ones at the end */
    bool open_quote;
    struct slice field[MAX_FIELDS];
};

/* Without spaces, tabs and no-break spaces at either end. */
struct slice slice_trim(struct slice text);

/* Whether the text's letters and digits, in any case, spell one of the lower-case words in "one|two". */
bool slice_is(struct slice text, const char *words);

bool starts_with(struct slice text, const char *prefix);

/* Whether the text has only blanks, separators, quotes and line ends. */
bool is_void(struct slice text);

/* Whether a trimmed line says nothing: it is empty, a spreadsheet's empty row, or a rule. */
bool is_filler(struct slice text);

/* Whether a trimmed line begins with "//", or with a '#' that is not a spreadsheet's error value. */
bool is_comment(struct slice text);

/* The line's separator: a tab, semicolon, comma or bar outside quotes, else ' ' for any run of blanks. */
char find_separator(struct slice line);

/* Splits a line, trimming and unquoting each field. A '#' after a blank begins a comment. */
void split_fields(struct slice line, char separator, struct fields *fields);

/* Reads "4096", "0x1000", "4,096" or "4096.0". Gives NULL, or what is wrong: "is negative". */
const char *parse_count(struct slice text, uint64_t *out);

/* Meant as a number, well formed or not. A date or a time is not. */
bool looks_numeric(struct slice text);

/* One decimal digit or more, and nothing else. */
bool is_digits(struct slice text);

#endif
