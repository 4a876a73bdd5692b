/* `quire bench miss`: what misses and write pins cost with no device behind them, on one thread and on two.
 */
#include "bench/experiments/miss.h"

#include <math.h>

#include "bench/experiments.h"
#include "bench/experiments/library.h"

#define BUDGET (64 * MIB)
#define SPARSE_SIZE (1024 * GIB)
#define SAMPLE_SECONDS 0.04

#define ONE "Quire, 1 thread"
#define TWO "Quire, 2 threads"
#define APART "Quire, 2 caches and threads"
#define OTHER_ONE "other build, 1 thread"
#define OTHER_TWO "other build, 2 threads"

enum { DENSE_BUDGETS = 16, BUDGET_PER_DIRTY = 8, CALLS_PER_LOOK = 64, READ_LENGTH = 64, MOST_THREADS = 2 };

struct workload {
    const char *work;
    const char *settings;
    uint64_t size; /* of the object */
    bool in_order;
    bool pins; /* write pins of dirty pages, and not misses */
    double of_other_build;
};

/* One object in one cache of one build. */
struct arena {
    const struct library *library;
    quire_cache *cache;
    quire_object *object;
    uint64_t page_size;
    uint64_t cursors[MOST_THREADS]; /* a seed, or a count of pages: kept, so that no sample repeats another */
};

/* A thread and its share of an object's pages. */
struct worker {
    const struct workload *workload;
    struct arena *arena;
    uint64_t *cursor;
    uint64_t first_page;
    uint64_t pages;
    double seconds;

    uint64_t calls;
    double start;
    double end;
};

/* A contender. Its second thread has `arenas[1]`, which may be the first's. */
struct crew {
    const struct workload *workload;
    unsigned threads;
    struct arena *arenas[MOST_THREADS];
    double seconds;
};

static uint64_t arena_counter(const struct arena *arena, const char *name)
{
    uint64_t value = 0;
    library_check(arena->library, arena->library->counter(arena->cache, name, &value));
    return value;
}

static void touch_page(const struct arena *arena, bool pins, uint64_t page)
{
    const struct library *library = arena->library;
    if (pins) {
        struct quire_span span;
        library_check(library, library->pin(arena->object, page * arena->page_size, 1, QUIRE_WRITE, &span));
        *(char *)span.data = 1;
        library->unpin(&span);
    } else {
        char bytes[READ_LENGTH];
        library_check(library, library->read(arena->object, bytes, sizeof bytes, page * arena->page_size));
    }
}

/* For misses it fills the cache, so that each timed one evicts a page. For pins it dirties every page. */
static void arena_open(struct arena *arena, const struct library *library, const struct workload *workload,
                       uint64_t budget)
{
    *arena = (struct arena){.library = library};
    library_check(library, library->create(budget, workload->settings, &arena->cache));
    library_check(library,
                  library->open_pager(arena->cache, &idle_pager, NULL, workload->size, NULL, &arena->object));
    arena->page_size = arena_counter(arena, "page_size");
    uint64_t pages = workload->size / arena->page_size;
    uint64_t count = workload->pins ? pages : 2 * budget / arena->page_size;
    uint64_t seed = budget;
    for (uint64_t i = 0; i < count; i++)
        touch_page(arena, workload->pins,
                   workload->pins || workload->in_order ? pages - count + i : bench_below(&seed, pages));
    arena->cursors[1] = 1;
}

static void arena_close(const struct arena *arena)
{
    const struct library *library = arena->library;
    if (!library)
        return;
    library_check(library, library->abandon(arena->object));
    library_check(library, library->destroy(arena->cache));
}

static void run_worker(void *item)
{
    struct worker worker = *(struct worker *)item; /* neighbours in the array share cache lines */
    uint64_t cursor = *worker.cursor;
    worker.start = bench_now();
    do {
        for (int i = 0; i < CALLS_PER_LOOK; i++) {
            uint64_t page =
                worker.workload->in_order ? cursor++ % worker.pages : bench_below(&cursor, worker.pages);
            touch_page(worker.arena, worker.workload->pins, worker.first_page + page);
        }
        worker.calls += CALLS_PER_LOOK;
        worker.end = bench_now();
    } while (worker.end - worker.start < worker.seconds);
    *worker.cursor = cursor;
    *(struct worker *)item = worker;
}

static uint64_t crew_counter(const struct crew *crew, const char *name)
{
    uint64_t total = arena_counter(crew->arenas[0], name);
    return crew->arenas[1] == crew->arenas[0] ? total : total + arena_counter(crew->arenas[1], name);
}

