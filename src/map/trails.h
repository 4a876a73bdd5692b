/*
 * What a mapping's faults say about the next ones. Faults that keep one direction, or one stride, make a
 * trail, and pages are then brought in or unprotected ahead of it. How far follows from how far it has come,
 * so a guess never costs more than what has proved useful. Loads and stores have trails of their own.
 */
#ifndef QUIRE_MAP_TRAILS_H
#define QUIRE_MAP_TRAILS_H

#include "object/object.h"

#define TRAILS 32
#define STRAYS 16

struct trail {
    uint32_t owner; /* 0: unused */
    bool stores;
    bool is_set;    /* it has shown its way */
    bool is_sparse; /* only the pages at its stride are wanted */
    bool skips;     /* not all of its steps were to the next page */
    int8_t heading; /* 1, -1, or 0 until its second fault */
    uint32_t steps;
    uint32_t lead;
    int64_t stride;          /* in bytes, from the stray fault before its first */
    _Atomic uint64_t offset; /* (R) of its last fault */
    uint64_t origin;         /* the page of its first */
    uint64_t used;           /* the clock then */
    uint64_t progress;       /* that of all trails then */
    struct range run;        /* what it last passed, or had unprotected */
};

/* All zeros is an empty table. */
struct trails {
    struct lock lock;  /* guards the rest */
    uint64_t clock;    /* counts faults */
    uint64_t progress; /* the same, but a stream's count for the part of its lead that they pass */
    struct trail trails[TRAILS];
    uint64_t last_stray;             /* the offset of the last load that was on no trail */
    uint64_t neighbourhoods[STRAYS]; /* of the last loads that had no lead */
    uint32_t strays;
    uint32_t unrest; /* by how many such loads outnumber the others of late */
};

/* What to do beside the faulting page. */
struct guess {
    const struct trail *trail; /* of a load with a heading */
    int heading;               /* 0: nothing is known of a direction */
    uint32_t lead;      /* pages from the faulting one on, that way; or with a stride, so many of those */
    int64_t stride;     /* in bytes, or 0 */
    bool is_far;        /* its pages have to last longer than those of a lone reader */
    struct range block; /* with no heading: the pages around it, which may be none */
    struct range past;  /* what the trail has passed since its last fault; for stores, the run before */
};

/* Notes a fault on a page that is not there yet. */
struct guess trails_note_load(struct trails *trails, const struct object *object, uint64_t offset,
                              bool is_sequential);

/* Notes a fault on a page that may not be stored to yet. */
struct guess trails_note_store(struct trails *trails, const struct object *object, uint64_t offset);

/* The pages that a guess with a heading covers, from `index` to the end of its table at most. */
struct range guess_run(const struct guess *guess, const struct object *object, uint64_t index);

/* Tells the policy of what was passed, and starts the reads that a load's guess calls for. It never waits. */
void guess_fetch(const struct guess *guess, struct object *object, uint64_t offset, unsigned hints);

#endif
