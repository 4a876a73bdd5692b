/* What it costs to shrink a full cache, and to keep an object in a group. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define SHRUNK_SIZE (4 * GIB)
#define HIT_SIZE (512 * MIB)
#define QUICK_SIZE (32 * MIB)
#define STORE_SIZE (1024 * GIB)
#define HIT_LENGTH 64
#define HITS 2000000
#define MISSES 400000

/* ---- Shrinking ---- */

struct shrinking {
    uint64_t budget;
    struct subject subject;
    bool shrinks;
    atomic_bool is_reading, is_over;
    double seconds, longest;
};

static void set_budget(quire_cache *cache, uint64_t budget)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, budget);
    bench_quire(quire_set(cache, "budget", text));
}

static void touch_all(quire_object *object, uint64_t offset, uint64_t length)
{
    char byte;
    for (uint64_t at = offset; at < offset + length; at += BLOCK)
        bench_quire(quire_read(object, &byte, 1, at));
}

/* The pages that stay come in last, so all of them lie in the half that goes, and have to move. */
static void fill(struct shrinking *shrinking)
{
    uint64_t tenth = shrinking->budget / 10 / BLOCK * BLOCK;
    touch_all(shrinking->subject.object, STORE_SIZE / 2, 5 * tenth);
    for (uint64_t round = 0; round < 4; round++) {
        touch_all(shrinking->subject.object, 0, 4 * tenth);
        touch_all(shrinking->subject.object, STORE_SIZE / 4 + round * tenth, tenth / 8);
    }
}

static void read_hot_pages(void *context)
{
    struct shrinking *shrinking = context;
    uint64_t seed = 1;
    char bytes[HIT_LENGTH];
    shrinking->is_reading = true;
    for (double start = bench_now(); !shrinking->is_over;) {
        uint64_t offset = bench_below(&seed, shrinking->budget / 4 / BLOCK) * BLOCK;
        bench_quire(quire_read(shrinking->subject.object, bytes, sizeof bytes, offset));
        double end = bench_now();
        shrinking->longest = end - start > shrinking->longest ? end - start : shrinking->longest;
        start = end;
    }
}

/* The control keeps a core busy for as long as the last shrinking did, which shows the machine's own delays.
 */
static void shrink(void *context)
{
    struct shrinking *shrinking = context;
    while (!shrinking->is_reading)
        continue;
    double start = bench_now();
    if (shrinking->shrinks) {
        set_budget(shrinking->subject.cache, shrinking->budget / 2);
        shrinking->seconds = bench_now() - start;
    }
    while (bench_now() - start < shrinking->seconds)
        continue;
    shrinking->is_over = true;
}

static bool sample_beside(struct shrinking *shrinking, bool shrinks, double *values)
{
    shrinking->shrinks = shrinks;
    shrinking->is_reading = shrinking->is_over = false;
    shrinking->longest = 0;
    run_side_by_side(read_hot_pages, shrink, shrinking);
    values[0] = shrinking->seconds * 1e3;
    values[1] = shrinking->longest * 1e3;
    return true;
}

static bool sample_shrink(void *context, double *values)
{
    struct shrinking *shrinking = context;
    subject_close(&shrinking->subject);
    bench_quire(quire_create(shrinking->budget, "read_ahead=0", &shrinking->subject.cache));
    bench_quire(quire_open_pager(shrinking->subject.cache, &idle_pager, NULL, STORE_SIZE, NULL,
                                 &shrinking->subject.object));
    fill(shrinking);
    return sample_beside(shrinking, true, values);
}

static bool sample_control(void *context, double *values)
{
    const struct shrinking *shrinking = context;
    return shrinking->subject.cache ? sample_beside(context, false, values) : sample_shrink(context, values);
}

static void measure_shrinking(struct bench *bench)
{
    struct shrinking shrinking = {.budget = bench_quick(bench) ? QUICK_SIZE : SHRUNK_SIZE};
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "halving %s of clean pages, beside hits", size_text(shrinking.budget).text))
        return;
    if (usable_memory() < shrinking.budget) {
        bench_skip(bench, work, "it needs %s of memory", size_text(2 * shrinking.budget).text);
        return;
    }
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ms", false}, {"longest hit", "ms", false}},
        .contenders = {{"Quire", sample_shrink, &shrinking, NULL},
                       {"a busy loop", sample_control, &shrinking, NULL}},
        .rounds = 3,
    };
    bench_measure(bench, &row);
    report_at_most(bench, work, "time", bench_median(bench, "Quire", 0), "ms", 1000);
    subject_close(&shrinking.subject);
}

/* ---- Groups ---- */

struct tenant {
    struct subject subject;
    uint64_t span, reads, seed;
};

static void tenant_start(struct tenant *tenant, uint64_t budget, const char *group_settings)
{
    struct quire_object_options options = {.struct_size = sizeof options};
    bench_quire(quire_create(budget, "read_ahead=0", &tenant->subject.cache));
    if (group_settings)
        bench_quire(quire_group_create(tenant->subject.cache, "tenant", group_settings, &options.group));
    bench_quire(quire_open_pager(tenant->subject.cache, &idle_pager, NULL, STORE_SIZE, &options,
                                 &tenant->subject.object));
    touch_all(tenant->subject.object, 0, tenant->span);
}

static bool sample_reads(void *context, double *values)
{
    struct tenant *tenant = context;
    uint64_t seed = ++tenant->seed;
    char bytes[HIT_LENGTH];
    double start = bench_now();
    for (uint64_t i = 0; i < tenant->reads; i++)
        quire_read(tenant->subject.object, bytes, sizeof bytes,
                   bench_below(&seed, tenant->span / HIT_LENGTH) * HIT_LENGTH);
    values[0] = (bench_now() - start) * 1e9 / (double)tenant->reads;
    return true;
}

static void measure_tenants(struct bench *bench, const char *work, struct tenant *tenants, double target)
{
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders = {{"in a group", sample_reads, &tenants[0], NULL},
                       {"in none", sample_reads, &tenants[1], NULL}},
        .ratios = {{"in a group", "in none", target, 0}},
        .warm_up = true,
    };
    bench_measure(bench, &row);
    subject_close(&tenants[0].subject);
    subject_close(&tenants[1].subject);
}

static void measure_groups(struct bench *bench)
{
    uint64_t size = bench_quick(bench) ? QUICK_SIZE : HIT_SIZE;
    struct tenant tenants[2];
    char work[BENCH_MAX_WORK];
    if (name_row(bench, work, "random hits of %d B", HIT_LENGTH)) {
        tenants[0] = tenants[1] = (struct tenant){.span = size, .reads = bench_scaled(bench, HITS)};
        tenant_start(&tenants[0], budget_to_hold(size), "floor=50%");
        tenant_start(&tenants[1], budget_to_hold(size), NULL);
        measure_tenants(bench, work, tenants, 0.95);
    }
    if (name_row(bench, work, "misses at a ceiling, beside a cache of that size")) {
        tenants[0] = tenants[1] = (struct tenant){.span = 2 * size, .reads = bench_scaled(bench, MISSES)};
        tenant_start(&tenants[0], size, "ceiling=25%");
        tenant_start(&tenants[1], size / 4, NULL);
        measure_tenants(bench, work, tenants, 0);
    }
}

void bench_budget(struct bench *bench)
{
    measure_shrinking(bench);
    measure_groups(bench);
}
