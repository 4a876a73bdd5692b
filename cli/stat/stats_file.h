/* Reads a stats file: Quire's report in Prometheus text format. It needs nothing but libc. */
#ifndef QUIRE_CLI_STAT_STATS_FILE_H
#define QUIRE_CLI_STAT_STATS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* More is refused. A real file has a few KiB, but may have been merged with other programs' metrics. */
enum { STATS_MAX_BYTES = 1 << 20, STATS_MAX_LINE = 32768 };

enum stats_counter {
    STATS_BUDGET,
    STATS_PAGE_SIZE,
    STATS_RESIDENT_PAGES,
    STATS_FREE_PAGES,
    STATS_DIRTY_PAGES,
    STATS_PINNED_PAGES,
    STATS_SWAPPED_PAGES,
    STATS_HITS,
    STATS_MISSES,
    STATS_EVICTIONS,
    STATS_READ_BYTES,
    STATS_WRITE_BYTES,
    STATS_MAP_FAULTS,
    STATS_IO_ERRORS,
    STATS_COUNTERS
};

struct stats {
    uint64_t values[STATS_COUNTERS];
};

/* Always ends with a NUL. */
struct stats_error {
    char text[160];
};

/*
 * Parses `length` bytes, which need no NUL and may have any line ends. Every counter above must
 * appear once, and other metrics are passed over. Returns false, and the reason, for anything else.
 */
bool stats_parse(const void *data, size_t length, struct stats *stats, struct stats_error *error);

#endif
