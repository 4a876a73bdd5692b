/*
 * A section is an aligned run of an object's pages, and the unit of locking. Sections are dealt out among the
 * object's trees, and each tree has a stripe, which guards its nodes and its pages. So threads that work on
 * different parts of one file share neither a lock nor a node. A thread has one stripe at a time.
 */
#ifndef QUIRE_OBJECT_SECTION_H
#define QUIRE_OBJECT_SECTION_H

#include "object/object.h"

#define SECTION_BITS 9
#define SECTION_PAGES (UINT64_C(1) << SECTION_BITS)

_Static_assert(SECTION_PAGES == CLAIM_MOST, "a fill lies in one section, and so does a huge page");

/* A section whose stripe the caller has. */
struct section {
    struct object *object;
    struct vm *vm;
    struct stripe *stripe;
    struct index *tree;
    uint64_t first, end;
    uint64_t skew; /* what turns one of its pages into its key in the tree */
};

/* Work on a section that goes on after its stripe is released, and that the barrier waits for. */
struct visit {
    struct link link;
    struct object *object;
};

/* Each round of TREES sections is turned by its own amount, so that no stride keeps to one tree. */
static ALWAYS_INLINE uint64_t turn_of(uint64_t round)
{
    return round * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TREE_BITS);
}

static ALWAYS_INLINE unsigned tree_of(uint64_t index)
{
    return ((index >> SECTION_BITS) + turn_of(index >> (SECTION_BITS + TREE_BITS))) % TREES;
}

static ALWAYS_INLINE uint64_t key_of(uint64_t index)
{
    return index >> (SECTION_BITS + TREE_BITS) << SECTION_BITS | index % SECTION_PAGES;
}

static inline uint64_t index_at(unsigned tree, uint64_t key)
{
    uint64_t round = key >> SECTION_BITS;

    return (round << TREE_BITS | (tree - turn_of(round)) % TREES) << SECTION_BITS | key % SECTION_PAGES;
}

static ALWAYS_INLINE uint64_t section_end_of(uint64_t index)
{
    return (index | (SECTION_PAGES - 1)) + 1;
}

static ALWAYS_INLINE struct stripe *stripe_of_tree(struct vm *vm, uint32_t owner, unsigned tree)
{
    return &vm->stripes[(owner * (TREES + 1) + tree) % STRIPES];
}

/* A page's frame, or NO_FRAME. It takes no lock, so it is a guess, unless something keeps the page there. */
static ALWAYS_INLINE uint32_t object_frame(const struct frames *frames, const struct object *object,
                                           uint64_t index)
{
    uint32_t moves = 0;
    uint32_t id = 0;

    do {
        moves = load_acquire(&object->node_moves);
        id = index_peek(frames, &object->trees[tree_of(index)], key_of(index)) - SLOT_FRAME;
    } while (unlikely(load_relaxed(&object->node_moves) != moves));
    return id < load_relaxed(&frames->reach) ? id : NO_FRAME;
}

static ALWAYS_INLINE void section_describe(struct section *section, struct object *object, uint64_t index)
{
    unsigned tree = tree_of(index);

    section->object = object;
    section->vm = object->vm;
    section->stripe = stripe_of_tree(object->vm, object->id, tree);
    section->tree = &object->trees[tree];
    section->first = round_down(index, SECTION_PAGES);
    section->end = section->first + SECTION_PAGES;
    section->skew = key_of(index) - index;
}

static ALWAYS_INLINE void section_lock(struct section *section, struct object *object, uint64_t index)
{
    section_describe(section, object, index);
    lock_acquire(&section->stripe->lock);
}

static ALWAYS_INLINE void section_unlock(const struct section *section)
{
    lock_release(&section->stripe->lock);
}

/* For `return section_leave(section, result)`. */
static inline int section_leave(const struct section *section, int result)
{
    section_unlock(section);
    return result;
}

/* Locks the section of a page that is known by its frame alone. False if it has left since. */
bool section_lock_page(struct section *section, struct vm *vm, struct page_name page);

