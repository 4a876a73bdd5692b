/*
 * A mapped page that is unprotected ahead of a run of stores may never be stored to. It counts as dirty, and
 * a twin keeps what the store has of it. Write-back skips it if the two are still alike.
 */
#ifndef QUIRE_OBJECT_TWINS_H
#define QUIRE_OBJECT_TWINS_H

#include "object/phase.h"

/* The most in one run, and the largest page that has one: they are compared under the stripe. */
#define TWINS_AT_ONCE 256
#define TWIN_BYTES (UINT64_C(1) << 20)
#define TWIN_PAGE_MOST (UINT64_C(64) << 10)

static inline bool page_has_twin(const struct section *section, uint32_t id)
{
    return (info_of(section->vm, id)->flags & PAGE_TWINNED) != 0;
}

/* How many more the cache may have. */
uint32_t twins_room(const struct vm *vm);

/* For a page that is dirty and still protected. */
void twin_attach(const struct section *section, uint32_t id, uint32_t twin);

/* Gives the twins of pages that are about to be unprotected their bytes. It releases the stripe meanwhile. */
void twins_fill(struct section *section, uint64_t first, uint64_t end);

/* Does nothing for a page that has none. */
void twin_drop(const struct section *section, uint32_t id);

/* In a forked child: forgets a twin that twins_fill() had out of its page. Its frame is freed as a stray. */
void twin_salvage(const struct section *section, uint32_t id);

/* Whether the page has a twin and is like it. If they differ, the twin goes. */
bool twin_matches(const struct section *section, uint32_t id);

/* Does that for the pages of a range within one section, and counts those that match. */
uint32_t twins_review(struct object *object, struct range range);

#endif
