/*
 * What is known about each frame.
 *
 * A frame is one page's worth of the budget, named by its id. In the pool, its memory is its slice of the
 * arena. When it is lent, that slice is given back to the kernel, and the frame pays for memory elsewhere: a
 * page in a window, page tables, or the heap.
 *
 * Tags on shared fields, here and in the layers above:
 *   (L) guarded by the cache's lock     (A) atomic, changed by anyone
 *   (R) atomic, changed under the lock and read without it     (C) constant once published
 */
#ifndef QUIRE_FRAME_PAGE_H
#define QUIRE_FRAME_PAGE_H

#include "os/compiler.h"
#include "policy/policy.h"

#define NO_FRAME UINT32_MAX

/* page.state: a sequence lock over the page's bytes and identity. */
#define STATE_LOCKED UINT64_C(1)    /* a writer is copying in */
#define STATE_VALID UINT64_C(2)     /* the bytes are those of `owner` at `index` */
#define STATE_WINDOW UINT64_C(4)    /* they live in a window */
#define STATE_MARKER UINT64_C(8)    /* reaching this page continues a read-ahead */
#define STATE_WRITABLE UINT64_C(16) /* dirty and unprotected, so a writer needs only STATE_LOCKED */
#define STATE_VERSION UINT64_C(32)  /* one step of the count in the remaining bits */

/* page.refs: what keeps the page where it is. */
#define REFS_PIN UINT64_C(1)
#define REFS_PINS UINT64_C(0xFFFFFF)
#define REFS_READER (UINT64_C(1) << 24) /* a read is copying out of a window */
#define REFS_READERS (UINT64_C(0xFFF) << 24)
#define REFS_OPEN (UINT64_C(1) << 36)   /* pins and readers may be added */
#define REFS_PARKED (UINT64_C(1) << 37) /* the last unpin must return the page to the policy */
#define REFS_LIFE (UINT64_C(1) << 38)   /* one step of a count that tells this page from the frame's next */

/* All that a hit touches: two to a cache line. */
struct page {
    _Atomic uint64_t state; /* (A) */
    _Atomic uint64_t refs;  /* (A) */
    _Atomic uint64_t index; /* (R) */
    _Atomic uint32_t owner; /* (R) the object's id */
    struct policy_mark mark;
};

enum frame_use {
    FRAME_FRESH,   /* free and never used */
    FRAME_FREE,    /* free, with old bytes in it */
    FRAME_BARE,    /* free, with no memory behind it */
    FRAME_STOCKED, /* free, and zeroed or waiting to be */
    FRAME_POOL,    /* holds a page, index nodes, or a copy on its way in or out */
    FRAME_LENT,
};

enum {
    PAGE_FILLING = 1,   /* on its way in, and its filler's alone */
    PAGE_DIRTY = 2,     /* has changes that no write has picked up */
    PAGE_WRITEBACK = 4, /* a write is in flight */
    PAGE_STABLE = 8,    /* that write is using the bytes, so they must not change */
    PAGE_UNWANTED = 32, /* leaves as soon as it is clean */
    PAGE_AWAITED = 64,  /* faulting threads wait for its fill or write, with no fault thread to wake them */
};

/* Where a page stands on its way out. From PLACE_AWAY on, the policy has chosen it. */
enum page_place {
    PLACE_NONE,
    PLACE_QUEUED,  /* in the policy's queues */
    PLACE_AWAY,    /* still filling */
    PLACE_PARKED,  /* pinned */
    PLACE_LAUNDRY, /* dirty, and waiting for its write */
    PLACE_STUCK,   /* dirty, with no swap to go to */
    PLACE_CLEANED, /* ready to leave */
};

struct object;

/* The rest, all (L). */
struct page_info {
    struct object *object;
    uint64_t dirty_since; /* the cache's ticket when the oldest unwritten change may have been made */
    union {
        struct {
            uint32_t previous, next; /* on a list */
        };
        struct { /* while PAGE_FILLING or PAGE_WRITEBACK; that thread reads them without the lock */
            uint32_t staging;    /* the frame that the bytes pass through, or NO_FRAME */
            bool is_zeroed;      /* filling: the memory is known to be zeros */
            bool stays_writable; /* writing: a write pin keeps the page unprotected */
        };
    };
    uint16_t write_pins;
    uint16_t holds;
    uint8_t flags;
    uint8_t use;   /* enum frame_use */
    uint8_t place; /* enum page_place */
};

#endif
