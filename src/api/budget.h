/* The budget: what it may be, setting it, and the thread that lowers it while memory is short. */
#ifndef QUIRE_API_BUDGET_H
#define QUIRE_API_BUDGET_H

#include "base/event.h"
#include "base/settings.h"

#include <quire.h>

struct follower {
    os_thread thread;
    bool is_started;
    atomic_bool is_stopping;
    struct event call;
};

/* Fills in the budgets of a new cache, or refuses them. */
int budget_settle(struct settings *settings);

/* These two need the budget's mutex. */

/* Takes on the settings that a cache is about to get. A failure leaves the budget as it was. */
int budget_configure(quire_cache *cache, const struct settings *settings);

/* Starts the follower, if the settings call for one. */
int follower_start(quire_cache *cache, const struct settings *settings);

void follower_stop(quire_cache *cache);

#endif
