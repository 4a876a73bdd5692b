/* The functions that this library stands in front of: the C library's, or a sanitizer's. */
#ifndef QUIRE_RUN_NEXT_H
#define QUIRE_RUN_NEXT_H

#include <aio.h>
#include <dlfcn.h>
#include <grp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* Puts `function` in the place of the C library's `name`. */
#define EXPORT(name, function)                                 \
    extern __typeof__(function) exported_##name __asm__(#name) \
        __attribute__((alias(#function), visibility("default")))

/* For a function of up to two arguments that must find its caller's frame: jumps to what `choose` gives. */
#define EXPORT_BY_JUMP(name, choose)                                                                \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"        \
            ".cfi_startproc\nendbr64\npush %rdi\npush %rsi\npush %rax\n.cfi_adjust_cfa_offset 24\n" \
            "call " #choose "\npop %rcx\npop %rsi\npop %rdi\n.cfi_adjust_cfa_offset -24\n"          \
            "jmp *%rax\n.cfi_endproc\n.size " #name ", . - " #name "\n.popsection\n")

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* clang-format off */
#define NEXT_FUNCTIONS(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(malloc_usable_size) \
    X(mmap) X(munmap) X(madvise) X(syscall) \
    X(sigaction) X(signal) X(sysv_signal) X(sigaltstack) X(pthread_sigmask) X(sigsuspend) \
    X(ppoll) X(pselect) X(epoll_pwait) X(pthread_create) X(pthread_cancel) \
    X(pthread_mutex_init) X(timer_create) \
    X(makecontext) X(setcontext) X(swapcontext) \
    X(fork) X(_Fork) X(vfork) X(execvpe) X(posix_spawn) X(posix_spawnp) X(system) X(popen) \
    X(close) X(dup2) X(dup3) X(preadv2) X(pwritev2) X(readv) X(writev) X(preadv) X(pwritev) \
    X(sendmsg) X(recvmsg) X(sendmmsg) X(recvmmsg) X(ioctl) X(setsockopt) X(prctl) X(ptrace) X(setgroups) \
    X(aio_read) X(aio_write) X(aio_fsync) X(lio_listio) X(dlopen)
/* clang-format on */

struct next {
#define FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    NEXT_FUNCTIONS(FIELD)
#undef FIELD
    int (*register_atfork)(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                           void *owner);
    __typeof__(posix_spawn) *pidfd_spawn, *pidfd_spawnp; /* NULL before glibc 2.39 */
};

extern struct next next_functions;
extern atomic_bool next_is_found;

void next_find(void);

/* Other libraries' constructors run before this one's, and call into it. */
static inline const struct next *next(void)
{
    if (!atomic_load_explicit(&next_is_found, memory_order_acquire))
        next_find();
    return &next_functions;
}

#endif
