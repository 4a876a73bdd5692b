/* The ranges of a subject that are durable, and that nobody has set out to change since. */
#ifndef QUIRE_SOAK_PROMISE_H
#define QUIRE_SOAK_PROMISE_H

#include "os/wait.h"

enum { PROMISES_MOST = 32 };

/* All zeros is an empty set. A range that does not fit is forgotten. */
struct promises {
    struct os_mutex lock; /* guards the rest; while it is held, the model's promised bytes stay as they are */
    unsigned count;
    struct promise {
        uint64_t start, end;
    } ranges[PROMISES_MOST];
};

void promises_add(struct promises *promises, uint64_t start, uint64_t end);
void promises_withdraw(struct promises *promises, uint64_t start, uint64_t end);

#endif
