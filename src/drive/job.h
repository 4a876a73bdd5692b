/* A job drives an operation on the workers. While the operation waits it is parked, and takes no thread. */
#ifndef QUIRE_DRIVE_JOB_H
#define QUIRE_DRIVE_JOB_H

#include "drive/operation.h"
#include "io/workers.h"

/* Wakes a thread that has periodic duties. */
struct alarm {
    _Atomic uint64_t due; /* when it will next run unasked; 0 if it needs no call */
    struct event call;
};

/* Makes sure that the thread runs by `deadline`; 0 is now. */
static inline void alarm_set(struct alarm *alarm, uint64_t deadline)
{
    if (deadline < alarm->due) {
        alarm->due = 0;
        event_signal(&alarm->call);
    }
}

/* What a cache's jobs share. */
struct jobs {
    struct workers *workers;
    struct alarm *alarm; /* its thread calls jobs_wake_due() */
    struct event clock;  /* for those that wait only for a time */
    struct lock lock;
    struct link timed;
};

struct job {
    /* The caller sets these, and the task's group. */
    struct jobs *jobs;
    struct operation *operation;
    void (*end)(struct job *job, int result); /* the job's last act */
    enum task_kind kind;
    struct task task;

    struct waiter waiter;
    _Atomic(struct event *) parked_on;
    atomic_bool is_hurried;
    uint64_t deadline; /* (jobs->lock) */
    struct link timed_link;
};

void jobs_init(struct jobs *jobs, struct workers *workers, struct alarm *alarm);

/* Wakes the jobs whose deadlines have passed. Returns the next deadline. */
uint64_t jobs_wake_due(struct jobs *jobs);

/* Under any lock. */
void job_start(struct job *job);

/* Makes a job take at least one more step soon, whatever it waits for. */
void job_hurry(struct job *job);

#endif
