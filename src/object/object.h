/* An object: a run of bytes, with its page index and its backing store. All handles on a file share one. */
#ifndef QUIRE_OBJECT_OBJECT_H
#define QUIRE_OBJECT_OBJECT_H

#include "base/ranges.h"
#include "object/index.h"
#include "object/vm.h"

struct window;

struct object_hooks {
    void *context;
    int (*after_read)(void *context, uint64_t offset, const void *page, size_t length);
    int (*before_write)(void *context, uint64_t offset, void *page, size_t length);
};

/* How an object's writes are going. All (L). */
struct object_writes {
    struct task cleaner;
    bool is_cleaning; /* the cleaner is queued or running */
    bool must_retry;  /* somebody waits for a fresh attempt */
    bool is_flushing;
    bool overhangs; /* a failed write may have left bytes past store_size */
    int error;      /* of the last batch, if none of it succeeded */
    int flush_error;
    uint32_t page_time; /* nanoseconds that a page takes, on average */
    uint32_t debt;      /* nanoseconds that writers owe the throttle */
    uint32_t staging;   /* frames that its copies hold */
    uint32_t in_flight;
    uint32_t hold_waiters;  /* syncs that wait for a hold to end */
    uint32_t hold_yielders; /* new holds that wait for those */
    uint64_t failed_ticket; /* when the last fresh attempt that failed began */
    uint64_t last_progress;
    uint64_t cursor;      /* where the cleaner goes on */
    struct ranges wanted; /* pages that the cleaner was asked to write */
    struct range behind;  /* pages that a sequential writer has filled since the last write-behind */
    uint64_t changes;     /* changes to the store, counted as they end */
    uint64_t flushed;     /* how many of them are durable */
};

struct object {
    /* What a hit reads. */
    struct index index;
    uint32_t id;                           /* (C) */
    _Atomic uint64_t size;                 /* (R) */
    _Atomic uint64_t hole_first, hole_end; /* (R) here, a page with an empty slot is zeros */
    struct window *window;                 /* (C) or NULL */
    struct vm *vm;                         /* (C) */

    /* (C) */
    struct pager *pager;
    const char *name;
    struct object_hooks hooks;
    bool is_anonymous;

    /* (L) */
    bool has_barrier; /* no fill, write-back or new change may start */
    bool is_closing;
    uint32_t busy;  /* fills and write-backs under way */
    uint32_t users; /* threads that reached it without a handle */
    uint32_t dirty, write_pinned, laundry;
    uint64_t store_size; /* past this, the store has nothing */
    uint64_t dirty_at;
    uint64_t next_write; /* the page after the last that a write brought in */
    struct link link, aging_link, laundering_link;
    struct ranges known_data; /* pages that need no search for holes */
    struct ranges to_prefetch;
    struct range failed_prefetch; /* kept for the caller who polls with QUIRE_NOWAIT */
    int prefetch_error;
    uint32_t prefetching;
    uint8_t prefetch_hints;
    bool reads_quickly; /* its last long read ahead did */
    bool was_probed;
    struct object_writes writes;
};

/* `object` is zeroed. Without a pager it is anonymous. */
void object_init(struct object *object, struct vm *vm, struct pager *pager, uint64_t size, const char *name);

static inline uint64_t object_size(const struct object *object)
{
    return load_acquire(&object->size);
}

/* Grows or shrinks the object, and nothing else. */
static inline void object_set_size(struct object *object, uint64_t size)
{
    store_release(&object->size, size);
}

/* The pages that cover the first `bytes`. */
static inline uint64_t pages_in(const struct vm *vm, uint64_t bytes)
{
    return (bytes + vm->frames.page_size - 1) >> vm->frames.shift;
}

static inline uint64_t object_pages(const struct object *object)
{
    return pages_in(object->vm, object_size(object));
}

/* A page's frame, or NO_FRAME. Without the lock, a guess that is safe to look at. */
static ALWAYS_INLINE uint32_t object_frame(const struct frames *frames, const struct object *object,
                                           uint64_t index)
{
    uint32_t id = index_peek(frames, &object->index, index) - SLOT_FRAME;

    return id < frames->count ? id : NO_FRAME;
}

static inline uint64_t object_next(const struct object *object, uint64_t index, uint64_t end, enum mark mark)
{
    return index_next(&object->vm->nodes, &object->index, index, end, mark);
}

static inline uint64_t object_next_without(const struct object *object, uint64_t index, uint64_t end,
                                           enum mark mark)
{
    return index_next_without(&object->vm->nodes, &object->index, index, end, mark);
}

static inline bool object_marked(const struct object *object, uint64_t index, enum mark mark)
{
    return index_marked(&object->vm->nodes, &object->index, index, mark);
}

/* Drops the lock while another thread has the barrier. True if it did. */
bool object_await_barrier(struct object *object);

/*
 * Takes the barrier, and drops the lock until no fill or write-back is under way. Hits, pins and stores to
 * pages that are already dirty go on.
 */
void object_raise_barrier(struct object *object);
void object_lower_barrier(struct object *object);

/* Ends what `busy++` began. */
void object_end_busy(struct object *object);

#endif
