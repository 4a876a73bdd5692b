#include "run/masks.h"

#include <errno.h>
#include <string.h>

#include "run/process.h"
#include "run/trap.h"

THREAD_LOCAL uint64_t masks_pretended;
static THREAD_LOCAL uint64_t deferred;

/*
 * A reserved signal is blocked while the program's handler for it runs. siglongjmp() and setcontext() end
 * that unseen, by restoring the real mask. So the C library's signal for cancellation, which no program can
 * block, is really blocked in its place, and `handled` counts only while it is.
 */
#define WITNESS SIGNAL_BIT(32)
static THREAD_LOCAL uint64_t handled;

uint64_t bits_of(const sigset_t *set)
{
    uint64_t bits = 0;

    memcpy(&bits, set, sizeof bits);
    return bits;
}

void add_bits(sigset_t *set, uint64_t bits)
{
    bits |= bits_of(set);
    memcpy(set, &bits, sizeof bits);
}

uint64_t strip_reserved(sigset_t *set)
{
    uint64_t bits = bits_of(set);
    uint64_t kept = bits & ~RESERVED_SIGNALS;

    memcpy(set, &kept, sizeof kept);
    return bits & RESERVED_SIGNALS;
}

void masks_set_up(void)
{
    masks_pretended |= real_mask(SIG_UNBLOCK, RESERVED_SIGNALS) & RESERVED_SIGNALS;
}

static uint64_t handled_under(uint64_t mask)
{
    return mask & WITNESS ? handled : 0;
}

bool masks_is_handling(int number, const ucontext_t *context)
{
    return handled_under(bits_of(&context->uc_sigmask)) & SIGNAL_BIT(number);
}

bool masks_defer(int number, const ucontext_t *context)
{
    bool is_blocked = (masks_pretended & SIGNAL_BIT(number)) || masks_is_handling(number, context);

    deferred |= is_blocked ? SIGNAL_BIT(number) : 0;
    return is_blocked;
}

static void raise_deferred(void)
{
    for (uint64_t due = 0; (due = deferred & ~masks_pretended & ~handled);) {
        int number = __builtin_ctzl(due) + 1;

        deferred &= ~SIGNAL_BIT(number);
        raise(number);
    }
}

uint64_t masks_enter_handler(const ucontext_t *context, uint64_t blocked)
{
    uint64_t interrupted = bits_of(&context->uc_sigmask);
    uint64_t outer = handled_under(interrupted);

    handled = outer | (blocked & RESERVED_SIGNALS);
    real_mask(SIG_SETMASK, ((interrupted | blocked) & ~RESERVED_SIGNALS) | (handled ? WITNESS : 0));
    return outer;
}

void masks_leave_handler(uint64_t outer)
{
    handled = outer;
    raise_deferred();
}

/* Changes the real mask, and the part of `handled` that goes with it. Gives both as they were. */
static uint64_t change_mask(int how, uint64_t bits)
{
    uint64_t before = handled ? handled_under(real_mask(SIG_BLOCK, 0)) : 0;
    uint64_t real = bits & ~RESERVED_SIGNALS;

    handled = how == SIG_BLOCK ? before : before & (how == SIG_UNBLOCK ? ~bits : bits);
    if (!before)
        return real_mask(how, real);
    if (how == SIG_UNBLOCK ? !handled : handled)
        real |= WITNESS;
    return before | (real_mask(how, real) & ~WITNESS);
}

static void pretend(int how, uint64_t bits)
{
    masks_pretended = how == SIG_BLOCK     ? masks_pretended | bits
                      : how == SIG_UNBLOCK ? masks_pretended & ~bits
                                           : bits;
    raise_deferred();
}

