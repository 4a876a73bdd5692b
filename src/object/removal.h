/*
 * How pages leave. Under its stripe a page only ceases to be valid and joins a removal. The rest is done for
 * many at once, with no stripe: a window's memory is freed in runs, and the policy and the free frames are
 * told.
 */
#ifndef QUIRE_OBJECT_REMOVAL_H
#define QUIRE_OBJECT_REMOVAL_H

#include "object/resident.h"

/* A removal has room for a section's pages as long as it is not full. */
struct removal {
    struct vm *vm;
    uint32_t count;
    bool has_window_pages;
    bool has_changes;  /* one of those was dirty */
    bool keeps_memory; /* what is mapped in the pages' place stays */
    bool fills_stash;  /* the frames go to this thread's stash first */
    uint32_t ids[2 * SECTION_PAGES];
};

static inline void removal_start(struct removal *removal, struct vm *vm)
{
    removal->vm = vm;
    removal->count = 0;
    removal->has_window_pages = removal->has_changes = removal->keeps_memory = removal->fills_stash = false;
}

static inline bool removal_is_full(const struct removal *removal)
{
    return removal->count >= SECTION_PAGES;
}

/* The page is arriving and the caller's, or closed with no reader or writer in it. Its changes are lost. */
void page_remove(struct removal *removal, const struct section *section, uint32_t id, bool remember);

/* Frees the frames. The removal is then empty, and may be used again. */
void removal_end(struct removal *removal);

/* The rest is for the holder of a quiet object's barrier. */

/* Closes a range's pages, or all of its clean ones. -EBUSY if one is pinned; none is closed then. */
int pages_freeze(struct object *object, uint64_t first, uint64_t end, bool clean_only);
void pages_thaw(struct object *object, uint64_t first, uint64_t end, enum mark mark);

/* A step that removes the closed pages of a range, and moves its start on. */
int pages_remove_frozen(struct operation *operation, struct object *object, struct range *range);

#endif
