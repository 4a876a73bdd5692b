/* The simulator's threads: stacks that take turns on one real thread, each with its own os_local and errno.
 */
#ifndef QUIRE_SIMULATOR_FIBER_H
#define QUIRE_SIMULATOR_FIBER_H

#include "os/thread.h"

#include <setjmp.h>

enum { FIBERS_MOST = 192 };

enum fiber_state { FIBER_FREE, FIBER_READY, FIBER_WAITING, FIBER_ENDED };

struct fiber {
    enum fiber_state state;
    unsigned number;
    const char *name;
    void *(*run)(void *);
    void *argument;
    uint64_t priority;

    /* While it waits: */
    const void *word; /* or NULL */
    const char *what;
    uint64_t deadline;
    uint64_t last_point; /* it also wakes when the run has passed this many points */

    /* The word that its last atomic operation exchanged, or NULL. This tells a mutex from other words. */
    const void *exchanged;
    uint32_t exchanged_for;

    jmp_buf registers;
    struct os_local local;
    int error_number;
};

/* The first is the real thread's own stack. */
extern struct fiber fibers[FIBERS_MOST];
extern struct fiber *fiber_self;

/* Makes `entry` the first thing that the fiber runs. It must not return. */
void fiber_prepare(struct fiber *fiber, void (*entry)(void));

/* Returns when another fiber switches back. */
void fiber_switch(struct fiber *next);

/* Prints the calls that a fiber is inside. It cannot go on afterwards. */
void fiber_print_stack(struct fiber *fiber);

#endif
