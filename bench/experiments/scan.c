/* `quire bench scan`: rereading files around the size of the budget, and a hot set beside a scan. */
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"
#include "bench/experiments/latencies.h"
#include "sim/model.h"
#include "sim/optimum.h"

#define BUDGET (160 * MIB)
#define PIECE (64 * KIB)
#define TIMED_PASSES 4
#define SCAN_BUDGETS 5
#define WARMING_PASSES 3

/* A file in a cache, read by calls or through a mapping. */
struct reader {
    quire_object *object;
    const char *map;
    uint64_t size;
    _Atomic uint64_t fetched; /* bytes that came from the file */
    char buffer[PIECE];
};

static int count_fetch(void *context, uint64_t offset, const void *page, size_t length)
{
    struct reader *reader = context;

    (void)offset;
    (void)page;
    atomic_fetch_add_explicit(&reader->fetched, length, memory_order_relaxed);
    return 0;
}

static void read_piece(struct reader *reader, uint64_t offset, size_t length)
{
    uint64_t expected;

    if (reader->map != NULL)
        memcpy(reader->buffer, reader->map + offset, bench_opaque(length));
    else
        bench_quire(quire_read(reader->object, reader->buffer, length, offset));
    bench_keep(reader->buffer);
    bench_pattern(&expected, sizeof expected, offset);
    if (memcmp(reader->buffer, &expected, sizeof expected) != 0)
        bench_fail("a read gave other bytes than the file holds");
}

static void read_through(struct reader *reader)
{
    for (uint64_t offset = 0; offset < reader->size; offset += PIECE)
        read_piece(reader, offset, PIECE);
}

/* ---- Rereading ---- */

struct loop {
    struct subject subject;
    struct reader reader;
};

static bool sample_loop(void *context, double *values)
{
    struct loop *loop = context;
    uint64_t fetched = subject_counter(&loop->subject, "backing_read_bytes");
    double size = (double)loop->reader.size;
    double start = bench_now();

    read_through(&loop->reader);
    values[1] = size / 1e6 / (bench_now() - start);
    values[0] = 100 * (double)(subject_counter(&loop->subject, "backing_read_bytes") - fetched) / size;
    return true;
}

/* A simulated policy has a miss ratio, and no speed. */
static bool sample_simulated(void *context, double *values)
{
    values[0] = *(const double *)context;
    values[1] = NAN;
    return true;
}

/* The percentages that LRU and the optimum miss after the first pass, given the whole budget for pages. */
static void simulate_loop(uint64_t budget, uint64_t size, double *lru, double *best)
{
    uint32_t frames = (uint32_t)(budget / BLOCK);
    uint64_t pages = size / BLOCK;
    struct model *model = model_new(MODEL_LRU, frames);
    struct optimum optimum = {.requests = 0};
    uint64_t misses;

    for (uint64_t request = 0; request < (1 + TIMED_PASSES) * pages; request++) {
        uint64_t key = mix_key(request % pages);

        if (model == NULL || !model_replay(model, &key, 1) || !optimum_record(&optimum, &key, 1))
            bench_fail("out of memory");
    }
    if (!optimum_misses(&optimum, frames, &misses))
        bench_fail("out of memory");
    *lru = 100 * (double)(model_misses(model) - pages) / (double)(TIMED_PASSES * pages);
    *best = 100 * (double)(misses - pages) / (double)(TIMED_PASSES * pages);
    model_free(model);
    optimum_free(&optimum);
}

