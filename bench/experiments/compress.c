/* `quire bench compress`: anonymous memory with each codec, beside plain swap. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define BUDGET (64 * MIB)
#define CHUNK (256 * KIB)

enum { MISSES = 4096, CHURN_ROUNDS = 10 };
enum { OFF, LZ4, ZSTD, CODECS };

static const char *const codecs[CODECS] = {"off", "lz4", "zstd"};
static const char *const names[CODECS] = {"swap", "lz4", "zstd"};

/* How one row sets its contenders up. */
struct plan {
    const char *settings; /* beside compress */
    uint64_t half_budgets;
    bool is_noise, is_mapped;
};

struct heap {
    const struct bench *bench;
    struct subject quire;
    uint64_t size;
    uint64_t seed;
    char *data, *buffer; /* a chunk each */
    char refusal[512];
};

/*
 * Objects of 64 bytes, as on an interpreter's heap: a count, a type, a pointer, a hash, a small number and
 * padding. lz4 makes about a quarter of them.
 */
static void invent_objects(char *bytes, size_t length, uint64_t *seed)
{
    for (size_t at = 0; at < length; at += 64) {
        uint64_t draw = bench_random(seed);
        uint64_t object[8] = {1, UINT64_C(0x55d0c8a41e20), UINT64_C(0x7f31a2000000) + at, draw >> 40,
                              draw & 7};

        memcpy(bytes + at, object, sizeof object);
    }
}

static void invent_noise(char *bytes, size_t length, uint64_t *seed)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t))
        memcpy(bytes + at, &(uint64_t){bench_random(seed)}, sizeof(uint64_t));
}

/* Each block starts with its own offset, which is cheap enough to check while timing. */
static void put(const struct heap *heap, size_t length, uint64_t offset)
{
    char *data = heap->data + offset % CHUNK;

    stamp_blocks(data, length, offset);
    if (heap->quire.map)
        memcpy(heap->quire.map + offset, data, bench_opaque(length));
    else if (bench_quire(quire_write(heap->quire.object, data, length, offset)) != (int64_t)length)
        bench_fail("%s", quire_last_error());
}

static void get(const struct heap *heap, size_t length, uint64_t offset)
{
    if (heap->quire.map)
        memcpy(heap->buffer, heap->quire.map + offset, bench_opaque(length));
    else
        bench_quire(quire_read(heap->quire.object, heap->buffer, length, offset));
    for (uint64_t at = offset; at < offset + length; at += BLOCK)
        if (memcmp(heap->buffer + (at - offset), &at, sizeof at) != 0)
            bench_fail("the page at offset %" PRIu64 " came back changed", at);
}

static double pass(const struct heap *heap, void (*move)(const struct heap *, size_t, uint64_t))
{
    double start = bench_now();

    for (uint64_t offset = 0; offset < heap->size; offset += CHUNK)
        move(heap, CHUNK, offset);
    return mib_per_second(heap->size, start);
}

static uint64_t any_block(struct heap *heap)
{
    return bench_below(&heap->seed, heap->size / BLOCK) * BLOCK;
}

/* Gives NULL, or why this machine cannot. */
static const char *heap_open(struct heap *heap, const struct bench *bench, int codec, const struct plan *plan)
{
    uint64_t budget = bench_scaled(bench, BUDGET);
    quire_cache *trial = NULL;
    char settings[128];

    *heap = (struct heap){.bench = bench, .size = plan->half_budgets * budget / 2, .seed = 1};
    (void)snprintf(settings, sizeof settings, "compress=%s%s", codecs[codec], plan->settings);
    if (quire_create(budget, settings, &trial)) {
        (void)snprintf(heap->refusal, sizeof heap->refusal, "%s", quire_last_error());
        return heap->refusal;
    }
    bench_quire(quire_destroy(trial));
    heap->data = bench_allocate(2 * CHUNK);
    heap->buffer = heap->data + CHUNK;
    (plan->is_noise ? invent_noise : invent_objects)(heap->data, CHUNK, &heap->seed);
    subject_open_anonymous(&heap->quire, budget, settings, heap->size, plan->is_mapped);

    const char *refusal = plan->is_mapped ? subject_map(&heap->quire, QUIRE_WRITE) : NULL;
    if (!refusal)
        pass(heap, put);
    return refusal;
}

static void heap_close(struct heap *heap)
{
    subject_close(&heap->quire);
    if (heap->data)
        bench_free(heap->data, 2 * CHUNK);
}

