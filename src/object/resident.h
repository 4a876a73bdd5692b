/* How a page comes into memory: it is claimed, filled by its claimer, and published. */
#ifndef QUIRE_OBJECT_RESIDENT_H
#define QUIRE_OBJECT_RESIDENT_H

#include "object/phase.h"
#include "object/places.h"

/* Gives a frame to an absent page, as PHASE_FILLING or PHASE_BLANK. False if the index has no room. */
bool page_claim(const struct section *section, uint64_t index, uint32_t id, enum page_phase phase);

/* For a frame that the policy does not know. */
void page_join_group(struct vm *vm, uint32_t id, uint8_t number);

/* Lets everyone see a filled page. */
void page_publish(const struct section *section, uint32_t id, bool is_unprotected);

/* Whether a frame claims to hold this page. The caller checks that it went on doing so. */
static ALWAYS_INLINE bool frame_has(const struct page *page, uint32_t owner, uint64_t index)
{
    return load_acquire(&page->index) == index && load_acquire(&page->owner) == owner;
}

/* Takes the right to change a writable page's bytes, if nobody has it. No stripe is needed. */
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

static inline bool page_is_locked(const struct page *page)
{
    return (load_acquire(&page->state) & STATE_LOCKED) != 0;
}

#endif
