/* A handle: one opener's view of an object. */
#ifndef QUIRE_ACCESS_HANDLE_H
#define QUIRE_ACCESS_HANDLE_H

#include "object/resident.h"

#include <quire.h>

#define NO_COLUMN UINT8_MAX

enum handle_mapping { MAPPING_NONE, MAPPING_READ, MAPPING_WRITE };

struct quire_object {
    struct object *object; /* (C) */
    struct vm *vm;         /* (C) */

    /* (C) os_generation at the open; 0 where the mode forbids. One comparison checks both mode and fork. */
    uint32_t generation, read_generation, write_generation;

    uint8_t way;             /* (C) its entry in a lane's `recent` */
    uint8_t column;          /* (C) its entry in a lane's `handle_pins`, or NO_COLUMN */
    _Atomic uint8_t pattern; /* (A) QUIRE_NORMAL, QUIRE_RANDOM or QUIRE_SEQUENTIAL */
    atomic_bool no_reuse;    /* (A) */
    _Atomic uint32_t pins;   /* (A) if it has no column */
    uint8_t mapping;         /* (L) enum handle_mapping */
};

/* A lane's owner needs no atomic operation; those who share lane 0 do. */
#define lane_add(lane, counter, amount)                                      \
    (likely(lane) ? store_release(counter, load_relaxed(counter) + (amount)) \
                  : (void)atomic_fetch_add(counter, amount))

/* Notes the last page that this thread used through the handle. True if it is another than the one before. */
static ALWAYS_INLINE bool handle_moves_to(const quire_object *handle, uint32_t lane, uint32_t id)
{
    _Atomic uint32_t *recent = &handle->vm->lanes[lane].recent[handle->way];

    if (load_relaxed(recent) == id + 1)
        return false;
    store_relaxed(recent, id + 1);
    return true;
}

/* Counts a hit and tells the policy. Many small accesses to one page in a row are one reference. */
static ALWAYS_INLINE void handle_hit(const quire_object *handle, uint32_t lane, uint32_t id)
{
    struct vm *vm = handle->vm;

    lane_add(lane, &vm->lanes[lane].hits, 1);
    if (!handle_moves_to(handle, lane, id))
        return;
    if (likely(!load_relaxed(&handle->no_reuse)))
        policy_touch(&vm->clock, &page_of(vm, id)->mark);
    else
        policy_pass(&page_of(vm, id)->mark);
}

/* Whether a range is not empty, and lies in one page. */
static ALWAYS_INLINE bool within_page(const struct vm *vm, size_t length, uint64_t offset)
{
    return length - 1 < vm->frames.page_size - (offset & (vm->frames.page_size - 1));
}

/* Whether a frame claims to hold this page. The caller checks that it went on doing so. */
static ALWAYS_INLINE bool page_is(const struct page *page, const struct object *object, uint64_t index)
{
    return load_acquire(&page->index) == index && load_acquire(&page->owner) == object->id;
}

#endif
