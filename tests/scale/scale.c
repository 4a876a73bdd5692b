/*
 * Checks that time and memory grow no faster than the work. Each experiment runs at one size and at ten times
 * that size, in turns and in fresh processes, and the medians are compared. It is a measurement: run it on
 * an idle machine.
 */
#include "scale/work.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { SAMPLES = 3, FACTOR = 10 };

/*
 * Ten times the memory misses the processor's caches more often, which may double the cost of a unit of work.
 * A quadratic step would cost ten times as much.
 */
#define TIME_ALLOWANCE 2.5
#define MEMORY_ALLOWANCE 1.1

struct sample {
    const struct experiment *experiment;
    uint64_t scale;
    struct cost cost;
};

static void take_sample(void *argument)
{
    struct sample *sample = argument;

    sample->cost = sample->experiment->run(sample->scale);
}

static int by_time(const void *left, const void *right)
{
    double a = ((const struct sample *)left)->cost.seconds;
    double b = ((const struct sample *)right)->cost.seconds;

    return (a > b) - (a < b);
}

static struct cost median(struct sample *samples)
{
    qsort(samples, SAMPLES, sizeof *samples, by_time);
    return samples[SAMPLES / 2].cost;
}

static bool run_experiment(const struct experiment *experiment, struct sample samples[2][SAMPLES])
{
    printf("%-18s", experiment->name);
    for (size_t i = 0; i < 2 * SAMPLES; i++) {
        struct sample *sample = &samples[i % 2][i / 2];

        *sample = (struct sample){.experiment = experiment, .scale = i % 2 ? FACTOR : 1};
        int status = child_wait(child_start(take_sample, sample));
        scratch_remove();
        if (status != 0) {
            bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS;

            puts(skipped ? " skipped" : " FAILED");
            return skipped;
        }
    }

    struct cost small = median(samples[0]);
    struct cost large = median(samples[1]);
    double work = experiment->same_work ? 1 : FACTOR;
    double time_ratio = large.seconds / small.seconds;
    bool held = time_ratio <= work * TIME_ALLOWANCE &&
                (large.is_stocking ||
                 (double)large.bytes <= (double)small.bytes * work * MEMORY_ALLOWANCE + (double)MIB) &&
                small.bytes <= small.budget + 4 * MIB && large.bytes <= large.budget + 4 * MIB;

    printf(" %4.0fx %8.1f %8.1f %5.1fx %8.1f %8.1f %7" PRIu64 "  %-6s  %s\n", work, small.seconds * 1e3,
           large.seconds * 1e3, time_ratio, (double)small.bytes / (double)MIB,
           (double)large.bytes / (double)MIB, large.budget / MIB, held ? "ok" : "FAILED", experiment->what);
    return held;
}

int main(int argc, char **argv)
{
    static const struct experiment *const tables[] = {experiments, call_experiments};
    struct rlimit files;
    size_t matched = 0;
    bool held = true;

    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: scale [PATTERN]\nRuns the experiments whose names match, or all of them.\n", stderr);
        return 2;
    }
    require_plain_process();
    expect_ok(getrlimit(RLIMIT_NOFILE, &files));
    files.rlim_cur = files.rlim_max;
    expect_ok(setrlimit(RLIMIT_NOFILE, &files));

    void *samples = mmap(NULL, sizeof(struct sample[2][SAMPLES]), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(samples != MAP_FAILED);
    printf("%-18s %5s %8s %8s %6s %8s %8s %7s\n", "experiment", "work", "ms", "ms, 10x", "time", "MiB",
           "MiB, 10x", "budget");
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct experiment *experiment = tables[i]; experiment->name; experiment++) {
            if (argc == 2 && fnmatch(argv[1], experiment->name, 0) != 0)
                continue;
            held &= run_experiment(experiment, samples);
            matched++;
        }
    }
    if (matched == 0) {
        fprintf(stderr, "scale: no experiment is named \"%s\"\n", argv[1]);
        return 2;
    }
    return held ? 0 : 1;
}
