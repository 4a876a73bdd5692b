/* Page-in: a run of absent pages gets frames, then bytes, and only then becomes visible. */
#ifndef QUIRE_ACCESS_FILL_H
#define QUIRE_ACCESS_FILL_H

#include "object/object.h"

/* A set of fills that run at once has at most this many, with this many buffers between them. */
#define FILLS_MOST 64
#define FILL_VECTORS 1024

enum fill_kind {
    FILL_READ,
    FILL_ZEROS,
    FILL_WRITE,      /* whole pages of the caller's bytes */
    FILL_WRITE_PART, /* zeros, and some of the caller's bytes */
};

struct fill {
    /* The caller sets these. fill_begin() may lower `count`. */
    struct object *object;
    uint64_t first;
    uint32_t count;
    enum fill_kind kind;
    unsigned hints; /* for the policy; may change until the fill runs */
    bool is_dirty;
    uint64_t new_size; /* the object grows to this as the pages appear */

    bool is_mapped;
    bool is_huge;
    char *detached; /* where a mapped huge page is put together */
    uint32_t spare; /* its slot, or NO_SPARE if it is new */
    int error;
    uint64_t store_offset;
    size_t store_bytes;
    struct transfer transfer;
};

/* Claims the pages, evicting for them what can go at once. False if it got none. */
bool fill_begin(struct fill *fill);

/* The buffers that its read may need. */
uint32_t fill_vectors(const struct fill *fill);

/* Reads and ends FILL_READs, all at once. No lock is held. */
void fills_read(struct fill *const *fills, size_t count);

/*
 * Ends a fill of any other kind; `data` goes to `offset` in the object. Drops the lock if there is work. A
 * failure lowers `count` to the pages that came in all the same.
 */
int fill_write(struct fill *fill, const char *data, size_t length, uint64_t offset);

/* Gives zeros to pages that the caller has claimed and will publish. No lock is held. */
int fill_zero_claimed(struct object *object, uint64_t first, uint32_t count, bool is_mapped);

#endif
