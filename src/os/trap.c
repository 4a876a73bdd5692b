#include "os/trap.h"

#include <pthread.h>

/* An instruction that raises one of these while it is blocked ends the process. */
static void fill_asynchronous(sigset_t *set)
{
    sigfillset(set);
    sigdelset(set, SIGSEGV);
    sigdelset(set, SIGBUS);
    sigdelset(set, SIGSYS);
}

void os_signals_block(struct os_signal_mask *before)
{
    sigset_t set;

    fill_asynchronous(&set);
    pthread_sigmask(SIG_SETMASK, &set, &before->set);
}

void os_signals_restore(const struct os_signal_mask *before)
{
    pthread_sigmask(SIG_SETMASK, &before->set, NULL);
}
