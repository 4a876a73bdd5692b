/* Caches whose budgets can grow later, for users who never wrote a call to quire_create(). */
#ifndef QUIRE_PLUGINS_GROWTH_H
#define QUIRE_PLUGINS_GROWTH_H

#include <inttypes.h>
#include <quire.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The machine's memory, or 0 where address space is rationed, and the host may need what Quire would take. */
static inline uint64_t room_to_grow(void)
{
    struct rlimit limit;
    long pages = sysconf(_SC_PHYS_PAGES);

    if (pages <= 0 || getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
        return 0;
    uint64_t memory = (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE);
    return memory < QUIRE_MAX_BUDGET ? memory : QUIRE_MAX_BUDGET;
}

/*
 * As quire_create(), with room_to_grow() as the default of max_budget. A cache that cannot be made so, as one
 * that starts out larger, is made as it was asked for.
 */
static inline int create_growable_cache(uint64_t budget, const char *settings, quire_cache **out)
{
    char growable[2 * QUIRE_MAX_SETTINGS];
    uint64_t room = room_to_grow();
    /* Of two values for one name, the later counts. */
    int length = snprintf(growable, sizeof growable, "max_budget=%" PRIu64 ",%s", room, settings);

    if (room > 0 && (size_t)length < sizeof growable && quire_create(budget, growable, out) == 0)
        return 0;
    return quire_create(budget, settings, out);
}

#endif
