#include "object/index.h"

/* Enough for the 50 bits of a page number. */
#define LEVELS_MOST 9

/* The nodes from the root towards a key's leaf. Level 0 is the leaf; `lowest` is the last that exists. */
struct path {
    uint32_t nodes[LEVELS_MOST];
    unsigned height, lowest;
};

static unsigned position(uint64_t key, unsigned level)
{
    return key >> (level * NODE_BITS) & (NODE_SLOTS - 1);
}

static uint64_t bit(uint64_t key, unsigned level)
{
    return UINT64_C(1) << position(key, level);
}

static void set_root(struct index *index, uint32_t node, unsigned height)
{
    store_release(&index->root, (uint64_t)(height * NODE_BITS) << 32 | node);
}

/* False if the root does not cover the key. */
static ALWAYS_INLINE bool descend(const struct frames *frames, const struct index *index, uint64_t key,
                                  struct path *path)
{
    uint64_t root = load_relaxed(&index->root);
    uint32_t node = (uint32_t)root;
    unsigned level = (unsigned)(root >> 32) / NODE_BITS;

    path->height = level;
    if (!node || !level || key >> (level * NODE_BITS))
        return false;
    do {
        path->nodes[--level] = node;
        node = load_relaxed(&node_slots(frames, node)[position(key, level)]);
    } while (level && node);
    path->lowest = level;
    return true;
}

static ALWAYS_INLINE bool find_leaf(const struct frames *frames, const struct index *index, uint64_t key,
                                    struct path *path)
{
    return descend(frames, index, key, path) && path->lowest == 0;
}

static unsigned height_for(uint64_t key)
{
    unsigned height = 1;

    while (key >> (height * NODE_BITS))
        height++;
    return height;
}

/* Puts a new root above the old, which becomes its first child. */
static void raise_root(const struct frames *frames, struct index *index, uint32_t node, unsigned height)
{
    uint32_t old = (uint32_t)load_relaxed(&index->root);

    store_relaxed(&node_slots(frames, node)[0], old);
    node_header(frames, old)->parent = node;
    for (int mark = 0; mark < MARKS; mark++)
        node_header(frames, node)->marks[mark] = node_header(frames, old)->marks[mark] != 0;
    set_root(index, node, height);
}

/* Takes all the nodes that it needs before it links any, so a failure leaves no trace. */
static bool make_leaf(struct nodes *nodes, struct index *index, uint64_t key, struct path *path)
{
    const struct frames *frames = nodes->frames;
    bool covered = descend(frames, index, key, path);
    uint32_t fresh[2 * LEVELS_MOST];
    unsigned height = height_for(key);
    unsigned count = 0;

    if (covered && path->lowest == 0)
        return true;
    unsigned needed = covered ? path->lowest : height;
    if (!covered && path->height)
        needed += height - path->height - 1;
    for (; count < needed; count++) {
        fresh[count] = node_allocate(nodes);
        if (!fresh[count]) {
            while (count)
                node_free(nodes, fresh[--count]);
            return false;
        }
    }

    if (!path->height && count)
        set_root(index, fresh[--count], height);
    for (unsigned level = path->height; !covered && level && level < height && count; level++)
        raise_root(frames, index, fresh[--count], level + 1);
    if (!covered && !descend(frames, index, key, path))
        return false;
    /* The new nodes' slots are known to be empty, and a look at one would be a trip to memory. */
    for (unsigned level = path->lowest; level && count; level--) {
        path->nodes[level - 1] = fresh[--count];
        node_header(frames, fresh[count])->parent = path->nodes[level];
        store_release(&node_slots(frames, path->nodes[level])[position(key, level)], fresh[count]);
    }
    path->lowest = 0;
    return true;
}

