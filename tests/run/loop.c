/* Loops over a heap of 240 MiB that will not compress, and prints the most MiB that a late pass read from
 * disk. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { WORDS = (240 << 20) / sizeof(uint64_t), PASSES = 5, SETTLING_PASSES = 2, WORDS_A_PAGE = 512 };

static uint64_t word_at(uint64_t index)
{
    uint64_t value = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);

    return (value ^ value >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
}

static long mib_read(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_inblock / 2048;
}

int main(void)
{
    uint64_t *heap = malloc(WORDS * sizeof *heap);
    uint64_t wrong = 0;
    long most = 0;

    if (!heap)
        return EXIT_FAILURE;
    for (uint64_t i = 0; i < WORDS; i++)
        heap[i] = word_at(i);
    for (int pass = 0; pass < PASSES; pass++) {
        long before = mib_read();

        for (uint64_t i = (uint64_t)pass; i < WORDS; i += WORDS_A_PAGE)
            wrong += ((volatile uint64_t *)heap)[i] != word_at(i);
        if (pass >= SETTLING_PASSES && mib_read() - before > most)
            most = mib_read() - before;
    }
    free(heap);
    printf("%ld\n", most);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
