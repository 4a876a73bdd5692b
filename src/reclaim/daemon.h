/* The page daemon: keeps free frames at their target, feeds the zeroer, and does all that is due at a time.
 */
#ifndef QUIRE_RECLAIM_DAEMON_H
#define QUIRE_RECLAIM_DAEMON_H

#include "reclaim/zeroer.h"

struct daemon {
    struct vm *vm;
    os_thread thread;
    atomic_bool is_stopping;
    struct os_mutex round; /* held while it works, so that the checker can see it at rest */
    struct zeroer zeroer;
};

int daemon_start(struct daemon *daemon, struct vm *vm);
void daemon_stop(struct daemon *daemon);

#endif
