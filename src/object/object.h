/* An object: a run of bytes, with its page index and its backing store. All handles on a file share one. */
#ifndef QUIRE_OBJECT_OBJECT_H
#define QUIRE_OBJECT_OBJECT_H

#include "base/ranges.h"
#include "object/index.h"
#include "object/vm.h"

/* An object's index is this many trees, each under a stripe of its own. */
#define TREE_BITS 4
#define TREES (1U << TREE_BITS)

struct kind;
struct window;

struct object_hooks {
    void *context;
    int (*after_read)(void *context, uint64_t offset, const void *page, size_t length);
    int (*before_write)(void *context, uint64_t offset, void *page, size_t length);
};

/* What is known of where the store has data. */
struct object_holes {
    _Atomic uint32_t version;    /* (R) odd while the hole's bounds change */
    _Atomic uint64_t first, end; /* (R) here, a page with an empty slot is zeros */
    _Atomic uint64_t dense_end;  /* (R) the pages before this need no search for holes */
    struct ranges known_data;    /* (L) nor do these */
    bool was_probed;             /* (L) */
};

/* One pass of the cleaner over an object's cold pages. */
struct lap {
    uint64_t next;   /* 0 between two */
    uint64_t before; /* it leaves the pages that became dirty from this sequence number on */
    uint8_t hot;     /* enum hot_pages */
};

/* The write-back layer's: how the object's writes are going. */
struct object_writes {
    struct operation cleaning;
    struct job cleaner;
    _Atomic uint8_t cleaner_state;  /* (A) */
    atomic_bool must_retry;         /* (A) somebody waits for a fresh attempt */
    atomic_bool has_wanted;         /* (R) */
    bool is_flushing;               /* (L) */
    atomic_bool overhangs;          /* (A) a failed write may have left bytes past store_size */
    _Atomic int error;              /* (A) of the last batch, if none of it succeeded */
    _Atomic int flush_error;        /* (R) */
    _Atomic uint32_t page_time;     /* (A) nanoseconds that a page takes, on average */
    _Atomic uint32_t debt;          /* (A) nanoseconds that writers owe the throttle */
    _Atomic uint32_t staging;       /* (A) frames that its copies have */
    _Atomic uint32_t in_flight;     /* (A) */
    _Atomic uint32_t hold_waiters;  /* (A) syncs that wait for a hold to end */
    _Atomic uint32_t hold_yielders; /* (A) new holds that wait for those to look again */
    _Atomic uint32_t hold_looks;    /* (A) */
    _Atomic uint64_t failed_at;     /* (A) the sequence number at the start of the last attempt that failed */
    _Atomic uint64_t last_progress; /* (A) */
    _Atomic uint64_t behind_first, behind_end; /* (A) what a sequential writer has filled and not sent out */
    _Atomic uint64_t changes;                  /* (A) changes to the store, counted as they end */
    uint64_t flushed;                          /* (L) how many of them are durable */
    uint64_t cursor; /* where the cleaner goes on with laundry, and after a failure */
    struct lap lap;
    struct ranges wanted; /* (L) pages that the cleaner was asked to write */
};

/* The access layer's: reads that nobody waits for. */
struct object_reads {
    struct task follower;      /* starts what is `to_come` */
    bool is_following;         /* (L) */
    uint8_t hints;             /* (L) for what is to come */
    atomic_bool are_quick;     /* (A) the last long one was */
    _Atomic int error;         /* (R) kept for the caller who polls with QUIRE_NOWAIT */
    _Atomic uint32_t pages;    /* (A) under way */
    _Atomic uint32_t starting; /* (A) for which threads are finding frames */
    struct ranges to_come;     /* (L) */
    struct range failed;       /* (L) */
};

struct object {
    /* What hits and misses read, and seldom change. */
    _Atomic uint64_t size;       /* (A) grows under a stripe, and shrinks under the barrier */
    uint32_t id;                 /* (C) */
    _Atomic uint32_t barrier;    /* (A) odd while it is raised: no fill, write-back or new change may start */
    struct window *window;       /* (C) or NULL */
    struct vm *vm;               /* (C) */
    const struct kind *kind;     /* (C) */
    struct dirt *dirt;           /* (C) */
    struct pager *pager;         /* (C) */
    struct object_hooks hooks;   /* (C) */
    _Atomic uint64_t store_size; /* (R) past this, the store has nothing */
    bool is_anonymous;           /* (C) */
    uint8_t group;               /* (C) */
    bool is_snapshot;            /* (C) a file that a forked child has inherited, and never writes */
    atomic_bool is_closing;      /* (A) */
    _Atomic uint32_t node_moves; /* (A) changes before a node that has been replaced is cleared */
    struct index trees[TREES];   /* (S) */
    struct object_holes holes;
    const char *name; /* (C) */
    uint64_t salt;    /* (C) where its pages start in the lookaside table */

