#include "simulator/seed.h"

#include "simulator/failure.h"
#include "support/support.h"

/* A step takes some hundreds of points, and thousands where it has to be tried again and again. */
#define POINTS_MOST UINT64_C(100000000)

enum { STEPS = 250 };

/* Most rounds are small, since a race is likelier in a cache that a few steps fill, and among few objects. */
static struct soak_plan make_plan(uint64_t seed)
{
    static const unsigned threads[] = {2, 2, 3, 3, 4, 4, 6, 12};
    static const unsigned subjects[] = {1, 2, 2, 3, 3, 5, 8, 0};
    struct soak_plan plan = {.seed = seed, .page_size = PAGE, .steps = STEPS};

    plan.threads = threads[sim_below(COUNT_OF(threads))];
    plan.subjects = subjects[sim_below(COUNT_OF(subjects))];
    plan.io = sim_one_in(3) ? "threads" : "auto";
    plan.direct = sim_one_in(4) ? "off" : "auto";
    plan.faults = sim_one_in(2);
    plan.resizes = sim_one_in(2);
    plan.has_groups = sim_one_in(3);
    plan.lopsided = !sim_one_in(4);
    plan.budget = (plan.subjects && plan.subjects <= 3 && sim_one_in(2) ? 64 : 96) * PAGE;
    plan.budget += plan.threads >= 4 ? 8 * PAGE : 0; /* for their queues, beside a trace's buffer */
    if (sim_one_in(64)) {                            /* the least that a user can have */
        plan.page_size = PAGE << 2 * sim_below(3);
        plan.budget = 0;
        plan.steps *= 2;
    }
    if (sim_one_in(3)) {
        plan.compress = "lz4";
        plan.budget += plan.budget ? 20 * PAGE : 0; /* for its work areas and tables */
    }
    return plan;
}

static void *play(void *argument)
{
    struct seed_result *result = argument;
    struct soak_plan plan = make_plan(result->run.seed);

    if (!soak_run(&plan, &result->soak))
        sim_fail("%s", result->soak.refusal);
    sim_trace("compared", result->soak.bytes_compared, result->soak.evictions);
    return NULL;
}

struct seed_result seed_run(uint64_t seed, bool prints_trace)
{
    struct seed_result result = {
        .run = {.seed = seed, .points_most = POINTS_MOST, .prints_trace = prints_trace}};

    sim_run(&result.run, play, &result);
    return result;
}
