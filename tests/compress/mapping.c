/* Compressed pages behind a mapping, and in a forked child. */
#include "compress/sample.h"
#include "mapping/mapped.h"

#include <signal.h>
#include <sys/wait.h>

static void page_through_a_mapping(const char *settings, uint64_t size, enum texture texture)
{
    require_mappings();
    struct sample sample = sample_open(make_compressing_cache(16 * MIB, settings), size, texture, true);
    struct rng rng = rng_start(0);

    sample_write(&sample, 0, sample.pages);
    sample_expect_all(&sample);
    for (uint64_t i = 0; i < sample.pages / 2; i++)
        expect_ok(sample_try_write(&sample, rng_below(&rng, sample.pages)));
    sample_discard(&sample, sample.pages / 4, sample.pages / 2);
    sample_expect_all(&sample);
    expect_at_least(counter(sample.cache, "decompressions"), sample.pages / 2);
    sample_end(&sample);
}

TEST(a_mapping_of_twice_the_budget_needs_no_swap)
{
    page_through_a_mapping("compress=lz4,swap_limit=0", 32 * MIB, FOURFOLD);
}

TEST(the_log_gives_way_to_a_working_set_that_fits_without_it)
{
    require_mappings();
    struct sample sample =
        sample_open(make_compressing_cache(16 * MIB, "compress=lz4"), 48 * MIB, FOURFOLD, true);
    uint64_t hot = 12 * MIB / counter(sample.cache, "page_size");
    struct rng rng = rng_start(0);

    sample_write(&sample, 0, sample.pages);
    for (uint64_t round = 0, misses = hot; misses > hot / 50; round++) {
        uint64_t before = counter(sample.cache, "misses");

        expect_at_most(round, 60);
        for (uint64_t i = 0; i < hot; i++)
            expect_ok(sample_try_write(&sample, rng_below(&rng, hot)));
        misses = counter(sample.cache, "misses") - before;
    }
    sample_expect_all(&sample);
    sample_end(&sample);
}

TEST(a_mapping_spills)
{
    page_through_a_mapping("compress=zstd", 48 * MIB, MIXED);
}

struct family {
    struct sample sample;
    int go[2];
    int generations;
};

static void bequeath(struct family *family);

static void ask_quire(int number, siginfo_t *info, void *context)
{
    if (!quire_handle_fault(info, context))
        expect(signal(number, SIG_DFL) != SIG_ERR);
}

/* It starts once its parent has changed every page. */
static void inherit(void *argument)
{
    struct family *family = argument;
    struct sigaction action = {.sa_sigaction = ask_quire, .sa_flags = SA_SIGINFO};
    char byte = 0;

    expect_ok(sigaction(SIGSEGV, &action, NULL));
    expect_equal(read(family->go[0], &byte, 1), 1);
    expect_at_least(counter(family->sample.cache, "compressed_pages"), 1);
    sample_expect_all(&family->sample);
    sample_write(&family->sample, 0, family->sample.pages / 2);
    if (--family->generations)
        bequeath(family);
    sample_expect_all(&family->sample);
    sample_close(&family->sample);
}

static void bequeath(struct family *family)
{
    pid_t child = child_start(inherit, family);

    sample_write(&family->sample, 0, family->sample.pages);
    expect_equal(write(family->go[1], "", 1), 1);
    expect_equal(child_wait(child), 0);
}

static void fork_twice(const char *settings, uint64_t size, enum texture texture)
{
    require_plain_process();
    struct family family = {sample_open(make_compressing_cache(8 * MIB, settings), size, texture, true),
                            .generations = 2};

    expect_ok(pipe(family.go));
    sample_write(&family.sample, 0, family.sample.pages);
    bequeath(&family);
    sample_expect_all(&family.sample);
    expect_ok(close(family.go[0]) | close(family.go[1]));
    sample_end(&family.sample);
}

TEST(a_child_keeps_its_compressed_pages)
{
    fork_twice("compress=lz4,fork=copy,faults=signal,swap_limit=0", 16 * MIB, FOURFOLD);
}

TEST(a_child_keeps_its_spilled_pages)
{
    fork_twice("compress=lz4,fork=copy,faults=signal", 24 * MIB, MIXED);
    fork_twice("compress=zstd,fork=copy,faults=signal", 40 * MIB, FOURFOLD);
}
