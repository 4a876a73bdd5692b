/* One round: the cache, its workers, and the thread that checks invariants and makes the weather. */
#include "soak/round.h"

#include "api/check.h"
#include "soak/governor.h"
#include "soak/stamped.h"
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"
#include "soak/watchdog.h"
#include "soak/world.h"
#include "support/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FAVOURED_WEIGHT = 200 };

static const struct operation {
    const char *name;
    void (*run)(struct step *step);
    unsigned weight;
} operations[] = {
    {"read", op_read, 180},        {"scan", op_scan, 10},
    {"batch", op_batch, 40},       {"write", op_write, 180},
    {"queue", op_queue, 60},       {"look", op_look, 120},
    {"store", op_store, 140},      {"copy within", op_copy_within, 30},
    {"park", op_park, 30},         {"touch past the end", op_touch_past_end, 10},
    {"remap", op_remap, 6},        {"race", op_race, 40},
    {"truncate", op_truncate, 12}, {"discard", op_discard, 20},
    {"allocate", op_allocate, 6},  {"seek", op_seek, 12},
    {"advise", op_advise, 40},     {"tune", op_tune, 4},
    {"sync", op_sync, 50},         {"sync all", op_sync_all, 4},
    {"refresh", op_refresh, 12},   {"outside write", op_outside_write, 4},
    {"reopen", op_reopen, 4},
};

_Static_assert(COUNT_OF(operations) == OPERATIONS, "each operation has a weight in the round");

/* A rare operation meets itself, or another rare one, only in a round that favours them. */
static void weigh_operations(struct worker *supervisor)
{
    struct round *round = supervisor->round;

    for (size_t i = 0; i < OPERATIONS; i++) {
        uint64_t draw = round->plan->lopsided ? rng_below(&supervisor->rng, 8) : 1;

        round->weights[i] = draw == 0 ? FAVOURED_WEIGHT : draw < 5 || i == 0 ? operations[i].weight : 0;
    }
}

static const struct operation *choose_operation(struct worker *worker)
{
    const unsigned *weights = worker->round->weights;
    uint64_t total = 0;
    size_t chosen = 0;

    for (size_t i = 0; i < OPERATIONS; i++)
        total += weights[i];
    for (uint64_t draw = rng_below(&worker->rng, total); draw >= weights[chosen]; chosen++)
        draw -= weights[chosen];
    return &operations[chosen];
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct round *round = worker->round;

    while (!round->stop) {
        const struct operation *operation = choose_operation(worker);
        struct step step = step_choose(worker);

        watchdog_beat(worker, operation->name);
        operation->run(&step);
        if (atomic_fetch_add_explicit(&round->steps, 1, memory_order_relaxed) + 1 >= round->plan->steps)
            round->stop = true;
    }
    os_wake(&round->stop, true);
    if (worker->queue && quire_queue_destroy(worker->queue) != 0)
        soak_fail("%s", quire_last_error());
    watchdog_beat(worker, NULL);
    return NULL;
}

static struct worker *hire(struct round *round, unsigned number)
{
    struct worker *worker = &round->workers[number];

    worker->round = round;
    worker->number = number;
    worker->rng = (struct rng){round->plan->seed * (SOAK_MAX_THREADS + 1) + number};
    worker->rng.state = rng_next(&worker->rng);
    worker->buffer = test_alloc(STEP_MAX_BYTES);
    worker->queued_bytes = test_alloc(STEP_MAX_BYTES);
    return worker;
}

static void check_invariants(const struct round *round)
{
    const char *broken = cache_check(round->cache);

    if (broken)
        soak_fail("an invariant is broken: %s", broken);
}

static void cut_power(struct worker *supervisor)
{
    struct round *round = supervisor->round;
    bool checked = false;

    for (unsigned i = 0; i < round->subject_count; i++)
        checked |= subject_cut_power(supervisor, &round->subjects[i]);
    round->power_cuts += checked;
}

static void supervise(struct worker *supervisor)
{
    /* Calm spells let the retries of steps end; a total outage fills the cache with unwritable pages. */
    static const unsigned failure_rates[] = {0, 0, 0, 8, 8, 64, 256, 1024};
    struct round *round = supervisor->round;
    uint64_t start = os_now();

    while (!round->stop) {
        watchdog_beat(supervisor, "check invariants");
        check_invariants(round);
        if (round->plan->faults)
            trouble_set_rate(failure_rates[rng_below(&supervisor->rng, COUNT_OF(failure_rates))]);
        world_pause(&round->stop);
        if (!world_is_real)
            cut_power(supervisor);
        if (round->plan->milliseconds && os_now() - start >= round->plan->milliseconds * MILLISECOND)
            round->stop = true;
    }
    trouble_set_rate(0);
}

