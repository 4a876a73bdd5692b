/*
 * An event says "look again". A waiter arms it, tests its condition, and only then sleeps, on the ticket that
 * arming gave; a signal in between voids the ticket, so no wake-up is lost.
 *
 * A signal follows a change that was made under a lock which the waiter's test takes, or before an unlock, or
 * by a sequentially consistent atomic operation. With nobody armed it costs one load. Events belong to the
 * cache and never to an object, so one may be signalled after the last touch of its subject.
 */
#ifndef QUIRE_BASE_EVENT_H
#define QUIRE_BASE_EVENT_H

#include "base/lock.h"

/* What waits for an event without a thread. */
struct waiter {
    struct waiter *next;
    void (*wake)(struct waiter *waiter); /* called with no lock held */
};

#define EVENT_ARMED 1U
#define EVENT_SLEEPERS 2U
#define EVENT_STEP 4U

/* All zeros is ready for use. */
struct event {
    _Atomic uint32_t word;
    struct lock lock; /* guards `parked` */
    struct waiter *parked;
};

uint32_t event_arm(struct event *event);

/* Sleeps until a signal after the ticket was taken, or until `deadline`. It may return early. */
void event_sleep(struct event *event, uint32_t ticket, uint64_t deadline, const char *what);

/* Has the waiter woken by the next signal. False if the ticket is void already. */
bool event_park(struct event *event, uint32_t ticket, struct waiter *waiter);

void event_fire(void *argument);

/* Wakes everyone, once this thread holds no lock. */
static ALWAYS_INLINE void event_signal(struct event *event)
{
    if (unlikely(atomic_load(&event->word) & EVENT_ARMED))
        lock_defer(event_fire, event);
}

/* Sleeps until `condition` holds, for a thread that has nothing else to do meanwhile. */
#define EVENT_AWAIT(event, condition, what)                  \
    while (!(condition)) {                                   \
        uint32_t awaited_ticket = event_arm(event);          \
        if (!(condition))                                    \
            event_sleep(event, awaited_ticket, NEVER, what); \
    }

#endif
