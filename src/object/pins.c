#include "object/pins.h"

#include "base/error.h"

#include <errno.h>

/*
 * A lane is allowed more pins than it asks for, since a grant walks all the lanes. The extras of all of them
 * are at most a quarter of the frames, and at EXTRA_MOST a grant costs each pin only half a step of that
 * walk.
 */
#define EXTRA_SHARE (4 * OS_LANES)
#define EXTRA_MOST (UINT64_C(2) * OS_LANES)

_Static_assert(PIN_COLUMNS < 64 && POST_COUNTED < REFS_LIFE, "a post's fields do not overlap");

static struct page_name posted_page(uint64_t post)
{
    return (struct page_name){(uint32_t)(post & POST_FRAME), (uint32_t)(post >> REFS_LIFE_SHIFT)};
}

void unpin_page(struct vm *vm, uint32_t lane, uint32_t id)
{
    struct section section;

    while (!unpin_page_quickly(vm, lane, id)) {
        section_lock(&section, info_of(vm, id)->object, page_index(vm, id));
        if (page_place(vm, id) == PLACE_PARKED)
            page_set_place(&section, id, PLACE_QUEUED);
        section_unlock(&section);
    }
}

void post_end(struct vm *vm, _Atomic uint64_t *post)
{
    if (post_try_end(post))
        return;
    unpin_page(vm, os_lane(), posted_page(*post).id);
    store_release(post, 0); /* last, since the handle may be closed from here on */
}

/* The count comes first, since the poster may end it the moment that the post says so. */
static void count_post(const struct section *section, struct lane *lane, _Atomic uint64_t *post,
                       uint64_t seen)
{
    struct vm *vm = section->vm;
    uint32_t id = posted_page(seen).id;

    ASSERT_LOCKED(&section->stripe->lock);
    vm->lanes[0].pinned += (atomic_fetch_add(&page_of(vm, id)->refs, REFS_PIN) & REFS_PINS) == 0;
    if (atomic_compare_exchange_strong(post, &seen, seen | POST_COUNTED)) {
        /* Its unpin will lower the poster's count, which must not give that lane more room. */
        lane->pin_allowance--;
        vm->lanes[0].pin_allowance++;
        return;
    }
    while (!unpin_page_quickly(vm, 0, id))
        page_set_place(section, id, PLACE_QUEUED);
}

void page_count_posts(const struct section *section, uint32_t id)
{
    struct vm *vm = section->vm;
    uint32_t life = page_life(vm, id);

    if (!(load_relaxed(&page_of(vm, id)->refs) & REFS_POSTABLE))
        return;
    for (struct lane *lane = vm->lanes, *end = lane + vm->pins.posting_lanes; lane < end; lane++) {
        uint64_t seen = atomic_load(&lane->posts[id % POSTS]);

        if (posted_page(seen).id == id && posted_page(seen).life == life && !(seen & POST_COUNTED))
            count_post(section, lane, &lane->posts[id % POSTS], seen);
    }
}

bool page_close(const struct section *section, uint32_t id, uint64_t obstacles)
{
    struct page *page = page_of(section->vm, id);
    uint64_t refs = load_acquire(&page->refs);

    ASSERT(page_is(section, id, IS_VALID));
    do {
        if (refs & obstacles)
            return false;
    } while (!atomic_compare_exchange_weak(&page->refs, &refs, refs & ~REFS_OPEN));
    if ((refs & (REFS_OPEN | REFS_POSTABLE)) != (REFS_OPEN | REFS_POSTABLE))
        return true;
    page_count_posts(section, id);
    if (!page_is_pinned(section->vm, id))
        return true;
    page_reopen(section, id);
    return false;
}

void page_reopen(const struct section *section, uint32_t id)
{
    ASSERT(page_is(section, id, IS_VALID));
    atomic_fetch_or(&page_of(section->vm, id)->refs, REFS_OPEN);
}

uint32_t pin_limit(const struct vm *vm)
{
    return (uint32_t)min_u64(pinnable(vm->frames.count), vm_capacity(vm));
}

