#include "policy/history.h"

#include <string.h>

#define WAYS 8

/* One cache line, newest first. A tag of 0 is an empty way. */
struct history_bucket {
    uint32_t tags[WAYS];
    uint32_t values[WAYS];
};

static uint32_t count_buckets(uint64_t entries)
{
    return (uint32_t)(entries / WAYS + 1);
}

static struct history_bucket *bucket_of(const struct history *history, uint64_t key)
{
    return &history->buckets[(key >> 32) * history->bucket_count >> 32];
}

static uint32_t tag_of(uint64_t key)
{
    return (uint32_t)key | 1;
}

size_t history_size(uint64_t entries)
{
    return count_buckets(entries) * sizeof(struct history_bucket);
}

void history_init(struct history *history, void *memory, uint64_t entries)
{
    history->buckets = memory;
    history->bucket_count = count_buckets(entries);
}

void history_put(struct history *history, uint64_t key, uint32_t value)
{
    struct history_bucket *bucket = bucket_of(history, key);
    size_t way = 0;

    while (way < WAYS - 1 && bucket->tags[way] != 0)
        way++;
    memmove(bucket->tags + 1, bucket->tags, way * sizeof(uint32_t));
    memmove(bucket->values + 1, bucket->values, way * sizeof(uint32_t));
    bucket->tags[0] = tag_of(key);
    bucket->values[0] = value;
}

bool history_take(struct history *history, uint64_t key, uint32_t *value)
{
    struct history_bucket *bucket = bucket_of(history, key);

    for (size_t way = 0; way < WAYS; way++) {
        if (bucket->tags[way] == tag_of(key)) {
            bucket->tags[way] = 0;
            *value = bucket->values[way];
            return true;
        }
    }
    return false;
}
