/* fio's iolog: "[TIME] FILE ACTION [OFFSET LENGTH]". */
#ifndef QUIRE_CLI_SIM_IOLOG_H
#define QUIRE_CLI_SIM_IOLOG_H

#include "sim/parser.h"

bool is_iolog_header(struct slice line);
bool start_iolog(struct parser *parser, struct slice line);
bool take_iolog_line(struct parser *parser, struct slice line);

/* A cache's trace_file has comments that bear on the result. The review notes what they said. */
void take_iolog_comment(struct parser *parser, struct slice comment);
void review_iolog(struct parser *parser);

#endif
