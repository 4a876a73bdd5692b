#include "os/fence.h"

#include "os/areas.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct os_fence *fences;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void unlink_fence(const struct os_fence *fence)
{
    *fence->link = fence->next;
    if (fence->next)
        fence->next->link = fence->link;
}

static void before_fork(void)
{
    take_lock();
    for (const struct os_fence *fence = fences; fence; fence = fence->next)
        if (fence->is_forkable && !fence->is_inherited)
            os_allow_fork(fence->address, fence->size, true);
}

/*
 * An older handler has run already, and may have been given addresses in a range that did not come along. The
 * child's own children inherit these gaps like any others.
 */
static void enter_child(void)
{
    for (struct os_fence *fence = fences; fence; fence = fence->next) {
        if (fence->is_inherited)
            continue;
        if (fence->is_forkable)
            os_make_gap(fence->address, fence->size);
        else
            os_fill_with_gaps(fence->address, fence->size);
        unlink_fence(fence);
    }
    drop_lock();
}

int os_fences_set_up(void)
{
    return -pthread_atfork(before_fork, drop_lock, enter_child);
}

void os_fence_raise(struct os_fence *fence, void *address, size_t size)
{
    take_lock();
    *fence = (struct os_fence){fences, &fences, address, size, false, false};
    if (fences)
        fences->link = &fence->next;
    fences = fence;
    drop_lock();
}

void os_fence_remove(struct os_fence *fence)
{
    take_lock();
    unlink_fence(fence);
    drop_lock();
}
