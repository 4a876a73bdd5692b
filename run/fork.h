/*
 * One set of fork handlers, registered before any of the program's, so that it runs last before a fork and
 * first in the child. Quire and jemalloc start much later, so theirs are run from it.
 */
#ifndef QUIRE_RUN_FORK_H
#define QUIRE_RUN_FORK_H

void fork_set_up(void);

/* What pthread_atfork() is renamed to in each. */
int inner_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
int heap_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
