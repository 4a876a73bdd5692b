/*
 * The threads that do blocking work in the background. They start on demand. A task may wait for a device or
 * a callback, but never for an event, so one thread is enough for every task to end.
 */
#ifndef QUIRE_IO_WORKERS_H
#define QUIRE_IO_WORKERS_H

#include "base/event.h"
#include "base/list.h"

#define WORKERS_MOST 48

/* The most threads that one backing store may occupy, so that a slow one leaves some for the others. */
#define WORKERS_PER_GROUP 16

/* The most paced tasks of one store that run at once. */
#define PACED_PER_GROUP 4

/* In order of urgency. Each kind leaves threads that the kinds after it cannot take. */
enum task_kind { TASK_CLEAN, TASK_READ, TASK_HELP, TASK_KINDS };

/* The tasks of one backing store. Guarded by the workers' lock. */
struct work_group {
    uint32_t queued, running;
    uint32_t paced_queued, paced; /* how many of each are paced */
};

struct task {
    struct link link;
    void (*run)(struct task *task);
    struct work_group *group;
    uint16_t copies;  /* TASK_HELP: threads that may still join in */
    uint16_t running; /* TASK_HELP: threads that are in run() */
    bool is_paced;
};

struct workers {
    struct lock lock;
    struct link queues[TASK_KINDS];
    uint32_t count; /* threads, with those that are about to be started */
    uint32_t busy, queued;
    bool is_stopping;

    /* A signal handler must not start a thread. This has another call workers_start_due(). */
    void (*ask_for_starts)(struct workers *workers);

    /* What a holder of the lock has left to be done. */
    _Atomic uint32_t wakes_due, starts_due;

    _Atomic uint32_t calls; /* idle threads sleep on this */
    struct event finished;

    struct os_mutex start_mutex; /* guards the rest */
    uint32_t started;
    bool may_start;
    os_thread threads[WORKERS_MOST];
};

/* Starts one thread, so that tasks run even if no more can be started. */
int workers_start(struct workers *workers);
void workers_stop(struct workers *workers);

void workers_start_due(struct workers *workers);

/* Queues a task, under any lock. Unless it is a TASK_HELP, it may free or queue itself while it runs. */
void workers_submit(struct workers *workers, struct task *task, enum task_kind kind);

/* Takes a TASK_READ that `is_wanted` accepts out of the queue, for the caller to run; NULL if there is none.
 */
struct task *workers_take_over(struct workers *workers,
                               bool (*is_wanted)(const struct task *task, const void *key), const void *key);

/* Withdraws a TASK_HELP, and waits for the threads that had joined in. */
void workers_withdraw(struct workers *workers, struct task *task);

/* Waits until a group has no task queued or running. Not for a task to call. */
void workers_drain(struct workers *workers, const struct work_group *group);

#endif
