/* What --summary and --name show of a tree. */
#ifndef QUIRE_CLI_RUN_WATCH_H
#define QUIRE_CLI_RUN_WATCH_H

#include "run/ledger.h"

void watch_print_summary(struct ledger *ledger);

/* A name is an abstract socket, so nothing is left of it after any end. Gives it, or -1 with errno. */
int watch_listen(const char *name);

/* Gives one caller the tree's counters, as a stats file has them. */
void watch_answer(int listener, struct ledger *ledger);

/* A descriptor to read those from, or -1 if this user runs nothing under that name. */
int watch_connect(const char *name);

#endif
