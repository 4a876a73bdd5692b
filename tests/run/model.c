/* Random calls on mappings, beside a model of what each of their pages holds. */
#include <signal.h>
#include <sys/mman.h>

#include "paged.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

enum { MAPPINGS = 24, MAX_PAGES = 400 };

static struct mapping {
    char *base;
    size_t pages;
    uint64_t tags[MAX_PAGES];
} mappings[MAPPINGS];

static void check(const struct mapping *mapping)
{
    for (size_t i = 0; i < mapping->pages; i++)
        expect_pattern(mapping->base + i * PAGE, PAGE, 0, mapping->tags[i]);
}

static void resize(struct mapping *mapping, size_t pages)
{
    if (!mapping->pages)
        mapping->base = paged_mapping(pages * PAGE, 0);
    else
        mapping->base = mremap(mapping->base, mapping->pages * PAGE, pages * PAGE, MREMAP_MAYMOVE);
    expect(mapping->base != MAP_FAILED);
    for (size_t i = mapping->pages; i < pages; i++)
        mapping->tags[i] = 0;
    mapping->pages = pages;
}

static void change(struct mapping *mapping, struct rng *rng)
{
    size_t first = rng_below(rng, mapping->pages);
    size_t count = 1 + rng_below(rng, mapping->pages - first);
    char *start = mapping->base + first * PAGE;
    uint64_t tag = 0;

    switch (rng_below(rng, 8)) {
    case 0:
        expect_ok(madvise(start, count * PAGE, MADV_DONTNEED));
        break;
    case 1:
        expect(mmap(start, count * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
               start);
        break;
    case 2:
        expect_ok(munmap(start, (mapping->pages - first) * PAGE));
        mapping->pages = first;
        return;
    case 3:
        expect_ok(mprotect(start, PAGE, PROT_NONE));
        expect_ok(mprotect(start, PAGE, READ_WRITE));
        return;
    case 4: /* a hold that lasts, under and beside what the other calls change */
        expect_ok(sigaltstack(&(stack_t){.ss_sp = start, .ss_size = 4 * PAGE}, NULL));
        expect_ok(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
        return;
    default:
        tag = 1 + rng_below(rng, 1000);
    }
    for (size_t i = first; i < first + count; i++) {
        if (tag)
            pattern_fill(mapping->base + i * PAGE, PAGE, 0, tag);
        mapping->tags[i] = tag;
    }
}

static void check_all(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < MAPPINGS; i++)
        check(&mappings[i]);
}

TEST(random_calls_keep_every_byte)
{
    struct rng rng = rng_start(0);

    for (uint64_t step = 1, steps = test_option("steps", 2000); step <= steps; step++) {
        struct mapping *mapping = &mappings[rng_below(&rng, MAPPINGS)];

        if (!mapping->pages || rng_below(&rng, 5) == 0)
            resize(mapping, 1 + rng_below(&rng, MAX_PAGES));
        else
            change(mapping, &rng);
        check(mapping);
        if (step % 500 == 0)
            run_in_child(check_all, NULL);
    }
    check_all(NULL);
    for (size_t i = 0; i < MAPPINGS; i++) {
        if (mappings[i].pages)
            expect_ok(munmap(mappings[i].base, mappings[i].pages * PAGE));
    }
}
