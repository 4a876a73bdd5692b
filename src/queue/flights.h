/*
 * A queue's own ring, and the reads on it. The queue's thread starts and ends them, so a miss costs no
 * hand-off. Others may be waiting for those pages, or for the file's gate or barrier, so the daemon looks in
 * while any is under way, and does the same if the queue's thread has not.
 */
#ifndef QUIRE_QUEUE_FLIGHTS_H
#define QUIRE_QUEUE_FLIGHTS_H

#include "access/demand.h"
#include "os/bell.h"
#include "reclaim/daemon.h"

/* The most pages in one flight. Beside a longer read, a hand-off costs next to nothing. */
#define FLIGHT_PAGES 32

struct slot;

struct flight {
    struct link link;
    struct slot *slot;
    uint32_t pages;
    bool is_stranded; /* the ring cannot finish it; flight_finish() has to */
    struct fill fill;
    struct iovec iov[FLIGHT_PAGES];
};

struct flights {
    /* The caller sets these. */
    struct daemon *daemon;
    void (*divert)(struct flight *flight); /* takes one that is stranded, or has ended outside a collection */

    /* The queue's thread's. */
    struct os_ring *ring; /* NULL if there is none */
    struct flight *all;
    uint32_t count;
    uint32_t pages; /* in those that are not idle */
    struct link idle;

    struct os_mutex mutex; /* guards the ring, and changes of the next five */
    struct link staged;    /* their pages are claimed, and the kernel has not been told */
    _Atomic uint32_t staged_count, aloft;
    atomic_bool is_broken;
    atomic_bool is_watched;

    atomic_bool was_collected; /* since the daemon's last look */
    uint64_t next_look;        /* the daemon's */
    struct chore chore;
};

/* Where no ring can be had it succeeds all the same, and nothing can fly. Results ring the bell. */
int flights_open(struct flights *flights, unsigned depth, struct os_bell *bell);
void flights_close(struct flights *flights);

/* Whether a flight can do the work that a demand has asked for. */
bool flights_can_serve(const struct flights *flights, const struct demand *demand);

/* If not, it will once one has been released. */
bool flights_have_room(const struct flights *flights);

/* Does that work's part before the read. Gives STEP_DONE and the flight, or else what a step gives. */
int flights_begin(struct flights *flights, struct demand *demand, struct flight **out);

/* From here on, any thread may end the flight. */
void flights_stage(struct flights *flights, struct flight *flight);

/* Hands the kernel what is staged. */
void flights_start(struct flights *flights);

/* That, and then moves those that have ended to `landed`. */
void flights_collect(struct flights *flights, struct link *landed);

/* Whether a collection would find anything to do. */
bool flights_need_collecting(struct flights *flights);

/* Reads and ends a stranded flight. It blocks. */
int flight_finish(struct flight *flight);

/* Takes back a flight that has ended, and gives its error. */
int flights_release(struct flights *flights, struct flight *flight);

#endif
