/*
 * How long QUIRE_NOWAIT calls take while a store stalls. One thread gets stuck behind the store, and another
 * makes the calls. The stall ends STALL_SECONDS after they begin, so a call that waits for it takes that
 * long.
 */
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "bench/experiments/miss.h"

#define BUDGET (8 * MIB)
#define OBJECT_SIZE GIB
#define POLL_SECONDS 0.0005
#define MOST_MILLISECONDS 1

/* Longer than any pause of the throttle, so a writer that has not moved for as long is stuck. */
#define STALL_SECONDS 0.06

/* The blocked thread writes below ABSENT_AT, and cuts or discards past CUT_AT. */
#define ABSENT_AT (OBJECT_SIZE / 2)
#define RESIDENT_AT (OBJECT_SIZE / 8 * 5)
#define PINNED_AT (OBJECT_SIZE / 8 * 6)
#define CUT_AT (OBJECT_SIZE / 8 * 7)

enum { CALLS = 32 };

enum callback { CALLBACK_READ, CALLBACK_WRITE, CALLBACK_FLUSH, CALLBACK_RESIZE, CALLBACK_DISCARD };

static const struct stall {
    const char *what;
    enum callback callback;
    bool without_frames; /* pins and dirty pages take them all */
} stalls[] = {
    {"a read stalls", CALLBACK_READ, false},
    {"writes stall at dirty_limit", CALLBACK_WRITE, false},
    {"writes stall with no frame free", CALLBACK_WRITE, true},
    {"a flush stalls", CALLBACK_FLUSH, false},
    {"a resize stalls", CALLBACK_RESIZE, false},
    {"a discard stalls", CALLBACK_DISCARD, false},
};

static const struct call {
    const char *name;
    bool batch;
    bool resident;
    unsigned flags;
} calls[] = {
    {"pin, absent", false, false, 0},
    {"batch, absent", true, false, 0},
    {"overwrite pin, absent", false, false, QUIRE_WRITE | QUIRE_OVERWRITE},
    {"pin, resident", false, true, 0},
    {"write pin, resident", false, true, QUIRE_WRITE},
};

struct job {
    const struct stall *stall;
    const struct call *call;
    double seconds;
};

struct scene {
    const struct job *job;
    struct subject subject;
    uint64_t page_size;
    struct quire_span *pins;
    uint64_t pin_count;

    _Atomic double stalled_until;
    atomic_bool entered; /* a callback is stalling */
    _Atomic uint64_t pages_written;
    double longest;
    long sleeps;
};

/* ---- The store ---- */

static bool stalled(const struct scene *scene)
{
    return bench_now() < scene->stalled_until;
}

static int pass_through(struct scene *scene, enum callback callback)
{
    while (callback == scene->job->stall->callback && stalled(scene)) {
        scene->entered = true;
        bench_sleep(POLL_SECONDS);
    }
    return 0;
}

static int store_read(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    pass_through(context, CALLBACK_READ);
    return idle_pager.read(NULL, iov, count, offset);
}

static int store_write(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    pass_through(context, CALLBACK_WRITE);
    return idle_pager.write(NULL, iov, count, offset);
}

static int store_flush(void *context)
{
    return pass_through(context, CALLBACK_FLUSH);
}

static int store_resize(void *context, uint64_t size)
{
    (void)size;
    return pass_through(context, CALLBACK_RESIZE);
}

static int store_discard(void *context, uint64_t offset, uint64_t length)
{
    (void)offset;
    (void)length;
    return pass_through(context, CALLBACK_DISCARD);
}

/* ---- The two threads ---- */

/* Every other page, so that no write-behind takes this for a stream. */
static void write_page(struct scene *scene)
{
    uint64_t offset = 2 * scene->pages_written * scene->page_size % ABSENT_AT;
    bench_quire(quire_write(scene->subject.object, "x", 1, offset));
    scene->pages_written++;
}

