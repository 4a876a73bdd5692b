/*
 * Lets any number of reads and writes through at once, or one thread alone. Unlike a reader-writer lock, a
 * pass may be given back by another thread than the one that took it. All zeros is an open gate.
 */
#ifndef QUIRE_PAGER_GATE_H
#define QUIRE_PAGER_GATE_H

#include "os/wait.h"

struct gate {
    struct os_mutex closer;
    _Atomic uint32_t passes[2]; /* of reads and of writes, below a bit that bars more */
};

/* Takes a pass, unless that would mean waiting. */
bool gate_try_enter(struct gate *gate, bool write);
void gate_leave(struct gate *gate, bool write);

/* These two wait, so their caller must have no pass that only it can give back. */
void gate_enter(struct gate *gate, bool write);
void gate_close(struct gate *gate);
void gate_open(struct gate *gate);

#endif
