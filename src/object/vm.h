/*
 * The state that all of a cache's objects share. frame/page.h explains the tags.
 *
 * One lock guards the bookkeeping. Hits and read pins do without it, and it is never held across I/O, a
 * callback, or a copy to or from a caller's memory. Unless its comment says otherwise, a function from this
 * layer up is called with the lock held, and says so if it drops it.
 */
#ifndef QUIRE_OBJECT_VM_H
#define QUIRE_OBJECT_VM_H

#include "base/counters.h"
#include "base/list.h"
#include "base/settings.h"
#include "io/engine.h"
#include "object/nodes.h"
#include "pager/swap.h"

/* The most pages in one fill: a huge page. */
#define CLAIM_MOST SPARE_FRAMES_MOST

#define PAGE_WAIT_QUEUES 64

/* Handles whose pins are counted in the lanes. The rest share an atomic counter between their threads. */
#define PIN_COLUMNS 48

/* Handles for which a thread remembers the last page that it touched. */
#define RECENT_WAYS 8

/* One thread's counters. Only that thread changes them, but for `pin_allowance`. */
struct lane {
    _Alignas(CACHE_LINE) _Atomic uint64_t hits;
    _Atomic int64_t pinned;        /* pages that it was first to pin, less those that it was last to unpin */
    _Atomic int64_t pin_allowance; /* (R) what `pinned` may reach without asking */
    _Atomic uint32_t recent[RECENT_WAYS];
    _Alignas(CACHE_LINE) _Atomic uint32_t handle_pins[PIN_COLUMNS];
};

/* The settings in pages, and what follows from them. */
struct limits {
    uint32_t free_target;
    uint32_t laundry; /* victims that are cleaned ahead of need */
    uint32_t floor;   /* frames that pins and dirty pages must leave for reads */
    uint32_t claim;   /* frames that one new page can need, with its index nodes and page tables */
    uint32_t run;     /* the most pages in one read */
    uint32_t cluster; /* the most pages in one write */
    uint32_t dirty;
    uint32_t read_ahead;  /* for one stream */
    uint32_t idle_tables; /* page tables that may map no page, or only zeros */
    uint64_t swap;
};

struct swap_space {
    struct swap_pager pager;
    uint64_t *chunks; /* a bit for each leaf's worth of the file */
    uint32_t first_free_chunk;
    uint64_t held, stored;
};

struct window_ops;
struct streams;

struct vm {
    struct frames frames;
    _Alignas(CACHE_LINE) struct policy_clock clock;
    bool has_huge_pages; /* (C) */

    _Alignas(CACHE_LINE) pthread_mutex_t lock;

    /* (L) from here on. */
    struct policy *policy;
    struct nodes nodes;
    struct limits limits;
    uint64_t ticket; /* orders changes, writes and syncs */
    uint32_t resident, filling, writing;
    uint32_t dirty_files, dirty_anonymous, write_pinned_files;
    uint32_t laundry, laundry_anonymous;
    uint32_t pins_allowed; /* the sum of the lanes' allowances, which bounds the pinned pages */
    uint32_t prefetching;  /* pages on their way in that nobody waits for */
    uint32_t idle_tables;  /* page tables of windows that map no page */
    struct frame_list cleaned, stuck;
    struct link objects;
    struct link aging;      /* dirty files and pagers, oldest first */
    struct link laundering; /* objects with laundry */
    struct link idle_windows;
    uint32_t last_object_id;
    bool object_ids_wrapped;
    uint64_t pin_columns_taken;
    uint64_t counters[COUNTER_COUNT];
    struct streams *streams;       /* the access layer's */
    struct window_ops *window_ops; /* the map layer's, from the first mapping on */

    pthread_cond_t progress; /* a write, a fill, a flush or a barrier has ended, or frames were freed */
    uint32_t progress_waiters;
    pthread_cond_t daemon_call;
    uint64_t daemon_deadline; /* when the daemon will next run unasked; 0 while it runs */
    pthread_cond_t page_ready[PAGE_WAIT_QUEUES];
    uint32_t page_waiters;

    struct swap_space swap;
    struct io_engine io;
    struct settings settings;
    struct lane lanes[OS_LANES];
};

/* `vm` is zeroed but for its settings. No lock is needed. */
int vm_create(struct vm *vm, uint64_t budget);

/* Undoes all of that but the frames, which frames_destroy() frees. */
void vm_stop(struct vm *vm);

/* Works the limits out again from the settings. */
void vm_apply_settings(struct vm *vm);

static inline void vm_lock(struct vm *vm)
{
    pthread_mutex_lock(&vm->lock);
}

static inline void vm_unlock(struct vm *vm)
{
    pthread_mutex_unlock(&vm->lock);
}

/* Drops the lock until there is progress, or until `deadline`. */
void vm_wait(struct vm *vm, uint64_t deadline);
void vm_announce(struct vm *vm);

/* Drops the lock until the page's fill or write has ended. The frame may hold another page by then. */
void vm_wait_page(struct vm *vm, uint32_t id);
void vm_announce_page(struct vm *vm, uint32_t id);

/* Makes sure that the page daemon runs by `deadline`; 0 is now. */
void vm_call_daemon(struct vm *vm, uint64_t deadline);

/* Tells those who wait for frames, and the daemon if the zeroed stock can use them. */
void vm_frames_freed(struct vm *vm);

/* Adds up every lane. No lock is needed. */
uint64_t pinned_pages(const struct vm *vm);

/* Frames that hold index nodes or pay for heap and page tables. */
static inline uint32_t vm_bookkeeping(const struct vm *vm)
{
    return vm->nodes.frame_count + vm->frames.collateral.count;
}

/* Frames that could hold pages, less the floor. */
static inline uint32_t vm_capacity(const struct vm *vm)
{
    uint32_t taken = vm_bookkeeping(vm) + vm->limits.floor;

    return vm->frames.count > taken ? vm->frames.count - taken : 0;
}

/* Zeroed heap memory, charged to the budget; NULL if there is none, or no frame is available to pay for it.
 */
void *vm_allocate(struct vm *vm, size_t size);
void vm_free(struct vm *vm, void *memory, size_t size);

#endif
