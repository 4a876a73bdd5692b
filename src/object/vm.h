/*
 * The state that all of a cache's objects share. Each part has its own lock, or is atomic; frame/page.h
 * explains the tags, and base/lock.h has the order. A function that is given a section needs its stripe. Any
 * other takes the locks that it needs, and is called with none unless it says so.
 */
#ifndef QUIRE_OBJECT_VM_H
#define QUIRE_OBJECT_VM_H

#include "base/counters.h"
#include "base/list.h"
#include "base/settings.h"
#include "drive/job.h"
#include "io/engine.h"
#include "object/blocks.h"
#include "object/group.h"
#include "object/nodes.h"
#include "object/packer.h"
#include "object/watch.h"
#include "pager/swap.h"

/* The most pages in one fill: a huge page. */
#define CLAIM_MOST SPARE_FRAMES_MOST

#define STRIPES 128
#define OBJECT_EVENTS 32

/* Handles whose pins are counted in the lanes. The rest share an atomic counter between their threads. */
#define PIN_COLUMNS 48

/* Pins that a thread can post at once. */
#define POSTS 8

/* Handles for which a thread remembers the last page that it touched. */
#define RECENT_WAYS 8

/* What one thread keeps for its hits and pins. Only that thread changes it, but for the allowance and posts.
 */
struct lane {
    _Alignas(CACHE_LINE) _Atomic int64_t
        pinned;                    /* pages that it was first to pin, less those that it was last to unpin */
    _Atomic int64_t pin_allowance; /* what `pinned` may reach without asking */
    atomic_bool may_post;
    _Atomic uint32_t recent[RECENT_WAYS];
    _Atomic uint64_t hits[GROUPS];
    _Alignas(CACHE_LINE) _Atomic uint64_t posts[POSTS];
    _Atomic uint32_t handle_pins[PIN_COLUMNS];
};

/* The settings in pages, and what follows from them. All (A). */
struct limits {
    _Atomic uint32_t batch; /* frames that a thread takes, and pages that it hands the policy, at once */
    _Atomic uint32_t free_target;
    _Atomic uint32_t laundry; /* victims that are cleaned ahead of need */
    _Atomic uint32_t margin;  /* frames that pins and dirty pages must leave for reads */
    _Atomic uint32_t claim;   /* frames that one new page can need, with its index nodes and page tables */
    _Atomic uint32_t run;     /* the most pages in one read */
    _Atomic uint32_t cluster; /* the most pages in one write */
    _Atomic uint32_t dirty;
    _Atomic uint32_t read_ahead;  /* for one stream */
    _Atomic uint32_t idle_tables; /* page tables that may map no page, or only zeros */
    _Atomic uint64_t swap;
    _Atomic uint64_t dirty_age, release_after;
    atomic_bool idle_zero;
};

/* One of the locks over pages and indexes; see object/section.h. */
struct stripe {
    _Alignas(CACHE_LINE) struct lock lock;
    struct event changed;      /* one of its pages has */
    struct link visits;        /* (L) */
    _Atomic uint32_t removals; /* (R) changes before a slot is emptied or a node freed, for holes_peek() */
    _Atomic uint32_t resident, in_windows; /* (R) */
};

/* A page, as long as its frame's count of lives stays the same. */
struct page_name {
    uint32_t id, life;
};

#define BATCH_MOST 32

/* What a few threads keep between them, so that they seldom need the frames' lock or the policy's. */
struct stash {
    _Alignas(CACHE_LINE) struct lock lock;
    uint32_t next_frame;                                           /* (L) */
    _Atomic uint32_t frame_count;                                  /* (R) */
    _Atomic uint32_t arrival_count;                                /* (R) */
    _Alignas(CACHE_LINE) _Atomic uint64_t counters[COUNTER_COUNT]; /* (A) */
    uint32_t frames[BATCH_MOST];                                   /* (L) free pool frames */
    struct page_name arrivals[BATCH_MOST]; /* (L) pages that the policy has not heard of */
    uint8_t hints[BATCH_MOST];             /* (L) */
};