static void set_mark(const struct frames *frames, const struct path *path, uint64_t key, enum mark mark)
{
    for (unsigned level = 0; level < path->height; level++) {
        uint64_t *marks = &node_header(frames, path->nodes[level])->marks[mark];
        bool known_above = *marks != 0;

        *marks |= bit(key, level);
        if (known_above)
            break;
    }
}

static void clear_mark(struct nodes *nodes, struct index *index, const struct path *path, uint64_t key,
                       enum mark mark)
{
    const struct frames *frames = nodes->frames;

    for (unsigned level = 0; level < path->height; level++) {
        struct node *node = node_header(frames, path->nodes[level]);

        node->marks[mark] &= ~bit(key, level);
        if (node->marks[mark])
            break;
        if (node->marks[MARK_PRESENT] | node->marks[MARK_ASSIGNED])
            continue;
        if (level + 1 < path->height)
            store_relaxed(&node_slots(frames, path->nodes[level + 1])[position(key, level + 1)], 0);
        else
            set_root(index, 0, 0);
        node_free(nodes, path->nodes[level]);
    }
}

/* The leaf that covers `key`, or 0. */
static ALWAYS_INLINE uint32_t leaf_reference(const struct frames *frames, const struct index *index,
                                             uint64_t key)
{
    uint64_t root = load_relaxed(&index->root);
    unsigned bits = (unsigned)(root >> 32);
    uint32_t node = key >> bits ? 0 : (uint32_t)root;

    while (node && (bits -= NODE_BITS))
        node = load_relaxed(&node_slots(frames, node)[key >> bits & (NODE_SLOTS - 1)]);
    return node;
}

static NOINLINE uint32_t insert_first(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value)
{
    struct path path;

    if (!make_leaf(nodes, index, key, &path))
        return 0;
    store_release(&node_slots(nodes->frames, path.nodes[0])[position(key, 0)], value);
    set_mark(nodes->frames, &path, key, MARK_PRESENT);
    return path.nodes[0];
}

uint32_t index_insert(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value)
{
    uint32_t leaf = leaf_reference(nodes->frames, index, key);

    /* Only a leaf's first mark of a kind, and its last, concern the nodes above. */
    if (!leaf || !node_header(nodes->frames, leaf)->marks[MARK_PRESENT])
        return insert_first(nodes, index, key, value);
    store_release(&node_slots(nodes->frames, leaf)[position(key, 0)], value);
    node_header(nodes->frames, leaf)->marks[MARK_PRESENT] |= bit(key, 0);
    return leaf;
}

static NOINLINE void unmark_last(struct nodes *nodes, struct index *index, uint64_t key, enum mark mark)
{
    struct path path;

    if (find_leaf(nodes->frames, index, key, &path))
        clear_mark(nodes, index, &path, key, mark);
}

static ALWAYS_INLINE void unmark_in(struct nodes *nodes, struct index *index, uint32_t leaf, uint64_t key,
                                    enum mark mark)
{
    uint64_t *marks = &node_header(nodes->frames, leaf)->marks[mark];

    if (*marks & ~bit(key, 0))
        *marks &= ~bit(key, 0);
    else
        unmark_last(nodes, index, key, mark);
}

void index_remove(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value)
{
    uint32_t leaf = leaf_reference(nodes->frames, index, key);

    if (!leaf)
        return;
    store_release(&node_slots(nodes->frames, leaf)[position(key, 0)], value);
    unmark_in(nodes, index, leaf, key, MARK_PRESENT);
}

void index_replace(struct nodes *nodes, struct index *index, uint64_t key, uint32_t value)
{
    struct path path;

    if (find_leaf(nodes->frames, index, key, &path))
        store_release(&node_slots(nodes->frames, path.nodes[0])[position(key, 0)], value);
}

bool index_mark(struct nodes *nodes, struct index *index, uint64_t key, enum mark mark)
{
    struct node *leaf = index_leaf(nodes, index, key);
    struct path path;

    if (leaf && leaf->marks[mark]) {
        leaf->marks[mark] |= bit(key, 0);
        return true;
    }
    if (!make_leaf(nodes, index, key, &path))
        return false;
    set_mark(nodes->frames, &path, key, mark);
    return true;
}

