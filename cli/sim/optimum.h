/* Belady's optimum: on a miss, evict the page whose next use is furthest off. It needs the whole trace. */
#ifndef QUIRE_CLI_SIM_OPTIMUM_H
#define QUIRE_CLI_SIM_OPTIMUM_H

#include <stddef.h>

#include "sim/index.h"

/* The most requests. Each takes four bytes. */
#define OPTIMUM_MAX_REQUESTS (UINT32_C(1) << 31)

/* All zeros is an empty trace. */
struct optimum {
    struct key_index index;
    uint32_t *last_use; /* by slot */
    uint32_t *next_use; /* by request: the next one for its page, or 0 */
    size_t requests, request_room, slot_room;
};

/* Appends requests. False, with errno set, if memory ran out (ENOMEM) or a limit was passed (EOVERFLOW). */
bool optimum_record(struct optimum *optimum, const uint64_t *keys, size_t count);

/* Replays what was recorded from a cold start. False if memory ran out. */
bool optimum_misses(const struct optimum *optimum, uint32_t pages, uint64_t *misses);

void optimum_free(struct optimum *optimum);

#endif
