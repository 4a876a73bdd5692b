/* Range sync. */
#ifndef QUIRE_WRITEBACK_SYNC_H
#define QUIRE_WRITEBACK_SYNC_H

#include "writeback/batch.h"

/* Writes every change made so far to a range of pages, and the object's size; then flushes, if asked. */
struct syncing {
    struct operation operation;
    struct object *object;
    struct sweep sweep;
    uint64_t size;    /* when it began */
    uint64_t give_up; /* the time at which a hold has lasted too long */
    uint64_t changes; /* to the store, that the flush has to cover */
    bool is_durable;
    bool waits_for_hold, has_barrier;
};

void sync_start(struct syncing *syncing, struct object *object, uint64_t first, uint64_t end,
                bool is_durable);

/* Follows the operation, however it ended. */
void sync_end(struct syncing *syncing);

/* All of it, in this thread. */
int sync_run(struct object *object, uint64_t first, uint64_t end, bool is_durable);

/* Sets the store's size, and may block. The caller has the barrier, and the object is quiet. */
int sync_resize(struct object *object, uint64_t size);

/* A new hold's progress in letting a sync that waits for the last one get in between. Starts as zeros. */
struct yielding {
    uint64_t until;
    uint32_t looks;
    bool is_counted;
};

int sync_give_way(struct operation *operation, struct object *object, struct yielding *yielding);
void sync_stop_yielding(struct object *object, struct yielding *yielding);

#endif