void index_unmark(struct nodes *nodes, struct index *index, uint64_t key, enum mark mark)
{
    uint32_t leaf = leaf_reference(nodes->frames, index, key);

    if (leaf)
        unmark_in(nodes, index, leaf, key, mark);
}

struct node *index_leaf(const struct nodes *nodes, const struct index *index, uint64_t key)
{
    uint32_t leaf = leaf_reference(nodes->frames, index, key);

    return leaf ? node_header(nodes->frames, leaf) : NULL;
}

bool index_marked(const struct nodes *nodes, const struct index *index, uint64_t key, enum mark mark)
{
    const struct node *leaf = index_leaf(nodes, index, key);

    return leaf && (leaf->marks[mark] & bit(key, 0));
}

uint64_t index_next(const struct nodes *nodes, const struct index *index, uint64_t key, uint64_t end,
                    enum mark mark)
{
    struct path path;

    while (key < end && descend(nodes->frames, index, key, &path)) {
        unsigned level = path.lowest;
        uint64_t later = node_header(nodes->frames, path.nodes[level])->marks[mark] >> position(key, level);

        /* Climb to the first node with a marked slot after the one that the key goes through. */
        while (!later && ++level < path.height)
            later = node_header(nodes->frames, path.nodes[level])->marks[mark] >> position(key, level) &
                    ~UINT64_C(1);
        if (!later)
            break;
        key = ((key >> (level * NODE_BITS)) + (unsigned)__builtin_ctzll(later)) << (level * NODE_BITS);
        if (level == 0)
            return min_u64(key, end);
    }
    return end;
}

uint64_t index_next_without(const struct nodes *nodes, const struct index *index, uint64_t key, uint64_t end,
                            enum mark mark)
{
    while (key < end) {
        const struct node *leaf = index_leaf(nodes, index, key);
        uint64_t later = leaf ? ~leaf->marks[mark] >> position(key, 0) : 1;

        if (later)
            return min_u64(key + (unsigned)__builtin_ctzll(later), end);
        key = round_down(key, NODE_SLOTS) + NODE_SLOTS;
    }
    return end;
}

static void replace_node(const struct frames *frames, struct index *index, const struct path *path,
                         uint64_t key, unsigned level, uint32_t copy)
{
    uint32_t old = path->nodes[level];

    *node_header(frames, copy) = *node_header(frames, old);
    for (unsigned slot = 0; slot < NODE_SLOTS; slot++)
        store_relaxed(&node_slots(frames, copy)[slot], load_relaxed(&node_slots(frames, old)[slot]));
    if (level + 1 < path->height)
        store_release(&node_slots(frames, path->nodes[level + 1])[position(key, level + 1)], copy);
    else
        set_root(index, copy, path->height);
}

uint32_t index_relocate(struct nodes *nodes, struct index *index, uint64_t *key)
{
    const struct frames *frames = nodes->frames;
    struct path path;

    *key =
        index_next(nodes, index, *key, index_next(nodes, index, *key, NO_PAGE, MARK_PRESENT), MARK_ASSIGNED);
    if (*key == NO_PAGE || !find_leaf(frames, index, *key, &path)) {
        *key = NO_PAGE;
        return 0;
    }
    for (unsigned level = 0; level < path.height; level++) {
        uint32_t copy = node_straggles(frames, path.nodes[level]) ? node_allocate(nodes) : 0;

        if (copy && !node_straggles(frames, copy)) {
            replace_node(frames, index, &path, *key, level, copy);
            return path.nodes[level];
        }
        if (copy)
            node_scrap(nodes, copy);
    }
    *key = round_down(*key, NODE_SLOTS) + NODE_SLOTS;
    return 0;
}
