#include "base/lock.h"

void lock_defer(void (*run)(void *argument), void *argument)
{
    if (!os_local.locks) {
        run(argument);
        return;
    }
    for (uint32_t i = 0; i < os_local.deferred_count; i++)
        if (os_local.deferred[i].run == run && os_local.deferred[i].argument == argument)
            return;
    ASSERT(os_local.deferred_count < OS_DEFERRED_MOST);
    if (os_local.deferred_count < OS_DEFERRED_MOST)
        os_local.deferred[os_local.deferred_count++] = (struct os_deferred){run, argument};
    else
        run(argument);
}

void lock_run_deferred(void)
{
    while (os_local.deferred_count) {
        struct os_deferred next = os_local.deferred[--os_local.deferred_count];

        next.run(next.argument);
    }
}
