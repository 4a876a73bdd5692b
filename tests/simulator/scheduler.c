#include "simulator/scheduler.h"

#include "simulator/failure.h"
#include "simulator/layout.h"
#include "simulator/thread.h"
#include "support/support.h"

#include <inttypes.h>

#define POINT_TIME UINT64_C(10)

/* The longest wait that has a reason is a sync's second for a held page. */
#define IDLE_MOST (2 * SECOND)

/* Two calls are at least four bytes apart. */
enum { SITE_BYTES = 4, SITES = 1 << 18, SITE_UNSEEN = 0, SITE_QUIET = UINT16_MAX };

/* How a seed schedules. */
struct strategy {
    bool by_priority;    /* the highest runs, and a preemption makes it the lowest; else any runs */
    uint64_t mean_turn;  /* points between preemptions */
    uint64_t site_odds;  /* one in so many places in the code stalls the threads that pass it; 0: none */
    unsigned stall_bits; /* a stall takes up to 2^this nanoseconds */
};

static struct {
    struct sim_run *run;
    struct rng rng;
    struct strategy strategy;
    unsigned count; /* no fiber from here on is in use */
    uint64_t points;
    uint64_t skipped;                          /* the time in which every fiber waited */
    uint64_t turn_end, first_alarm, next_look; /* in points */
    uint64_t lowest_priority;
    /* Visits until each place's next stall. Going by place gives rare code as many stalls as the hit path. */
    uint16_t fuses[SITES];
} world;

uint64_t sim_below(uint64_t bound)
{
    __extension__ typedef unsigned __int128 wide;

    return (uint64_t)((wide)rng_next(&world.rng) * bound >>
                      64); /* a division would take longer than a switch */
}

bool sim_one_in(uint64_t odds)
{
    return sim_below(odds) == 0;
}

uint64_t sim_spread(unsigned bits)
{
    return 1 + sim_below(UINT64_C(1) << sim_below(bits + 1));
}

uint64_t sim_now(void)
{
    return SECOND + world.skipped + world.points * POINT_TIME;
}

void sim_trace(const char *event, uint64_t first, uint64_t second)
{
    struct rng mixer = {world.run->hash + world.points};

    mixer.state = rng_next(&mixer) + first;
    world.run->hash = rng_next(&mixer) + second;
    if (world.run->prints_trace)
        fprintf(stderr, "%9" PRIu64 " %2u %-12s %s %#" PRIx64 " %#" PRIx64 "\n", world.points,
                fiber_self->number, fiber_self->name, event, first, second);
}

static void make_ready(struct fiber *fiber)
{
    fiber->state = FIBER_READY;
    if (world.strategy.by_priority && fiber->priority > fiber_self->priority)
        world.next_look = 0;
}

static void set_alarm(const struct fiber *fiber)
{
    uint64_t left = fiber->deadline - min_u64(fiber->deadline, sim_now());
    uint64_t point = world.points + left / POINT_TIME + (left % POINT_TIME != 0);

    world.first_alarm = min_u64(world.first_alarm, min_u64(point, fiber->last_point));
}

/* Wakes the fibers that are due, and finds when the next will be. Gives the first deadline. */
static uint64_t ring_alarms(void)
{
    uint64_t now = sim_now();
    uint64_t deadline = NEVER;

    world.first_alarm = world.run->points_most;
    for (struct fiber *fiber = fibers + 1; fiber < fibers + world.count; fiber++) {
        if (fiber->state != FIBER_WAITING)
            continue;
        if (fiber->deadline <= now || fiber->last_point <= world.points) {
            make_ready(fiber);
            continue;
        }
        deadline = min_u64(deadline, fiber->deadline);
        set_alarm(fiber);
    }
    return deadline;
}

static struct fiber *choose(void)
{
    struct fiber *ready[FIBERS_MOST];
    unsigned count = 0;

    for (struct fiber *fiber = fibers + 1; fiber < fibers + world.count; fiber++) {
        ready[count] = fiber;
        count += fiber->state == FIBER_READY;
    }
    if (count == 0)
        return NULL;
    struct fiber *chosen = ready[count > 1 ? sim_below(count) : 0];

    for (unsigned i = 0; world.strategy.by_priority && i < count; i++)
        if (ready[i]->priority > chosen->priority)
            chosen = ready[i];
    return chosen;
}

static struct fiber *choose_or_skip_ahead(void)
{
    if (world.points >= world.first_alarm)
        ring_alarms();
    struct fiber *next = choose();

    if (next)
        return next;
    uint64_t deadline = ring_alarms();

    if (deadline == NEVER)
        sim_fail("deadlock: every thread waits");
    if (deadline - sim_now() > IDLE_MOST)
        sim_fail("deadlock: every thread waits, and only a distant timeout would end that");
    world.skipped += deadline - sim_now();
    ring_alarms();
    return choose();
}

