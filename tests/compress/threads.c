/* Threads that write, read and discard while records are made, compacted and spilled. */
#include "compress/sample.h"

enum { THREADS = 6, OBJECTS = 3 };

struct worker {
    struct task task;
    const struct sample *sample;
    uint64_t first, pages; /* its own part */
    struct rng rng;
};

static int64_t work(void *argument)
{
    struct worker *worker = argument;

    for (uint64_t step = 0; step < test_option("steps", 1000); step++) {
        uint64_t first = worker->first + rng_below(&worker->rng, worker->pages - 8);
        uint64_t end = first + 1 + rng_below(&worker->rng, 8);
        uint64_t draw = rng_below(&worker->rng, 100);

        if (draw < 50)
            sample_write(worker->sample, first, end);
        else if (draw < 98)
            sample_expect(worker->sample, first, end);
        else
            sample_discard(worker->sample, first, end);
    }
    return 0;
}

static void run_workers(const char *settings, uint64_t size, enum texture texture)
{
    quire_cache *cache = make_compressing_cache(4 * MIB, settings);
    struct sample samples[OBJECTS];
    struct worker workers[THREADS];

    for (int i = 0; i < OBJECTS; i++)
        samples[i] = sample_open(cache, size, texture, false);
    for (uint64_t i = 0; i < THREADS; i++) {
        uint64_t pages = samples[0].pages / (THREADS / OBJECTS);

        workers[i] = (struct worker){.sample = &samples[i % OBJECTS],
                                     .first = i / OBJECTS * pages,
                                     .pages = pages,
                                     .rng = rng_start(i)};
        task_start(&workers[i].task, work, &workers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        await((check_cache(cache), workers[i].task.done));
        task_finish(&workers[i].task);
    }
    expect_at_least(counter(cache, "decompressions"), samples[0].pages / 4);
    for (int i = 0; i < OBJECTS; i++) {
        sample_expect_all(&samples[i]);
        sample_close(&samples[i]);
    }
    end_cache(cache);
}

TEST(threads_share_the_log)
{
    run_workers("compress=lz4,swap_limit=0", 3 * MIB, FOURFOLD);
}

TEST(threads_share_the_log_and_swap)
{
    run_workers("compress=lz4", 8 * MIB, MIXED);
    run_workers("compress=zstd,io=threads", 8 * MIB, MIXED);
}
