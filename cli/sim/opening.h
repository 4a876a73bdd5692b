/* The lines up to the first request: titles, a header, and the row that settles the format. */
#ifndef QUIRE_CLI_SIM_OPENING_H
#define QUIRE_CLI_SIM_OPENING_H

#include "sim/parser.h"

/* A comment may be the header. */
void study_comment(struct parser *parser, struct slice comment);

/* Takes a line that is neither blank nor a comment, while the format is unknown. */
bool take_opening_line(struct parser *parser, struct slice line);

#endif
