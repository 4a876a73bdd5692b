/* How the two kinds of object keep their pages: a file or pager at their own offsets, anonymous memory in
 * swap.
 */
#ifndef QUIRE_OBJECT_KIND_H
#define QUIRE_OBJECT_KIND_H

#include "object/section.h"

enum source {
    SOURCE_STORE,
    SOURCE_ZEROS,
    SOURCE_UNKNOWN, /* the store has to be asked */
};

struct kind {
    /* Where the absent pages from `index` get their bytes. Lowers `*end` to the end of those that do alike.
     */
    enum source (*classify)(const struct section *section, uint64_t index, uint64_t *end);
    /* Makes sure that the store has room for a page. False if it has none. */
    bool (*assign)(const struct section *section, uint64_t index);
    /* Where a page lies in the store. */
    uint64_t (*locate)(const struct section *section, uint64_t index);
    /* How many bytes a read of `count` pages gets from the store, and how many a write of one gives it. */
    size_t (*read_length)(const struct object *object, uint64_t index, uint32_t count);
    size_t (*write_length)(const struct object *object, uint64_t index);
    /* A write has ended, well or badly. It comes before the pages can become clean. */
    void (*note_write)(const struct section *section, struct range pages, uint64_t store_end, int error);
};

extern HIDDEN const struct kind file_kind, anonymous_kind;

/* As classify(), for a page that is absent. `*end` also stops at the next that is not, and at the section's.
 */
static inline enum source classify_absent(const struct section *section, uint64_t index, uint64_t *end)
{
    if (*end > index + 1)
        *end = section_next(section, index, *end, MARK_PRESENT);
    return section->object->kind->classify(section, index, end);
}

#endif
