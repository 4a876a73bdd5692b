/*
 * A window: reserved address space in which page i lives at base + i * page_size. Each of its pages is paid
 * for by a lent frame, and each of its page tables through the ledger.
 *
 * Once a window has been mapped, a resident page is write-protected unless it is dirty.
 *
 * A span is what one page table maps.
 */
#ifndef QUIRE_OBJECT_WINDOW_H
#define QUIRE_OBJECT_WINDOW_H

#include "object/object.h"
#include "os/fence.h"

/* What the map layer does for a mapped window. None needs the lock. */
struct window_ops {
    /* Starts reporting faults in a fresh reservation. */
    int (*attach)(struct window_ops *ops, void *address, size_t size);
    /* These two are given no more than one page table's span. `*installed` grows by the bytes that got there.
     */
    int (*protect)(struct window_ops *ops, void *address, size_t size, bool protect);
    int (*install)(struct window_ops *ops, void *address, const void *source, size_t size, bool writable,
                   size_t *installed);
    void (*wake)(struct window_ops *ops, void *address, size_t size);
    /* As install(), but with the source's own huge page if it is one. NULL on old kernels. */
    int (*adopt)(struct window_ops *ops, void *address, void *source, size_t size, bool writable,
                 size_t *installed);
    /* Moves a span to a spare's slot if it is one huge page. False if the slot stays vacant. */
    bool (*shelve)(struct window_ops *ops, void *slot, void *address);
};

/* Threads whose first touches of anonymous memory are followed at once. */
#define ZERO_RUNS 4

/* Marks in a window's index of spans. */
#define SPAN_IDLE MARK_LAUNDRY /* its page table maps no page */
#define SPAN_HUGE MARK_DIRTY   /* it may be one huge page */

struct window {
    /* (C) */
    struct object *object;
    char *base;
    uint64_t pages;
    uint64_t map_size;
    size_t reserved;
    unsigned span_shift; /* log2 of the pages that one page table maps */

    struct os_fence fence;

    /* (L) */
    struct index spans; /* for each page table, 1 + its pages; SPAN_IDLE or SPAN_HUGE */
    struct link idle_link;
    uint32_t idle_tables;
    uint32_t writable_mappings; /* changes only under the barrier */
    bool was_writable;          /* a store may have landed past the object's end */
    atomic_bool had_huge;       /* (R) */
    bool is_registered;         /* its faults are reported: from its first mapping to its end */

    /* (L) The map layer's. */
    struct link mapped_link;
    uint32_t poisoned; /* pages that raise SIGBUS for the moment */
    uint8_t pattern;   /* the advice of the handle that mapped it, or was advised, last */
    bool no_reuse;
    struct range zero_runs[ZERO_RUNS];
};

static inline bool object_in_window(const struct object *object, uint64_t index)
{
    return object->window && index < object->window->pages;
}

static inline bool object_is_mapped(const struct object *object, uint64_t index)
{
    return object_in_window(object, index) && object->window->is_registered;
}

static inline char *window_address(const struct object *object, uint64_t index)
{
    return object->window->base + (index << object->vm->frames.shift);
}

static inline uint64_t span_pages(const struct window *window)
{
    return UINT64_C(1) << window->span_shift;
}

/* The bytes of page `index`, which has frame `id`. No lock is needed. */
static inline char *page_data(const struct object *object, uint64_t index, uint32_t id)
{
    return object_in_window(object, index) ? window_address(object, index)
                                           : frame_data(&object->vm->frames, id);
}

/* What window_create() charges to the ledger. */
uint64_t window_cost(uint64_t map_size);
int window_create(struct object *object, uint64_t map_size);

/* The window holds no page. */
void window_destroy(struct object *object);

/* Accounts for a new page's page table. False if no frame is available for that. */
bool window_add_page(struct object *object, uint64_t index);
void window_remove_page(struct object *object, uint64_t index);

/* The most pages that one read from `index` should bring in: the rest of a span, if that can be a huge page.
 */
uint64_t window_run(const struct object *object, uint64_t index);

/* Whether absent pages are a whole span that can be a huge page. If so, and the window is not mapped, it
 * frees a page table that is in the way. */
bool window_prepare_huge(struct object *object, uint64_t first, uint64_t count, bool is_dirty);

/* Frees the memory of pages that are no longer in the index, and whatever else is mapped in their place. */
void window_clear(struct object *object, uint64_t first, uint64_t end);

/* The same for each page of a range that is not in the index. */
void window_clear_absent(struct object *object, uint64_t first, uint64_t end);

/* For a mapped window. The caller keeps the pages from changing state; no lock is needed. */
int window_protect(struct object *object, uint64_t first, uint64_t end, bool protect);
int window_install(struct object *object, uint64_t first, const char *source, uint64_t count, bool writable,
                   size_t *installed);

/* Frees the page tables that map no page, in every window. True if there were any. */
bool windows_sweep(struct vm *vm);

/*
 * Bounds of all that any cache has ever mapped. They are the process's, since two threads that copy between
 * the mappings of two caches could otherwise each hold the page that the other faults on.
 */
extern HIDDEN _Atomic uintptr_t mapped_low, mapped_high;

void window_note_mapped(const struct window *window);

/* Whether touching this memory could fault into a cache. No lock is needed. */
static inline bool may_fault(const void *memory, size_t length)
{
    return (uintptr_t)memory < load_relaxed(&mapped_high) &&
           (uintptr_t)memory + length > load_relaxed(&mapped_low);
}

#endif
