#include "run/thrift.h"

#include "run/layout.h"

/* A back-off lasts this many times what was lost, which holds the loss to about 3% of the time. */
#define BACKOFF_FACTOR 32

/* One long stall, as in a cgroup's reclaim, must not leave gigabytes in small pages. */
#define LONGEST_BACKOFF UINT64_C(1000000000)

bool thrift_allows_huge(const struct thrift *thrift, uint64_t now)
{
    uint64_t tables = thrift->tables;
    /* Tables 0, 1, 2, 4, 8... are small, to give a baseline and to replace one that was too high. */
    bool is_sample = (tables & (tables - 1)) == 0;

    return !is_sample && now >= thrift->huge_after;
}

void thrift_note(struct thrift *thrift, bool was_huge, uint64_t cost, uint64_t now)
{
    uint64_t loss = cost - least(cost, thrift->small_cost);

    thrift->tables++;
    if (was_huge)
        thrift->huge_after = most(thrift->huge_after, now + least(loss * BACKOFF_FACTOR, LONGEST_BACKOFF));
    else
        thrift->small_cost = cost;
}
