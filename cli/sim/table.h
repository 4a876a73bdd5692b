/* The rows of a table or of a list of pages, once the layout is settled. */
#ifndef QUIRE_CLI_SIM_TABLE_H
#define QUIRE_CLI_SIM_TABLE_H

#include "sim/parser.h"

bool take_row(struct parser *parser, struct slice line);

/* Whether a line that is no row is the header again, as where two files were joined. */
bool repeats_header(const struct parser *parser);

/* After the last row: notes what was assumed, and what looks misread. */
void review_table(struct parser *parser);

#endif
