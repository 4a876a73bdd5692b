/* BSD's and System V's calls, which the C library would pass to the kernel behind masks.c and signals.c. */
#include "run/masks.h"

static int change_word(int how, int word)
{
    sigset_t set;
    sigset_t before;

    sigemptyset(&set);
    add_bits(&set, (unsigned)word);
    return sigprocmask(how, &set, &before) ? -1 : (int)bits_of(&before);
}

static int interposed_sigblock(int word)
{
    return change_word(SIG_BLOCK, word);
}
EXPORT(sigblock, interposed_sigblock);

static int interposed_sigsetmask(int word)
{
    return change_word(SIG_SETMASK, word);
}
EXPORT(sigsetmask, interposed_sigsetmask);

static int change_one(int how, int number, sigset_t *before)
{
    sigset_t set;

    sigemptyset(&set);
    return sigaddset(&set, number) ? -1 : sigprocmask(how, &set, before);
}

static int interposed_sighold(int number)
{
    return change_one(SIG_BLOCK, number, NULL);
}
EXPORT(sighold, interposed_sighold);

static int interposed_sigrelse(int number)
{
    return change_one(SIG_UNBLOCK, number, NULL);
}
EXPORT(sigrelse, interposed_sigrelse);

static int interposed_sigignore(int number)
{
    return sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}
EXPORT(sigignore, interposed_sigignore);

static sighandler_t interposed_sigset(int number, sighandler_t handler)
{
    bool holds = handler == SIG_HOLD;
    struct sigaction action = {.sa_handler = handler};
    struct sigaction before;
    sigset_t mask;

    if (sigaction(number, holds ? NULL : &action, &before) ||
        change_one(holds ? SIG_BLOCK : SIG_UNBLOCK, number, &mask))
        return SIG_ERR;
    return sigismember(&mask, number) ? SIG_HOLD : before.sa_handler;
}
EXPORT(sigset, interposed_sigset);