static void measure_loop(struct bench *bench, uint64_t full_size, double most_missed, bool mapped)
{
    uint64_t budget = bench_scaled(bench, BUDGET);
    uint64_t size = bench_scaled(bench, full_size);
    const char *how = mapped ? "mapped " : "";
    char work[BENCH_MAX_WORK];
    double lru;
    double best;

    if (!name_row(bench, work, "reread %s%s in %s", how, size_text(size).text, size_text(budget).text))
        return;

    int fd = bench_data_file(size);
    struct loop *loop = bench_allocate(sizeof *loop);

    subject_open_file(&loop->subject, budget, NULL, fd, mapped);

    const char *refusal = mapped ? subject_map(&loop->subject, 0) : NULL;

    loop->reader.object = loop->subject.object;
    loop->reader.map = loop->subject.map;
    loop->reader.size = size;
    simulate_loop(budget, size, &lru, &best);

    struct bench_row row = {
        .work = work,
        .metrics = {{"missed", "%", false}, {"speed", "MB/s", true}},
        .contenders = {{"Quire", sample_loop, loop, refusal},
                       {"LRU", sample_simulated, &lru, NULL},
                       {"optimum", sample_simulated, &best, NULL}},
        .rounds = TIMED_PASSES,
        .warm_up = true,
    };

    bench_measure(bench, &row);
    if (most_missed > 0 &&
        name_row(bench, work, "reread %s in %s, missed", size_text(size).text, size_text(budget).text))
        bench_figure(bench, work, bench_median(bench, "Quire", 0), "%", BENCH_AT_MOST, most_missed);
    subject_close(&loop->subject);
    bench_free(loop, sizeof *loop);
    (void)close(fd);
}

/* ---- A hot set of half the budget, and a scan ---- */

struct neighbours {
    quire_cache *cache;
    struct reader hot, scan;
    atomic_bool scanning;
    uint64_t seed;
    struct latencies hot_reads;
};

/* False if this machine allows no mapping. */
static bool open_reader(struct reader *reader, quire_cache *cache, int fd, bool mapped)
{
    struct quire_object_options options = {.struct_size = sizeof options,
                                           .map_size = mapped ? QUIRE_TO_END : 0,
                                           .context = reader,
                                           .after_read = count_fetch};
    void *map = NULL;

    bench_quire(quire_open_fd(cache, fd, &options, &reader->object));
    reader->size = (uint64_t)bench_quire(quire_size(reader->object));

    int result = mapped ? quire_map(reader->object, 0, &map) : 0;

    reader->map = map;
    return result != -ENOTSUP && bench_quire(result) == 0;
}

static void close_reader(struct reader *reader)
{
    if (reader->map != NULL)
        bench_quire(quire_unmap(reader->object));
    if (reader->object != NULL)
        bench_quire(quire_close(reader->object));
}

static void read_hot_block(struct neighbours *neighbours)
{
    uint64_t offset = bench_below(&neighbours->seed, neighbours->hot.size / BLOCK) * BLOCK;
    double start = bench_now();

    read_piece(&neighbours->hot, offset, BLOCK);
    latencies_add(&neighbours->hot_reads, bench_now() - start);
}

static void scan_once(void *context)
{
    struct neighbours *neighbours = context;

    read_through(&neighbours->scan);
    atomic_store(&neighbours->scanning, false);
}

static void read_while_scanning(void *context)
{
    struct neighbours *neighbours = context;

    do
        read_hot_block(neighbours);
    while (atomic_load_explicit(&neighbours->scanning, memory_order_relaxed));
}

static void start_hot_sample(struct neighbours *neighbours)
{
    neighbours->hot_reads = (struct latencies){0};
    neighbours->hot.fetched = 0;
}

static void end_hot_sample(const struct neighbours *neighbours, double *values)
{
    values[0] = latencies_quantile(&neighbours->hot_reads, 0.99) * 1e9;
    values[1] =
        100 - 100 * fmin(1, (double)neighbours->hot.fetched / (double)(neighbours->hot_reads.count * BLOCK));
}

static bool sample_alone(void *context, double *values)
{
    struct neighbours *neighbours = context;

    start_hot_sample(neighbours);
    for (uint64_t i = 0; i < neighbours->scan.size / BLOCK; i++)
        read_hot_block(neighbours);
    end_hot_sample(neighbours, values);
    values[2] = NAN;
    return true;
}

