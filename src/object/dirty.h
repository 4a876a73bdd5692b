/* How a resident page becomes dirty and writable, and its write pins. */
#ifndef QUIRE_OBJECT_DIRTY_H
#define QUIRE_OBJECT_DIRTY_H

#include "object/resident.h"

/* Whether a writer has to wait for the page. */
static inline bool page_is_busy(const struct section *section, uint32_t id)
{
    return !page_is(section, id, IS_VALID) || page_is(section, id, IS_SEALED) ||
           (info_of(section->vm, id)->flags & PAGE_UNPROTECTING);
}

/*
 * The heat of a file's page counts the times that it was changed after the cleaner had written it or passed
 * it over. The first change makes it 1. A hot page would soon be dirty again, so it is the last to be
 * cleaned.
 */
static inline bool page_is_hot(const struct section *section, uint32_t id)
{
    return info_of(section->vm, id)->flags >= 2 * PAGE_HEAT;
}

/* Lowers the heat of a hot and dirty page by one. */
void page_cool(const struct section *section, uint32_t id);

/* Only the bookkeeping of a change, for a page that is valid and not sealed. */
void page_set_changed(const struct section *section, uint32_t id);

/*
 * Makes pages that are not busy dirty, and lets writers change them. False if a mapping's protection is in
 * the way: the caller then has to call pages_unprotect().
 */
bool pages_make_writable(const struct section *section, uint64_t first, uint64_t end);

/* Finishes that, and releases the stripe. It fails only if the kernel cannot lift the protection. */
int pages_unprotect(struct section *section, uint64_t first, uint64_t end);

/* Zeroes bytes of a page that is not busy, makes it dirty, and releases the stripe. Gives what a step does.
 */
int page_zero_part(struct section *section, uint64_t index, size_t from, size_t to);

/* What a pin with these flags adds to page_info.write_pins. */
static inline uint32_t write_pin_unit(bool holds)
{
    return WRITE_PIN | (holds ? WRITE_HOLD : 0);
}

/* Adds a write pin to a pinned page. False if it has too many. No stripe is needed. */
static ALWAYS_INLINE bool write_pin_add(struct page_info *info, uint32_t unit)
{
    uint32_t pins = load_relaxed(&info->write_pins);

    do {
        if (unlikely((pins & WRITE_PINS) == WRITE_PINS || (pins & WRITE_HOLDS) == WRITE_HOLDS))
            return false;
    } while (unlikely(!atomic_compare_exchange_weak(&info->write_pins, &pins, pins + unit)));
    return true;
}

/* Takes a write pin away, unless that needs the stripe. */
static ALWAYS_INLINE bool write_pin_try_remove(struct page_info *info, uint32_t unit)
{
    uint32_t pins = load_relaxed(&info->write_pins);

    do {
        if (unlikely(pins & WRITE_NOTED))
            return false;
    } while (unlikely(!atomic_compare_exchange_weak(&info->write_pins, &pins, pins - unit)));
    return true;
}

void write_pin_remove(const struct section *section, uint32_t id, uint32_t unit);

/*
 * A dirty page's write pins. If it has any, it is counted as one that cannot be cleaned until they have all
 * gone, and each announces its end.
 */
uint32_t write_pins_note(const struct section *section, uint32_t id);

#endif
