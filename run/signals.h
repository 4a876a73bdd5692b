/* The real handlers of SIGSEGV, SIGBUS and SIGSYS, and the program's own, which are kept apart from them. */
#ifndef QUIRE_RUN_SIGNALS_H
#define QUIRE_RUN_SIGNALS_H

#include "run/gate.h"

void signals_set_up(void);

/* rt_sigaction. Gives 0 or a negative errno. */
long signals_perform(const struct call *call);

/* Lets the next program inherit which of the three are ignored, or takes that back after a failed exec. */
void signals_before_exec(void);
void signals_after_exec(void);

#endif