static void reschedule(void)
{
    if (world.points >= world.run->points_most)
        sim_fail("livelock: the run has not ended after %" PRIu64 " points", world.points);
    struct fiber *next = choose_or_skip_ahead();

    world.next_look = min_u64(world.turn_end, world.first_alarm);
    if (next == fiber_self)
        return;
    sim_trace("switches to", next->number, 0);
    world.run->switches++;
    fiber_switch(next);
}

static void block(const void *word, uint64_t deadline, uint64_t last_point, const char *what)
{
    struct fiber *self = fiber_self;

    sim_trace(what, deadline, 0);
    self->state = FIBER_WAITING;
    self->word = word;
    self->what = what;
    self->deadline = deadline;
    self->last_point = last_point;
    set_alarm(self);
    reschedule();
}

void sim_wait(const void *word, uint64_t deadline, const char *what)
{
    block(word, deadline, UINT64_MAX, what);
}

void sim_wait_for_points(const void *word, uint64_t points, const char *what)
{
    block(word, NEVER, world.points + points, what);
}

void sim_wake(const void *word, bool all)
{
    struct fiber *chosen = NULL;
    unsigned count = 0;

    for (struct fiber *fiber = fibers + 1; fiber < fibers + world.count; fiber++) {
        if (fiber->state != FIBER_WAITING || fiber->word != word)
            continue;
        if (all)
            make_ready(fiber);
        else if (sim_one_in(++count))
            chosen = fiber;
    }
    if (chosen)
        make_ready(chosen);
}

static NOINLINE void look_around(void)
{
    if (world.points >= world.turn_end) {
        world.turn_end = world.points + 1 + sim_below(2 * world.strategy.mean_turn);
        fiber_self->priority = --world.lowest_priority;
    }
    reschedule();
}

static NOINLINE void burn_fuse(uint16_t *fuse)
{
    if (*fuse == SITE_UNSEEN) {
        bool stalls = world.strategy.site_odds && sim_one_in(world.strategy.site_odds);

        *fuse = stalls ? (uint16_t)sim_spread(5) : SITE_QUIET;
    }
    if (*fuse == SITE_QUIET || --*fuse > 0)
        return;
    *fuse = (uint16_t)sim_spread(9);
    sim_wait(NULL, sim_now() + MICROSECOND + sim_spread(world.strategy.stall_bits), "the end of a stall");
}

void sim_point(const void *site)
{
    uint16_t *fuse = &world.fuses[(uintptr_t)site / SITE_BYTES % SITES];

    if (unlikely(++world.points >= world.next_look))
        look_around();
    if (unlikely(*fuse != SITE_QUIET))
        burn_fuse(fuse);
}

void sim_system_call(const char *name)
{
    if (os_local.locks)
        sim_fail("%s was called under a lock", name);
    sim_point(__builtin_return_address(0));
}

static void live(void)
{
    struct fiber *self = fiber_self;

    self->run(self->argument);
    sim_system_call("a thread's exit");
    thread_release();
    self->state = FIBER_ENDED;
    sim_wake(self, true);
    if (self->number == 1)
        fiber_switch(fibers);
    reschedule();
}

struct fiber *sim_start(const char *name, void *(*run)(void *), void *argument)
{
    unsigned number = 1;

    while (number < world.count && fibers[number].state != FIBER_FREE)
        number++;
    if (number == FIBERS_MOST)
        sim_fail("there are more than %d threads", FIBERS_MOST - 1);
    struct fiber *fiber = &fibers[number];

    world.count += number == world.count;
    *fiber = (struct fiber){.number = number, .name = name, .run = run, .argument = argument};
    fiber->priority = world.lowest_priority + sim_below(UINT32_MAX);
    fiber_prepare(fiber, live);
    make_ready(fiber);
    return fiber;
}

void sim_join(struct fiber *fiber)
{
    if (fiber->state == FIBER_FREE)
        sim_fail("thread %u was joined twice", fiber->number);
    while (fiber->state != FIBER_ENDED)
        sim_wait(fiber, NEVER, "a thread's end");
    fiber->state = FIBER_FREE;
}

static struct strategy choose_strategy(void)
{
    static const uint64_t site_odds[] = {0, 0, 4, 16, 64};
    struct strategy strategy = {.by_priority = sim_one_in(3)};

    strategy.mean_turn = UINT64_C(4) << sim_below(12);
    strategy.site_odds = site_odds[sim_below(COUNT_OF(site_odds))];
    strategy.stall_bits = sim_one_in(16) ? 30 : 18 + (unsigned)sim_below(6);
    return strategy;
}

void sim_run(struct sim_run *run, void *(*body)(void *), void *argument)
{
    memset(&world, 0, sizeof world);
    world.run = run;
    world.rng.state = run->seed;
    world.strategy = choose_strategy();
    world.count = 1;
    world.lowest_priority = UINT64_MAX / 2;
    run->hash = run->switches = 0;

    fiber_switch(sim_start("main", body, argument));
    fibers[1].state = FIBER_FREE;
    for (unsigned i = 2; i < world.count; i++)
        if (fibers[i].state != FIBER_FREE)
            sim_fail("thread %u, %s, was never joined", i, fibers[i].name);
    layout_reset();
    run->points = world.points;
}
