/* Signs that a table is misread: sectors taken for bytes, or several devices for one. */
#ifndef QUIRE_CLI_SIM_DOUBTS_H
#define QUIRE_CLI_SIM_DOUBTS_H

#include "sim/layout.h"

/* A column with more values than this is more likely a time or a count than a device. */
enum { WATCHED_COLUMNS = 16, WATCHED_VALUES = 64 };

/* All zeros is no evidence, and no column watched. */
struct doubts {
    uint64_t ranges, whole_sizes, small_sizes, largest_size;
    uint64_t later_offsets,
        sector_offsets;   /* those above 0, and those of them that make sense only as sectors */
    uint64_t next_sector; /* where the last range ends, if its offset was a sector */

    uint64_t rows;
    unsigned watched; /* a bit for each column that may yet be a device */
    struct column_values {
        size_t count;
        uint64_t hashes[WATCHED_VALUES];
    } columns[WATCHED_COLUMNS];
};

/* Watches the columns that the layout has no use for. */
void doubts_watch_columns(struct doubts *doubts, const struct layout *layout);
void doubts_add_row(struct doubts *doubts, const struct fields *row);

/* The offset as it was written, and a size above 0 in bytes. */
void doubts_add_range(struct doubts *doubts, uint64_t offset, uint64_t size);

bool offsets_look_like_sectors(const struct doubts *doubts);
bool sizes_look_like_sectors(const struct doubts *doubts);

/* The first watched column, from 1, that has a few values which recur; or 0. */
size_t device_like_column(const struct doubts *doubts);

#endif
