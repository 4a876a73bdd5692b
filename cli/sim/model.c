#include "sim/model.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "policy/policy.h"
#include "policy/queue.h"
#include "sim/index.h"

/* How many requests ahead a bucket is prefetched: enough to cover a trip to memory. */
#define LOOKAHEAD ((size_t)8)

/* Up to this many pages, a model lives in the processor's caches. */
#define SMALL_MODEL 16384
/* Past this, huge pages would cost a model that stays nearly empty too much memory. */
#define LARGE_MODEL (UINT32_C(1) << 22)

struct model {
    struct key_index index;
    uint32_t pages;
    uint32_t last_slot;
    uint64_t misses;
    void *memory; /* what follows lives here; address space until it is touched */
    size_t memory_size;

    struct policy *policy; /* NULL for LRU */
    struct policy_usage *usages;
    struct policy_clock clock;

    struct page_queue order; /* LRU's, the least recent first */
    struct page_node *nodes;
};

struct model *model_new(enum model_policy policy, uint32_t pages)
{
    struct model *model = calloc(1, sizeof *model);

    if (model == NULL)
        return NULL;
    model->pages = pages;
    model->last_slot = NO_SLOT;
    model->memory_size = policy == MODEL_LRU ? pages * sizeof(struct page_node)
                                             : policy_size(pages) + pages * sizeof(struct policy_usage);
    model->memory = mmap(NULL, model->memory_size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (model->memory == MAP_FAILED) {
        free(model);
        return NULL;
    }
    if (pages > SMALL_MODEL && pages <= LARGE_MODEL)
        (void)madvise(model->memory, model->memory_size, MADV_HUGEPAGE);
    if (policy == MODEL_LRU) {
        model->nodes = model->memory;
    } else {
        model->usages = (struct policy_usage *)(void *)((char *)model->memory + policy_size(pages));
        model->policy =
            policy_init(model->memory, pages, &model->clock, model->usages, sizeof *model->usages);
    }
    return model;
}

static void hit(struct model *model, uint32_t slot)
{
    if (model->policy != NULL) {
        policy_touch(&model->clock, &model->usages[slot]);
    } else {
        page_queue_unlink(&model->order, model->nodes, slot);
        page_queue_append(&model->order, model->nodes, slot);
    }
}

static uint32_t evict(struct model *model)
{
    uint32_t slot;

    if (model->policy != NULL) {
        slot = policy_victim(model->policy);
        policy_evict(model->policy, slot, model->index.keys[slot]);
    } else {
        slot = model->order.head;
        page_queue_unlink(&model->order, model->nodes, slot);
    }
    return slot;
}

/*
 * The bucket of a key that is far off, and what the bucket of a nearer one leads to. GCC drops a call that
 * only prefetches, so this has to be inlined.
 */
static inline __attribute__((always_inline)) void prefetch_keys(const struct key_index *index,
                                                                const uint64_t *keys)
{
    uint32_t slot = *key_index_bucket(index, keys[LOOKAHEAD]);

    __builtin_prefetch(key_index_bucket(index, keys[2 * LOOKAHEAD]));
    if (slot != NO_SLOT) {
        __builtin_prefetch(&index->keys[slot]);
        __builtin_prefetch(&index->chains[slot]);
    }
}

static uint32_t miss(struct model *model, uint64_t key)
{
    uint32_t slot;

    if (model->index.count < model->pages) {
        slot = key_index_add(&model->index, key);
        if (slot == NO_SLOT)
            return NO_SLOT;
    } else {
        slot = evict(model);
        /* Where most requests miss, slots tend to be reused in the order in which they were filled. */
        if (model->pages > SMALL_MODEL && slot + 2 * LOOKAHEAD < model->pages)
            prefetch_keys(&model->index, model->index.keys + slot);
        key_index_replace(&model->index, slot, key);
    }
    if (model->policy != NULL)
        policy_admit(model->policy, slot, key, 0);
    else
        page_queue_append(&model->order, model->nodes, slot);
    model->misses++;
    return slot;
}

bool model_replay(struct model *model, const uint64_t *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * LOOKAHEAD < count && model->index.count > SMALL_MODEL) {
            prefetch_keys(&model->index, keys + i);
            if (model->policy != NULL)
                policy_expect(model->policy, keys[i + LOOKAHEAD]);
        }

        uint32_t slot = key_index_find(&model->index, keys[i]);

        if (slot == NO_SLOT)
            slot = miss(model, keys[i]);
        else if (slot != model->last_slot) /* as in the cache, a page used twice running is used once */
            hit(model, slot);
        if (slot == NO_SLOT)
            return false;
        model->last_slot = slot;
    }
    return true;
}

uint64_t model_misses(const struct model *model)
{
    return model->misses;
}

void model_free(struct model *model)
{
    if (model == NULL)
        return;
    (void)munmap(model->memory, model->memory_size);
    key_index_free(&model->index);
    free(model);
}
