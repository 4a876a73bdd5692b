#include "os/fence.h"

#include <pthread.h>
#include <sys/mman.h>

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

/* The child's own children inherit these mappings like any others. */
static void enter_child(void)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;

    for (; fences; fences = fences->next)
        (void)mmap(fences->address, fences->size, PROT_NONE, flags, -1, 0);
    drop_lock();
}

int os_fences_set_up(void)
{
    return -pthread_atfork(take_lock, drop_lock, enter_child);
}

void os_fence_raise(struct os_fence *fence, void *address, size_t size)
{
    take_lock();
    *fence = (struct os_fence){fences, &fences, address, size};
    if (fences)
        fences->link = &fence->next;
    fences = fence;
    drop_lock();
}

void os_fence_remove(struct os_fence *fence)
{
    take_lock();
    *fence->link = fence->next;
    if (fence->next)
        fence->next->link = fence->link;
    drop_lock();
}
