/* mmap() and its relatives. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "paged.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

TEST(a_partial_unmap_keeps_the_rest_and_frees_its_addresses)
{
    char *base = paged_mapping(MIB, 1);
    char *hole = base + 3 * PAGE;

    expect_ok(munmap(hole, 37 * PAGE));
    churn();
    expect_equal(madvise(hole, PAGE, MADV_WILLNEED), -1);
    expect(mmap(base, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
    expect(mmap(hole, 37 * PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == hole);
    expect_pattern(base, 3 * PAGE, 0, 1);
    expect_pattern(hole, 37 * PAGE, 0, 0);
    expect_pattern(base + 40 * PAGE, MIB - 40 * PAGE, 40 * PAGE, 1);
    expect_ok(munmap(base, MIB));
}

TEST(dontneed_gives_zeros_in_exactly_its_range)
{
    char *base = paged_mapping(MIB, 2);

    push_out(base);
    expect_ok(madvise(base + PAGE, 100 * PAGE, MADV_DONTNEED));
    expect_pattern(base, PAGE, 0, 2);
    expect_pattern(base + PAGE, 100 * PAGE, 0, 0);
    expect_pattern(base + 101 * PAGE, PAGE, 101 * PAGE, 2);
    expect_ok(munmap(base, MIB));
}

TEST(mremap_grows_moves_and_shrinks)
{
    char *base = paged_mapping(12 * MIB + PAGE, 3);

    expect(mremap(base, 12 * MIB, 20 * MIB, 0) == MAP_FAILED);
    char *moved = mremap(base, 12 * MIB, 20 * MIB, MREMAP_MAYMOVE);
    expect(moved != MAP_FAILED && moved != base);
    expect_pattern(moved, 12 * MIB, 0, 3);
    expect_pattern(moved + 12 * MIB, 8 * MIB, 0, 0);
    expect(mremap(moved, 20 * MIB, PAGE, 0) == moved);
    expect(mremap(moved, PAGE, 2 * PAGE, 0) == moved);
    expect_pattern(moved + PAGE, PAGE, 0, 0);
    expect_ok(munmap(moved, 2 * PAGE));
    expect_ok(munmap(base + 12 * MIB, PAGE));
}

static void store_after_churn(void *address)
{
    churn();
    *(volatile char *)address = 1;
}

static void expect_store_to_kill(char *address)
{
    int status = child_wait(child_start(store_after_churn, address));

    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST(protection_lasts_through_eviction_and_fork)
{
    char *base = paged_mapping(MIB, 4);

    expect_ok(mprotect(base + PAGE, PAGE, PROT_NONE));
    expect_ok(mprotect(base + 20 * PAGE, PAGE, PROT_READ));
    churn();
    expect_store_to_kill(base + PAGE);
    expect_store_to_kill(base + 20 * PAGE);
    expect_ok(child_wait(child_start(store_after_churn, base)));
    expect_ok(mprotect(base, MIB, READ_WRITE));
    expect_pattern(base, MIB, 0, 4);
    expect_ok(mprotect(base, MIB, PROT_NONE));
    expect_ok(munmap(base, MIB));
    expect_ok(munmap(paged_mapping(MIB, 5), MIB));
}

TEST(a_protected_mapping_may_grow)
{
    char *base = paged_mapping(MIB, 4);

    push_out(base);
    expect_ok(mprotect(base, MIB, PROT_READ | PROT_WRITE | PROT_EXEC));
    expect_ok(mprotect(base, MIB, PROT_READ));
    char *moved = mremap(base, MIB, 2 * MIB, MREMAP_MAYMOVE);
    expect(moved != MAP_FAILED);
    expect_pattern(moved, MIB, 0, 4);
    expect_pattern(moved + MIB, MIB, 0, 0);
    expect_store_to_kill(moved);
    expect_store_to_kill(moved + MIB);
    expect_ok(munmap(moved, 2 * MIB));
    expect_ok(munmap(paged_mapping(4 * MIB, 5), 4 * MIB));
}

static void expect_wiped(void *mapping)
{
    expect_pattern(mapping, MIB, 0, 0);
}

TEST(wipe_on_fork_follows_a_move)
{
    char *base = paged_mapping(MIB / 2, 1);

    expect_ok(madvise(base, MIB / 2, MADV_WIPEONFORK));
    char *moved = mremap(base, MIB / 2, MIB, MREMAP_MAYMOVE);
    expect(moved != MAP_FAILED);
    run_in_child(expect_wiped, moved);
    expect_pattern(moved, MIB / 2, 0, 1);
    expect_ok(munmap(moved, MIB));
}

TEST(code_runs_from_memory_made_executable)
{
    static const unsigned char return_42[] = {0xb8, 42, 0, 0, 0, 0xc3};
    char *base = paged_mapping(PAGE, 0);

    memcpy(base, return_42, sizeof return_42);
    expect_ok(mprotect(base, PAGE, PROT_READ | PROT_EXEC));
    churn();
    expect_equal(((int (*)(void))(uintptr_t)base)(), 42);
    expect_ok(munmap(base, PAGE));
}

TEST(a_file_may_be_mapped_over_the_heap)
{
    const char *path = scratch_file("over", 2 * PAGE, 6);
    int fd = open(path, O_RDWR);
    char *base = paged_mapping(MIB, 7);

    expect(mmap(base + PAGE, 2 * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == base + PAGE);
    churn();
    expect_pattern(base, PAGE, 0, 7);
    expect_pattern(base + PAGE, 2 * PAGE, 0, 6);
    pattern_fill(base + PAGE, 2 * PAGE, 0, 8);
    expect_ok(munmap(base, MIB));
    expect_ok(munmap(paged_mapping(MIB, 9), MIB));
    expect_file(path, 0, 2 * PAGE, 8);
    close(fd);
}

TEST(dontneed_passes_over_a_hole)
{
    char *base = paged_mapping(3 * PAGE, 2);

    expect_ok(munmap(base + PAGE, PAGE));
    expect_equal(madvise(base, 3 * PAGE, MADV_DONTNEED), -1);
    expect_pattern(base, PAGE, 0, 0);
    expect_pattern(base + 2 * PAGE, PAGE, 0, 0);
    expect_ok(munmap(base, 3 * PAGE));
}

static void expect_inherited(void *block)
{
    expect_pattern(block, 16 * MIB, 0, 3);
}

/* The C library would have unmapped so large a block. */
static void reuse_freed_block(void *unused)
{
    char *block = paged_block(16 * MIB, 0);
    char *inside = block + MIB - (uintptr_t)block % PAGE;

    (void)unused;
    expect_ok(madvise(inside, PAGE, MADV_WIPEONFORK));
    expect_ok(mprotect(inside + MIB, PAGE, PROT_NONE));
    free(block);
    run_in_child(expect_inherited, paged_block(16 * MIB, 3));
}

