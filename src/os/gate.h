/*
 * Lets any number of reads and writes through at once, or one thread alone. Unlike a reader-writer lock, a
 * pass may be given back by another thread than the one that took it.
 */
#ifndef QUIRE_OS_GATE_H
#define QUIRE_OS_GATE_H

#include "os/thread.h"

struct os_gate {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t inside[2]; /* reads, writes */
    bool is_barred[2];
};

void os_gate_init(struct os_gate *gate);
void os_gate_destroy(struct os_gate *gate);

/* Takes a pass, unless that would mean waiting. */
bool os_gate_try_enter(struct os_gate *gate, bool write);
void os_gate_leave(struct os_gate *gate, bool write);

/* These two wait, so their caller must have no pass that only it can give back. */
void os_gate_enter(struct os_gate *gate, bool write);
void os_gate_close(struct os_gate *gate);
void os_gate_open(struct os_gate *gate);

#endif
