/*
 * Whether the heap's next 2 MiB should be a huge page. One is usually far cheaper to get than its 512 small
 * pages, but slower where the kernel has to compact memory for it, or where a hypervisor has taken the free
 * ones back. So both kinds are timed, and a huge page that was slower starts a back-off. Only the cost of
 * getting them counts: small pages stay small, and miss the TLB as they would without Quire.
 * Times are in nanoseconds.
 */
#ifndef QUIRE_RUN_THRIFT_H
#define QUIRE_RUN_THRIFT_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. Threads share it without a lock: a lost update only misjudges a few pages. */
struct thrift {
    _Atomic uint64_t tables;     /* of 2 MiB, noted so far */
    _Atomic uint64_t small_cost; /* of the last in small pages */
    _Atomic uint64_t huge_after; /* the end of the back-off */
};

bool thrift_allows_huge(const struct thrift *thrift, uint64_t now);

/* Notes that a table of one kind, finished at `now`, took `cost`. */
void thrift_note(struct thrift *thrift, bool was_huge, uint64_t cost, uint64_t now);

#endif