static bool sample_beside_scan(void *context, double *values)
{
    struct neighbours *neighbours = context;

    /* Or the start of the file, which took the spare room, would still be there from the last round. */
    bench_quire(quire_advise(neighbours->scan.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    start_hot_sample(neighbours);
    atomic_store(&neighbours->scanning, true);

    double start = bench_now();

    run_side_by_side(scan_once, read_while_scanning, neighbours);
    values[2] = (double)neighbours->scan.size / 1e6 / (bench_now() - start);
    end_hot_sample(neighbours, values);
    return true;
}

/* The percentage of the hot set that was fetched since the count was cleared, or is missing now. */
static double hot_set_lost(struct neighbours *neighbours)
{
    read_through(&neighbours->hot);
    return 100 * (double)neighbours->hot.fetched / (double)neighbours->hot.size;
}

static void measure_neighbours(struct bench *bench, struct neighbours *neighbours, const char *work)
{
    bool mapped = neighbours->hot.map != NULL;
    char name[BENCH_MAX_WORK];
    double values[BENCH_MAX_METRICS];

    for (int pass = 0; pass < WARMING_PASSES; pass++)
        read_through(&neighbours->hot);
    if (!mapped && name_row(bench, name, "%s, lost while idle", work)) {
        neighbours->hot.fetched = 0;
        read_through(&neighbours->scan);
        bench_figure(bench, name, hot_set_lost(neighbours), "%", BENCH_AT_MOST, 2);
    }
    if (name_row(bench, name, "%s, lost in use", work)) {
        sample_beside_scan(neighbours, values);
        bench_figure(bench, name, hot_set_lost(neighbours), "%", BENCH_AT_MOST, 5);
    }

    struct bench_row row = {
        .work = work,
        .metrics = {{"p99", "ns", false}, {"hits", "%", true}, {"scan", "MB/s", true}},
        .contenders = {{"beside the scan", sample_beside_scan, neighbours, NULL},
                       {"alone", sample_alone, neighbours, NULL}},
        .rounds = 3,
    };

    bench_measure(bench, &row);
}

/* `files` are the hot one and the scanned one, made on first use. */
static void measure_hot_set(struct bench *bench, int files[2], bool mapped)
{
    uint64_t budget = bench_scaled(bench, BUDGET);
    char work[BENCH_MAX_WORK];

    if (!name_row(bench, work, "%shot set, %dx scan", mapped ? "mapped " : "", SCAN_BUDGETS))
        return;
    if (files[0] < 0) {
        files[0] = bench_data_file(budget / 2);
        files[1] = bench_data_file(SCAN_BUDGETS * budget);
    }

    struct neighbours *neighbours = bench_allocate(sizeof *neighbours);

    bench_quire(quire_create(budget, NULL, &neighbours->cache));
    if (open_reader(&neighbours->hot, neighbours->cache, files[0], mapped) &&
        open_reader(&neighbours->scan, neighbours->cache, files[1], mapped))
        measure_neighbours(bench, neighbours, work);
    else
        bench_skip(bench, work, "%s", quire_last_error());
    close_reader(&neighbours->hot);
    close_reader(&neighbours->scan);
    bench_quire(quire_destroy(neighbours->cache));
    bench_free(neighbours, sizeof *neighbours);
}

void bench_scan(struct bench *bench)
{
    static const struct {
        uint64_t size;
        double most_missed;
    } loops[] = {{32 * MIB, 0},  {64 * MIB, 0},   {96 * MIB, 1},
                 {128 * MIB, 0}, {192 * MIB, 30}, {256 * MIB, 50}};
    int files[2] = {-1, -1};

    for (size_t i = 0; i < COUNT_OF(loops); i++)
        measure_loop(bench, loops[i].size, loops[i].most_missed, false);
    for (size_t i = 0; i < COUNT_OF(loops); i++)
        if (loops[i].size >= 128 * MIB)
            measure_loop(bench, loops[i].size, 0, true);
    measure_hot_set(bench, files, false);
    measure_hot_set(bench, files, true);
    for (size_t i = 0; i < COUNT_OF(files) && files[i] >= 0; i++)
        (void)close(files[i]);
}
