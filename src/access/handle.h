/* A handle: one opener's view of an object. The public header calls it a quire_object. */
#ifndef QUIRE_ACCESS_HANDLE_H
#define QUIRE_ACCESS_HANDLE_H

#include "object/pins.h"
#include "object/window.h"

#include <quire.h>

#define NO_COLUMN UINT8_MAX

enum handle_mapping { MAPPING_NONE, MAPPING_READ, MAPPING_WRITE };

struct handle {
    /* (C) os_generation at the open; 0 where the mode forbids. One comparison checks both mode and fork. */
    uint32_t read_generation, write_generation;

    /* (C) Copies of what a hit needs, so that each is one load away. */
    uint32_t owner;
    uint8_t shift;
    uint8_t way;    /* its entry in a lane's `recent` */
    uint8_t column; /* its entry in a lane's `handle_pins`, or NO_COLUMN */
    uint8_t group;
    uint64_t page_mask;
    uint64_t salt;
    _Atomic uint64_t lookaside_mask; /* (A) follows the budget */
    _Atomic uint32_t *lookaside;
    struct page *pages;
    char *arena;
    uint64_t post_column; /* its part of a post, or 0 if it has no column */

    struct object *object; /* (C) */
    struct vm *vm;         /* (C) */
    uint32_t generation;   /* (C) */

    _Atomic uint8_t pattern; /* (A) QUIRE_NORMAL, QUIRE_RANDOM or QUIRE_SEQUENTIAL */
    atomic_bool no_reuse;    /* (A) */
    _Atomic uint8_t mapping; /* (A) enum handle_mapping; changes under the barrier */
    _Atomic uint32_t pins;   /* (A) if it has no column */
    _Atomic uint32_t queued; /* (A) operations that are pending in queues */
    struct link link;        /* on its holder's list, under the lock of the cache's objects */
};

static ALWAYS_INLINE struct handle *handle_of(quire_object *object)
{
    return (struct handle *)(void *)object;
}

static inline quire_object *public_handle(struct handle *handle)
{
    return (quire_object *)(void *)handle;
}

/* Tells the policy of a use of a page. */
static ALWAYS_INLINE void note_use(struct vm *vm, bool no_reuse, uint32_t id)
{
    if (likely(!no_reuse))
        policy_touch(&vm->clock, &page_of(vm, id)->usage);
    else
        policy_pass(&page_of(vm, id)->usage);
}

/* Notes the last page whose use through the handle this thread has told the policy of. */
static ALWAYS_INLINE void handle_moves_to(const struct handle *handle, uint32_t lane, uint32_t id)
{
    store_relaxed(&handle->vm->lanes[lane].recent[handle->way], ~id);
}

/* Gives the lane's new count. */
static ALWAYS_INLINE uint64_t count_hit(const struct handle *handle, uint32_t lane)
{
    _Atomic uint64_t *count = &handle->vm->lanes[lane].hits[handle->group];

    if (unlikely(!lane))
        return atomic_fetch_add(count, 1) + 1;
    uint64_t hits = load_relaxed(count) + 1;
    store_release(count, hits);
    return hits;
}

static ALWAYS_INLINE bool is_watched(const struct handle *handle, uint64_t hits, uint64_t index)
{
    return watch_is_open(&handle->vm->watch, hits) &&
           watch_wants(&handle->vm->watch, hits, index + handle->salt);
}

/* Tells the policy of a hit. Many small accesses to one page in a row are one reference. */
static ALWAYS_INLINE void touch_page(const struct handle *handle, uint32_t lane, struct page *page)
{
    struct vm *vm = handle->vm;
    struct lane *own = &vm->lanes[lane];

    if (likely(policy_is_fresh(&vm->clock, &page->usage)))
        return;

    uint32_t id = (uint32_t)(page - handle->pages);
    if (load_relaxed(&own->recent[handle->way]) != ~id)
        note_use(vm, load_relaxed(&handle->no_reuse), id);
    handle_moves_to(handle, lane, id);
}

/* Tells the forecast and the trace. `how` is 0 or WATCH_WRITE. */
void handle_watch(const struct handle *handle, uint64_t index, uint64_t hits, unsigned how);

static ALWAYS_INLINE void handle_hit(const struct handle *handle, uint32_t lane, uint64_t index, uint32_t id,
                                     unsigned how)
{
    uint64_t hits = count_hit(handle, lane);

    touch_page(handle, lane, &handle->pages[id]);
    if (is_watched(handle, hits, index))
        handle_watch(handle, index, hits, how);
}

/* The rest of own_lane_hit(), once that has counted a hit that is watched. */
ssize_t watched_hit(const struct handle *handle, struct page *page, ssize_t result, uint64_t index,
                    unsigned how);

/*
 * For a thread that has a lane of its own. Loading its number only now frees a register. It gives `result`,
 * so that a caller who returns that makes no call but a jump, and has no register to save.
 */
static ALWAYS_INLINE ssize_t own_lane_hit(const struct handle *handle, struct page *page, ssize_t result,
                                          uint64_t index, unsigned how)
{
    uint32_t lane = os_local.lane;

    if (!lane)
        __builtin_unreachable();
    if (is_watched(handle, count_hit(handle, lane), index))
        return watched_hit(handle, page, result, index, how);
    touch_page(handle, lane, page);
    return result;
}

/* Whether a range is not empty, and lies in one page. */
static ALWAYS_INLINE bool within_page(const struct handle *handle, size_t length, uint64_t offset)
{
    return length - 1 <= (~offset & handle->page_mask);
}

#endif
