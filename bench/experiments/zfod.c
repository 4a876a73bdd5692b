/* `quire bench zfod`: zero-fill on demand, with and without idle zeroing, beside the kernel's own faults. */
#include <stdlib.h>
#include <sys/mman.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define BUDGET (128 * MIB)
#define BURST (32 * MIB)
#define PAUSE_SECONDS 0.1

/* The mix takes a huge page's worth at a time, then computes over a table that fits in a core's own cache. */
#define MIX_PIECE (2 * MIB)
enum { MIX_STEPS = 48, TABLE_WORDS = 32768, COMPUTE_STEPS = 100000 };

enum kind { ON, OFF, LIMITED, ORDINARY, MAPPED, MAPPED_OFF, KERNEL_SMALL, KERNEL_HUGE, KINDS };

static const struct {
    const char *name;
    const char *settings; /* NULL for the kernel */
    bool mapped;
} kinds[KINDS] = {
    [ON] = {"Quire", "idle_zero=on", false},
    [OFF] = {"Quire, no idle zeroing", "idle_zero=off", false},
    /* Half of a burst in each pause. */
    [LIMITED] = {"Quire, rate-limited", "idle_zero_rate=40960", false},
    [ORDINARY] = {"Quire, ordinary stores", "idle_zero_nocache=off", false},
    [MAPPED] = {"Quire mapped", "idle_zero=on", true},
    [MAPPED_OFF] = {"Quire mapped, no idle zeroing", "idle_zero=off", true},
    [KERNEL_SMALL] = {"kernel, small pages", NULL, true},
    [KERNEL_HUGE] = {"kernel, huge pages", NULL, true},
};

enum { METRIC_WALL, METRIC_CPU, METRIC_PREZEROED };

/* Memory that is zero until it is touched. */
struct memory {
    const struct bench *bench;
    struct subject quire;
    char *map; /* NULL: touch it through write pins */
    uint64_t size;
    unsigned threads; /* in the mix */
    const char *skipped;
};

static void release(const struct memory *memory, uint64_t offset, uint64_t length)
{
    if (memory->quire.object)
        bench_quire(quire_discard(memory->quire.object, offset, length));
    else
        bench_system(madvise(memory->map + offset, length, MADV_DONTNEED), "madvise");
}

static void touch(const struct memory *memory, uint64_t offset, uint64_t length)
{
    for (uint64_t at = offset; at < offset + length; at += BLOCK) {
        if (memory->map) {
            *(volatile char *)(memory->map + at) = 1;
            continue;
        }
        struct quire_span span;
        bench_quire(quire_pin(memory->quire.object, at, BLOCK, QUIRE_WRITE, &span));
        *(volatile char *)span.data = 1;
        quire_unpin(&span);
    }
}

static void memory_open(struct memory *memory, const struct bench *bench, enum kind kind)
{
    *memory =
        (struct memory){.bench = bench, .size = most_of(BURST, bench_cores() * MIX_PIECE), .threads = 1};
    if (!kinds[kind].settings) {
        memory->map = bench_allocate(memory->size);
        if (kind == KERNEL_SMALL)
            (void)madvise(memory->map, memory->size, MADV_NOHUGEPAGE);
        release(memory, 0, memory->size);
        return;
    }
    subject_open_anonymous(&memory->quire, BUDGET / BURST * memory->size, kinds[kind].settings, memory->size,
                           kinds[kind].mapped);
    if (kinds[kind].mapped)
        memory->skipped = subject_map(&memory->quire, QUIRE_WRITE);
    memory->map = memory->quire.map;
}

static void memory_close(struct memory *memory)
{
    if (memory->quire.object)
        subject_close(&memory->quire);
    else
        bench_free(memory->map, memory->size);
}

struct fills {
    uint64_t all;
    uint64_t prezeroed;
};

static struct fills count_fills(const struct memory *memory)
{
    if (!memory->quire.object)
        return (struct fills){0, 0};
    return (struct fills){subject_counter(&memory->quire, "zero_fills"),
                          subject_counter(&memory->quire, "zero_fills_prezeroed")};
}

static double percent_prezeroed(const struct memory *memory, struct fills before)
{
    struct fills after = count_fills(memory);
    return 100.0 * (double)(after.prezeroed - before.prezeroed) / (double)most_of(after.all - before.all, 1);
}

static void pause_for_zeroing(const struct bench *bench)
{
    bench_sleep(bench_quick(bench) ? PAUSE_SECONDS / 50 : PAUSE_SECONDS);
}

/* One burst shows the demand, and the next is timed. CPU time covers the freeing and the pause between them.
 */
static bool sample_burst(void *context, double *values)
{
    const struct memory *memory = context;
    uint64_t burst = bench_scaled(memory->bench, BURST);
    double per_page = 1e9 * (double)BLOCK / (double)burst;
    touch(memory, 0, burst);
    double cpu_start = bench_cpu_time();
    release(memory, 0, burst);
    pause_for_zeroing(memory->bench);

    struct fills before = count_fills(memory);
    double start = bench_now();
    touch(memory, 0, burst);
    values[METRIC_WALL] = (bench_now() - start) * per_page;
    values[METRIC_CPU] = (bench_cpu_time() - cpu_start) * per_page;
    values[METRIC_PREZEROED] = percent_prezeroed(memory, before);
    release(memory, 0, burst);
    /* This cache's idle thread must not run into the next sample. */
    pause_for_zeroing(memory->bench);
    return true;
}