static void get_stuck(void *context)
{
    struct scene *scene = context;
    quire_object *object = scene->subject.object;
    switch (scene->job->stall->callback) {
    case CALLBACK_READ:
        bench_quire(quire_read(object, &(char){0}, 1, ABSENT_AT));
        break;
    case CALLBACK_WRITE:
        while (stalled(scene))
            write_page(scene);
        break;
    case CALLBACK_FLUSH:
        write_page(scene);
        bench_quire(quire_sync(object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
        break;
    case CALLBACK_RESIZE:
        bench_quire(quire_truncate(object, CUT_AT));
        bench_quire(quire_sync(object, 0, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
        break;
    case CALLBACK_DISCARD:
        bench_quire(quire_discard(object, CUT_AT, OBJECT_SIZE - CUT_AT));
        bench_quire(quire_sync(object, 0, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
        break;
    }
    if (!scene->entered)
        bench_fail("Quire never called the store that was to stall");
}

static void await_stuck(const struct scene *scene)
{
    while (!scene->entered)
        bench_sleep(POLL_SECONDS);
    for (uint64_t seen = 0; scene->job->stall->callback == CALLBACK_WRITE && seen != scene->pages_written;) {
        seen = scene->pages_written;
        bench_sleep(scene->job->seconds);
    }
}

static void make_call(const struct scene *scene, uint64_t offset)
{
    const struct call *call = scene->job->call;
    struct quire_request request = {scene->subject.object, &(char){0}, 1, offset, 0};
    struct quire_span span = {0};
    int result = call->batch
                     ? quire_read_batch(&request, 1, QUIRE_NOWAIT)
                     : quire_pin(request.object, offset, scene->page_size, call->flags | QUIRE_NOWAIT, &span);
    if (result != -EAGAIN)
        bench_quire(result);
    quire_unpin(&span);
}

/* How often this thread has given up its core to wait. */
static long sleeps_so_far(void)
{
    struct rusage usage;
    bench_system(getrusage(RUSAGE_THREAD, &usage), "getrusage");
    return usage.ru_nvcsw;
}

static void make_calls(void *context)
{
    struct scene *scene = context;
    await_stuck(scene);
    scene->stalled_until = bench_now() + scene->job->seconds;
    long sleeps = sleeps_so_far();
    for (uint64_t i = 0; i < CALLS; i++) {
        double start = bench_now();
        make_call(scene, scene->job->call->resident ? RESIDENT_AT : ABSENT_AT + 2 * i * scene->page_size);
        scene->longest = fmax(scene->longest, bench_now() - start);
    }
    scene->sleeps = sleeps_so_far() - sleeps;
    scene->stalled_until = 0;
}

/* ---- The rows ---- */

/* The first pin keeps the resident page so. The rest leave the calls room under pin_limit. */
static void scene_open(struct scene *scene)
{
    static const struct quire_pager pager = {sizeof pager, store_read,    store_write, store_flush,
                                             store_resize, store_discard, NULL};
    bool without_frames = scene->job->stall->without_frames;
    struct subject *subject = &scene->subject;
    bench_quire(quire_create(BUDGET, without_frames ? "dirty_limit=87%" : NULL, &subject->cache));
    bench_quire(quire_open_pager(subject->cache, &pager, scene, OBJECT_SIZE, NULL, &subject->object));
    bench_quire(quire_advise(subject->object, 0, 0, QUIRE_RANDOM));
    scene->page_size = subject_counter(subject, "page_size");
    scene->pin_count = without_frames ? subject_counter(subject, "pin_limit") / 8 * 7 : 1;
    scene->pins = bench_allocate(scene->pin_count * sizeof *scene->pins);
    for (uint64_t i = 0; i < scene->pin_count; i++)
        bench_quire(quire_pin(subject->object, i ? PINNED_AT + i * scene->page_size : RESIDENT_AT, 1, 0,
                              &scene->pins[i]));
}

static void scene_close(struct scene *scene)
{
    for (uint64_t i = 0; i < scene->pin_count; i++)
        quire_unpin(&scene->pins[i]);
    bench_free(scene->pins, scene->pin_count * sizeof *scene->pins);
    subject_close(&scene->subject);
}

static bool sample_job(void *context, double *values)
{
    struct scene scene = {.job = context};
    scene_open(&scene);
    scene.stalled_until = INFINITY;
    run_side_by_side(get_stuck, make_calls, &scene);
    scene_close(&scene);
    values[0] = scene.longest * 1e3;
    values[1] = (double)scene.sleeps;
    return true;
}

static void measure_stall(struct bench *bench, const struct stall *stall)
{
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "NOWAIT calls while %s", stall->what))
        return;
    struct job jobs[COUNT_OF(calls)];
    struct bench_row row = {
        .work = work, .metrics = {{"longest", "ms", false}, {"slept", "times", false}}, .rounds = 3};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        jobs[i] = (struct job){stall, &calls[i], bench_quick(bench) ? STALL_SECONDS / 10 : STALL_SECONDS};
        row.contenders[i] = (struct bench_contender){calls[i].name, sample_job, &jobs[i], NULL};
    }
    bench_measure(bench, &row);
    double longest = NAN;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        longest = fmax(longest, bench_median(bench, calls[i].name, 0));
    report_at_most(bench, work, "longest", longest, "ms", MOST_MILLISECONDS);
}

void measure_nowait(struct bench *bench)
{
    for (size_t i = 0; i < COUNT_OF(stalls); i++)
        measure_stall(bench, &stalls[i]);
}
