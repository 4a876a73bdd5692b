/* What is remembered of pages that have left. A lossy table of fixed size: the oldest records fall out. */
#ifndef QUIRE_POLICY_HISTORY_H
#define QUIRE_POLICY_HISTORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A record's serial is kept modulo this. */
#define HISTORY_SERIALS 4096U

struct history_record {
    uint32_t word;
    uint32_t serial;
};

/* A new record waits behind this many others, while its bucket is fetched from memory. */
#define HISTORY_DELAY 8

struct history_way {
    uint32_t tag, word;
};

struct history {
    struct history_bucket *buckets;
    _Atomic uint32_t bucket_count; /* history_prefetch() takes no lock */
    uint64_t puts;                 /* until the first, a lookup leaves the table's memory untouched */
    uint64_t delayed_keys[HISTORY_DELAY];
    struct history_way delayed[HISTORY_DELAY];
};

/* The bytes that a history of about `records` pages needs: a multiple of 64. */
size_t history_size(uint64_t records);

/* `memory` is zeroed and aligned to 64 bytes. */
void history_init(struct history *history, void *memory, uint64_t records);

/* For one whose memory has room. Most records are then in the wrong bucket, and fall out. */
void history_resize(struct history *history, uint64_t records);

/* Starts bringing in the memory that a call with this key will touch. */
void history_prefetch(const struct history *history, uint64_t key);

/* Keys must be well mixed. */
void history_put(struct history *history, uint64_t key, struct history_record record);

/* Finds and forgets a page. About one absent key in 130,000 finds another's record. */
bool history_take(struct history *history, uint64_t key, struct history_record *record);

#endif
