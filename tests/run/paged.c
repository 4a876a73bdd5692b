#include "paged.h"

#include <malloc.h>
#include <sys/mman.h>

#include "run/layout.h"

static void start_paging(void)
{
    void *volatile large = malloc(RUN_BUDGET);

    free(large);
}

char *paged_block(size_t size, uint64_t tag)
{
    start_paging();
    char *block = malloc(size);
    expect(is_paged((uintptr_t)block));
    pattern_fill(block, size, 0, tag);
    return block;
}

char *paged_mapping(size_t size, uint64_t tag)
{
    start_paging();
    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(is_paged((uintptr_t)mapping));
    expect_pattern(mapping, size, 0, 0);
    pattern_fill(mapping, size, 0, tag);
    return mapping;
}

char *paged_string(const char *text)
{
    return memcpy(paged_block(strlen(text) + 1, 0), text, strlen(text) + 1);
}

void churn(void)
{
    char *mapping = paged_mapping(RUN_BUDGET * 3 / 2, 99);

    expect_ok(munmap(mapping, RUN_BUDGET * 3 / 2));
}

static bool is_resident(const void *address)
{
    unsigned char state = 0;

    expect_ok(mincore((void *)align_down((uintptr_t)address, PAGE), PAGE, &state));
    return state & 1;
}

/* The policy may favour a page that was used more than once, so this tries a few times and no more. */
void push_out(const void *address)
{
    for (int i = 0; i < 3 && is_resident(address); i++)
        churn();
}

bool is_accessible(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    bool is_so = false;
    char line[512];

    expect(maps);
    while (fgets(line, sizeof line, maps)) {
        char *rest = line;
        uintptr_t start = strtoul(rest, &rest, 16);
        uintptr_t end = *rest == '-' ? strtoul(rest + 1, &rest, 16) : 0;

        is_so |= start <= (uintptr_t)address && (uintptr_t)address < end && rest[1] == 'r';
    }
    expect_ok(fclose(maps));
    return is_so;
}

bool stays_in(const void *address)
{
    churn();
    push_out(address);
    return is_accessible(address);
}

TEST(a_heap_of_eight_budgets_stays_within_one)
{
    churn();
    uint64_t before = footprint_start();
    char *block = paged_block(8 * RUN_BUDGET, 1);

    expect_pattern(block, 8 * RUN_BUDGET, 0, 1);
    expect_at_most(footprint_peak(), before + RUN_BUDGET + 2 * MIB);
    free(block);
}

TEST(every_allocator_gives_paged_memory)
{
    void *aligned = NULL;

    churn();
    expect_ok(posix_memalign(&aligned, MIB, 10));
    expect_equal((uintptr_t)aligned % MIB, 0);
    void *blocks[] = {aligned,    malloc(1),      calloc(3, 5),       aligned_alloc(64, 64),   valloc(1),
                      pvalloc(1), strdup("text"), strndup("text", 2), reallocarray(NULL, 2, 2)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        expect(is_paged((uintptr_t)blocks[i]));
        expect_at_least(malloc_usable_size(blocks[i]), 1);
        free(blocks[i]);
    }
}

TEST(realloc_moves_a_block_of_the_c_library_into_the_heap)
{
    char *text = NULL;

    churn();
    expect_equal(asprintf(&text, "%d", 12345), 5);
    expect(!is_paged((uintptr_t)text));
    char *moved = realloc(text, 100);
    expect(is_paged((uintptr_t)moved));
    expect_text(moved, "12345");
    free(moved);
}

TEST(calloc_gives_zeros_where_data_was)
{
    free(paged_block(12 * MIB, 2));
    char *block = calloc(12, MIB);
    expect_pattern(block, 12 * MIB, 0, 0);
    free(block);
}
