/* A page's phases, what each guarantees, and the one function that changes them. */
#ifndef QUIRE_OBJECT_PHASE_H
#define QUIRE_OBJECT_PHASE_H

#include "object/section.h"

/* What a phase guarantees. */
enum {
    IS_VALID = 1,                       /* anyone may read and pin it */
    IS_ARRIVING = 2,                    /* it is its filler's alone */
    IS_CHANGED = 4,                     /* it has changes that no write has picked up */
    IS_WRITING = 8,                     /* a write of it is in flight */
    IS_SEALED = 16,                     /* that write is using the bytes, so they must not change */
    IS_DIRTY = IS_CHANGED | IS_WRITING, /* either: it has MARK_DIRTY, and cannot leave */
};

#define TO(phase) (1U << PHASE_##phase)

/* Each phase, its guarantees, and the phases that may follow it. */
#define PHASES(PHASE)                                                                                 \
    PHASE(ABSENT, 0, TO(FILLING) | TO(BLANK))                                                         \
    PHASE(FILLING, IS_ARRIVING, TO(CLEAN) | TO(FILLING_DIRTY) | TO(ABSENT) | TO(LEAVING))             \
    PHASE(FILLING_DIRTY, IS_ARRIVING | IS_CHANGED, TO(DIRTY) | TO(ABSENT) | TO(LEAVING))              \
    PHASE(BLANK, IS_ARRIVING, TO(FILLING_DIRTY) | TO(ABSENT) | TO(LEAVING))                           \
    PHASE(CLEAN, IS_VALID, TO(DIRTY) | TO(ABSENT) | TO(LEAVING))                                      \
    PHASE(DIRTY, IS_VALID | IS_CHANGED, TO(SEALED) | TO(SEALED_DIRTY) | TO(ABSENT) | TO(LEAVING))     \
    PHASE(SEALED, IS_VALID | IS_WRITING | IS_SEALED, TO(COPIED) | TO(CLEAN) | TO(DIRTY))              \
    PHASE(SEALED_DIRTY, IS_VALID | IS_WRITING | IS_SEALED | IS_CHANGED, TO(COPIED_DIRTY) | TO(DIRTY)) \
    PHASE(COPIED, IS_VALID | IS_WRITING, TO(COPIED_DIRTY) | TO(CLEAN) | TO(DIRTY))                    \
    PHASE(COPIED_DIRTY, IS_VALID | IS_WRITING | IS_CHANGED, TO(DIRTY))                                \
    PHASE(LEAVING, 0, TO(ABSENT))

#define PHASE_ENUMERATOR(name, guarantees, next) PHASE_##name,
enum page_phase { PHASES(PHASE_ENUMERATOR) PAGE_PHASES };

struct phase_rule {
    uint8_t guarantees;
    uint16_t next;
};

#define PHASE_RULE(name, guarantees, next) {guarantees, next},
static const struct phase_rule phase_rules[] = {PHASES(PHASE_RULE)};

static inline enum page_phase page_phase(const struct section *section, uint32_t id)
{
    ASSERT_LOCKED(&section->stripe->lock);
    return (enum page_phase)info_of(section->vm, id)->phase;
}

/* Whether the page has any of the guarantees. */
static inline bool page_is(const struct section *section, uint32_t id, unsigned guarantees)
{
    return (phase_rules[page_phase(section, id)].guarantees & guarantees) != 0;
}

static inline bool section_has_clean(const struct section *section, uint64_t index)
{
    uint32_t id = section_frame(section, index);

    return id != NO_FRAME && page_phase(section, id) == PHASE_CLEAN;
}

/* Marks and counts a page that has become dirty, or has ceased to be. */
void page_note_dirty(const struct section *section, uint32_t id, bool is_dirty);

/* A page's record is out of date; see object/swap_map.c. */
void swap_note_change(const struct section *section, uint32_t id);

static inline void page_enter(const struct section *section, uint32_t id, enum page_phase phase)
{
    bool was_dirty = page_is(section, id, IS_DIRTY);

    if (phase == PHASE_DIRTY && section->object->is_anonymous)
        swap_note_change(section, id);
    ASSERT(phase_rules[page_phase(section, id)].next >> phase & 1);
    info_of(section->vm, id)->phase = (uint8_t)phase;
    if (was_dirty != ((phase_rules[phase].guarantees & IS_DIRTY) != 0))
        page_note_dirty(section, id, !was_dirty);
}

#endif