struct places {
    _Alignas(CACHE_LINE) struct lock lock;
    struct policy *policy;                /* (L) */
    struct frame_list stuck;              /* (L) */
    _Atomic uint32_t counts[PAGE_PLACES]; /* (R) but for PLACE_NONE */
};

/* The dirty pages of one kind of object. All (A). */
struct dirt {
    _Atomic uint32_t pages;
    _Atomic uint32_t promised; /* to steps that are about to dirty them */
    _Atomic uint32_t pinned;   /* known to have a write pin */
    _Atomic uint32_t laundry;
    _Atomic uint32_t hot; /* see object/dirty.h */
};

/* See object/swap_share.h. */
struct swap_share {
    struct os_mutex mutex; /* held by whoever reviews it */
    int fd;                /* for the child that is being forked */
    uint64_t end;          /* of what that child gets, or 0 */
    uint64_t lost;         /* children of which no lock tells may be reading below this */
    uint64_t next_review;  /* the daemon's */
};

struct swap_space {
    struct swap_share share;
    struct swap_pager pager;
    struct tables tables;
    struct blocks blocks;
    atomic_bool is_tight; /* (A) the last write to a new block failed, so pages stay where they are */
    _Atomic uint64_t assigned, stored;
    _Atomic uint64_t held; /* (A) with compression: the blocks that count against swap_limit */
};

struct objects {
    _Alignas(CACHE_LINE) struct lock lock;
    struct link all;        /* (L) */
    struct link aging;      /* (L) dirty files and pagers, oldest first */
    struct link laundering; /* (L) those with laundry */
    struct link windows;    /* (L) */
    uint32_t last_id;       /* (L) */
    bool ids_wrapped;       /* (L) */
    uint64_t next_salt;     /* (L) */
};

struct pins {
    struct lock lock;
    _Atomic uint32_t allowed;       /* (R) a bound on the pinned pages */
    _Atomic uint32_t posting_lanes; /* (R) no later lane has ever posted */
    _Atomic uint32_t blanks;        /* (A) */
};

struct window_ops;
struct streams;

struct vm {
    struct frames frames;
    _Alignas(CACHE_LINE) struct policy_clock clock;

    /* Changed seldom. */
    _Alignas(CACHE_LINE) struct limits limits;
    _Atomic uint32_t *lookaside;             /* (C) see access/hit.h */
    _Atomic uint64_t lookaside_mask;         /* (A) */
    _Atomic uint64_t budget;                 /* (A) what the frames are fitted to now */
    bool has_huge_pages;                     /* (C) */
    struct streams *streams;                 /* (C) the access layer's */
    _Atomic(struct window_ops *) window_ops; /* the map layer's, from the first mapping on */
    atomic_bool is_releasing;                /* (A) the daemon will look at the free memory again */
    atomic_bool wants_area_count;            /* (A) see object/areas.h */
    struct pins pins;

    _Alignas(CACHE_LINE) struct event written; /* dirty pages have become fewer, or a write has failed */
    struct event object_events[OBJECT_EVENTS];
    struct alarm daemon;

    _Alignas(CACHE_LINE) _Atomic uint64_t sequence; /* orders changes, writes and syncs */
    _Alignas(CACHE_LINE) struct dirt files, anonymous;
    _Atomic uint32_t twins;                            /* see object/twins.h */
    _Atomic uint32_t writing;                          /* pages */
    _Alignas(CACHE_LINE) _Atomic uint32_t prefetching; /* pages on their way in that nobody waits for */
    _Alignas(CACHE_LINE) _Atomic uint32_t idle_tables; /* page tables of windows that map no page */
    _Atomic uint32_t sweeps;                           /* threads that are freeing some */

