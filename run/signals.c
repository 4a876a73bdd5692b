#include "run/signals.h"

#include <errno.h>
#include <string.h>

#include "run/holds.h"
#include "run/masks.h"
#include "run/pager.h"
#include "run/process.h"
#include "run/share.h"
#include "run/trap.h"

static const int reserved[] = {SIGSEGV, SIGBUS, SIGSYS};

/* The program's actions. A change fills the idle copy and then flips, so that a handler needs no lock. */
static struct disposition {
    struct sigaction copies[2];
    atomic_uint turn;
} dispositions[sizeof reserved / sizeof *reserved];

/* What was taken out of the masks of the program's other handlers. */
static _Atomic uint32_t withheld[NSIG];

/* Quire says that a fault failed by sending its thread a signal, which arrives at once. It is noted here. */
static THREAD_LOCAL siginfo_t *verdict;

static bool is_reserved(int number)
{
    return stage != STAGE_ASIDE && (number == SIGSEGV || number == SIGBUS || number == SIGSYS);
}

static struct disposition *disposition_of(int number)
{
    return &dispositions[number == SIGSEGV ? 0 : number == SIGBUS ? 1 : 2];
}

static struct sigaction action_of(int number)
{
    struct disposition *disposition = disposition_of(number);

    return disposition->copies[disposition->turn % 2];
}

static void install(int number, struct sigaction *before);

static void store_action(int number, const struct sigaction *action)
{
    struct disposition *disposition = disposition_of(number);
    unsigned turn = disposition->turn + 1;
    bool changes_stack = (action_of(number).sa_flags ^ action->sa_flags) & SA_ONSTACK;

    disposition->copies[turn % 2] = *action;
    disposition->turn = turn;
    if (changes_stack)
        install(number, NULL);
}

/* It returns only for a fault that `recurs` once the handler has returned, which ends any process. */
static void die_of(int number, siginfo_t *info, bool recurs)
{
    next()->sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    KERNEL(SYS_rt_tgsigqueueinfo, (uintptr_t)getpid(), (uintptr_t)gettid(), (uintptr_t)number,
           (uintptr_t)info);
    if (!recurs) /* the kernel drops that signal for the first process of a PID namespace */
        _exit(128 + number);
}

/* Quire, this copy or the program's own, sets si_errno in a signal that it sends for a failed access. */
static bool is_stand_in(const siginfo_t *info)
{
    return info->si_signo != SIGSYS && info->si_errno == EFAULT;
}

static bool is_ignored(const struct sigaction *action)
{
    return action->sa_handler == SIG_IGN || (action->sa_handler == SIG_DFL && getpid() == 1);
}

/* Does what the kernel would have done with the program's action. */
static void deliver(int number, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = action_of(number);
    bool is_sent = info->si_code <= 0 && !is_stand_in(info);

    if (is_sent && (is_ignored(&action) || masks_defer(number, context)))
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || masks_is_handling(number, context)) {
        die_of(number, info, number != SIGSYS && !is_sent && !is_stand_in(info));
        return;
    }
    if (action.sa_flags & (int)SA_RESETHAND)
        store_action(number, &(struct sigaction){.sa_handler = SIG_DFL});
    uint64_t own = action.sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(number);
    uint64_t outer = masks_enter_handler(context, bits_of(&action.sa_mask) | own);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
    masks_leave_handler(outer);
    strip_reserved(&context->uc_sigmask);
}

/* A program's handler could only fault again, so this ends it as the kernel's own shortage would. */
static void die_of_shortage(siginfo_t *info)
{
    const char *cause = quire_last_error();

    say("%s: cannot bring in a page, for want of memory and swap or because swap failed%s%s. "
        "Raise --memory or --swap-limit, or choose another --swap-dir.",
        program_invocation_short_name, cause[0] ? ": " : "", cause);
    share_note_fatal_shortage();
    die_of(SIGBUS, info, false);
}

/* False if it is the program's, and then `info` may have changed. */
static bool serve_fault(siginfo_t *info, ucontext_t *context)
{
    uintptr_t address = (uintptr_t)info->si_addr;

    if (info->si_code <= 0 || !is_paged(address) || !is_paging())
        return false;
    /* Another thread may have brought the page in and held it since the fault, so the access is repeated. */
    if (is_held(address))
        return holds_are_new();
    siginfo_t failure = {0};
    uint64_t start = share_clock();
    shelter_depth++; /* the handler's mask has done the rest */
    verdict = &failure;
    bool is_served = quire_handle_fault(info, context);
    verdict = NULL;
    share_note_fault(start);
    shelter_depth--;
    if (failure.si_signo)
        *info = failure;
    if (failure.si_signo == SIGBUS && is_in_heap(address))
        die_of_shortage(info);
    return is_served && !failure.si_signo;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int before = errno;

    if (verdict && number == SIGBUS) {
        *verdict = *info;
        return;
    }
    bool is_served =
        number == SIGSYS ? trap_serve(info, context) : number == SIGSEGV && serve_fault(info, context);
    errno = before;
    if (!is_served)
        deliver(info->si_signo, info, context);
}

