/* System calls that the filter does not trap, and the blocking of signals round calls into Quire. */
#ifndef QUIRE_RUN_GATE_H
#define QUIRE_RUN_GATE_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "run/calls.h"
#include "run/layout.h"
#include "run/next.h"

struct call {
    long number;
    uintptr_t arguments[CALL_ARGUMENTS];
    bool is_cancellable; /* it stands for a cancellation point of the C library */
};

/* Maps the gate. Until then nothing is paged, so calls need none. */
bool gate_open(void);

/* Gives the result or a negative errno, and leaves errno alone. */
long gate_call(const struct call *call);

#define KERNEL(number, ...) gate_call(&(struct call){number, {__VA_ARGS__}, false})

static inline bool is_error(long result)
{
    return result < 0 && result >= -4095;
}

/* Turns a negative errno into -1 and errno. */
long with_errno(long result);

/* Private memory that is not paged and costs nothing until it is touched, or NULL. */
void *unpaged_map(size_t size);
void unpaged_unmap(void *memory, size_t size);

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* A fault or a trap while its signal is blocked ends the process, so these are never really blocked. */
#define RESERVED_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS))

/* The C library's signal for setuid(), which waits for every thread. */
#define SETXID_SIGNAL SIGNAL_BIT(33)
#define ASYNCHRONOUS_SIGNALS (~(RESERVED_SIGNALS | SETXID_SIGNAL))

/* Changes the real mask as sigprocmask() would, and gives the one before. */
uint64_t real_mask(int how, uint64_t signals);

/* Whether this thread is inside Quire, so that what it calls must go straight to the kernel. */
extern THREAD_LOCAL unsigned shelter_depth;

/* Between these, no handler of the program's runs on this thread, and it cannot be cancelled. They nest, and
 * keep errno. */
void shelter_enter(void);
void shelter_leave(void);

#endif
