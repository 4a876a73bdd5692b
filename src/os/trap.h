/* Signals that page faults raise, and keeping other signals away. */
#ifndef QUIRE_OS_TRAP_H
#define QUIRE_OS_TRAP_H

#include <signal.h>

struct os_signal_mask {
    sigset_t set;
};

/* Blocks the signals that can come at any time, lets those of a fault through, and stores the mask before. */
void os_signals_block(struct os_signal_mask *before);
void os_signals_restore(const struct os_signal_mask *before);

#endif
