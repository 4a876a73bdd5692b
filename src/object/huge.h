/*
 * Huge pages in windows. A span that is filled whole gets one, which is ten times cheaper to allocate than
 * small ones. It is split before only part of it leaves, and kept as a spare if all does.
 */
#ifndef QUIRE_OBJECT_HUGE_H
#define QUIRE_OBJECT_HUGE_H

#include "object/window.h"

/* Whether a cache is large enough for huge pages in its windows, and may have them. */
bool windows_can_be_huge(const struct vm *vm);

/* Whether a span that is filled whole, now, gets one. */
bool window_can_be_huge(const struct object *object, bool is_dirty);

void window_note_huge(struct object *object, uint64_t index);

/* Whether a page, of any object, may be part of a window's huge page. */
bool window_is_huge(const struct object *object, uint64_t index);

/* Whether pages are the start of a huge page, but not all of it. */
bool window_splits_huge(const struct object *object, uint64_t first, uint64_t end);

/* Prepares for the memory of a range to be freed. */
void window_release_huge(struct object *object, uint64_t first, uint64_t end);

#endif
