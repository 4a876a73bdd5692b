/*
 * A window: reserved address space in which page i lives at base + i * page_size. Each of its pages is paid
 * for by a lent frame, and each of its page tables through the ledger.
 *
 * Once a window has been mapped, a resident page is write-protected unless it is dirty.
 *
 * "Table" here also means the pages that one page table maps.
 */
#ifndef QUIRE_OBJECT_WINDOW_H
#define QUIRE_OBJECT_WINDOW_H

#include "object/directory.h"
#include "object/section.h"
#include "os/fence.h"

/* Memory that was filled away from its window, and is moved in whole. */
struct graft {
    void *address, *source;
    size_t size;
    bool is_spare; /* the source is a slot, which has to stay */
    bool writable;
    bool has_moved; /* it was not copied, so a source that is no slot has gone */
};

/* What the map layer does for a mapped window. No lock is held for any of them. */
struct window_ops {
    /* Starts reporting faults in a whole window, or ends that. */
    int (*attach)(struct window_ops *ops, void *address, size_t size);
    void (*detach)(struct window_ops *ops, void *address, size_t size);
    /* Frees the page tables of tables that have no page. No access to them goes unreported. */
    int (*renew)(struct window_ops *ops, void *address, size_t size);
    /* Frees a range's memory, so that any access to it faults. */
    void (*clear)(struct window_ops *ops, void *address, size_t size);
    /* Lets loads find zeros that cost no memory. A store may land there until this has returned. Or NULL. */
    int (*show_zeros)(struct window_ops *ops, void *address, size_t size);
    /* These two are given no more than one table. `*installed` grows by the bytes that got there. */
    int (*protect)(struct window_ops *ops, void *address, size_t size, bool protect);
    int (*install)(struct window_ops *ops, void *address, const void *source, size_t size, bool writable,
                   size_t *installed);
    void (*wake)(struct window_ops *ops, void *address, size_t size);
    /* After a failure the source is still there, and the bytes that have not been installed are in it. */
    int (*graft)(struct window_ops *ops, struct graft *graft, size_t *installed);
    /* Moves a table of leaving pages to a spare's slot. False if the slot stays vacant. */
    bool (*shelve)(struct window_ops *ops, void *slot, void *address);

    /* It works by page protection: install() takes only zeros, and each run of pages is an area of the
     * kernel's. */
    bool protects;
};

/* Marks in a window's index of tables. */
#define TABLE_IDLE MARK_LAUNDRY /* its page table maps no page */
#define TABLE_HUGE MARK_DIRTY   /* it may be one huge page */

struct window {
    /* (C) */
    struct object *object;
    char *base;
    uint64_t pages;
    uint64_t map_size;
    size_t reserved;
    unsigned table_shift; /* log2 of the pages that one page table maps */

    struct os_fence fence;

    struct link link; /* on the cache's list, under its objects' lock */

    struct lock lock;
    struct index tables;          /* (L) for each page table, 1 + its pages; TABLE_IDLE or TABLE_HUGE */
    struct range renewing;        /* (L) tables that are being freed, and can take no page meanwhile */
    _Atomic uint32_t idle_tables; /* (R) */
    atomic_bool had_huge;         /* (R) */

    _Atomic uint64_t outdated_at[TREES]; /* (A) see window_outdate_reports() */

    /* These change only under the barrier, with the object quiet. */
    _Atomic uint32_t writable_mappings;
    atomic_bool was_writable;   /* a store may have landed past the object's end */
    atomic_bool is_registered;  /* its faults are reported: from its first mapping to its end */
    atomic_bool is_registering; /* that is changing, so no huge page may become a spare */

    /* The map layer's. */
    _Atomic uint32_t poisoned; /* (A) pages that raise a signal for the moment */
    _Atomic uint8_t pattern;   /* (A) the advice of the handle that mapped it, or was advised, last */
    atomic_bool no_reuse;      /* (A) */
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

static inline uint64_t table_pages(const struct window *window)
{
    return UINT64_C(1) << window->table_shift;
}

/* The bytes of page `index`, which has frame `id`. */
static inline char *page_data(const struct object *object, uint64_t index, uint32_t id)
{
    return object_in_window(object, index) ? window_address(object, index)
                                           : frame_data(&object->vm->frames, id);
}

/* What has to be charged to the ledger for a window. window_destroy() refunds it. */
uint64_t window_cost(uint64_t map_size);
int window_create(struct object *object, uint64_t map_size);

/* Offers the window's idle tables to windows_free_idle(), or ends that. */
void window_enlist(struct object *object);
void window_delist(struct object *object);

/* The window has no page, and is on no list. */
void window_destroy(struct object *object);

/* For a forked child: counts each table's pages afresh, since a thread that it lacks may have been changing
 * them. */
void window_recount(struct object *object);

/* In place of window_destroy() in a forked child, where the addresses stay fenced off. */
void window_disown(struct object *object);

/* Accounts for the page tables of pages that are about to be claimed. Returns for how many it could. */
uint32_t window_add_pages(struct object *object, uint64_t first, uint32_t count);
void window_remove_pages(struct object *object, uint64_t first, uint64_t end);

/* Whether a page's table has the mark. Under a stripe or none. */
bool window_marked(const struct object *object, uint64_t index, enum mark mark);

/* Frees the page table of a table whose pages the caller has all claimed, and which is not mapped. */
void window_free_table(struct object *object, uint64_t index);

/* The most pages that one read from `index` should bring in: the rest of a table, if that can be a huge page.
 */
uint64_t window_run(const struct object *object, uint64_t index);

/* Frees the memory of pages that are leaving or absent, and whatever else is mapped in their place. */
void window_clear(struct object *object, uint64_t first, uint64_t end);

/* The same for each page of a range that is not in the index. The caller has the barrier. */
void window_clear_absent(struct object *object, uint64_t first, uint64_t end);

/* For a mapped window. The caller keeps the pages from changing state. */
int window_protect(struct object *object, uint64_t first, uint64_t end, bool protect);

/*
 * A report of a store can be served after the store has landed. It must not dirty a page whose changes have
 * been written or dropped since, or that would hide and later overwrite another process's change. So whoever
 * does either calls this once no store can land, and before the page can be dirtied again. It outdates the
 * reports on the page's whole tree.
 */
void window_outdate_reports(struct object *object, uint64_t index);

/*
 * For a report that was read at `time`, which is NEVER for anything else. While the file fails none is
 * outdated, or a store that waits for room would be sent back by each attempt to make some.
 */
static inline bool window_has_outdated(const struct object *object, uint64_t index, uint64_t time)
{
    return time != NEVER && time <= object->window->outdated_at[tree_of(index)] && !object->writes.error;
}

int window_install(struct object *object, uint64_t first, const char *source, uint64_t count, bool writable,
                   size_t *installed);

/* Puts a fresh reservation in place of tables that have no page. `prepare` is NULL, or is given it first. */
int window_renew(void *address, size_t size, struct window_ops *ops,
                 int (*prepare)(struct window_ops *ops, void *fresh, size_t size));

/*
 * Frees the page tables that map no page, in every window. Gives STEP_AGAIN if it freed any, else STEP_PAUSE
 * if another thread is freeing some, else STEP_DONE.
 */
int windows_free_idle(struct vm *vm);

/* The same if that could give so many frames. Tables may go idle for ever, so a hopeless call must not wait.
 */
int windows_free_idle_for(struct vm *vm, uint64_t lacking);

#endif