    struct places places;
    struct nodes nodes;
    struct objects objects;
    struct swap_space swap;
    struct packer packer;
    struct watch watch;
    struct io_engine io;
    struct jobs jobs;
    struct os_mutex settings_mutex;
    struct settings settings;
    struct os_mutex
        budget_mutex; /* held, across waits, by whoever changes the settings or the count of frames */
    uint64_t straggler_charge;           /* under that */
    _Atomic uint32_t stragglers_trimmed; /* (R) how many there were when that was worked out */
    struct groups groups;
    struct stripe stripes[STRIPES];
    struct stash stashes[STASHES];
    struct lane lanes[OS_LANES];
};

/* `vm` is zeroed but for its settings, which have both budgets. */
int vm_create(struct vm *vm);

uint32_t vm_frames_for(const struct vm *vm, uint64_t budget);

/* Fits the policy and the lookaside to a count of frames. */
void vm_fit_tables(struct vm *vm, uint32_t count);

/* Undoes all of that but the frames, which frames_destroy() frees. */
void vm_stop(struct vm *vm);

/* Works the limits out again from the settings and the count of frames. The budget's mutex is held. */
void vm_apply_settings(struct vm *vm);

static inline struct stash *own_stash(struct vm *vm)
{
    return &vm->stashes[os_local.lane % STASHES];
}

/* Under any lock. */
static inline void vm_count(struct vm *vm, enum counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&own_stash(vm)->counters[counter], amount, memory_order_relaxed);
}

uint64_t vm_counted(const struct vm *vm, enum counter counter);

/* Frames have been freed or zero-filled. Calls the daemon if that gives it work: zeroing, or a release. */
void vm_note_stock(struct vm *vm);

/* Calls the daemon if free frames are short. */
static inline void vm_note_demand(struct vm *vm)
{
    if (vm->daemon.due && frames_available(&vm->frames) < vm->limits.free_target / 2)
        alarm_set(&vm->daemon, 0);
}

/* Frames that no eviction frees: index nodes, twins, kept pages, the packer's log, and the ledger's. */
static inline uint32_t vm_bookkeeping(const struct vm *vm)
{
    return vm->nodes.frame_count + vm->frames.collateral_count + vm->twins + vm->places.counts[PLACE_KEPT] +
           vm->packer.frame_count;
}

/* Frames that could hold pages, less the margin. */
static inline uint32_t vm_capacity(const struct vm *vm)
{
    return less_or_zero(vm->frames.count, vm_bookkeeping(vm) + vm->limits.margin);
}

/* The free frames that a page must leave: the reserve, and those for its bookkeeping. */
static inline uint32_t vm_kept_frames(const struct vm *vm)
{
    return vm->frames.reserve + vm->limits.claim - 3;
}

/* Zeroed heap memory, charged to the budget; NULL if there is none, or no frame is available to pay for it.
 */
void *vm_allocate(struct vm *vm, size_t size);
void vm_free(struct vm *vm, void *memory, size_t size);

static inline struct page *page_of(const struct vm *vm, uint32_t id)
{
    return &vm->frames.pages[id];
}

static inline struct page_info *info_of(const struct vm *vm, uint32_t id)
{
    return &vm->frames.infos[id];
}

/* For a frame that has a page. */
static inline uint8_t group_number_of(const struct vm *vm, uint32_t id)
{
    return load_relaxed(&vm->groups.end) > 1 ? vm->groups.numbers[id] : 0;
}

static inline uint64_t page_index(const struct vm *vm, uint32_t id)
{
    return load_relaxed(&page_of(vm, id)->index);
}

static inline uint32_t page_life(const struct vm *vm, uint32_t id)
{
    return (uint32_t)(load_acquire(&page_of(vm, id)->refs) >> REFS_LIFE_SHIFT);
}

/* A frame whose page has just left gives the life that it had, which no page has. */
static inline struct page_name page_name_of(const struct vm *vm, uint32_t id)
{
    return (struct page_name){id, (page_life(vm, id) - 1) | 1};
}

/* The pages that cover the first `bytes`. */
static inline uint64_t pages_in(const struct vm *vm, uint64_t bytes)
{
    return (bytes + vm->frames.page_size - 1) >> vm->frames.shift;
}

#endif
