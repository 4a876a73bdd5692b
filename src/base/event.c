#include "base/event.h"

static uint32_t ticket_of(uint32_t word)
{
    return word / EVENT_STEP;
}

uint32_t event_arm(struct event *event)
{
    uint32_t word = atomic_fetch_or(&event->word, EVENT_ARMED);

    fence(memory_order_seq_cst); /* the waiter's test may use relaxed loads */
    return ticket_of(word);
}

void event_sleep(struct event *event, uint32_t ticket, uint64_t deadline, const char *what)
{
    uint32_t word = atomic_load(&event->word);

    ASSERT_NO_LOCK();
    do {
        if (ticket_of(word) != ticket)
            return;
    } while (!atomic_compare_exchange_weak(&event->word, &word, word | EVENT_SLEEPERS));
    os_wait(&event->word, word | EVENT_SLEEPERS, deadline, what);
}

bool event_park(struct event *event, uint32_t ticket, struct waiter *waiter)
{
    lock_acquire(&event->lock);
    bool is_current = ticket_of(atomic_load(&event->word)) == ticket;
    if (is_current) {
        waiter->next = event->parked;
        event->parked = waiter;
    }
    lock_release(&event->lock);
    return is_current;
}

/* The list is newest first, and those who have waited longest should go first. */
static struct waiter *reversed(struct waiter *list)
{
    struct waiter *result = NULL;

    for (struct waiter *next = NULL; list; result = list, list = next) {
        next = list->next;
        list->next = result;
    }
    return result;
}

void event_fire(void *argument)
{
    struct event *event = argument;
    uint32_t word = atomic_load(&event->word);

    do {
        if (!(word & EVENT_ARMED))
            return;
    } while (!atomic_compare_exchange_weak(&event->word, &word, (ticket_of(word) + 1) * EVENT_STEP));

    lock_acquire(&event->lock);
    struct waiter *waiter = event->parked;
    event->parked = NULL;
    lock_release(&event->lock);
    if (word & EVENT_SLEEPERS)
        os_wake(&event->word, true);
    waiter = reversed(waiter);
    for (struct waiter *next = NULL; waiter; waiter = next) {
        next = waiter->next;
        waiter->wake(waiter);
    }
}