/* Makes the cache, and learns what this machine allows. Gives false if it refuses the plan. */
static bool create_cache(struct round *round, const struct world_file *file, struct soak_result *result)
{
    const struct soak_plan *plan = round->plan;
    struct quire_object_options options = {.struct_size = sizeof options, .map_size = plan->page_size};
    quire_object *probe = NULL;
    char settings[QUIRE_MAX_SETTINGS];
    void *address;

    snprintf(settings, sizeof settings,
             "page_size=%zu,io=%s,direct=%s,compress=%s,swap_dir=%s,max_budget=%" PRIu64, plan->page_size,
             plan->io, plan->direct, plan->compress ? plan->compress : "off", world_directory(),
             round->budget * (plan->resizes ? GOVERNOR_REACH : 1));
    int error = quire_create(round->budget, settings, &round->cache);
    if (!error)
        error = quire_open(round->cache, world_file_path(file), O_RDWR, &options, &probe);
    if (error) {
        snprintf(result->refusal, sizeof result->refusal, "%s", quire_last_error());
        quire_destroy(round->cache);
        return false;
    }
    error = world_is_real ? quire_map(probe, 0, &address) : -ENOTSUP;
    round->can_map = error != -ENOTSUP && succeeded(error, "map", "an empty file");
    if (round->can_map)
        succeeded(quire_unmap(probe), "unmap", "an empty file");
    return succeeded(quire_close(probe), "close", "an empty file");
}

static void run_workers(struct worker *supervisor)
{
    struct round *round = supervisor->round;

    for (unsigned i = 0; i < round->plan->threads; i++) {
        struct worker *worker = hire(round, i);

        worker->thread = world_thread_start(work, worker);
    }
    pthread_t governor = world_thread_start(governor_run, round);
    supervise(supervisor);
    os_wake(&round->stop, true);
    watchdog_beat(supervisor, "wait for the budget to settle");
    os_thread_join(governor);
    watchdog_beat(supervisor, NULL);
    for (unsigned i = 0; i < round->plan->threads; i++)
        os_thread_join(round->workers[i].thread);
}

static void destroy_cache(struct round *round, struct soak_result *result)
{
    static const char *const gauges[] = {"pinned_pages", "dirty_pages", "resident_pages", "swapped_pages",
                                         "compressed_pages"};

    check_invariants(round);
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        if (counter(round->cache, gauges[i]) != 0)
            soak_fail("%s is %" PRIu64 " with no object open", gauges[i], counter(round->cache, gauges[i]));
    }
    result->evictions = counter(round->cache, "evictions");
    result->map_faults = counter(round->cache, "map_faults");
    if (quire_destroy(round->cache) != 0)
        soak_fail("%s", quire_last_error());
}

static void play(struct worker *supervisor, struct soak_result *result)
{
    struct round *round = supervisor->round;

    weigh_operations(supervisor);
    governor_create_groups(round);
    subjects_create(supervisor);
    round->stamped[0] = stamped_create(round, false);
    round->stamped[1] = stamped_create(round, true);
    run_workers(supervisor);

    watchdog_beat(supervisor, "tear down");
    check_invariants(round);
    stamped_destroy(round->stamped[0]);
    stamped_destroy(round->stamped[1]);
    for (unsigned i = 0; i < round->subject_count; i++)
        subject_destroy(supervisor, &round->subjects[i]);
    governor_destroy_groups(round);
    destroy_cache(round, result);
}

bool soak_run(const struct soak_plan *plan, struct soak_result *result)
{
    *result = (struct soak_result){0};
    trouble_begin(plan);

    struct round *round = test_alloc(sizeof *round);
    round->plan = plan;
    round->budget = plan->budget;
    if (round->budget == 0)
        round->budget =
            LEAST_PAGES * plan->page_size > LEAST_BUDGET ? LEAST_PAGES * plan->page_size : LEAST_BUDGET;
    round->longest_step = lesser(STEP_MAX_BYTES, round->budget / 32 * 3);
    round->subject_count = plan->subjects ? plan->subjects : SUBJECTS;

    struct worker *supervisor = hire(round, SOAK_MAX_THREADS);
    world_begin(round);
    watchdog_beat(supervisor, "set up");
    struct world_file *probe = world_file_create("probe", 0);
    bool allowed = create_cache(round, probe, result);
    world_file_destroy(probe);
    struct world_file *trace = world_file_create("trace", 0);
    round->trace_path = world_file_path(trace);
    if (allowed)
        play(supervisor, result);
    world_file_destroy(trace);
    world_end();

    result->faults_injected = trouble_end();
    result->steps = round->steps;
    result->power_cuts = round->power_cuts;
    for (unsigned i = 0; i <= SOAK_MAX_THREADS; i++) {
        result->bytes_compared += round->workers[i].bytes_compared;
        free(round->workers[i].buffer);
        free(round->workers[i].queued_bytes);
    }
    free(round);
    return allowed;
}
