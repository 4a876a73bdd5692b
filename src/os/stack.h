/* A signal handler may have a few kilobytes of stack, and a fault needs about a hundred. */
#ifndef QUIRE_OS_STACK_H
#define QUIRE_OS_STACK_H

/* Calls `run` on a borrowed stack, or on this one if none can be had. It is safe in a signal handler. */
void os_call_on_roomy_stack(void (*run)(void *argument), void *argument);

#endif
