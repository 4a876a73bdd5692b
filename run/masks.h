/* The program's signal masks, in which the reserved signals are blocked only in name. */
#ifndef QUIRE_RUN_MASKS_H
#define QUIRE_RUN_MASKS_H

#include "run/gate.h"

/* Takes over whatever this thread began with. */
void masks_set_up(void);

/* The reserved signals that this thread believes blocked. */
extern THREAD_LOCAL uint64_t masks_pretended;

/* True if the thread believes the signal blocked. It is then raised again when it is unblocked. */
bool masks_defer(int number, const ucontext_t *context);

/* These go round the program's handler for a reserved signal. The second takes what the first gave. */
uint64_t masks_enter_handler(const ucontext_t *context, uint64_t blocked);
void masks_leave_handler(uint64_t outer);

/* Whether the code that a signal interrupted is such a handler, and has that signal blocked. */
bool masks_is_handling(int number, const ucontext_t *context);

/* rt_sigprocmask. Gives 0 or a negative errno. */
long masks_perform(const struct call *call);

uint64_t bits_of(const sigset_t *set);
void add_bits(sigset_t *set, uint64_t bits);

/* Gives the bits that it cleared. */
uint64_t strip_reserved(sigset_t *set);

#endif
