/* A descriptor that is readable from when any thread rings it until it is silenced. */
#ifndef QUIRE_OS_BELL_H
#define QUIRE_OS_BELL_H

#include "os/descriptor.h"

struct os_bell {
    os_claim claim;
};

int os_bell_open(struct os_bell *bell);
void os_bell_close(struct os_bell *bell);

/* -EBADF if the program has closed it. */
int os_bell_descriptor(const struct os_bell *bell);

void os_bell_ring(struct os_bell *bell);
void os_bell_silence(struct os_bell *bell);

/* Sleeps until it rings, or until `deadline`, which may be NEVER. It may return early. */
int os_bell_await(struct os_bell *bell, uint64_t deadline);

#endif
