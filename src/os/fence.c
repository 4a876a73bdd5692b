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

/* Parts of a window may have come along, and go now. The child's own children inherit these gaps like any
 * others. */
static void enter_child(void)
{
    for (struct os_fence *fence = fences; fence; fence = fence->next) {
        if (!fence->is_inherited) {
            os_make_gap(fence->address, fence->size);
            unlink_fence(fence);
        }
    }
    drop_lock();
}

int os_fences_set_up(void)
{
    return -pthread_atfork(take_lock, drop_lock, enter_child);
}

void os_fence_raise(struct os_fence *fence, void *address, size_t size)
{
    take_lock();
    *fence = (struct os_fence){fences, &fences, address, size, false};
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
