/* The slowest of one thread's random misses, while another thread scans in the same cache. */
#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

#include "bench/experiments/latencies.h"
#include "bench/experiments/miss.h"

#define BUDGET (64 * MIB)
#define SCAN_READ (256 * KIB)
#define SAMPLE_SECONDS 0.5
#define MOST_MILLISECONDS 0.5

#define BESIDE "beside the scan"

/* The scan is of one object, and the misses are on another of the same size. */
enum { OBJECT_BUDGETS = 8 };

/* With fewer in a sample, its p99.9 would be its longest. */
enum { LEAST_MISSES = 3000 };

struct scene {
    quire_cache *cache;
    quire_object *scanned;
    quire_object *probed;
    int direct; /* the probed file, with O_DIRECT; or -1 */
    uint64_t size;
    struct shuffle order;
    char *buffers; /* the scan's, then the prober's */
    double seconds;
    uint64_t least_misses;

    atomic_bool probing;
    uint64_t scanned_bytes; /* in all samples */
    struct latencies latencies;
};

struct job {
    struct scene *scene;
    bool with_scan;
    bool past_quire; /* the prober reads the device itself, which shows how much of a wait is in its queue */
};

static void scan(void *context)
{
    const struct job *job = context;
    struct scene *scene = job->scene;
    while (atomic_load_explicit(&scene->probing, memory_order_relaxed)) {
        uint64_t offset = scene->scanned_bytes % scene->size;
        if (offset == 0)
            bench_quire(quire_advise(scene->scanned, 0, QUIRE_TO_END, QUIRE_DONTNEED));
        bench_quire(quire_read(scene->scanned, scene->buffers, SCAN_READ, offset));
        scene->scanned_bytes += SCAN_READ;
    }
}

/* No block is read twice without a drop in between, so each read misses. */
static void probe(void *context)
{
    const struct job *job = context;
    struct scene *scene = job->scene;
    char *block = scene->buffers + SCAN_READ;
    double deadline = bench_now() + scene->seconds;
    double start = 0;
    do {
        if (shuffle_reserve(&scene->order, 1))
            bench_quire(quire_refresh(scene->probed, 0, QUIRE_TO_END));
        uint64_t offset = shuffle_next(&scene->order);
        start = bench_now();
        if (job->past_quire)
            bench_system(pread(scene->direct, block, BLOCK, (off_t)offset), "pread");
        else
            bench_quire(quire_read(scene->probed, block, BLOCK, offset));
        latencies_add(&scene->latencies, bench_now() - start);
    } while (start < deadline || scene->latencies.count < scene->least_misses);
    atomic_store(&scene->probing, false);
}

static bool sample_job(void *context, double *values)
{
    const struct job *job = context;
    struct scene *scene = job->scene;
    scene->latencies = (struct latencies){0};
    scene->probing = true;
    uint64_t before = scene->scanned_bytes;
    double start = bench_now();
    if (job->with_scan)
        run_side_by_side(probe, scan, context);
    else
        probe(context);
    values[3] = job->with_scan ? mib_per_second(scene->scanned_bytes - before, start) : NAN;
    values[0] = latencies_quantile(&scene->latencies, 0.999) * 1e3;
    values[1] = latencies_quantile(&scene->latencies, 0.5) * 1e3;
    values[2] = scene->latencies.longest * 1e3;
    return true;
}

static void open_files(struct scene *scene)
{
    int scanned = bench_data_file(scene->size);
    int probed = bench_data_file(scene->size);
    bench_quire(quire_open_fd(scene->cache, scanned, NULL, &scene->scanned));
    bench_quire(quire_open_fd(scene->cache, probed, NULL, &scene->probed));
    scene->direct = reopen_direct(probed, O_RDONLY);
    (void)close(scanned);
    (void)close(probed);
}

static struct scene *scene_create(const struct bench *bench, bool files)
{
    uint64_t budget = bench_scaled(bench, BUDGET);
    struct scene *scene = bench_allocate(sizeof *scene);
    scene->size = OBJECT_BUDGETS * budget;
    scene->direct = -1;
    scene->seconds = bench_quick(bench) ? SAMPLE_SECONDS / 50 : SAMPLE_SECONDS;
    scene->least_misses = bench_quick(bench) ? 1 : LEAST_MISSES;
    scene->buffers = bench_allocate(SCAN_READ + BLOCK);
    shuffle_init(&scene->order, scene->size);
    bench_quire(quire_create(budget, NULL, &scene->cache));
    if (files) {
        open_files(scene);
    } else {
        bench_quire(quire_open_pager(scene->cache, &idle_pager, NULL, scene->size, NULL, &scene->scanned));
        bench_quire(quire_open_pager(scene->cache, &idle_pager, NULL, scene->size, NULL, &scene->probed));
    }
    /* The cache starts full. */
    for (; scene->scanned_bytes < 2 * budget; scene->scanned_bytes += SCAN_READ)
        bench_quire(quire_read(scene->scanned, scene->buffers, SCAN_READ, scene->scanned_bytes));
    return scene;
}

static void scene_free(struct scene *scene)
{
    bench_quire(quire_close(scene->scanned));
    bench_quire(quire_close(scene->probed));
    bench_quire(quire_destroy(scene->cache));
    if (scene->direct >= 0)
        (void)close(scene->direct);
    shuffle_free(&scene->order);
    bench_free(scene->buffers, SCAN_READ + BLOCK);
    bench_free(scene, sizeof *scene);
}

static void measure_beside_scan(struct bench *bench, bool files)
{
    const char *work = files ? "misses beside a scan of a file" : "misses beside a scan of a pager";
    if (!bench_wants(bench, work))
        return;
    struct scene *scene = scene_create(bench, files);
    struct job jobs[] = {{scene, true, false}, {scene, false, false}, {scene, true, true}};
    struct bench_row row = {
        .work = work,
        .metrics = {{"p99.9", "ms", false},
                    {"median", "ms", false},
                    {"longest", "ms", false},
                    {"scan", "MiB/s", true}},
        .contenders = {{BESIDE, sample_job, &jobs[0], NULL}, {"alone", sample_job, &jobs[1], NULL}},
        .rounds = 3,
    };
    if (files)
        row.contenders[2] = (struct bench_contender){"direct pread beside it", sample_job, &jobs[2],
                                                     scene->direct < 0 ? NO_DIRECT : NULL};
    bench_measure(bench, &row);
    report_at_most(bench, work, "p99.9", bench_median(bench, BESIDE, 0), "ms", MOST_MILLISECONDS);
    scene_free(scene);
}

void measure_misses_beside_scans(struct bench *bench)
{
    measure_beside_scan(bench, false);
    measure_beside_scan(bench, true);
}