/*
 * Locks the section of the first page from `*index` on that has the mark, and stores that page. False if
 * there is none before `end`.
 */
bool section_find(struct section *section, struct object *object, uint64_t *index, uint64_t end,
                  enum mark mark);

/* The first page from `index` on that has the mark, or lacks it, as it was a moment ago; or `end`. */
uint64_t object_next(struct object *object, uint64_t index, uint64_t end, enum mark mark);
uint64_t object_next_without(struct object *object, uint64_t index, uint64_t end, enum mark mark);

/*
 * The same for two marks, which are read under one hold of the stripe. Two searches could miss a page that
 * trades one for the other in between: a write makes it stored, and a change drops its record.
 */
uint64_t object_next_either(struct object *object, uint64_t index, uint64_t end, enum mark mark,
                            enum mark other);
uint64_t object_next_neither(struct object *object, uint64_t index, uint64_t end, enum mark mark,
                             enum mark other);

static ALWAYS_INLINE uint64_t section_key(const struct section *section, uint64_t index)
{
    ASSERT_LOCKED(&section->stripe->lock);
    ASSERT(index >= section->first && index <= section->end);
    return index + section->skew;
}

static ALWAYS_INLINE uint32_t section_frame(const struct section *section, uint64_t index)
{
    uint32_t value = index_peek(&section->vm->frames, section->tree, section_key(section, index));

    return slot_has_frame(value) ? value - SLOT_FRAME : NO_FRAME;
}

/* These two stop at `end` or at the section's, whichever is first. */
static inline uint64_t section_next(const struct section *section, uint64_t index, uint64_t end,
                                    enum mark mark)
{
    return index_next(&section->vm->nodes, section->tree, section_key(section, index),
                      min_u64(end, section->end) + section->skew, mark) -
           section->skew;
}

static inline uint64_t section_next_without(const struct section *section, uint64_t index, uint64_t end,
                                            enum mark mark)
{
    return index_next_without(&section->vm->nodes, section->tree, section_key(section, index),
                              min_u64(end, section->end) + section->skew, mark) -
           section->skew;
}

/* Runs a statement for each page with the mark, from `from` up to `stop` or the section's end. */
#define section_each(index, section, from, stop, mark)                         \
    for (uint64_t index = (from), index##_end = min_u64(stop, (section)->end); \
         ((index) = section_next(section, index, index##_end, mark)) < index##_end; (index)++)

static inline bool section_marked(const struct section *section, uint64_t index, enum mark mark)
{
    return index_marked(&section->vm->nodes, section->tree, section_key(section, index), mark);
}

static inline bool section_mark(const struct section *section, uint64_t index, enum mark mark)
{
    return index_mark(&section->vm->nodes, section->tree, section_key(section, index), mark);
}

static inline void section_unmark(const struct section *section, uint64_t index, enum mark mark)
{
    index_unmark(&section->vm->nodes, section->tree, section_key(section, index), mark);
}

/* Comes before a change that may free a node: a reader that sees its next contents must see this count. */
static inline void section_note_removal(const struct section *section)
{
    store_relaxed(&section->stripe->removals, load_relaxed(&section->stripe->removals) + 1);
    fence(memory_order_release);
}

static inline void visit_begin(const struct section *section, struct visit *visit)
{
    ASSERT_LOCKED(&section->stripe->lock);
    visit->object = section->object;
    list_append(&section->stripe->visits, &visit->link);
}

/* Also wakes those who wait for the section's pages. */
static inline void visit_end(const struct section *section, struct visit *visit)
{
    ASSERT_LOCKED(&section->stripe->lock);
    list_remove(&visit->link);
    event_signal(&section->stripe->changed);
    event_signal(object_event(section->object));
}

/* Releases the stripe, to wait for one of its pages. */
static inline int await_page(struct operation *operation, const struct section *section)
{
    return section_leave(section, step_wait(operation, &section->stripe->changed, "a page"));
}

#endif
