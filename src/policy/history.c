#include "policy/history.h"

#define WAYS 8

/* One cache line, newest first. A tag is 20 bits of the key above the serial; 0 is an empty way. */
struct history_bucket {
    struct history_way ways[WAYS];
};

static uint32_t count_buckets(uint64_t records)
{
    return (uint32_t)(records / WAYS + 1);
}

static struct history_way *ways_of(const struct history *history, uint64_t key)
{
    uint32_t count = atomic_load_explicit(&history->bucket_count, memory_order_relaxed);

    return history->buckets[(key >> 32) * count >> 32].ways;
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
    *history = (struct history){.buckets = memory};
    history_resize(history, records);
}

void history_resize(struct history *history, uint64_t records)
{
    atomic_store_explicit(&history->bucket_count, count_buckets(records), memory_order_relaxed);
}

void history_prefetch(const struct history *history, uint64_t key)
{
    __builtin_prefetch(ways_of(history, key), 1);
}

static void store(struct history *history, uint64_t key, struct history_way carried)
{
    struct history_way *ways = ways_of(history, key);

    for (size_t way = 0; way < WAYS && carried.tag != 0; way++) {
        struct history_way older = ways[way];

        ways[way] = carried;
        carried = older;
    }
}

void history_put(struct history *history, uint64_t key, struct history_record record)
{
    size_t turn = history->puts++ % HISTORY_DELAY;

    history_prefetch(history, key);
    store(history, history->delayed_keys[turn], history->delayed[turn]);
    history->delayed_keys[turn] = key;
    history->delayed[turn] = (struct history_way){
        fingerprint(key) * HISTORY_SERIALS + record.serial % HISTORY_SERIALS, record.word};
}

static bool take_from(struct history_way *ways, size_t count, uint64_t key, struct history_record *record)
{
    for (size_t way = 0; way < count; way++) {
        if (ways[way].tag / HISTORY_SERIALS == fingerprint(key)) {
            *record = (struct history_record){ways[way].word, ways[way].tag % HISTORY_SERIALS};
            ways[way].tag = 0;
            return true;
        }
    }
    return false;
}

bool history_take(struct history *history, uint64_t key, struct history_record *record)
{
    for (size_t turn = 0; turn < HISTORY_DELAY; turn++)
        if (history->delayed_keys[turn] == key && take_from(&history->delayed[turn], 1, key, record))
            return true;
    return history->puts > 0 && take_from(ways_of(history, key), WAYS, key, record);
}
