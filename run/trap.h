/* Makes a system call whose arguments may lie in paged memory. */
#ifndef QUIRE_RUN_TRAP_H
#define QUIRE_RUN_TRAP_H

#include "run/gate.h"

/* Gives the result or a negative errno. */
long trap_perform(const struct call *call);

/* Serves a SIGSYS. False if it did not come from the command's filter. */
bool trap_serve(const siginfo_t *info, ucontext_t *context);

#endif
