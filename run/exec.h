/* Starting programs. The kernel follows the pointers in their arguments and environment, and cannot fault. */
#ifndef QUIRE_RUN_EXEC_H
#define QUIRE_RUN_EXEC_H

#include "run/gate.h"

/* execve or execveat. Gives a negative errno. */
long exec_perform(const struct call *call);

/* The threads that were spawning are gone. The heap must be usable again. */
void exec_note_fork(void);

#endif