struct mixer {
    const struct memory *memory;
    uint64_t offset;
    uint64_t steps;
};

static void run_mixer(void *item)
{
    const struct mixer *mixer = item;
    uint64_t table[TABLE_WORDS];
    bench_pattern(table, sizeof table, 0);
    uint64_t state = 0;
    for (uint64_t step = 0; step < mixer->steps; step++) {
        touch(mixer->memory, mixer->offset, MIX_PIECE);
        for (uint64_t i = 0; i < COMPUTE_STEPS; i++)
            state += table[(state ^ i) % TABLE_WORDS]++;
        bench_keep(table);
        release(mixer->memory, mixer->offset, MIX_PIECE);
    }
}

static bool sample_mix(void *context, double *values)
{
    const struct memory *memory = context;
    uint64_t steps = bench_scaled(memory->bench, MIX_STEPS);
    double per_step = 1e6 / (double)steps;
    struct mixer *mixers = calloc(memory->threads, sizeof *mixers);
    if (!mixers)
        bench_fail("out of memory");
    for (unsigned i = 0; i < memory->threads; i++)
        mixers[i] = (struct mixer){memory, i * MIX_PIECE, steps};

    struct fills before = count_fills(memory);
    double cpu_start = bench_cpu_time();
    double start = bench_now();
    run_on_threads(memory->threads, run_mixer, mixers, sizeof *mixers);
    values[METRIC_WALL] = (bench_now() - start) * per_step;
    values[METRIC_CPU] = (bench_cpu_time() - cpu_start) * per_step;
    values[METRIC_PREZEROED] = percent_prezeroed(memory, before);
    free(mixers);
    bench_sleep(bench_quick(memory->bench) ? 0 : PAUSE_SECONDS / 10);
    return true;
}

static void remark_on_gain(struct bench *bench, const char *work, enum kind with, enum kind without)
{
    const double least_gain = 1.02;
    if (bench_median(bench, kinds[without].name, METRIC_WALL) <
        least_gain * bench_median(bench, kinds[with].name, METRIC_WALL))
        bench_note(bench, "Idle zeroing gains no wall time for %s in: %s.", kinds[with].name, work);
}

/* Measures the first `count` kinds, each in a new cache. */
static void measure_kinds(struct bench *bench, struct bench_row *row, bench_sampler *sample, const char *unit,
                          enum kind count, unsigned threads)
{
    if (!bench_wants(bench, row->work))
        return;
    struct memory memories[KINDS];
    for (enum kind kind = ON; kind < count; kind++) {
        memory_open(&memories[kind], bench, kind);
        memories[kind].threads = threads;
        row->contenders[kind] =
            (struct bench_contender){kinds[kind].name, sample, &memories[kind], memories[kind].skipped};
    }
    row->metrics[METRIC_WALL] = (struct bench_metric){"wall", unit, false};
    row->metrics[METRIC_CPU] = (struct bench_metric){"CPU", unit, false};
    row->metrics[METRIC_PREZEROED] = (struct bench_metric){"prezeroed", "%", true};
    row->warm_up = true;
    bench_measure(bench, row);
    remark_on_gain(bench, row->work, ON, OFF);
    if (count > MAPPED_OFF)
        remark_on_gain(bench, row->work, MAPPED, MAPPED_OFF);
    for (enum kind kind = ON; kind < count; kind++)
        memory_close(&memories[kind]);
}

void bench_zfod(struct bench *bench)
{
    const char *on = kinds[ON].name;
    const char *off = kinds[OFF].name;
    const char *kernel = kinds[KERNEL_SMALL].name;
    struct bench_row burst = {
        .work = "burst of first touches after a pause",
        .ratios = {{on, off, 1.5, METRIC_WALL},
                   {on, kernel, 4, METRIC_WALL},
                   {on, kinds[KERNEL_HUGE].name, 0, METRIC_WALL},
                   {on, off, 0, METRIC_CPU},
                   {kinds[MAPPED].name, kernel, 0, METRIC_WALL}},
    };
    measure_kinds(bench, &burst, sample_burst, "ns/page", KINDS, 1);

    struct bench_row mix = {
        .work = "steady mix: allocate, compute, free",
        .ratios = {{on, off, 0, METRIC_WALL},
                   {on, off, 0, METRIC_CPU},
                   {on, kernel, 0, METRIC_WALL},
                   {kinds[MAPPED].name, kernel, 0, METRIC_WALL}},
    };
    measure_kinds(bench, &mix, sample_mix, "us/step", KINDS, 1);

    /* A difference of 1% takes many rounds to see. */
    struct bench_row busy = {
        .work = "the mix with all cores busy",
        .ratios = {{on, off, 0.99, METRIC_WALL}},
        .rounds = 61,
    };
    measure_kinds(bench, &busy, sample_mix, "us/step", OFF + 1, bench_cores());
}
