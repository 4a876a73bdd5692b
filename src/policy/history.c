#include "policy/history.h"

#define WAYS 8

/* One cache line, newest first. A tag is 20 bits of the key above the serial; 0 is an empty way. */
struct history_bucket {
    struct history_way {
        uint32_t tag, word;
    } ways[WAYS];
};

static uint32_t count_buckets(uint64_t records)
{
    return (uint32_t)(records / WAYS + 1);
}

static struct history_way *ways_of(const struct history *history, uint64_t key)
{
    return history->buckets[(key >> 32) * history->bucket_count >> 32].ways;
}

static uint32_t fingerprint(uint64_t key)
{
    uint32_t bits = (uint32_t)key / HISTORY_SERIALS;

    return bits != 0 ? bits : 1;
}

size_t history_size(uint64_t records)
{
    return count_buckets(records) * sizeof(struct history_bucket);
}

void history_init(struct history *history, void *memory, uint64_t records)
{
    *history = (struct history){.buckets = memory, .bucket_count = count_buckets(records)};
}

void history_put(struct history *history, uint64_t key, struct history_record record)
{
    struct history_way *ways = ways_of(history, key);
    struct history_way carried = {fingerprint(key) * HISTORY_SERIALS + record.serial % HISTORY_SERIALS,
                                  record.word};

    history->used = true;
    for (size_t way = 0; way < WAYS && carried.tag != 0; way++) {
        struct history_way older = ways[way];

        ways[way] = carried;
        carried = older;
    }
}

bool history_take(struct history *history, uint64_t key, struct history_record *record)
{
    if (!history->used)
        return false;

    struct history_way *ways = ways_of(history, key);

    for (size_t way = 0; way < WAYS; way++) {
        if (ways[way].tag / HISTORY_SERIALS == fingerprint(key)) {
            *record = (struct history_record){ways[way].word, ways[way].tag % HISTORY_SERIALS};
            ways[way].tag = 0;
            return true;
        }
    }
    return false;
}
