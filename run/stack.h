/* A way off a stack in the heap, for calls that cannot survive a trap on their own frames. */
#ifndef QUIRE_RUN_STACK_H
#define QUIRE_RUN_STACK_H

#include <stdbool.h>

/* Calls `run` on this stack if it is not paged, and else on a new one. False, with errno, if none can be had.
 */
bool call_on_unpaged_stack(void (*run)(void *argument), void *argument);

#endif
