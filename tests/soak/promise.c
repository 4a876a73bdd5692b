#include "soak/promise.h"

static void append(struct promises *promises, uint64_t start, uint64_t end)
{
    if (start < end && promises->count < PROMISES_MOST)
        promises->ranges[promises->count++] = (struct promise){start, end};
}

static void cut_out(struct promises *promises, uint64_t start, uint64_t end)
{
    for (unsigned i = promises->count; i-- > 0;) {
        struct promise old = promises->ranges[i];

        if (old.start >= end || old.end <= start)
            continue;
        promises->ranges[i] = promises->ranges[--promises->count];
        append(promises, old.start, start);
        append(promises, end, old.end);
    }
}

void promises_add(struct promises *promises, uint64_t start, uint64_t end)
{
    os_mutex_lock(&promises->lock);
    cut_out(promises, start, end);
    promises->count -= promises->count == PROMISES_MOST; /* the newest is the likeliest to be broken */
    append(promises, start, end);
    os_mutex_unlock(&promises->lock);
}

void promises_withdraw(struct promises *promises, uint64_t start, uint64_t end)
{
    os_mutex_lock(&promises->lock);
    cut_out(promises, start, end);
    os_mutex_unlock(&promises->lock);
}
