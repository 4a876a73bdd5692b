#include "soak/watchdog.h"

#include "soak/trouble.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct watchdog {
    struct round *round;
    pthread_t thread;
    int stop[2];
    uint64_t beats[SOAK_MAX_THREADS + 1];
    unsigned seconds_still[SOAK_MAX_THREADS + 1];
};

void watchdog_beat(struct worker *worker, const char *doing)
{
    atomic_store_explicit(&worker->doing, doing, memory_order_relaxed);
    atomic_fetch_add_explicit(&worker->beats, 1, memory_order_relaxed);
}

static void report_hang(const struct watchdog *watchdog)
{
    for (unsigned i = 0; i <= SOAK_MAX_THREADS; i++) {
        const char *doing = watchdog->round->workers[i].doing;

        if (doing)
            fprintf(stderr, "  thread %u: in \"%s\" for %u s\n", i, doing, watchdog->seconds_still[i]);
    }
    soak_fail("a step has not ended in %u s", watchdog->round->plan->patience);
}

/* It counts its own wakings and not the clock, so that a stopped or suspended process is no hang. */
static void *watch(void *argument)
{
    struct watchdog *watchdog = argument;
    struct pollfd stop = {.fd = watchdog->stop[0], .events = POLLIN};

    while (poll(&stop, 1, 1000) <= 0) {
        for (unsigned i = 0; i <= SOAK_MAX_THREADS; i++) {
            const struct worker *worker = &watchdog->round->workers[i];
            uint64_t beats = worker->beats;
            bool still = worker->doing && beats == watchdog->beats[i];

            watchdog->beats[i] = beats;
            watchdog->seconds_still[i] = still ? watchdog->seconds_still[i] + 1 : 0;
            if (watchdog->seconds_still[i] >= watchdog->round->plan->patience)
                report_hang(watchdog);
        }
    }
    return NULL;
}

struct watchdog *watchdog_start(struct round *round)
{
    struct watchdog *watchdog = test_alloc(sizeof *watchdog);

    watchdog->round = round;
    if (pipe2(watchdog->stop, O_CLOEXEC) != 0 ||
        pthread_create(&watchdog->thread, NULL, watch, watchdog) != 0)
        soak_fail("cannot start the watchdog");
    return watchdog;
}

void watchdog_stop(struct watchdog *watchdog)
{
    close(watchdog->stop[1]);
    pthread_join(watchdog->thread, NULL);
    close(watchdog->stop[0]);
    free(watchdog);
}