/*
 * A trapped call may block, so it runs with the program's own mask, and on its stack. A fault goes to the
 * alternate stack only if the program's would, since otherwise that memory may be in other use.
 */
static void install(int number, struct sigaction *before)
{
    struct sigaction own = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    uint64_t mask = ASYNCHRONOUS_SIGNALS;

    if (number != SIGSYS) {
        memcpy(&own.sa_mask, &mask, sizeof mask);
        own.sa_flags |= action_of(number).sa_flags & SA_ONSTACK;
    }
    next()->sigaction(number, &own, before);
}

void signals_set_up(void)
{
    for (size_t i = 0; i < sizeof reserved / sizeof *reserved; i++) {
        install(reserved[i], &dispositions[i].copies[0]);
        if (action_of(reserved[i]).sa_flags & SA_ONSTACK)
            install(reserved[i], NULL);
    }
    masks_set_up();
}

void signals_before_exec(void)
{
    for (size_t i = 0; i < sizeof reserved / sizeof *reserved; i++) {
        /* Another thread's fault would be fatal in the meantime. */
        if (stage == STAGE_SMALL && action_of(reserved[i]).sa_handler == SIG_IGN)
            next()->sigaction(reserved[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    }
}

void signals_after_exec(void)
{
    for (size_t i = 0; i < sizeof reserved / sizeof *reserved; i++) {
        if (stage != STAGE_ASIDE && action_of(reserved[i]).sa_handler == SIG_IGN)
            install(reserved[i], NULL);
    }
}

static int change_ordinary(int number, const struct sigaction *action, struct sigaction *before)
{
    struct sigaction stripped = action ? *action : (struct sigaction){0};
    uint32_t taken = (uint32_t)strip_reserved(&stripped.sa_mask);

    if (next()->sigaction(number, action ? &stripped : NULL, before))
        return -1;
    if (before)
        add_bits(&before->sa_mask, withheld[number]);
    if (action)
        withheld[number] = taken;
    return 0;
}

static int interposed_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (process_is_unfit)
        return next()->sigaction(number, action, before);
    if (!is_reserved(number))
        return change_ordinary(number, action, before);
    struct sigaction present = action_of(number);
    if (action && process_owns_memory())
        store_action(number, action);
    if (before)
        *before = present;
    return 0;
}
EXPORT(sigaction, interposed_sigaction);
EXPORT(__sigaction, interposed_sigaction);

struct kernel_action {
    sighandler_t handler;
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

static long perform_ordinary(struct call call)
{
    struct kernel_action stripped;

    if (call.arguments[1]) {
        stripped = *(const struct kernel_action *)call.arguments[1];
        stripped.mask &= ~RESERVED_SIGNALS;
        call.arguments[1] = (uintptr_t)&stripped;
    }
    return is_paging() ? trap_perform(&call) : gate_call(&call);
}

long signals_perform(const struct call *call)
{
    int number = (int)call->arguments[0];
    const struct kernel_action *given = (const struct kernel_action *)call->arguments[1];
    struct kernel_action *before = (struct kernel_action *)call->arguments[2];
    struct sigaction action = {0};

    if (call->arguments[3] != sizeof(uint64_t))
        return -EINVAL;
    if (!is_reserved(number))
        return perform_ordinary(*call);
    if (given) {
        action = (struct sigaction){.sa_handler = given->handler, .sa_flags = (int)given->flags};
        add_bits(&action.sa_mask, given->mask);
    }
    interposed_sigaction(number, given ? &action : NULL, &action);
    if (before)
        *before = (struct kernel_action){action.sa_handler, (unsigned)action.sa_flags, action.sa_restorer,
                                         bits_of(&action.sa_mask)};
    return 0;
}

static sighandler_t change_handler(int number, sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};

    if (handler == SIG_ERR)
        return (sighandler_t)with_errno(-EINVAL);
    interposed_sigaction(number, &action, &action);
    return action.sa_handler;
}

static sighandler_t interposed_signal(int number, sighandler_t handler)
{
    return is_reserved(number) ? change_handler(number, handler, SA_RESTART)
                               : next()->signal(number, handler);
}
EXPORT(signal, interposed_signal);
EXPORT(bsd_signal, interposed_signal);
EXPORT(ssignal, interposed_signal);

static sighandler_t interposed_sysv_signal(int number, sighandler_t handler)
{
    if (!is_reserved(number))
        return next()->sysv_signal(number, handler);
    return change_handler(number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}
EXPORT(sysv_signal, interposed_sysv_signal);
EXPORT(__sysv_signal, interposed_sysv_signal);
