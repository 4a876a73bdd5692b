/* What is remembered of pages that have left. A lossy table of fixed size: the oldest records fall out. */
#ifndef QUIRE_POLICY_HISTORY_H
#define QUIRE_POLICY_HISTORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A record's serial is kept modulo this. */
#define HISTORY_SERIALS 4096U

struct history_record {
    uint32_t word;
    uint32_t serial;
};

struct history {
    struct history_bucket *buckets;
    uint32_t bucket_count;
    bool used; /* until the first record, a lookup leaves the table's memory untouched */
};

/* The bytes that a history of about `records` pages needs: a multiple of 64. */
size_t history_size(uint64_t records);

/* `memory` is zeroed and aligned to 64 bytes. */
void history_init(struct history *history, void *memory, uint64_t records);

/* Keys must be well mixed. */
void history_put(struct history *history, uint64_t key, struct history_record record);

/* Finds and forgets a page. About one absent key in 130,000 finds another's record. */
bool history_take(struct history *history, uint64_t key, struct history_record *record);

#endif
