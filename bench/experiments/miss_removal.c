/* How long a miss on one object waits while another, large and resident, goes away. */
#include <stdatomic.h>

#include "bench/experiments/miss.h"

#define FULL_SIZE (4 * GIB)
#define QUICK_SIZE (16 * MIB)
#define FILL_CHUNK MIB
#define PROBED_SIZE (1024 * GIB)
#define MOST_MILLISECONDS 10

/* Without a pause the misses would fill the cache, and wait for evictions of their own making. */
#define PROBE_PAUSE 50e-6

#define BESIDE "beside it"
#define CONTROL "beside a busy loop"

/* The misses go on for this many more, in case the call left work to a thread. */
enum { TRAILING_PROBES = 200 };

enum removal { REMOVAL_CLOSE, REMOVAL_TRUNCATE, REMOVAL_DISCARD };

static const char *const removal_words[] = {
    [REMOVAL_CLOSE] = "closed", [REMOVAL_TRUNCATE] = "truncated", [REMOVAL_DISCARD] = "discarded"};

struct scene {
    enum removal removal;
    bool windowed;
    uint64_t size;
    struct subject probed;
    quire_object *large; /* NULL in a control sample */
    atomic_bool probing;
    atomic_bool removed;
    double longest;
    double removal_seconds;
};

static void probe(void *context)
{
    struct scene *scene = context;
    uint64_t page_size = subject_counter(&scene->probed, "page_size");
    for (uint64_t offset = 0, trailing = 0; trailing < TRAILING_PROBES; offset += page_size) {
        char byte;
        double start = bench_now();
        bench_quire(quire_read(scene->probed.object, &byte, 1, offset));
        double seconds = bench_now() - start;
        if (atomic_exchange(&scene->probing, true) && seconds > scene->longest)
            scene->longest = seconds;
        trailing += atomic_load(&scene->removed);
        bench_sleep(PROBE_PAUSE);
    }
}

static void remove_large(struct scene *scene)
{
    switch (scene->removal) {
    case REMOVAL_CLOSE:
        bench_quire(quire_close(scene->large));
        scene->large = NULL;
        break;
    case REMOVAL_TRUNCATE:
        bench_quire(quire_truncate(scene->large, 0));
        break;
    case REMOVAL_DISCARD:
        bench_quire(quire_discard(scene->large, 0, scene->size));
        break;
    }
}

/* The control keeps a core busy for as long as the last removal did, which shows the machine's own delays. */
static void disturb(void *context)
{
    struct scene *scene = context;
    while (!atomic_load(&scene->probing))
        bench_sleep(PROBE_PAUSE);
    double start = bench_now();
    if (scene->large) {
        remove_large(scene);
        scene->removal_seconds = bench_now() - start;
    }
    while (bench_now() - start < scene->removal_seconds)
        continue;
    atomic_store(&scene->removed, true);
}

static bool sample_scene(void *context, double *values)
{
    struct scene *scene = context;
    scene->probing = false;
    scene->removed = false;
    scene->longest = 0;
    run_side_by_side(probe, disturb, scene);
    subject_drop(&scene->probed);
    values[0] = scene->longest * 1e3;
    values[1] = scene->removal_seconds * 1e3;
    return true;
}

static bool sample_removal(void *context, double *values)
{
    struct scene *scene = context;
    struct quire_object_options options = {.struct_size = sizeof options,
                                           .map_size = scene->windowed ? QUIRE_TO_END : 0};
    bench_quire(quire_open_anonymous(scene->probed.cache, scene->size, &options, &scene->large));
    char *chunk = bench_allocate(FILL_CHUNK);
    bench_pattern(chunk, FILL_CHUNK, 0);
    for (uint64_t offset = 0; offset < scene->size;)
        offset += (uint64_t)bench_quire(quire_write(scene->large, chunk, FILL_CHUNK, offset));
    bench_free(chunk, FILL_CHUNK);

    sample_scene(scene, values);
    if (scene->large)
        bench_quire(quire_close(scene->large));
    scene->large = NULL;
    return true;
}

static void measure_removal(struct bench *bench, enum removal removal, bool windowed)
{
    struct scene scene = {
        .removal = removal, .windowed = windowed, .size = bench_quick(bench) ? QUICK_SIZE : FULL_SIZE};
    uint64_t budget = budget_to_hold(scene.size);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "a miss while %s is %s in %s", size_text(scene.size).text,
                  removal_words[removal], windowed ? "a window" : "the pool"))
        return;
    if (usable_memory() < budget) {
        bench_skip(bench, work, "it needs %s of memory", size_text(2 * budget).text);
        return;
    }
    bench_quire(quire_create(budget, "read_ahead=0,swap_limit=0", &scene.probed.cache));
    bench_quire(
        quire_open_pager(scene.probed.cache, &idle_pager, NULL, PROBED_SIZE, NULL, &scene.probed.object));
    struct bench_row row = {
        .work = work,
        .metrics = {{"longest miss", "ms", false}, {"removal", "ms", false}},
        .contenders = {{BESIDE, sample_removal, &scene, NULL}, {CONTROL, sample_scene, &scene, NULL}},
        .rounds = 3,
    };
    bench_measure(bench, &row);
    report_at_most(bench, work, "longest", bench_median(bench, BESIDE, 0), "ms", MOST_MILLISECONDS);
    subject_close(&scene.probed);
}

void measure_removals(struct bench *bench)
{
    for (enum removal removal = REMOVAL_CLOSE; removal <= REMOVAL_DISCARD; removal++) {
        measure_removal(bench, removal, false);
        measure_removal(bench, removal, true);
    }
}
