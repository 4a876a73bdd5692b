/*
 * Byte-range locks on the model. They are exact, so threads share pages and race inside the library while
 * the outcome of each step stays known. Claims are granted in order of arrival.
 */
#ifndef QUIRE_SOAK_CLAIM_H
#define QUIRE_SOAK_CLAIM_H

#include "os/wait.h"

#include <stdbool.h>
#include <stdint.h>

#define CLAIM_END UINT64_MAX

enum { CLAIM_HISTORY = 4096 };

struct claim {
    uint64_t start;
    uint64_t end;
    bool exclusive;
    const char *purpose;
    unsigned thread;
    int64_t outcome; /* for the history */
    struct claim *next;
};

struct claims {
    struct os_mutex lock; /* guards the rest */
    struct claim *queue;
    struct claim *history; /* the last CLAIM_HISTORY */
    _Atomic uint32_t finished;
};

void claims_init(struct claims *claims);
void claims_destroy(struct claims *claims);

/* Takes a claim. A thread that holds one already must not wait, and gets false on a conflict. */
bool claim_take(struct claims *claims, struct claim *claim, bool wait);
void claim_drop(struct claims *claims, struct claim *claim);

/* Prints the recent and the current claims that touch a range: the first clue to a wrong byte. */
void claims_print(struct claims *claims, uint64_t start, uint64_t end);

#endif
