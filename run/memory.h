/* mmap() and its relatives, on the heap. Each gives its result or a negative errno, as the kernel would. */
#ifndef QUIRE_RUN_MEMORY_H
#define QUIRE_RUN_MEMORY_H

#include "run/gate.h"

/* New zeros, anywhere in the heap. */
long memory_take(size_t size);

long memory_map(const struct call *call);
long memory_unmap(const struct call *call);
long memory_remap(const struct call *call);
long memory_advise(const struct call *call);

/* MADV_DONTNEED on pages in which every block has been freed, so that their loans end too. */
long memory_purge(const struct call *call);

/* mprotect(), mlock() and the like. */
long memory_control(const struct call *call);

/* Makes mapped memory zeros again. The pager is locked. */
void memory_zero(uintptr_t start, uintptr_t end);

/* Unmaps part of the heap. The pager is locked. */
long memory_release(uintptr_t start, uintptr_t end);

/* Whether a range is one that the kernel would take, and lies in the heap. Stores its end. */
bool memory_range(uintptr_t start, size_t size, uintptr_t *end);

/* These three take whole pages of the kernel's, and the lock. The first gives every hold_reason in them. */
unsigned memory_reasons(uintptr_t start, uintptr_t end);

/* Undoes protection, locks, advice and splices, and leaves zeros. */
void memory_renew(uintptr_t start, uintptr_t end);

/* Ends the loans of memory that is being freed. */
void memory_take_back(uintptr_t start, uintptr_t end);

#endif
