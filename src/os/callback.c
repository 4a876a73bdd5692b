/* The callbacks that a thread is inside. The simulator shares this file. */
#include "os/thread.h"

void os_callback_enter(struct os_callback *callback, const void *owner)
{
    *callback = (struct os_callback){.owner = owner, .outer = os_local.callback};
    os_local.callback = callback;
    os_local.fast_lane = 0;
}

void os_callback_leave(const struct os_callback *callback)
{
    os_local.callback = callback->outer;
    os_local.fast_lane = callback->outer ? 0 : os_local.lane;
}

bool os_in_callback(const void *owner)
{
    for (const struct os_callback *callback = os_local.callback; callback; callback = callback->outer)
        if (callback->owner == owner)
            return true;
    return false;
}
