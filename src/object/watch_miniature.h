/* A small cache of keys alone, run by the real policy. It has no locks, and allocates nothing. */
#ifndef QUIRE_OBJECT_WATCH_MINIATURE_H
#define QUIRE_OBJECT_WATCH_MINIATURE_H

#include "policy/policy.h"

/* A link is a slot's number plus one, so that zeros are empty lists. */
struct miniature {
    struct policy *policy;
    struct policy_clock clock;
    struct policy_usage *usages;
    uint64_t *keys; /* 0 in a free slot */
    uint16_t *buckets, *chains;
    uint32_t slots;
    uint32_t room; /* the keys that it may hold: 1 to `slots`. The owner may change it */
    uint32_t count;
    uint16_t free;
};

/* A multiple of 64. */
size_t miniature_size(uint32_t slots);

/* `memory` is zeroed and aligned to 64 bytes. A link has 16 bits, so `slots` is at most UINT16_MAX. */
void miniature_init(struct miniature *miniature, void *memory, uint32_t slots);

/* True for a hit. `key` is not 0, and `hints` are the policy's. */
bool miniature_use(struct miniature *miniature, uint64_t key, unsigned hints);

/* Drops the keys that have `bits` under `mask`. */
void miniature_drop(struct miniature *miniature, uint64_t mask, uint64_t bits);

#endif
