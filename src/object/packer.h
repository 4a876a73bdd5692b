/*
 * Compressed anonymous pages, between memory and swap; docs/compression.md has the design.
 *
 * Cleaning a page makes a record of it, at the end of a log that is cut from frames. The page's home names an
 * entry, and the entry says where the record is, so a record can move without its page's stripe: within the
 * log, and from its old end into swap.
 */
#ifndef QUIRE_OBJECT_PACKER_H
#define QUIRE_OBJECT_PACKER_H

#include "object/packer_desks.h"
#include "object/tables.h"
#include "os/codec.h"
#include "pager/pager.h"

/* With compression, the numbers of swap's blocks end here, and those from here on stand for entries. */
#define FIRST_ENTRY (UINT32_C(1) << 30)
#define ENTRIES_MOST (FIRST_ENTRY - 4096)

/* The most pages that are compressed between two looks at their stripe. */
#define PACK_MOST 64

/* Objects beyond this many share what is known of their data. */
#define PROBES 16

struct object;

/* All (L). */
struct entries {
    struct column column;
    uint32_t used, end;    /* none from `end` on has been used */
    uint32_t first_free;   /* if `used` is less than `end` */
    bool are_being_marked; /* for a spill, which must not meet one number twice. So none is used again
                              meanwhile */
};

/* Where a walk over the log goes on: a frame, or NO_FRAME for the oldest. */
enum log_cursor { CURSOR_COMPACT, CURSOR_SPILL, LOG_CURSORS };

struct log {
    struct frame_list frames;      /* (L) oldest first */
    uint32_t end;                  /* (L) the grains that are taken in the last */
    uint32_t serial;               /* (L) the next frame's */
    uint32_t cursors[LOG_CURSORS]; /* (L) */
    _Atomic uint64_t live;         /* (R) grains */
};

struct spill {
    struct os_mutex mutex; /* held for a whole spill, and across a fork */
    struct desks buffer;   /* one, for the holder of the mutex */
    struct column counts;  /* (L) for each block of swap, the records that lie in it */
    _Atomic int error;     /* (A) of the last attempt */
    struct task task;      /* for when no cleaner is there to do it */
    atomic_bool is_called; /* (A) the task is queued */
    atomic_bool is_needed; /* (A) someone waits for frames, whatever the share */
};

struct share {
    _Atomic uint32_t sixteenths;             /* (A) of the frames that can hold pages */
    _Atomic uint32_t old_reads, spill_reads; /* (R) in this epoch: from the log's older half, and from swap */
    uint64_t epoch_start;                    /* the daemon's: a count of evictions */
    uint32_t held_epochs;                    /* the daemon's: for so many more it may not grow */
    uint64_t look_start;                     /* the daemon's: evictions at the last look for thrashing */
    uint32_t quick_returns;                  /* the daemon's: the policy's count then */
    uint32_t cold_epochs;                    /* the daemon's */
};

/* All (A). Races only blur a guess. */
struct probe {
    _Atomic uint32_t poor;   /* pages in a row that did not compress */
    _Atomic uint32_t passed; /* pages that have gone straight to swap since one was tried */
};

struct packer {
    const struct os_codec *codec; /* (C) NULL with compress=off */
    struct pager pager;           /* anonymous objects', in front of swap's */
    struct desks codecs;          /* a record, and then the codec's state */
    struct desks bounces;         /* for reads of spilled records */
    uint32_t helpers;             /* (C) the workers that may compress beside a cleaner */
    struct probe probes[PROBES];

    _Alignas(CACHE_LINE) struct lock lock;
    _Atomic uint32_t frame_count; /* (R) frames that it holds */
    _Atomic uint32_t loans_begun; /* (A) times that a thread might take from write-back's reserve */
    _Atomic uint32_t loans_ended; /* (A) and has since repaid what it could */
    struct entries entries;
    struct log log;
    struct share share;
    struct spill spill;
};

/* As the compress setting says. */
int packer_open(struct vm *vm);
void packer_close(struct vm *vm);

/* The daemon's part. True if there is more that can be done at once. */
bool packer_tidy(struct vm *vm);

/* Tries to empty and free a frame of use FRAME_PACKED. It may block. */
bool packer_relocate(struct vm *vm, uint32_t id);

/* For one who would otherwise fail for want of frames. True if some will be freed, or that will have failed.
 */
bool packer_yield(struct vm *vm);

/* No page is compressed while fewer frames are free. */
uint32_t packer_least_free(const struct vm *vm);

/* Whether there are fewer. */
bool packer_is_starved(const struct vm *vm);

/* That, and no loan is about to be repaid: clean pages have to be evicted. */
bool packer_is_stuck(const struct vm *vm);

/* Compacts, and frees the tables if they are empty, after pages have been discarded. It may block. */
void packer_rest(struct vm *vm);

/* For a forked child. */
void packer_forget_parent(struct vm *vm);

/* For the invariant checker: what is broken, or NULL. */
const char *packer_check(struct vm *vm, bool is_at_rest);

#endif
