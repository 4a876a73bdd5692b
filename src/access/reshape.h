/* Changes to an object's size and to the space behind it, under its barrier. Ranges are bytes. */
#ifndef QUIRE_ACCESS_RESHAPE_H
#define QUIRE_ACCESS_RESHAPE_H

#include "access/handle.h"

/* Each runs to its end in this thread. */
int reshape_truncate(const struct handle *handle, uint64_t size);
int reshape_discard(const struct handle *handle, uint64_t from, uint64_t to);
int reshape_refresh(const struct handle *handle, uint64_t from, uint64_t to);

/* Pages that are frozen, and how far their removal has come. */
struct clearing {
    uint64_t first;
    struct range left;
};

static inline struct clearing clearing_of(uint64_t first, uint64_t end)
{
    return (struct clearing){first, {first, end}};
}

/* A step that removes them, and what is mapped in their place. */
int clearing_step(struct operation *operation, struct object *object, struct clearing *clearing);

#endif
