#include "object/section.h"

/* No object has this many, and no section's end overflows below it. */
#define PAGES_MOST (UINT64_C(1) << 52)

bool section_lock_page(struct section *section, struct vm *vm, struct page_name page)
{
    uint64_t index = load_acquire(&page_of(vm, page.id)->index);
    struct stripe *stripe = stripe_of_tree(vm, load_acquire(&page_of(vm, page.id)->owner), tree_of(index));

    lock_acquire(&stripe->lock);
    if (page_life(vm, page.id) != page.life) {
        lock_release(&stripe->lock);
        return false;
    }
    section_describe(section, info_of(vm, page.id)->object, index);
    return true;
}

/* As section_next(), but for either mark, and through all the later sections of the tree. */
static uint64_t next_in_tree(const struct section *section, uint64_t index, uint64_t end, enum mark mark,
                             enum mark other)
{
    const struct nodes *nodes = &section->vm->nodes;
    uint64_t last_key = key_of(end - 1) | (SECTION_PAGES - 1);
    uint64_t key = index_next(nodes, section->tree, section_key(section, index), last_key + 1, mark);

    if (other != mark)
        key = index_next(nodes, section->tree, section_key(section, index), key, other);
    return key > last_key ? end : min_u64(index_at(tree_of(index), key), end);
}

/* Asks the trees in the order of their next sections, until no other can have an earlier page. */
static uint64_t search_later(struct object *object, uint64_t from, uint64_t found, unsigned asked,
                             enum mark mark, enum mark other)
{
    for (; from < found && asked != (1U << TREES) - 1; from += SECTION_PAGES) {
        unsigned tree = tree_of(from);
        struct section section;

        if (!(asked >> tree & 1) && load_acquire(&object->trees[tree].root)) {
            section_lock(&section, object, from);
            found = next_in_tree(&section, from, found, mark, other);
            section_unlock(&section);
        }
        asked |= 1U << tree;
    }
    return found;
}

static bool find_either(struct section *section, struct object *object, uint64_t *index, uint64_t end,
                        enum mark mark, enum mark other)
{
    end = min_u64(end, PAGES_MOST);
    while (*index < end) {
        section_lock(section, object, *index);
        uint64_t found = next_in_tree(section, *index, end, mark, other);
        if (found < min_u64(section->end, end)) {
            *index = found;
            return true;
        }
        section_unlock(section);
        *index = search_later(object, section->end, found, 1U << tree_of(*index), mark, other);
    }
    return false;
}

bool section_find(struct section *section, struct object *object, uint64_t *index, uint64_t end,
                  enum mark mark)
{
    return find_either(section, object, index, end, mark, mark);
}

uint64_t object_next_either(struct object *object, uint64_t index, uint64_t end, enum mark mark,
                            enum mark other)
{
    struct section section;

    if (!find_either(&section, object, &index, end, mark, other))
        return end;
    section_unlock(&section);
    return index;
}

uint64_t object_next(struct object *object, uint64_t index, uint64_t end, enum mark mark)
{
    return object_next_either(object, index, end, mark, mark);
}

uint64_t object_next_neither(struct object *object, uint64_t index, uint64_t end, enum mark mark,
                             enum mark other)
{
    struct section section = {.end = index};

    while (index == section.end && index < end) {
        section_lock(&section, object, index);
        index = section_next_without(&section, index, end, mark);
        for (uint64_t from = NO_PAGE; other != mark && index != from;) {
            from = index;
            index =
                section_next_without(&section, section_next_without(&section, from, end, other), end, mark);
        }
        section_unlock(&section);
    }
    return min_u64(index, end);
}

uint64_t object_next_without(struct object *object, uint64_t index, uint64_t end, enum mark mark)
{
    return object_next_neither(object, index, end, mark, mark);
}
