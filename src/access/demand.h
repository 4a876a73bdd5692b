/* A miss: bringing in the pages that a caller waits for. */
#ifndef QUIRE_ACCESS_DEMAND_H
#define QUIRE_ACCESS_DEMAND_H

#include "access/fill.h"
#include "access/handle.h"
#include "access/streams.h"

struct demand {
    struct reader reader;
    uint64_t end;      /* the request's last page, plus one */
    bool needs_frames; /* even for zeros */
    bool no_wait;
    bool dirties; /* the pages come in dirty and writable */

    /* Pages before this are counted as hits or misses, and known to the policy; the caller must not repeat
     * that. */
    uint64_t served;
    uint64_t zeros_end; /* after demand_page(): the page asked for, and those up to this, were zeros */
    bool brought_in;    /* it has filled a page itself */
    uint64_t reached;   /* where the last demand_gather() stopped */
};

static inline struct reader reader_of(const quire_object *handle)
{
    return (struct reader){handle->object, handle, load_relaxed(&handle->pattern),
                           load_relaxed(&handle->no_reuse)};
}

/* Reads that are put together under the lock, to run at once. */
struct fill_set {
    uint32_t count, vectors, pages;
    struct fill fills[FILLS_MOST];
};

static inline void fill_set_clear(struct fill_set *set)
{
    set->count = set->vectors = set->pages = 0;
}

/* The most pages that its next fill may have. */
uint64_t fill_set_room(const struct vm *vm, const struct fill_set *set);

/*
 * Adds the absent pages of a request, from `first` on, as far as the set has room and nothing has to be
 * waited for. It moves `served` to where it stopped. May drop the lock.
 */
int demand_gather(struct demand *demand, uint64_t first, struct fill_set *set);

/* Reads ahead if the set, all one reader's and for pages up to `end`, continues a stream. May drop the lock.
 */
void fill_set_follow(struct fill_set *set, const struct reader *reader, uint64_t end);

/* Runs the set's reads. Each fill then has its error. Drops the lock. */
void fill_set_run(struct vm *vm, struct fill_set *set);

/*
 * Takes one step towards making page `index` usable: reads it, with the rest of the request, or waits for
 * whatever is in the way. Drops the lock; after 0, the caller looks again.
 */
int demand_page(struct demand *demand, uint64_t index);

/* Starts reading the request from `index` on, without waiting. May drop the lock. */
void demand_start_rest(const struct demand *demand, uint64_t index);

/* Counts and touches a page that the caller has used, unless the demand did. No lock is needed. */
static inline void demand_note_use(const quire_object *handle, uint32_t lane, uint64_t served, uint64_t index,
                                   uint32_t id)
{
    if (index >= served)
        handle_hit(handle, lane, id);
    else
        handle_moves_to(handle, lane, id);
}

/* For a fill that got no frame: waits until it is worth trying again. Drops the lock. */
int demand_wait_for_frames(struct object *object);

#endif
