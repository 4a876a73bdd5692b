/* The forecast and the trace under several threads. */
#include "forecast/traffic.h"

#define THREADS 4
#define READS 20000

struct reader_task {
    struct task task;
    quire_object *object;
    struct rng rng;
};

static int64_t read_some(void *argument)
{
    struct reader_task *reader = argument;

    read_skewed(reader->object, 4 * LEAST_BUDGET / PAGE, READS, &reader->rng);
    return 0;
}

static void start_readers(struct reader_task *readers, quire_object *object)
{
    for (unsigned i = 0; i < THREADS; i++) {
        readers[i] = (struct reader_task){.object = object, .rng = rng_start(i)};
        task_start(&readers[i].task, read_some, &readers[i]);
    }
}

static void finish_readers(struct reader_task *readers)
{
    for (unsigned i = 0; i < THREADS; i++)
        expect_ok(task_finish(&readers[i].task));
}

TEST(no_access_of_a_blocking_call_is_lost)
{
    struct site site = site_start(LEAST_BUDGET, "forecast=on,read_ahead=0");
    struct reader_task readers[THREADS];
    double ratio = 0;

    expect_ok(quire_set(site.cache, "trace_file", scratch_path("trace")));
    start_readers(readers, site.object);
    finish_readers(readers);
    expect_equal(reported(site.cache, QUIRE_FORMAT_JSON, "\"recorded\":"), accesses(site.cache));
    expect_ok(quire_forecast(site.cache, LEAST_BUDGET, &ratio));
    int64_t real = (int64_t)(100 * counter(site.cache, "misses") / accesses(site.cache));
    expect_at_most(llabs((int64_t)(100 * ratio) - real), 6); /* the least budget has the fewest samples */
    site_end(site);
}

TEST(both_come_and_go_under_load)
{
    struct site site = site_start(LEAST_BUDGET, NULL);
    const char *paths[] = {scratch_path("one"), scratch_path("two"), "none"};
    struct reader_task readers[THREADS];

    start_readers(readers, site.object);
    for (unsigned turn = 0; turn < 6 || !readers[0].task.done; turn++) {
        double ratio = 0;

        expect_ok(quire_set(site.cache, "trace_file", paths[turn % COUNT_OF(paths)]));
        expect_ok(quire_set(site.cache, "forecast", turn % 2 ? "on" : "off"));
        int result = quire_forecast(site.cache, LEAST_BUDGET, &ratio);
        expect(turn % 2 ? result == 0 || result == -EAGAIN : result == -ENOTSUP);
    }
    finish_readers(readers);
    site_end(site);
}
