/*
 * A slot has one operation of a queue. It gives the four kinds one shape, so that the queue's thread and a
 * job can take turns at the same steps, and it stops them when they are cancelled.
 */
#ifndef QUIRE_QUEUE_SLOT_H
#define QUIRE_QUEUE_SLOT_H

#include "access/pin.h"
#include "access/read.h"
#include "access/write.h"
#include "queue/flights.h"

/* A copy of what was asked for, checked, and with its true length. */
struct order {
    enum quire_op op;
    unsigned flags;
    struct handle *handle;
    char *buffer;
    size_t length;
    uint64_t offset;
};

/* An operation is one piece, unless it goes through a bounce buffer. */
enum slot_state { SLOT_BEFORE_PIECE, SLOT_IN_PIECE, SLOT_AFTER_PIECE };

struct queue;

struct slot {
    struct link link;
    struct queue *queue;
    struct quire_operation *submitted; /* NULL while it is free; only the queue's thread may follow this */
    struct order order;
    size_t done;  /* bytes, before this piece */
    size_t piece; /* its length; afterwards, how much of it was done */
    int error;
    enum slot_state state;
    uint8_t launches;  /* of flights, for this piece */
    bool is_held_back; /* it waits for a flight or a bounce buffer */
    atomic_bool is_cancelled;
    char *bounce;
    struct flight *flight;

    struct operation operation; /* for drivers; its steps are those of the one below */
    struct job job;
    union {
        struct reading reading;
        struct writing writing;
        struct pinning pinning;
        struct syncing syncing;

        /* After the piece. */
        struct quire_span span;
        char cause[sizeof(struct writing)];
    };
};

/* Starts a piece of `slot->piece` bytes, which are at `buffer`. */
void slot_start(struct slot *slot, char *buffer);

/* Follows the piece, on the thread that took its last step. */
void slot_end(struct slot *slot, int result);

/* Ends a slot that is in no piece with this thread's error. */
void slot_fail(struct slot *slot, int error);

/*
 * After STEP_WORK: its demand, unless it has none, or has something that others may wait for. Such an
 * operation must not depend on the queue's being reaped.
 */
struct demand *slot_demand(struct slot *slot);

/* Whether, once it is cancelled, its next step is its last. */
bool slot_stops_at_once(const struct slot *slot);

#endif
