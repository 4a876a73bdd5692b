/* `quire bench forecast`: what the forecast and the trace cost a hit, and how near the forecast comes. */
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define HITS_PER_SAMPLE (UINT64_C(4) << 20)
#define SHORT_READ 64

/* A traced sample is shorter, since each of its hits is a line on the disk. */
#define TRACED_SHARE 16

/* The budget whose forecast is checked, and the passes over a loop that come before each measurement. */
#define LOOP_BUDGET (16 * MIB)
#define LOOP_PASSES 12

struct hitting {
    struct subject subject;
    uint64_t blocks, hits, seed;
    const char *trace; /* a path, or NULL */
};

static void open_idle(struct subject *subject, uint64_t budget, const char *settings, uint64_t size)
{
    *subject = (struct subject){0};
    bench_quire(quire_create(budget, settings, &subject->cache));
    bench_quire(quire_open_pager(subject->cache, &idle_pager, NULL, size, NULL, &subject->object));
}

static bool sample_hits(void *context, double *values)
{
    struct hitting *hitting = context;
    quire_object *object = hitting->subject.object;
    uint64_t seed = hitting->seed;
    char buffer[SHORT_READ];

    if (hitting->trace)
        bench_quire(quire_set(hitting->subject.cache, "trace_file", hitting->trace));
    double start = bench_now();
    for (uint64_t i = 0; i < hitting->hits; i++)
        (void)quire_read(object, buffer, sizeof buffer, bench_below(&seed, hitting->blocks) * BLOCK);
    values[0] = (bench_now() - start) * 1e9 / (double)hitting->hits;
    hitting->seed = seed;
    if (hitting->trace)
        bench_quire(quire_set(hitting->subject.cache, "trace_file", "none"));
    return true;
}

static void measure_hits(struct bench *bench, uint64_t full_budget)
{
    uint64_t budget = most_of(bench_scaled(bench, full_budget), LEAST_BUDGET);
    char work[BENCH_MAX_WORK];
    char trace[PATH_MAX];
    struct hitting all[3];

    if (!name_row(bench, work, "random 64 B hits, budget of %s", size_text(full_budget).text))
        return;
    (void)snprintf(trace, sizeof trace, "%s/trace", bench_scratch_dir());
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i] = (struct hitting){.blocks = budget * 3 / 4 / BLOCK,
                                  .hits = bench_scaled(bench, HITS_PER_SAMPLE) / (i == 2 ? TRACED_SHARE : 1),
                                  .trace = i == 2 ? trace : NULL};
        open_idle(&all[i].subject, budget, i == 1 ? "forecast=on" : NULL, all[i].blocks * BLOCK);
        subject_load(&all[i].subject, all[i].blocks * BLOCK);
    }
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders = {{"neither", sample_hits, &all[0], NULL},
                       {"forecast", sample_hits, &all[1], NULL},
                       {"trace", sample_hits, &all[2], NULL}},
        .ratios = {{"forecast", "neither", 0.95, 0}, {"trace", "neither", 0, 0}},
        .rounds = 41,
        .warm_up = true,
    };
    bench_measure(bench, &row);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        subject_close(&all[i].subject);
}

/* The share of the pages that the later passes had to read. */
static double run_loop(const struct subject *subject, uint64_t size, unsigned passes)
{
    uint64_t page_size = subject_counter(subject, "page_size");
    uint64_t before = 0;
    char byte;

    for (unsigned pass = 0; pass < 2 * passes; pass++) {
        if (pass == passes)
            before = subject_counter(subject, "backing_read_bytes");
        for (uint64_t offset = 0; offset < size; offset += page_size)
            bench_quire(quire_read(subject->object, &byte, 1, offset));
    }
    return (double)(subject_counter(subject, "backing_read_bytes") - before) / (double)(size * passes);
}

static void measure_error(struct bench *bench, double budgets, const char *settings, const char *label)
{
    static const uint64_t others[] = {LOOP_BUDGET / 4, LOOP_BUDGET / 2, 2 * LOOP_BUDGET};
    unsigned passes = (unsigned)most_of(bench_scaled(bench, LOOP_PASSES), 1);
    uint64_t size = (uint64_t)(budgets * (double)LOOP_BUDGET);
    char work[BENCH_MAX_WORK];
    struct subject watched;
    double worst = 0;

    if (!name_row(bench, work, "worst error, loop of %.2f budgets, %s", budgets, label))
        return;
    open_idle(&watched, LOOP_BUDGET, settings, size);
    run_loop(&watched, size, passes);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct subject real;
        double forecast = 0;

        bench_quire(quire_forecast(watched.cache, others[i], &forecast));
        open_idle(&real, others[i], settings, size);
        worst = fmax(worst, fabs(forecast - run_loop(&real, size, passes)));
        subject_close(&real);
    }
    subject_close(&watched);
    bench_figure(bench, work, 100 * worst, "points", BENCH_AT_MOST, 3);
}

void bench_forecast(struct bench *bench)
{
    static const double loops[] = {0.75, 1.5, 3};

    measure_hits(bench, 16 * MIB);
    measure_hits(bench, 256 * MIB);
    for (size_t i = 0; i < COUNT_OF(loops); i++) {
        measure_error(bench, loops[i], "forecast=on,read_ahead=0", "no read-ahead");
        measure_error(bench, loops[i], "forecast=on", "read-ahead");
    }
}
