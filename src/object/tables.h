/*
 * Heap memory for swap's tables. They grow while the budget is full, and cleaning must not wait for the
 * frames that it is about to free, so a charge that cannot be paid at once is paid at a later call. No lock
 * may be held.
 */
#ifndef QUIRE_OBJECT_TABLES_H
#define QUIRE_OBJECT_TABLES_H

#include "frame/frames.h"

struct tables {
    struct frames *frames; /* (C) */
    struct os_mutex mutex; /* over the rest, and held by whoever grows or frees a table */
    uint64_t size, charged;
};

/* Zeroed, or NULL. These two need the mutex. */
void *tables_allocate(struct tables *tables, size_t size);
void tables_free(struct tables *tables, void *memory, size_t size);

void tables_lock(struct tables *tables);

/* Also settles with the ledger, as far as there are frames. */
void tables_unlock(struct tables *tables);

/* A table that grows by chunks, so that growing copies little and needs no room for two of it. */
struct column {
    char **chunks;        /* (L) its owner's lock */
    uint32_t count, room; /* (L) chunks; they change only under the tables' mutex too */
};

#define COLUMN_CHUNK ((size_t)8 << 10)

/* Needs the owner's lock. `size` is a cell's, and a power of two. */
static inline void *column_cell(const struct column *column, uint32_t index, size_t size)
{
    return column->chunks[index * size / COLUMN_CHUNK] + index * size % COLUMN_CHUNK;
}

/* Adds zeros until it has `bytes`. It needs the mutex, and takes the owner's lock. False if the heap fails.
 */
bool column_cover(struct tables *tables, struct column *column, struct lock *lock, uint64_t bytes);

/* Needs the mutex. Nobody else can reach the column any more. */
void column_free(struct tables *tables, struct column column);

#endif
