/*
 * A queue: the driver that never waits. Its thread takes an operation's steps as far as they go. A read of
 * the store then becomes a flight, and anything else that has to block or wait becomes a job. Either comes
 * back to the queue's thread, which alone touches what the caller submitted, and does so with no lock held.
 */
#ifndef QUIRE_QUEUE_QUEUE_H
#define QUIRE_QUEUE_QUEUE_H

#include "queue/bounces.h"
#include "queue/slot.h"

struct queue {
    struct vm *vm;
    struct slot *slots;
    uint32_t depth, pending;
    bool is_polled; /* the program has the bell's descriptor, which must then be right between calls */
    bool has_rung;  /* this thread has, since the bell was last silenced */
    struct link free, finished;
    struct link lack_flight, lack_bounce;
    struct bounces bounces;
    struct flights flights;

    /* How slots come back from other threads. The bell rings under the mutex, and so never late. */
    struct os_mutex mail_mutex;
    struct link mail;
    atomic_bool has_mail;
    struct os_bell bell;
};

/* `queue` is zeroed. It may wait for frames. */
int queue_open(struct queue *queue, struct daemon *daemon, unsigned depth);
void queue_close(struct queue *queue);

/* Takes a free slot, which there must be, and goes as far as it can. True if the slot has finished. */
bool queue_submit(struct queue *queue, const struct order *order, struct quire_operation *submitted,
                  struct slot **out);

/* Starts what is staged, and moves on all that has come back. */
void queue_advance(struct queue *queue);

/* The slot that finished first, or NULL. */
struct slot *queue_first_finished(const struct queue *queue);

/* Frees a slot that has finished. */
void queue_release(struct queue *queue, struct slot *slot);

/* Sleeps until queue_advance() may find something to do, or until `deadline`. It may return early. */
int queue_await(struct queue *queue, uint64_t deadline);

/* The bell's descriptor, for the program to poll. */
int queue_descriptor(struct queue *queue);

/* If the program polls the bell, leaves that ringing if there is work for another reap, and silent if not. */
void queue_end_reap(struct queue *queue);

void queue_cancel(struct queue *queue, struct slot *slot);

#endif
