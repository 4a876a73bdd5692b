/* The columns of `quire stat`. */
#ifndef QUIRE_CLI_STAT_TABLE_H
#define QUIRE_CLI_STAT_TABLE_H

#include "output.h"
#include "stat/stats_file.h"

void table_print_header(void);

/* A line for the cache and one for each group, with rates since `before`, or totals if that is NULL. */
void table_print(const struct stats *now, const struct stats *before, double seconds);

/* In the columns' units, as a setting takes it: "512M", "1.5G". */
struct short_text brief_size(double bytes);

#endif
