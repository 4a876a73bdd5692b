/* Builds a string as snprintf() does: it counts everything, and stores what fits. */
#ifndef QUIRE_BASE_TEXT_H
#define QUIRE_BASE_TEXT_H

#include "os/compiler.h"

#include <stdbool.h>

struct text {
    char *buffer;
    size_t size;
    size_t length;
};

struct text text_start(char *buffer, size_t size);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds any bytes with JSON's escapes, so that a name can neither end a string or a line nor drive a terminal.
 */
void text_add_escaped(struct text *text, const char *string);

/* Whether it is UTF-8 with no control character. */
bool text_is_plain(const char *string);

#endif
