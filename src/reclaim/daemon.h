/* The page daemon: keeps free frames at their target, feeds the zeroer, and does all that is due at a time.
 */
#ifndef QUIRE_RECLAIM_DAEMON_H
#define QUIRE_RECLAIM_DAEMON_H

#include "reclaim/crowding.h"
#include "reclaim/unused.h"
#include "reclaim/zeroer.h"

/* A duty that a higher layer gives the daemon. It runs in each round, never waits, and says when it is next
 * due.
 */
struct chore {
    struct link link;
    uint64_t (*run)(struct chore *chore);
};

struct daemon {
    struct vm *vm;
    os_thread thread;
    atomic_bool is_stopping;
    struct os_mutex round; /* held while it works, so that the checker can see it at rest */
    struct link chores;    /* under `round` */
    struct zeroer zeroer;
    struct crowding crowding;
    struct unused unused;
    uint64_t next_tidy;
};

int daemon_start(struct daemon *daemon, struct vm *vm);
void daemon_stop(struct daemon *daemon);

/* These two wait for the end of a round. */
void daemon_add_chore(struct daemon *daemon, struct chore *chore);
void daemon_remove_chore(struct daemon *daemon, struct chore *chore);

#endif
