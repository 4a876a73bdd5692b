#include "soak/governor.h"

#include "soak/trouble.h"
#include "soak/world.h"
#include "support/support.h"

#include <inttypes.h>

static const char *const group_names[SOAK_GROUPS] = {"first", "second"};

void governor_create_groups(struct round *round)
{
    for (size_t i = 0; i < SOAK_GROUPS && round->plan->has_groups; i++)
        if (quire_group_create(round->cache, group_names[i], NULL, &round->groups[i]) != 0)
            soak_fail("%s", quire_last_error());
}

void governor_destroy_groups(struct round *round)
{
    for (size_t i = 0; i < SOAK_GROUPS && round->groups[i]; i++) {
        uint64_t pages = 1;

        if (quire_group_counter(round->groups[i], "resident_pages", &pages) != 0 || pages != 0 ||
            quire_group_destroy(round->groups[i]) != 0)
            soak_fail("a group with no object has %" PRIu64 " pages: %s", pages, quire_last_error());
    }
}

static void move_budget(struct round *round, struct rng *rng)
{
    uint64_t before = counter(round->cache, "budget");
    uint64_t budget =
        round->budget + (rng_below(rng, 2) ? rng_below(rng, (GOVERNOR_REACH - 1) * round->budget) : 0);
    char text[32];

    snprintf(text, sizeof text, "%" PRIu64, budget);
    int result = quire_set(round->cache, "budget", text);
    if (result != -EBUSY)
        succeeded(result, "set", "budget");
    if (counter(round->cache, "budget") != (result ? before : budget) ||
        counter(round->cache, "frames") * round->plan->page_size > (result ? before : budget))
        soak_fail("setting a budget of %s gave %d, and left %" PRIu64 " with %" PRIu64 " frames", text,
                  result, counter(round->cache, "budget"), counter(round->cache, "frames"));
}

/* A floor may be refused for its ceiling's sake, and a ceiling for its floor's. */
static void change_group(quire_group *group, struct rng *rng)
{
    static const char *const floors[] = {"0", "10%", "40%"};
    static const char *const ceilings[] = {"100%", "45%", "15%"};
    bool is_floor = rng_below(rng, 2);
    int result = quire_group_set(group, is_floor ? "floor" : "ceiling",
                                 (is_floor ? floors : ceilings)[rng_below(rng, 3)]);

    if (result != 0 && (result != -EINVAL || !strstr(quire_last_error(), "above its ceiling")))
        soak_fail("%s", quire_last_error());
}

static void change_setting(struct round *round, struct rng *rng)
{
    static const char *const times[] = {"off", "0", "20ms", "10s"};
    /* The simulator's memory runs short, and the follower then goes down to the least that a cache can have.
     */
    bool may_follow = world_is_real || round->budget == LEAST_PAGES * round->plan->page_size;
    bool is_time = !may_follow || rng_below(rng, 2);
    const char *name = is_time ? "release_after" : "follow_limit";
    const char *value = is_time ? times[rng_below(rng, 4)] : rng_below(rng, 2) ? "on" : "off";
    int result = quire_set(round->cache, name, value);

    if (result != -EAGAIN) /* the follower is a thread, which may be refused */
        succeeded(result, "set", name);
}

void *governor_run(void *argument)
{
    struct round *round = argument;
    struct rng rng = {~round->plan->seed};

    while (!round->stop) {
        uint64_t choice = rng_below(&rng, 8);

        if (choice == 0)
            change_setting(round, &rng);
        else if (round->plan->has_groups && (choice < 4 || !round->plan->resizes))
            change_group(round->groups[rng_below(&rng, SOAK_GROUPS)], &rng);
        else if (round->plan->resizes)
            move_budget(round, &rng);
        world_pause(&round->stop);
    }
    return NULL;
}
