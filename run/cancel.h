/* pthread_cancel() of a thread whose system call is being made for it from the gate. */
#ifndef QUIRE_RUN_CANCEL_H
#define QUIRE_RUN_CANCEL_H

#include <stdbool.h>

/* Whether the call that returns to this address can be cancelled only while the thread is at it. */
bool is_cancellation_point(const void *address);

#endif
