/* The page daemon: keeps free frames at their target, has old dirty pages written, and feeds the zeroer. */
#ifndef QUIRE_RECLAIM_DAEMON_H
#define QUIRE_RECLAIM_DAEMON_H

#include "reclaim/zeroer.h"

struct daemon {
    struct vm *vm;
    pthread_t thread;
    bool is_stopping; /* (L) */
    struct zeroer zeroer;
};

/* No lock is held for either. */
int daemon_start(struct daemon *daemon, struct vm *vm);
void daemon_stop(struct daemon *daemon);

#endif