    struct lock lock;
    struct object_reads reads;
    _Atomic uint64_t edge;      /* (A) a page that the barrier's holder needs to stay, or NO_PAGE */
    _Atomic uint64_t turn_end;  /* (A) until then the barrier stays down, for those that it has held up */
    atomic_bool has_held_up;    /* (A) */
    _Atomic uint32_t busy;      /* (A) write-backs and the like under way, which the barrier waits for */
    _Atomic uint32_t refreshes; /* (A) under way. No page gets a twin meanwhile */
    _Atomic uint32_t users;     /* (A) threads that reached it without a handle */
    _Atomic uint32_t dirty, write_pinned, laundry; /* (A) */
    _Atomic uint64_t next_write;                   /* (A) the page after the last that a write brought in */

    /* Under the lock of the cache's objects. */
    uint64_t dirty_at;
    struct link link, aging_link, laundering_link;

    struct object_writes writes;
    struct link fork_link; /* the forking thread's: linked while that has its barrier */
};

/* `object` is zeroed. Without a pager it is anonymous. It is not yet on the cache's list. */
void object_init(struct object *object, struct vm *vm, struct pager *pager, uint64_t size, const char *name);
void object_enlist(struct object *object);
void object_delist(struct object *object);

/* Puts it on the lists of dirty objects and of those with laundry, or takes it off. Under a stripe or none.
 */
void object_relist(struct object *object);

static inline struct group *group_of(const struct object *object)
{
    return &object->vm->groups.all[object->group];
}

/* The most frames that its pages can have. */
static inline uint32_t object_frames(const struct object *object)
{
    return (uint32_t)min_u64(object->vm->frames.count, group_of(object)->ceiling);
}

static inline void object_count_misses(const struct object *object, uint64_t pages)
{
    vm_count(object->vm, COUNTER(misses), pages);
    if (object->group)
        group_of(object)->misses += pages;
}

/* For a hit that has no handle. Gives the lane's new count. */
static inline uint64_t object_count_hit(const struct object *object)
{
    return ++object->vm->lanes[0].hits[object->group];
}

static inline uint64_t object_size(const struct object *object)
{
    return load_acquire(&object->size);
}

/* The caller has the barrier. */
static inline void object_set_size(struct object *object, uint64_t size)
{
    object->size = size;
}

/* Raises the size to at least `size`. */
void object_grow(struct object *object, uint64_t size);

static inline uint64_t object_pages(const struct object *object)
{
    return pages_in(object->vm, object_size(object));
}

/* Signalled when its barrier is lowered, and when a write, a flush, a visit or a use of it ends. */
static inline struct event *object_event(const struct object *object)
{
    return &object->vm->object_events[object->id % OBJECT_EVENTS];
}

static inline bool object_is_barred(const struct object *object)
{
    return object->barrier & 1;
}

static inline int await_barrier(struct operation *operation, struct object *object)
{
    object->has_held_up = true;
    return step_wait(operation, object_event(object), "an object's barrier");
}

/*
 * Takes the barrier, unless another thread has it. Afterwards no step is in the middle of a change, and none
 * starts one. Hits, pins, evictions and stores to pages that are already dirty go on.
 */
bool object_raise_barrier(struct object *object);
void object_lower_barrier(struct object *object);

/* Whether no fill or write-back is under way. */
bool object_is_quiet(struct object *object);

/*
 * Raises the barrier unless `*has_barrier`, and gives STEP_DONE once the object is quiet. A caller who can
 * wait first leaves a turn to those that the last barrier held up.
 */
int object_bar_step(struct operation *operation, struct object *object, bool *has_barrier);

/* That, waiting in this thread. */
void object_bar(struct object *object);

/* Brackets work that the barrier waits for. False if it is raised. */
bool object_begin_busy(struct object *object);
void object_end_busy(struct object *object);

/* Ends what `users++` began. The object may be gone at once. */
void object_release(struct object *object);

#endif
