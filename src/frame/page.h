/*
 * What is known about each frame.
 *
 * A frame is one page's worth of the budget, named by its id. In the pool, its memory is its slice of the
 * arena. When it is lent, that slice is given back to the kernel, and the frame pays for memory elsewhere: a
 * page in a window, page tables, or the heap.
 *
 * Tags on shared fields, here and in the layers above:
 *   (L) guarded by the lock of its struct    (S) guarded by the page's stripe    (A) atomic, changed by
 * anyone (R) atomic, changed under that lock and read without it                      (C) constant once
 * published
 */
#ifndef QUIRE_FRAME_PAGE_H
#define QUIRE_FRAME_PAGE_H

#include "os/compiler.h"
#include "policy/policy.h"

#define NO_FRAME UINT32_MAX

/* page.state: a sequence lock over the page's bytes and identity. */
#define STATE_LOCKED UINT64_C(1) /* a writer is copying in */
#define STATE_VALID UINT64_C(2)  /* the bytes are those of `owner` at `index` */
#define STATE_WINDOW UINT64_C(4) /* they live in a window */
#define STATE_TRIGGER \
    UINT64_C(8) /* the next access takes the slow path: see PAGE_POLLED and access/streams.h */
#define STATE_WRITABLE UINT64_C(16) /* dirty and unprotected, so a writer needs only STATE_LOCKED */
#define STATE_VERSION UINT64_C(32)  /* one step of the count in the remaining bits */

/* page.refs: what keeps the page where it is. */
#define REFS_PIN UINT64_C(1)
#define REFS_PINS UINT64_C(0xFFFFFF)
#define REFS_READER (UINT64_C(1) << 24) /* a read is copying out of a window */
#define REFS_READERS (UINT64_C(0x3FF) << 24)
#define REFS_OPEN (UINT64_C(1) << 34)     /* pins and readers may be added */
#define REFS_PARKED (UINT64_C(1) << 35)   /* the last unpin must return the page to the policy */
#define REFS_POSTABLE (UINT64_C(1) << 36) /* it may have pins that are posted in lanes; see object/pins.h */
#define REFS_LIFE_SHIFT 37 /* a count that tells this page from the frame's next; odd with a page */
#define REFS_LIFE (UINT64_C(1) << REFS_LIFE_SHIFT)

/* All that a hit touches: two to a cache line. */
struct page {
    _Atomic uint64_t state; /* (A) */
    _Atomic uint64_t refs;  /* (A) */
    _Atomic uint64_t index; /* (R) */
    _Atomic uint32_t owner; /* (R) the object's id */
    struct policy_usage usage;
};

enum frame_use {
    FRAME_FRESH,      /* free, and needs neither memory nor a descriptor until it is taken */
    FRAME_FREE,       /* free, with old bytes in it */
    FRAME_BARE,       /* free, with no memory behind it */
    FRAME_STOCKED,    /* free, and zeroed or waiting to be */
    FRAME_POOL,       /* has a page or a copy in it, or lies in a stash */
    FRAME_NODES,      /* has index nodes in it */
    FRAME_PACKED,     /* has compressed pages in it */
    FRAME_WITHHELD,   /* pays for a straggler; see frame/retire.h */
    FRAME_LENT,       /* for a page in a window */
    FRAME_COLLATERAL, /* lent for the ledger */
    FRAME_WITHHELD_BARE,
    FRAME_USES
};

/* Whether a frame that is in use has no memory behind it. */
static inline bool is_gap(uint8_t use)
{
    return use >= FRAME_LENT;
}

/* A difference of two counts that were read at different moments. */
static inline uint32_t less_or_zero(uint64_t count, uint64_t taken)
{
    return count > taken ? (uint32_t)(count - taken) : 0;
}

/* page_info.flags */
enum {
    PAGE_ZEROED = 1,       /* while it is filled: the memory is known to be zeros */
    PAGE_UNPROTECTING = 2, /* a mapping's write protection is being lifted */
    PAGE_POLLED = 4,       /* a QUIRE_NOWAIT call missed it, so its first access is no hit */
    PAGE_UNWANTED = 8,     /* leaves as soon as it is clean */
    PAGE_TWINNED = 16,     /* `staging` is its twin; see object/twins.h */
    PAGE_HEAT = 32,        /* one step of a count in the remaining bits; see object/dirty.h */
};

/* page_info.write_pins */
#define WRITE_PIN UINT32_C(1)
#define WRITE_PINS UINT32_C(0xFFFF)
#define WRITE_HOLD (UINT32_C(1) << 16)
#define WRITE_HOLDS (UINT32_C(0x7FFF) << 16)
#define WRITE_NOTED \
    (UINT32_C(1) << 31) /* counted as one that cannot be cleaned, so an unpin needs the stripe */

struct object;

struct page_info {
    struct object *object;    /* (S) */
    union {                   /* (S) */
        uint64_t dirty_since; /* of a file: the sequence number from before its oldest unwritten change */
        uint32_t home; /* of anonymous memory: what its slot gets when it leaves; see object/swap_map.h */
        struct {       /* of FRAME_PACKED, under the packer's lock; see object/packer_log.h */
            uint16_t first; /* the grain at which its first record starts */
            uint16_t live;  /* grains */
            uint32_t serial;
        } packed;
    };
    union {
        struct {
            uint32_t previous, next; /* on a list, which a page never is while it is filled or written */
        };
        struct {                 /* the thread that fills or writes it reads these without the stripe */
            uint32_t staging;    /* the frame that the bytes pass through, or NO_FRAME */
            bool stays_writable; /* writing: a write pin keeps the page unprotected */
        };
        struct {
            uint32_t unused;
            uint32_t
                leaf; /* at other times its leaf in the index, if nothing has overwritten this: only a hint */
        };
    };
    _Atomic uint32_t write_pins; /* (A) */
    uint8_t phase;               /* (S) enum page_phase, in object/phase.h */
    uint8_t flags;               /* (S) */
    uint8_t use;                 /* enum frame_use, under the frames' lock; constant while it has a page */
    _Atomic uint8_t place;       /* (R) enum page_place, in object/places.h, under the policy's lock */
};

#endif
