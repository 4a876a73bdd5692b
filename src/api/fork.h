/* fork=copy: a forked child goes on with a cache of its own. */
#ifndef QUIRE_API_FORK_H
#define QUIRE_API_FORK_H

#include "api/cache.h"

/* These two wait for a fork that is under way. */
int fork_enlist(quire_cache *cache);
void fork_delist(quire_cache *cache);

#endif