/* The time of the hits in between is counted too. */
static double time_misses(struct heap *heap, bool writes)
{
    uint64_t before = subject_counter(&heap->quire, "misses");
    uint64_t misses = 0;
    double start = bench_now();

    for (; misses < bench_scaled(heap->bench, MISSES);
         misses = subject_counter(&heap->quire, "misses") - before) {
        for (int i = 0; i < 64; i++) {
            uint64_t offset = any_block(heap);

            get(heap, BLOCK, offset);
            if (writes)
                put(heap, BLOCK, offset);
        }
    }
    return (bench_now() - start) * 1e6 / (double)misses;
}

static bool sample_reads(void *context, double *values)
{
    values[0] = time_misses(context, false);
    return true;
}

static bool sample_updates(void *context, double *values)
{
    values[0] = time_misses(context, true);
    return true;
}

static bool sample_passes(void *context, double *values)
{
    const struct heap *heap = context;

    bench_quire(quire_discard(heap->quire.object, 0, QUIRE_TO_END));
    values[0] = pass(heap, put);
    values[1] = pass(heap, get);
    return true;
}

static const struct race {
    const char *work;
    bench_sampler *sample;
    struct plan plan;
    double target; /* for lz4 against swap */
} races[] = {
    {"random 4 KiB reads", sample_reads, {"", 3, false, false}, 5},
    {"random 4 KiB updates", sample_updates, {"", 3, false, false}, 0},
    {"two budgets in sequence", sample_passes, {"", 4, false, false}, 0},
    {"eight budgets in sequence", sample_passes, {"", 16, false, false}, 0},
    {"noise, eight budgets in sequence", sample_passes, {"", 16, true, false}, 0.9},
    {"noise, random 4 KiB updates", sample_updates, {"", 8, true, false}, 0.9},
    {"mapped, random 4 KiB reads", sample_reads, {",faults=signal", 3, false, true}, 0},
    {"mapped, random 4 KiB updates", sample_updates, {",faults=signal", 3, false, true}, 0},
    {"mapped, two budgets in sequence", sample_passes, {",faults=signal", 4, false, true}, 0},
};

static void measure_race(struct bench *bench, const struct race *race)
{
    struct heap heaps[CODECS];
    struct bench_row row = {
        .work = race->work,
        .metrics = {{"time for a miss", "us", false}},
        .ratios = {{"lz4", "swap", race->target, 0},
                   {"zstd", "swap", race->plan.is_noise ? race->target : 0, 0}},
        .rounds = 7,
        .warm_up = true,
    };

    if (race->sample == sample_passes) {
        row.metrics[0] = (struct bench_metric){"writing", "MiB/s", true};
        row.metrics[1] = (struct bench_metric){"reading", "MiB/s", true};
        for (int i = 0; i < 2; i++) {
            row.ratios[2 + i] = row.ratios[i];
            row.ratios[2 + i].metric = 1;
        }
        row.rounds = 5;
    }
    for (int codec = 0; codec < CODECS; codec++)
        row.contenders[codec] = (struct bench_contender){names[codec], race->sample, &heaps[codec],
                                                         heap_open(&heaps[codec], bench, codec, &race->plan)};
    bench_measure(bench, &row);
    for (int codec = 0; codec < CODECS; codec++)
        heap_close(&heaps[codec]);
}

static void measure_churn(struct bench *bench, const char *work)
{
    struct heap heap;
    const char *refusal = heap_open(&heap, bench, LZ4, &(struct plan){",swap_limit=0", 4, false, false});

    if (refusal) {
        bench_skip(bench, work, "%s", refusal);
        return;
    }
    for (uint64_t i = 0; i < CHURN_ROUNDS * heap.size / BLOCK; i++)
        put(&heap, BLOCK, any_block(&heap));
    pass(&heap, get);

    double data = (double)subject_counter(&heap.quire, "compressed_data_bytes");
    double all = (double)subject_counter(&heap.quire, "compressed_bytes");
    double pages = (double)subject_counter(&heap.quire, "compressed_pages");
    bench_figure(bench, work, 100 * (1 - data / all), "%", BENCH_AT_MOST, 15);
    bench_note(bench, "lz4 compresses these pages %.1f times.",
               pages * (double)subject_counter(&heap.quire, "page_size") / data);
    heap_close(&heap);
}

void bench_compress(struct bench *bench)
{
    const char *churn = "gaps after random churn";

    for (size_t i = 0; i < COUNT_OF(races); i++)
        if (bench_wants(bench, races[i].work))
            measure_race(bench, &races[i]);
    if (bench_wants(bench, churn))
        measure_churn(bench, churn);
}