/* Random misses range over the whole object. Otherwise each thread keeps to pages of its own. */
static struct worker make_worker(const struct crew *crew, unsigned thread)
{
    const struct workload *workload = crew->workload;
    struct arena *arena = crew->arenas[thread];
    bool divided = workload->pins || workload->in_order;
    uint64_t pages = workload->size / arena->page_size / (divided ? MOST_THREADS : 1);
    return (struct worker){.workload = workload,
                           .arena = arena,
                           .cursor = &arena->cursors[thread],
                           .first_page = divided ? thread * pages : 0,
                           .pages = pages,
                           .seconds = crew->seconds};
}

/* Times are for each miss, so that the few hits in a dense object earn nothing. */
static bool sample_crew(void *context, double *values)
{
    const struct crew *crew = context;
    struct worker workers[MOST_THREADS] = {make_worker(crew, 0), make_worker(crew, 1)};
    uint64_t misses = crew_counter(crew, "misses");
    uint64_t writes = crew_counter(crew, "backing_writes");
    double cpu = bench_cpu_time();
    run_on_threads(crew->threads, run_worker, workers, sizeof *workers);
    cpu = bench_cpu_time() - cpu;
    misses = crew_counter(crew, "misses") - misses;

    const struct worker *last = &workers[crew->threads - 1];
    double seconds = fmax(workers[0].end, last->end) - fmin(workers[0].start, last->start);
    uint64_t calls = workers[0].calls + workers[1].calls;
    double counted = (double)(crew->workload->pins ? calls : misses);
    values[0] = seconds * 1e9 / counted;
    values[1] = cpu * 1e9 / counted;
    values[2] = 100 * (double)misses / (double)calls;
    return crew_counter(crew, "backing_writes") == writes; /* or a pin found its page clean */
}

static void measure_workload(struct bench *bench, const struct workload *workload,
                             const struct library *other)
{
    if (!bench_wants(bench, workload->work))
        return;
    uint64_t budget = bench_scaled(bench, BUDGET);
    struct arena shared;
    struct arena apart[MOST_THREADS];
    struct arena others = {0};
    arena_open(&shared, &this_library, workload, budget);
    for (size_t i = 0; i < COUNT_OF(apart); i++)
        arena_open(&apart[i], &this_library, workload, budget);
    if (other)
        arena_open(&others, other, workload, budget);

    double seconds = bench_quick(bench) ? SAMPLE_SECONDS / 20 : SAMPLE_SECONDS;
    struct crew crews[] = {
        {workload, 1, {&shared, &shared}, seconds},     {workload, 2, {&shared, &shared}, seconds},
        {workload, 2, {&apart[0], &apart[1]}, seconds}, {workload, 1, {&others, &others}, seconds},
        {workload, 2, {&others, &others}, seconds},
    };
    const char *one_core = bench_cores() < 2 ? "this process has one core" : NULL;
    const char *no_other = other ? NULL : "it needs --against";
    struct bench_row row = {
        .work = workload->work,
        .metrics = {{"time", "ns", false}, {"CPU", "ns", false}, {"missed", "%", true}},
        .contenders = {{ONE, sample_crew, &crews[0], NULL},
                       {TWO, sample_crew, &crews[1], one_core},
                       {APART, sample_crew, &crews[2], one_core},
                       {OTHER_ONE, sample_crew, &crews[3], no_other},
                       {OTHER_TWO, sample_crew, &crews[4], other ? one_core : no_other}},
        .ratios = {{TWO, ONE, 1.6, 0},
                   {APART, ONE, 0, 0},
                   {ONE, OTHER_ONE, workload->of_other_build, 0},
                   {TWO, OTHER_TWO, 0, 0}},
        .rounds = 11,
        .warm_up = true,
    };
    bench_measure(bench, &row);
    arena_close(&shared);
    for (size_t i = 0; i < COUNT_OF(apart); i++)
        arena_close(&apart[i]);
    arena_close(&others);
}

void bench_miss(struct bench *bench)
{
    uint64_t budget = bench_scaled(bench, BUDGET);
    const struct workload workloads[] = {
        {"misses in order", "read_ahead=0", SPARSE_SIZE, true, false, 2},
        {"misses in a dense object", "read_ahead=0", DENSE_BUDGETS * budget, false, false, 2},
        {"misses in a sparse object", "read_ahead=0", SPARSE_SIZE, false, false, 2},
        {"write pins of dirty pages", "dirty_age=off", budget / BUDGET_PER_DIRTY, false, true, 0},
    };
    void *handle = bench_other_library(bench);
    struct library other = handle ? library_from(handle) : (struct library){0};
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        measure_workload(bench, &workloads[i], handle ? &other : NULL);
    /* The removals free gigabytes, and a virtual machine's disk can stall for some seconds after that. */
    measure_misses_beside_scans(bench);
    measure_removals(bench);
    measure_nowait(bench);
}
