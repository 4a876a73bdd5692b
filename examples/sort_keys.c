/*
 * Sorts a file of 64-bit unsigned keys, in the machine's byte order, in place. The sort sees a plain array;
 * Quire pages it in and out within a budget that is by default a tenth of the file. As with any sort in
 * place, a run that is killed half way leaves keys lost and doubled.
 */
#include <quire.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { LEAST_BUDGET = 4 << 20, FEW = 24 };

static void check(int result)
{
    if (result >= 0)
        return;
    fprintf(stderr, "sort_keys: %s\n", quire_last_error());
    exit(1);
}

/* Moves the keys below `bound` to the front, and counts them. Both cursors go forward, which suits
 * read-ahead. */
static size_t partition(uint64_t *keys, size_t count, uint64_t bound)
{
    size_t below = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t key = keys[i];

        keys[i] = keys[below];
        keys[below] = key;
        below += key < bound;
    }
    return below;
}

static void insertion_sort(uint64_t *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        size_t place = i;

        for (; place > 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

/* The median of a few scattered keys: an even split saves whole passes over the file. */
static uint64_t choose_pivot(const uint64_t *keys, size_t count)
{
    static uint64_t state;
    uint64_t sample[7];
    const size_t samples = count > 1000 ? 7 : 3;

    for (size_t i = 0; i < samples; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        sample[i] = keys[(state >> 16) % count];
    }
    insertion_sort(sample, samples);
    return sample[samples / 2];
}

/* Not qsort(): glibc's allocates a second array as large as the first. */
static void quicksort(uint64_t *keys, size_t count)
{
    while (count > FEW) {
        uint64_t pivot = choose_pivot(keys, count);
        size_t below = partition(keys, count, pivot);

        if (below == 0) {
            /* The pivot is the least key, so its copies are done once they are at the front. */
            below = pivot == UINT64_MAX ? count : partition(keys, count, pivot + 1);
        } else if (below < count / 2) {
            quicksort(keys, below);
        } else {
            quicksort(keys + below, count - below);
            count = below;
            continue;
        }
        keys += below;
        count -= below;
    }
    insertion_sort(keys, count);
}

int main(int argc, char **argv)
{
    struct quire_object_options options = {.struct_size = sizeof options};
    struct stat status;
    quire_cache *cache;
    quire_object *file;
    void *keys;

    if (argc < 2 || argc > 3) {
        fputs("usage: sort_keys FILE [BUDGET]\n", stderr);
        return 2;
    }
    /* If this fails, so will the open, which says why. */
    uint64_t budget = stat(argv[1], &status) == 0 ? (uint64_t)status.st_size / 10 : 0;

    if (budget < LEAST_BUDGET)
        budget = LEAST_BUDGET;
    if (argc == 3)
        check(quire_parse_size(argv[2], &budget));
    /* Each page costs a fault at its first store, and the sort goes through them in order. */
    check(quire_create(budget, "page_size=64k", &cache));
    options.map_size = QUIRE_TO_END;
    check(quire_open(cache, argv[1], O_RDWR, &options, &file));
    const uint64_t size = (uint64_t)quire_size(file);

    if (size % sizeof(uint64_t) != 0) {
        fprintf(stderr, "sort_keys: %s: %" PRIu64 " bytes are no whole number of 8-byte keys\n", argv[1],
                size);
        return 1;
    }
    if (size > 0) {
        check(quire_map(file, QUIRE_WRITE, &keys));
        quicksort(keys, size / sizeof(uint64_t));
        check(quire_unmap(file));
    }
    check(quire_sync(file, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    check(quire_close(file));
    check(quire_destroy(cache));
    printf("sorted %" PRIu64 " keys in a budget of %" PRIu64 " KiB\n", size / sizeof(uint64_t), budget >> 10);
    return 0;
}
