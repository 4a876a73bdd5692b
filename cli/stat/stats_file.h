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

enum stats_group_counter {
    STATS_GROUP_RESIDENT_PAGES,
    STATS_GROUP_DIRTY_PAGES,
    STATS_GROUP_FLOOR_PAGES,
    STATS_GROUP_CEILING_PAGES,
    STATS_GROUP_HITS,
    STATS_GROUP_MISSES,
    STATS_GROUP_EVICTIONS,
    STATS_GROUP_COUNTERS
};

/* More is refused. A cache has half as many groups and points. */
enum { STATS_MAX_GROUPS = 130, STATS_MAX_POINTS = 18, STATS_MAX_LABEL = 255 };

struct stats_group {
    char name[STATS_MAX_LABEL + 1];
    uint64_t values[STATS_GROUP_COUNTERS];
};

struct stats_point {
    uint64_t budget;
    double miss_ratio;
};

struct stats_forecast {
    bool is_on;
    uint64_t accesses;
    size_t count;                                /* 0 until the cache can say */
    struct stats_point points[STATS_MAX_POINTS]; /* by rising budget */
};

struct stats {
    uint64_t values[STATS_COUNTERS];
    uint64_t budget_now; /* STATS_BUDGET, if the file has nothing else */
    struct stats_forecast forecast;
    size_t group_count;
    struct stats_group groups[STATS_MAX_GROUPS];
};

/* Always ends with a NUL. */
struct stats_error {
    char text[160];
};

/*
 * Parses `length` bytes, which need no NUL and may have any line ends. Every counter above must
 * appear once, for the cache and for each group, and other metrics are passed over. Returns false, and the
 * reason, for anything else.
 */
bool stats_parse(const void *data, size_t length, struct stats *stats, struct stats_error *error);

#endif
