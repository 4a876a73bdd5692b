/* blkparse's default output: "MAJOR,MINOR CPU SEQUENCE TIME PID EVENT RWBS SECTOR + SECTORS [NAME]". */
#ifndef QUIRE_CLI_SIM_BLKPARSE_H
#define QUIRE_CLI_SIM_BLKPARSE_H

#include "sim/parser.h"

/* Whether a line, and its fields as blanks separate them, can only be blkparse's. */
bool is_blkparse_line(struct slice line, const struct fields *fields);

bool start_blkparse(struct parser *parser);
bool take_blkparse_line(struct parser *parser, struct slice line);

#endif
