/* A short round at the least budget for each page size, I/O engine and kind of I/O. */
#include "soak/soak.h"

#include "support/support.h"

/* A round by signal expects SIGBUS, and reads zeros into mappings. */
static void skip_signals_if_emulated(void)
{
    if (test_option("signal", 0) && is_emulated())
        skip_because("qemu-user cannot queue SIGBUS, and loses part of a memset() of zeros that faults");
}

static void run_rounds(const char *io, const char *direct)
{
    static const size_t page_sizes[] = {4 * KIB, 16 * KIB, 64 * KIB};

    skip_signals_if_emulated();
    for (size_t i = 0; i < COUNT_OF(page_sizes); i++) {
        struct soak_result result;
        struct soak_plan plan = {
            .seed = test_seed() + i,
            .page_size = page_sizes[i],
            .io = io,
            .direct = direct,
            .compress = (i + strlen(direct)) % 2 ? "lz4" : NULL,
            .threads = 4,
            .resizes = i != 1,
            .has_groups = i == 0,
            .steps = test_option("steps", 2000),
            .patience = SOAK_PATIENCE,
        };

        if (plan.page_size < PAGE)
            continue;
        if (!soak_run(&plan, &result))
            skip_because("%s", result.refusal);
        expect_at_least(result.evictions, 1);
        expect_at_least(result.bytes_compared, LEAST_BUDGET);
    }
}

TEST(uring_direct)
{
    run_rounds("uring", "on");
}

TEST(uring_buffered)
{
    run_rounds("uring", "off");
}

TEST(threads_direct)
{
    run_rounds("threads", "on");
}

TEST(threads_buffered)
{
    run_rounds("threads", "off");
}

TEST(many_threads_with_injected_failures)
{
    skip_signals_if_emulated();
    struct soak_result result;
    struct soak_plan plan = {
        .seed = test_seed(),
        .page_size = PAGE,
        .io = "auto",
        .direct = "auto",
        .threads = 16,
        .faults = true,
        .resizes = true,
        .steps = 3 * test_option("steps", 2000),
        .patience = SOAK_PATIENCE,
    };

    expect(soak_run(&plan, &result));
    expect_at_least(result.faults_injected, 1);
}
