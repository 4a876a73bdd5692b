/* A thread that makes a hang a failure: it ends the run when any one worker stays in one step too long. */
#ifndef QUIRE_SOAK_WATCHDOG_H
#define QUIRE_SOAK_WATCHDOG_H

#include "soak/round.h"

struct watchdog *watchdog_start(struct round *round);
void watchdog_stop(struct watchdog *watchdog);

/* Tells the watchdog that the worker has moved on to `doing`, or with NULL that it has finished. */
void watchdog_beat(struct worker *worker, const char *doing);

#endif
