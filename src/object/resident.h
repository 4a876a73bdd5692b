/*
 * A page's life in memory.
 *
 *     pages_claim -> filling -> page_publish -> valid -> page_freeze -> page_remove
 *                       `------------------------------------------------^
 *
 * Invariants, which object/check.c checks:
 * 1. Every frame is free, holds one page, holds index nodes or a copy, or pays for other memory.
 * 2. A page has at most one frame, and that frame names it.
 * 3. A page has MARK_DIRTY exactly while it is PAGE_DIRTY or PAGE_WRITEBACK.
 * 4. A valid page has exactly one place.
 * 5. Bytes past an object's end are zero, unless a mapping has stored there.
 */
#ifndef QUIRE_OBJECT_RESIDENT_H
#define QUIRE_OBJECT_RESIDENT_H

#include "object/window.h"

static inline struct page *page_of(const struct vm *vm, uint32_t id)
{
    return &vm->frames.pages[id];
}

static inline struct page_info *info_of(const struct vm *vm, uint32_t id)
{
    return &vm->frames.infos[id];
}

static inline uint64_t page_index(const struct vm *vm, uint32_t id)
{
    return load_relaxed(&page_of(vm, id)->index);
}

static inline bool page_is_dirty(const struct vm *vm, uint32_t id)
{
    return (info_of(vm, id)->flags & (PAGE_DIRTY | PAGE_WRITEBACK)) != 0;
}

static inline bool page_is_pinned(const struct vm *vm, uint32_t id)
{
    return (load_acquire(&page_of(vm, id)->refs) & REFS_PINS) != 0;
}

enum {
    CLAIM_ZEROS = 1,  /* they will be zeroed */
    CLAIM_STAGED = 2, /* each gets a staging frame too */
};

/*
 * Gives frames to absent pages, all in the window or all outside it, as far as frames are available. They
 * are left PAGE_FILLING. Returns how many.
 */
uint32_t pages_claim(struct object *object, uint64_t first, uint32_t count, unsigned how);

/* Wakes those who wait for a page's fill, or for its bytes to be free to change. */
void page_announce(struct vm *vm, uint32_t id);

/* Tells the policy of a filling page, which page_publish() would otherwise do. */
void page_enlist(struct vm *vm, uint32_t id, unsigned hints);

/* Lets everyone see a filled page. `hints` go to the policy. */
void page_publish(struct vm *vm, uint32_t id, unsigned hints);

/* Stops new pins and readers. False if the page is pinned, or, unless `wait`, being read. */
bool page_freeze(struct vm *vm, uint32_t id, bool wait);
void page_thaw(struct vm *vm, uint32_t id);

/* Window pages that have left the index but still have their memory. */
struct removal {
    struct object *object;
    uint64_t first, end;
};

/*
 * Frees a frozen or filling page, dirty or not. The caller ends the removal before it drops the lock; with no
 * removal, what is mapped in the page's place stays.
 */
void page_remove(struct vm *vm, uint32_t id, bool remember, struct removal *removal);
void removal_end(struct removal *removal);

/* Moves a page that the policy knows. From PLACE_QUEUED, only after policy_victim() has chosen it. */
void page_set_place(struct vm *vm, uint32_t id, enum page_place place);

/*
 * Makes resident pages dirty and lets writers and mappings change them. None is PAGE_STABLE. It fails only
 * if the kernel cannot lift a mapping's protection.
 */
int pages_make_writable(struct object *object, uint64_t first, uint64_t end);

/* Only the bookkeeping of that, for a page that is unprotected. */
void page_set_dirty(struct vm *vm, uint32_t id);

/* A page that is neither PAGE_DIRTY nor PAGE_WRITEBACK any more is clean. */
void page_set_clean(struct vm *vm, uint32_t id);

/* Takes the right to change a writable page's bytes, if nobody has it. No lock is needed. */
static ALWAYS_INLINE bool page_try_lock(struct page *page, uint64_t state)
{
    if ((state & (STATE_LOCKED | STATE_VALID | STATE_WRITABLE)) != (STATE_VALID | STATE_WRITABLE) ||
        !atomic_compare_exchange_strong(&page->state, &state, state | STATE_LOCKED))
        return false;
    fence(memory_order_release); /* a reader that sees a new byte sees the lock, or a new version */
    return true;
}

static ALWAYS_INLINE void page_unlock(struct page *page)
{
    atomic_fetch_add_explicit(&page->state, STATE_VERSION - STATE_LOCKED, memory_order_release);
}

/* Waits for a writer that is copying in. No lock is needed. */
void page_await_writer(const struct page *page);

/* Zeroes part of a page that is not PAGE_STABLE, and makes it dirty. */
int page_zero_part(struct object *object, uint64_t index, size_t from, size_t to);

/* Freezes a range's pages, or all of its clean ones. -EBUSY if one is pinned; none is frozen then. */
int pages_freeze(struct object *object, uint64_t first, uint64_t end, bool clean_only);
void pages_thaw(struct object *object, uint64_t first, uint64_t end);

/* Removes the frozen pages of a range. The caller has the barrier. */
void pages_remove_frozen(struct object *object, uint64_t first, uint64_t end);

#endif
