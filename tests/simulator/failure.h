/* How a run fails: with what went wrong, and what each thread was doing. */
#ifndef QUIRE_SIMULATOR_FAILURE_H
#define QUIRE_SIMULATOR_FAILURE_H

#include "os/compiler.h"

#include <stdbool.h>

/* From now on an abort, a crash or an alarm reports on the threads, and exits with 1. */
void failure_catch(bool prints_stacks);

_Noreturn void sim_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* Notes that this thread changed a word from 0, which names the holder if that word is a mutex. */
void failure_note_taker(const void *word);

#endif
