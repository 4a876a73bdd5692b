#include "object/watch_miniature.h"

#include "os/compiler.h"

/* Sampled pages are alike under one multiplication, so this takes two rounds. */
static uint64_t scramble(uint64_t key)
{
    key = (key ^ key >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    key = (key ^ key >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return key ^ key >> 32;
}

static uint16_t *bucket_of(const struct miniature *miniature, uint64_t scrambled)
{
    return &miniature->buckets[(scrambled >> 32) * miniature->slots >> 32];
}

size_t miniature_size(uint32_t slots)
{
    size_t each = sizeof(uint64_t) + sizeof(struct policy_usage) + 2 * sizeof(uint16_t);

    return round_up(policy_size(slots), CACHE_LINE) + round_up(slots * each, CACHE_LINE);
}

void miniature_init(struct miniature *miniature, void *memory, uint32_t slots)
{
    *miniature = (struct miniature){.slots = slots, .room = slots, .free = 1};
    miniature->keys = (void *)((char *)memory + round_up(policy_size(slots), CACHE_LINE));
    miniature->usages = (void *)(miniature->keys + slots);
    miniature->buckets = (void *)(miniature->usages + slots);
    miniature->chains = miniature->buckets + slots;
    for (uint32_t slot = 0; slot + 1 < slots; slot++)
        miniature->chains[slot] = (uint16_t)(slot + 2);
    miniature->policy =
        policy_init(memory, slots, &miniature->clock, miniature->usages, sizeof *miniature->usages);
}

static void vacate(struct miniature *miniature, uint32_t slot, uint64_t scrambled)
{
    uint16_t *link = bucket_of(miniature, scrambled);

    while (*link != slot + 1)
        link = &miniature->chains[*link - 1];
    *link = miniature->chains[slot];
    miniature->chains[slot] = miniature->free;
    miniature->free = (uint16_t)(slot + 1);
    miniature->keys[slot] = 0;
    miniature->count--;
}

static void evict(struct miniature *miniature)
{
    uint32_t slot = policy_victim(miniature->policy);
    uint64_t scrambled = scramble(miniature->keys[slot]);

    policy_evict(miniature->policy, slot, scrambled);
    vacate(miniature, slot, scrambled);
}

bool miniature_use(struct miniature *miniature, uint64_t key, unsigned hints)
{
    uint64_t scrambled = scramble(key);
    uint16_t *bucket = bucket_of(miniature, scrambled);

    for (uint32_t link = *bucket; link; link = miniature->chains[link - 1]) {
        if (miniature->keys[link - 1] != key)
            continue;
        if (!(hints & POLICY_NOREUSE))
            policy_touch(&miniature->clock, &miniature->usages[link - 1]);
        return true;
    }
    while (miniature->count >= miniature->room)
        evict(miniature);

    uint32_t slot = miniature->free - 1U;
    miniature->free = miniature->chains[slot];
    miniature->chains[slot] = *bucket;
    *bucket = (uint16_t)(slot + 1);
    miniature->keys[slot] = key;
    miniature->count++;
    policy_admit(miniature->policy, slot, scrambled, hints);
    return false;
}

void miniature_drop(struct miniature *miniature, uint64_t mask, uint64_t bits)
{
    for (uint32_t slot = 0; slot < miniature->slots; slot++) {
        if ((miniature->keys[slot] & mask) != bits || !miniature->keys[slot])
            continue;
        policy_remove(miniature->policy, slot);
        vacate(miniature, slot, scramble(miniature->keys[slot]));
    }
}
