/* What the simulator's os/thread.h adds. */
#ifndef QUIRE_SIMULATOR_THREAD_H
#define QUIRE_SIMULATOR_THREAD_H

/* Refuses every thread start after so many more, as a limit on processes does. UINT_MAX lifts the limit. */
void thread_allow(unsigned starts);

/* Gives back what this thread has kept for itself. */
void thread_release(void);

#endif
