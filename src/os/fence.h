/*
 * A forked child inherits no reservation, and the kernel would hand it the same addresses again: an old
 * pointer would then reach other data. A fenced range is inaccessible in the child instead.
 */
#ifndef QUIRE_OS_FENCE_H
#define QUIRE_OS_FENCE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct os_fence {
    struct os_fence *next, **link;
    void *address;
    size_t size;
    bool is_inherited;       /* the next child is to keep the range */
    atomic_bool is_forkable; /* parts of it may be copied to a child, which is then given all of it */
};

/* Installs the handlers for fork(), once for the process. */
int os_fences_set_up(void);

void os_fence_raise(struct os_fence *fence, void *address, size_t size);

/* Comes before the range is unreserved. */
void os_fence_remove(struct os_fence *fence);

#endif
