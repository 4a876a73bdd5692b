/*
 * Whether a thread is still at an access that has failed, so that a signal will find it there.
 *
 * A report can be stale: its thread may have been woken, and be anywhere by now. So a failed access is first
 * only noted and woken. It is confirmed by a report made after that, if nothing has happened at its address
 * in between that could have ended it.
 */
#ifndef QUIRE_MAP_SUSPECTS_H
#define QUIRE_MAP_SUSPECTS_H

#include "os/userfault.h"

#include <stdatomic.h>

#define SUSPECTS_MOST 128

struct suspect {
    _Atomic uintptr_t address; /* 0 in a free slot */
    uint64_t since;            /* (L) */
    pid_t thread;              /* (L) */
};

struct suspects {
    _Atomic uint32_t used; /* later slots have never been taken */
    struct suspect slots[SUSPECTS_MOST];
};

/* Takes a report that could not be served, under its object's barrier and the mutex that (L) means here. If
 * false, its thread has been woken. */
bool suspects_confirm(struct suspects *suspects, const struct os_userfault *userfault,
                      const struct os_page_fault *fault);

/*
 * Follows whatever may have let accesses to a range end: a page, write permission, poison, unmapping. It
 * needs no lock, but the range's pages must be arriving or being unprotected until it has run.
 */
void suspects_acquit(struct suspects *suspects, const void *address, size_t size);

#endif