TEST(protection_and_advice_end_when_a_large_block_is_freed)
{
    run_in_child(reuse_freed_block, NULL);
}

static void lock_past_the_limit(void *unused)
{
    char *base = paged_mapping(8 * RUN_BUDGET, 0);

    (void)unused;
    drop_privileges();
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}) != 0)
        skip_because("the limit on locked memory is under 64 KiB");
    expect_ok(mlock(base, 64 * KIB));
    expect_ok(mlock(base, 64 * KIB));
    uint64_t before = footprint_start();
    if (mlock(base, 8 * RUN_BUDGET) == 0)
        skip_because("this user may lock any amount");
    expect_equal(errno, ENOMEM);
    expect_at_most(footprint_peak(), before + RUN_BUDGET);
    expect(stays_in(base));
    await(!stays_in(base + MIB));
}

TEST(a_lock_that_the_limit_refuses_fills_nothing)
{
    run_in_child(lock_past_the_limit, NULL);
}

TEST(a_failed_call_holds_nothing_new)
{
    char *base = paged_mapping(MIB, 1);

    if (mlock(base, PAGE) != 0)
        skip_because("no memory may be locked: %s", strerror(errno));
    expect_ok(mprotect(base + MIB - PAGE, PAGE, PROT_NONE));
    expect_equal(mlock(base, MIB), -1); /* the kernel locks it all, and then cannot fill the last page */
    await(!stays_in(base + MIB / 2));
    expect_equal(mprotect(base, MIB, PROT_READ | 0x100), -1);
    await(!stays_in(base + MIB / 2));
    expect(stays_in(base));
    expect_equal(proc_number("/proc/self/status", "VmLck", 10), PAGE / KIB);
    expect_pattern(base, MIB - PAGE, 0, 1);
    expect_ok(munmap(base, MIB));
}
