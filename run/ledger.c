#include "run/ledger.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

void ledger_init_mutex(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static void vacate_if_dead(struct seat *seat)
{
    int error = pthread_mutex_trylock(&seat->alive);

    if (error == EOWNERDEAD)
        pthread_mutex_consistent(&seat->alive);
    else if (error)
        return;
    pthread_mutex_unlock(&seat->alive);
    seat->is_taken = false;
}

void ledger_lock(struct ledger *ledger)
{
    /* A holder that died was changing only its own seat, which goes now. */
    if (pthread_mutex_lock(&ledger->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&ledger->lock);
    for (uint32_t i = 0; i < ledger->seats_used; i++) {
        if (ledger->seats[i].is_taken)
            vacate_if_dead(&ledger->seats[i]);
    }
}

void ledger_unlock(struct ledger *ledger)
{
    pthread_mutex_unlock(&ledger->lock);
}

bool ledger_note_unpaged(struct ledger *ledger, enum unpaged reason)
{
    uint32_t bit = UINT32_C(1) << reason;
    struct stat status;

    ledger->unpaged |= bit;
    return !(ledger->told & bit) && fstat(STDERR_FILENO, &status) == 0 &&
           status.st_dev == ledger->error_device && status.st_ino == ledger->error_inode &&
           !(atomic_fetch_or(&ledger->told, bit) & bit);
}

uint64_t ledger_sum(const struct ledger *ledger, enum level level)
{
    uint64_t sum = 0;

    for (uint32_t i = 0; i < ledger->seats_used; i++)
        sum += ledger->seats[i].is_taken ? ledger->seats[i].levels[level] : 0;
    return sum;
}