uint64_t pins_counted(const struct vm *vm)
{
    int64_t total = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        total += load_relaxed(&vm->lanes[lane].pinned);
    return total > 0 ? (uint64_t)total : 0;
}

/* A post on a page that is closed is about to be withdrawn. */
static void count_all_posts(struct vm *vm)
{
    for (uint32_t at = 0; at < vm->pins.posting_lanes * POSTS; at++) {
        uint64_t seen = atomic_load(&vm->lanes[at / POSTS].posts[at % POSTS]);
        struct section section;

        if (seen && !(seen & POST_COUNTED) && section_lock_page(&section, vm, posted_page(seen))) {
            if (load_relaxed(&page_of(vm, posted_page(seen).id)->refs) & REFS_OPEN)
                page_count_posts(&section, posted_page(seen).id);
            section_unlock(&section);
        }
    }
}

uint64_t pinned_pages(struct vm *vm)
{
    count_all_posts(vm);
    return pins_counted(vm);
}

int pins_over_limit(const struct vm *vm)
{
    return error_cause(-ENOBUFS,
                       "that would pin more than pin_limit, %u pages; unpin some, or give the cache more",
                       pin_limit(vm));
}

/* The allowances and the room for posts add up to no more than the limit, so a pin checks only its own. */
static bool grant(struct vm *vm, uint32_t lane, uint64_t pages, bool takes_back)
{
    struct lane *own = &vm->lanes[lane];
    int64_t wanted = own->pinned + (int64_t)pages;

    lock_acquire(&vm->pins.lock);
    int64_t limit = pin_limit(vm);
    int64_t left = limit - wanted;
    for (struct lane *other = vm->lanes; other < vm->lanes + OS_LANES; other++) {
        int64_t pinned = load_relaxed(&other->pinned);

        if (takes_back && load_relaxed(&other->pin_allowance) != pinned)
            store_relaxed(&other->pin_allowance, pinned);
        left -= (other == own ? 0 : load_relaxed(&other->pin_allowance)) + (other->may_post ? POSTS : 0);
    }
    bool is_granted = left >= 0;
    if (is_granted && lane && lane < POSTING_LANES && !own->may_post && left > limit / 2 + POSTS) {
        vm->pins.posting_lanes = (uint32_t)max_u64(vm->pins.posting_lanes, lane + 1);
        own->may_post = true;
        left -= POSTS;
    }
    if (is_granted) {
        int64_t extra = (int64_t)min_u64(min_u64((uint64_t)left, vm->frames.count / EXTRA_SHARE), EXTRA_MOST);

        own->pin_allowance = wanted + extra;
        vm->pins.allowed = (uint32_t)(limit - left + extra > 0 ? limit - left + extra : 1);
    }
    lock_release(&vm->pins.lock);
    return is_granted;
}

static int grant_afresh(struct vm *vm, uint32_t lane, uint64_t pages)
{
    for (uint32_t other = 0; other < POSTING_LANES; other++)
        vm->lanes[other].may_post = false;
    count_all_posts(vm);
    return grant(vm, lane, pages, true) ? 0 : pins_over_limit(vm);
}

int pins_fit(struct vm *vm)
{
    lock_acquire(&vm->pins.lock);
    bool fits = vm->pins.allowed <= pin_limit(vm);
    lock_release(&vm->pins.lock);
    return fits ? 0 : grant_afresh(vm, os_lane(), 0);
}

int pins_allow(struct vm *vm, uint32_t lane, uint64_t pages)
{
    const struct lane *own = &vm->lanes[lane];

    if (!pages || own->pinned + (int64_t)pages <= own->pin_allowance || grant(vm, lane, pages, false))
        return 0;
    return grant_afresh(vm, lane, pages);
}

uint32_t pins_in_column(const struct vm *vm, unsigned column)
{
    uint32_t total = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        total += load_acquire(&vm->lanes[lane].handle_pins[column]);
    for (uint32_t at = 0; at < vm->pins.posting_lanes * POSTS; at++) {
        uint64_t post = load_acquire(&vm->lanes[at / POSTS].posts[at % POSTS]);

        total += (post >> POST_COLUMN_SHIFT) % 64 == column + 1;
    }
    return total;
}
