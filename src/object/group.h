/* Groups of objects, which share a floor, a ceiling and counters. The default group is number 0, and has
 * none. */
#ifndef QUIRE_OBJECT_GROUP_H
#define QUIRE_OBJECT_GROUP_H

#include "base/settings.h"
#include "frame/frames.h"
#include "policy/subset.h"

#include <quire.h>

#define GROUPS (1 + QUIRE_MAX_GROUPS)
#define NO_CEILING UINT32_MAX

/* Where a page stands with the policy. From PLACE_CHOSEN on, the policy has chosen it to leave. */
enum page_place {
    PLACE_NONE,      /* filling, or an arrival in a stash */
    PLACE_QUEUED,    /* in the policy's queues */
    PLACE_CHOSEN,    /* in a thread's hands; whoever has its stripe may move it on */
    PLACE_AWAY,      /* still filling */
    PLACE_PARKED,    /* pinned */
    PLACE_LAUNDRY,   /* dirty, and waiting for its write */
    PLACE_STUCK,     /* dirty, with no swap to go to */
    PLACE_CLEANED,   /* ready to leave */
    PLACE_SHELTERED, /* would have left, but for its group's floor */
    PLACE_KEPT, /* in a forked child, which could not get it back: it stays until it is dropped by name */
    PAGE_PLACES
};

struct group {
    /* (A) */
    _Alignas(CACHE_LINE) _Atomic uint32_t held; /* pages that have a frame, and are not leaving */
    _Atomic uint32_t evicting;                  /* threads that are about to lower that */
    _Atomic uint32_t dirty;
    _Atomic uint32_t dirty_in_files, write_pinned_in_files;
    _Atomic uint64_t misses, evictions;
    _Atomic uint32_t floor, ceiling; /* in pages */
    _Atomic uint32_t objects;

    /* Under the policy's lock. */
    struct frame_list cleaned, sheltered;
    _Atomic uint32_t places[PAGE_PLACES]; /* (R) but for PLACE_NONE */
    struct policy_hand hand;
    uint32_t next; /* the frame that the hand comes to next */

    /* Under the settings' mutex. */
    struct vm *vm; /* NULL while it is not in use */
    struct group_settings settings;
    char name[NAME_SIZE];
    uint64_t hits_before, misses_before, evictions_before; /* of earlier groups with this number */
};

struct groups {
    _Atomic uint32_t end; /* (R) no later one has ever been used */
    uint8_t *numbers;     /* (C) of each frame's page, from its claim on. Unused while `end` is 1 */
    struct group all[GROUPS];
};

void groups_init(struct vm *vm);

/* Works the floors and ceilings out again. The settings' mutex is held. */
void groups_apply(struct vm *vm);

/* The bytes that the floors ask for. The settings' mutex is held. */
uint64_t groups_floor_bytes(const struct vm *vm, uint64_t budget);

/* The most that they may. */
static inline uint64_t floors_most(uint64_t budget)
{
    return budget - budget / 8;
}

/* The dirty pages of a group's files and pagers that can be cleaned. */
uint32_t group_cleanable(const struct vm *vm, uint32_t number);

#endif
