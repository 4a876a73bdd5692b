/*
 * pthread_create() calls malloc(), so the threads that avoid that have one thread of the process start others
 * for them. It runs for as long as any of them does.
 */
#ifndef QUIRE_OS_STARTER_H
#define QUIRE_OS_STARTER_H

/* Counts a user in or out. Without the starter, which may fail to start, each does its own errands. */
void os_starter_hold(void);
void os_starter_release(void);

/* Runs an errand, on the starter if this thread avoids malloc(), and gives its result. */
int os_starter_run(int (*errand)(void *), void *argument);

/* For a forked child. */
void os_starter_forget(void);

#endif
