/*
 * A caller's buffer that may lie in a mapping is touched only by the queue's thread: a fault on a worker
 * could need that worker, and a signal could not reach it. So its bytes go through one of these, a piece at a
 * time.
 */
#ifndef QUIRE_QUEUE_BOUNCES_H
#define QUIRE_QUEUE_BOUNCES_H

#include "object/vm.h"

struct bounces {
    struct vm *vm;
    size_t size; /* whole pages */
    char *first; /* made with the queue, so that one operation can always go on */
    bool is_first_taken;
    uint32_t others;
};

int bounces_open(struct bounces *bounces, struct vm *vm);
void bounces_close(struct bounces *bounces);

/* It never waits. NULL means that there will be one once another has been given back. */
char *bounce_take(struct bounces *bounces);
void bounce_give(struct bounces *bounces, char *bounce);

#endif
