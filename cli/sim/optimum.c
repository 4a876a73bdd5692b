#include "sim/optimum.h"

#include <errno.h>
#include <stdlib.h>

/* 64^6 bits cover OPTIMUM_MAX_REQUESTS. */
#define LEVELS 6

/* A set of requests: a bitmap, under bitmaps of which words are not zero, so that the last is quick to find.
 */
struct request_set {
    uint64_t *levels[LEVELS];
};

static bool set_init(struct request_set *set, size_t requests)
{
    size_t starts[LEVELS];
    size_t total = 0;

    for (size_t level = 0; level < LEVELS; level++) {
        requests = requests / 64 + 1;
        starts[level] = total;
        total += requests;
    }

    uint64_t *words = calloc(total, sizeof *words);

    for (size_t level = 0; words != NULL && level < LEVELS; level++)
        set->levels[level] = words + starts[level];
    return words != NULL;
}

static bool set_has(const struct request_set *set, size_t request)
{
    return set->levels[0][request / 64] >> request % 64 & 1;
}

/* Adds an absent request, or removes a present one. */
static void set_toggle(struct request_set *set, size_t request)
{
    for (size_t level = 0; level < LEVELS; level++, request /= 64) {
        uint64_t bit = UINT64_C(1) << request % 64;

        if (((set->levels[level][request / 64] ^= bit) & ~bit) != 0)
            break;
    }
}

static size_t set_last(const struct request_set *set)
{
    size_t request = 0;

    for (size_t level = LEVELS; level-- > 0;)
        request = request * 64 + 63 - (size_t)__builtin_clzll(set->levels[level][request]);
    return request;
}

static bool make_room(uint32_t **array, size_t *room, size_t wanted)
{
    if (wanted <= *room)
        return true;

    uint32_t *larger = realloc(*array, 2 * wanted * sizeof *larger);

    if (larger == NULL)
        return false;
    *array = larger;
    *room = 2 * wanted;
    return true;
}

bool optimum_record(struct optimum *optimum, const uint64_t *keys, size_t count)
{
    if (count > OPTIMUM_MAX_REQUESTS - optimum->requests) {
        errno = EOVERFLOW;
        return false;
    }
    if (!make_room(&optimum->next_use, &optimum->request_room, optimum->requests + count) ||
        !make_room(&optimum->last_use, &optimum->slot_room, optimum->index.count + count))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t request = (uint32_t)optimum->requests;
        uint32_t slot = key_index_find(&optimum->index, keys[i]);

        if (slot != NO_SLOT)
            optimum->next_use[optimum->last_use[slot]] = request;
        else
            slot = key_index_add(&optimum->index, keys[i]);
        if (slot == NO_SLOT)
            return false;
        optimum->last_use[slot] = request;
        optimum->next_use[optimum->requests++] = 0;
    }
    return true;
}

/* A resident page is known by its next request. Those that have none are only counted, and leave first. */
bool optimum_misses(const struct optimum *optimum, uint32_t pages, uint64_t *misses)
{
    struct request_set awaited;
    uint32_t spare = pages;

    if (!set_init(&awaited, optimum->requests))
        return false;
    *misses = 0;
    for (size_t request = 0; request < optimum->requests; request++) {
        if (set_has(&awaited, request)) {
            set_toggle(&awaited, request);
        } else {
            ++*misses;
            if (spare > 0)
                spare--;
            else
                set_toggle(&awaited, set_last(&awaited));
        }
        if (optimum->next_use[request] != 0)
            set_toggle(&awaited, optimum->next_use[request]);
        else
            spare++;
    }
    free(awaited.levels[0]);
    return true;
}

void optimum_free(struct optimum *optimum)
{
    key_index_free(&optimum->index);
    free(optimum->last_use);
    free(optimum->next_use);
    *optimum = (struct optimum){.requests = 0};
}