long masks_perform(const struct call *call)
{
    int how = (int)call->arguments[0];
    const sigset_t *set = (const sigset_t *)call->arguments[1];

    if (call->arguments[3] != sizeof(uint64_t) ||
        (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return -EINVAL;
    uint64_t bits = set ? bits_of(set) : 0;
    uint64_t before = masks_pretended;
    before |= change_mask(set ? how : SIG_BLOCK, bits);
    if (call->arguments[2])
        memcpy((void *)call->arguments[2], &before, sizeof before);
    if (set)
        pretend(how, bits & RESERVED_SIGNALS & ~handled);
    return 0;
}

/* Other libraries' constructors set masks before it is known whether this process will page. */
static int interposed_pthread_sigmask(int how, const sigset_t *set, sigset_t *before)
{
    uint64_t libc_signals = SIGNAL_BIT(32) | SETXID_SIGNAL;

    if (process_is_unfit)
        return next()->pthread_sigmask(how, set, before);
    uint64_t bits = set ? bits_of(set) & ~libc_signals : 0;
    return (int)-masks_perform(
        &(struct call){SYS_rt_sigprocmask,
                       {(uintptr_t)how, set ? (uintptr_t)&bits : 0, (uintptr_t)before, sizeof bits},
                       false});
}
EXPORT(pthread_sigmask, interposed_pthread_sigmask);

static int interposed_sigprocmask(int how, const sigset_t *set, sigset_t *before)
{
    return (int)with_errno(-interposed_pthread_sigmask(how, set, before));
}
EXPORT(sigprocmask, interposed_sigprocmask);

/* The filter sees only a mask that is paged. */
static void open_context(ucontext_t *context)
{
    if (!process_is_unfit && context && !is_paged((uintptr_t)context) &&
        (bits_of(&context->uc_sigmask) & RESERVED_SIGNALS))
        strip_reserved(&context->uc_sigmask);
}

__attribute__((used)) static uintptr_t choose_setcontext(ucontext_t *context)
{
    open_context(context);
    return (uintptr_t)next()->setcontext;
}
EXPORT_BY_JUMP(setcontext, choose_setcontext);

__attribute__((used)) static uintptr_t choose_swapcontext(const ucontext_t *saved, ucontext_t *context)
{
    (void)saved;
    open_context(context);
    return (uintptr_t)next()->swapcontext;
}
EXPORT_BY_JUMP(swapcontext, choose_swapcontext);

/* A handler that ends one of the waits below runs under the wait's mask. */
static const sigset_t *for_waiting(const sigset_t *set, sigset_t *copy)
{
    if (!set || process_is_unfit)
        return set;
    sigemptyset(copy);
    add_bits(copy, bits_of(set) & ~RESERVED_SIGNALS);
    return copy;
}

static int interposed_sigsuspend(const sigset_t *set)
{
    sigset_t copy;

    return next()->sigsuspend(for_waiting(set, &copy));
}
EXPORT(sigsuspend, interposed_sigsuspend);

static int interposed_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                            const sigset_t *set)
{
    sigset_t copy;

    return next()->ppoll(fds, count, timeout, for_waiting(set, &copy));
}
EXPORT(ppoll, interposed_ppoll);

static int interposed_checked_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                                    const sigset_t *set, size_t size)
{
    if (size / sizeof *fds < count)
        abort();
    return interposed_ppoll(fds, count, timeout, set);
}
EXPORT(__ppoll_chk, interposed_checked_ppoll);

static int interposed_pselect(int count, fd_set *reads, fd_set *writes, fd_set *errors,
                              const struct timespec *timeout, const sigset_t *set)
{
    sigset_t copy;

    return next()->pselect(count, reads, writes, errors, timeout, for_waiting(set, &copy));
}
EXPORT(pselect, interposed_pselect);

static int interposed_epoll_pwait(int fd, struct epoll_event *events, int count, int timeout,
                                  const sigset_t *set)
{
    sigset_t copy;

    return next()->epoll_pwait(fd, events, count, timeout, for_waiting(set, &copy));
}
EXPORT(epoll_pwait, interposed_epoll_pwait);

/* The oldest C library that this runs on lacks it. */
static int interposed_epoll_pwait2(int fd, struct epoll_event *events, int count,
                                   const struct timespec *timeout, const sigset_t *set)
{
    sigset_t copy;
    struct call call = {SYS_epoll_pwait2,
                        {(uintptr_t)fd, (uintptr_t)events, (uintptr_t)count, (uintptr_t)timeout,
                         (uintptr_t)for_waiting(set, &copy), sizeof(uint64_t)},
                        true};

    return (int)with_errno(is_paging() ? trap_perform(&call) : gate_call(&call));
}
EXPORT(epoll_pwait2, interposed_epoll_pwait2);
