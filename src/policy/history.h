/* When pages that have left were last used. A lossy table of fixed size: the oldest entries fall out. */
#ifndef QUIRE_POLICY_HISTORY_H
#define QUIRE_POLICY_HISTORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct history {
    struct history_bucket *buckets;
    uint32_t bucket_count;
};

/* The bytes that a history of about `entries` pages needs: a multiple of 64. */
size_t history_size(uint64_t entries);

/* `memory` is zeroed and aligned to 64 bytes. */
void history_init(struct history *history, void *memory, uint64_t entries);

void history_put(struct history *history, uint64_t key, uint32_t value);

/* Finds and forgets a page. */
bool history_take(struct history *history, uint64_t key, uint32_t *value);

#endif
