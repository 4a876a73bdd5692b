/*
 * Pins, and their limit.
 *
 * A pin is a count in the page's descriptor. A page that is pinned again and again becomes REFS_POSTABLE: a
 * read pin of it is then only posted in the thread's lane, so threads that pin one page share no cache line.
 * Whoever needs to know closes the page first, and then turns its posts into counts. The poster looks at the
 * page again after posting, so one of the two sees the other.
 */
#ifndef QUIRE_OBJECT_PINS_H
#define QUIRE_OBJECT_PINS_H

#include "object/resident.h"

/* A post is the page's life as in its refs, then these. */
#define POST_FRAME UINT64_C(0xFFFFFFF)
#define POST_COLUMN_SHIFT 28 /* of 1 + the handle's column */
#define POST_COUNTED (UINT64_C(1) << 36)

/* Lanes that may post. Each costs the eviction of a postable page one load. */
#define POSTING_LANES 32

enum pin_result { PIN_TAKEN, PIN_ABSENT, PIN_OVER_ALLOWANCE, PIN_OVERFLOW };

/* A lane's owner needs no atomic operation; those who share lane 0 do. */
#define lane_add(lane, counter, amount)                                      \
    (likely(lane) ? store_release(counter, load_relaxed(counter) + (amount)) \
                  : (void)atomic_fetch_add(counter, amount))

/* One atomic operation, which also sets `also`. It fails if the frame has changed pages. */
static ALWAYS_INLINE enum pin_result pin_page(const struct object *object, uint32_t lane, uint64_t index,
                                              uint32_t id, uint64_t also)
{
    struct page *page = page_of(object->vm, id);
    struct lane *own = &object->vm->lanes[lane];
    uint64_t refs = load_acquire(&page->refs);

    do {
        if (unlikely(!(refs & REFS_OPEN) || !frame_has(page, object->id, index) ||
                     (load_relaxed(&page->state) & STATE_TRIGGER)))
            return PIN_ABSENT;
        if (unlikely((refs & REFS_PINS) >= REFS_PINS - POSTING_LANES))
            return PIN_OVERFLOW;
        if (unlikely(!(refs & REFS_PINS) && load_relaxed(&own->pinned) >= load_relaxed(&own->pin_allowance)))
            return PIN_OVER_ALLOWANCE;
    } while (unlikely(!atomic_compare_exchange_weak(&page->refs, &refs, (refs + REFS_PIN) | also)));
    lane_add(lane, &own->pinned, (refs & REFS_PINS) == 0);
    return PIN_TAKEN;
}

/* False if this is the last pin of a parked page, which takes the stripe to end. */
static ALWAYS_INLINE bool unpin_page_quickly(struct vm *vm, uint32_t lane, uint32_t id)
{
    struct page *page = page_of(vm, id);
    uint64_t refs = load_relaxed(&page->refs);

    do {
        if (unlikely((refs & (REFS_PINS | REFS_PARKED)) == (REFS_PIN | REFS_PARKED)))
            return false;
    } while (unlikely(!atomic_compare_exchange_weak(&page->refs, &refs, refs - REFS_PIN)));
    lane_add(lane, &vm->lanes[lane].pinned, -(int64_t)((refs & REFS_PINS) == REFS_PIN));
    return true;
}

void unpin_page(struct vm *vm, uint32_t lane, uint32_t id);

/* Ends a post, unless it has been counted. */
static ALWAYS_INLINE bool post_try_end(_Atomic uint64_t *post)
{
    uint64_t seen = load_relaxed(post) & ~POST_COUNTED;

    return atomic_compare_exchange_strong(post, &seen, 0);
}

/* Ends a post, whether or not it has been counted. */
void post_end(struct vm *vm, _Atomic uint64_t *post);

/* Counted pins only. */
static inline bool page_is_pinned(const struct vm *vm, uint32_t id)
{
    return (load_acquire(&page_of(vm, id)->refs) & REFS_PINS) != 0;
}

/* Turns a page's posts into counts. */
void page_count_posts(const struct section *section, uint32_t id);

/* Stops new pins and readers, unless the page has one of `obstacles`. REFS_PINS includes posts. */
bool page_close(const struct section *section, uint32_t id, uint64_t obstacles);
void page_reopen(const struct section *section, uint32_t id);

/* The share of a cache that pins may have. */
static inline uint32_t pinnable(uint32_t count)
{
    return count - count / 16 * 3;
}

uint32_t pin_limit(const struct vm *vm);

/* Without the posts, which are few. */
uint64_t pins_counted(const struct vm *vm);

/* Counts the posts first. */
uint64_t pinned_pages(struct vm *vm);

/* Lets a lane pin `pages` more, or gives -ENOBUFS. */
int pins_allow(struct vm *vm, uint32_t lane, uint64_t pages);
int pins_over_limit(const struct vm *vm);

/* Takes back the allowances that no longer fit under the limit. -ENOBUFS if the pins themselves do not. */
int pins_fit(struct vm *vm);

/* The posts and spans of the handle with this column. */
uint32_t pins_in_column(const struct vm *vm, unsigned column);

#endif
