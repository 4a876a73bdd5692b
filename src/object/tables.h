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

#endif
