/* Pinning a range for a span, and ending that. object/pins.h has the pins of single pages. */
#ifndef QUIRE_ACCESS_PIN_H
#define QUIRE_ACCESS_PIN_H

#include "access/demand.h"
#include "access/hit.h"
#include "writeback/sync.h"

/* What a span's `reserved` words hold. A posted pin has no pages, and its post's address in place of the
 * first. */
enum { SPAN_HANDLE, SPAN_FIRST, SPAN_PAGES, SPAN_KIND };

/* Counting a span out is an unpin's last step: from then on the handle may be closed. */
static ALWAYS_INLINE void count_spans(struct handle *handle, uint32_t lane, uint32_t step)
{
    if (likely(handle->column != NO_COLUMN))
        lane_add(lane, &handle->vm->lanes[lane].handle_pins[handle->column], step);
    else
        atomic_fetch_add(&handle->pins, step);
}

/* `id` is the first page's frame. */
static ALWAYS_INLINE void span_set(struct quire_span *span, struct handle *handle, uint32_t lane,
                                   uint64_t offset, size_t length, uint32_t id, unsigned flags)
{
    uint64_t first = offset >> handle->shift;

    span->data = page_data(handle->object, first, id) + (offset & handle->page_mask);
    span->length = length;
    span->reserved[SPAN_HANDLE] = (uintptr_t)handle;
    span->reserved[SPAN_FIRST] = first;
    span->reserved[SPAN_PAGES] = (((offset + length - 1) >> handle->shift) + 1 - first) << 32 | id;
    span->reserved[SPAN_KIND] = (uint64_t)(flags & (QUIRE_WRITE | QUIRE_HOLD)) << 32 | handle->generation;
    count_spans(handle, lane, 1);
}

enum posting { POSTED, POST_REFUSED, POST_OUTDATED };

/* A read pin by a post, in a thread with a lane of its own. After POSTED the caller has to count the
 * hit, and after POST_OUTDATED to end the post.
 */
static ALWAYS_INLINE enum posting pin_by_post(struct handle *handle, struct spot spot,
                                              struct quire_span *span)
{
    const uint64_t needed = REFS_OPEN | REFS_POSTABLE;
    struct page *page = &handle->pages[spot.id];
    struct lane *own = &handle->vm->lanes[os_local.lane];
    _Atomic uint64_t *post = &own->posts[spot.id % POSTS];

    /* The caller's first load then overlaps the atomic operation, which would otherwise hold it back. */
    __builtin_prefetch(pool_address(handle, spot));
    if (unlikely(!handle->post_column || !load_relaxed(&own->may_post) || load_relaxed(post)))
        return POST_REFUSED;
    uint64_t refs = load_acquire(&page->refs);
    if (unlikely((~refs & needed) || !frame_has(page, handle->owner, spot.index)))
        return POST_REFUSED;
    atomic_exchange(post, round_down(refs, REFS_LIFE) | handle->post_column | spot.id);
    if (unlikely((atomic_load(&page->refs) ^ refs) & (REFS_OPEN | ~(REFS_LIFE - 1))))
        return POST_OUTDATED;

    uint64_t state = load_relaxed(&page->state);
    if (unlikely((state & STATE_TRIGGER) || spot.offset + spot.length > object_size(handle->object)))
        return POST_OUTDATED;
    *span = (struct quire_span){address_in(handle, spot, state),
                                spot.length,
                                {(uintptr_t)handle, (uintptr_t)post, 0, handle->generation}};
    return POSTED;
}

/* A pin within one page that needs no lock: it is resident, and for a write pin dirty. */
bool pin_hit(struct handle *handle, uint32_t lane, uint64_t offset, size_t length, unsigned flags,
             struct quire_span *span);

/* Pins a range that is not empty, and lies in one page or in the window. */
struct pinning {
    struct demand demand;
    struct handle *handle;
    unsigned flags;
    uint64_t offset, byte_end;
    uint64_t first, end;
    uint64_t next;         /* the pages before this are pinned, or blank */
    uint64_t next_written; /* and those before this have their write pins, unless they are blank */
    bool has_blanks;
    bool has_tail; /* the last page is pinned out of turn */
    struct yielding yielding;
};

void pin_start(struct pinning *pinning, struct handle *handle, uint64_t offset, size_t length,
               unsigned flags);

/* Follows the operation: sets the span, or after an error undoes all. Returns the error. */
int pin_end(struct pinning *pinning, int error, struct quire_span *span);

/* All of that, in this thread. */
int pin_range(struct handle *handle, uint64_t offset, size_t length, unsigned flags, struct quire_span *span);

/* Ends the pins of `pages` pages from `first`, whose frame is `id`. */
void unpin_range(const struct handle *handle, uint64_t first, uint64_t pages, uint32_t id, unsigned flags);

uint32_t handle_spans(const struct handle *handle);

#endif
