#include "absence.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct watch {
    uint64_t epoch;
    const char *journal;
    const char *log;
    bool no_journal;
    bool no_log;
};

static _Atomic uint64_t epoch;
static _Thread_local struct watch watched;

void qvfs_absence_watch(const char *journal, const char *log)
{
    uint64_t now = atomic_load(&epoch);

    if (watched.epoch != now || watched.journal != journal)
        watched = (struct watch){.epoch = now, .journal = journal, .log = log};
}

bool *qvfs_absence_of(const char *name)
{
    if (watched.epoch != atomic_load(&epoch))
        return NULL;
    if (name == watched.journal)
        return &watched.no_journal;
    return name == watched.log ? &watched.no_log : NULL;
}

void qvfs_absence_forget(void)
{
    atomic_fetch_add(&epoch, 1);
}
