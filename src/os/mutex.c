#include "os/thread.h"
#include "os/wait.h"

/* Most holds end sooner than a sleep and a wake-up would. This is some ten microseconds. */
#define SPINS 400

void os_mutex_await(struct os_mutex *mutex)
{
    for (unsigned spins = 0; spins < SPINS && os_spin(); spins++)
        if (load_relaxed(&mutex->word) == OS_MUTEX_FREE && os_mutex_try(mutex))
            return;
    while (atomic_exchange(&mutex->word, OS_MUTEX_CONTENDED) != OS_MUTEX_FREE)
        os_wait(&mutex->word, OS_MUTEX_CONTENDED, NEVER, "a lock");
}
