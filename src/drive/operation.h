/*
 * Operations and their drivers.
 *
 * An operation is a sequence of steps. A step never sleeps: it takes locks, makes progress if it can, and
 * says what should happen next. All that it knows is in the operation, so any thread may take the next one. A
 * driver runs the steps and does the waiting: operation_run() in the caller's thread, a job (drive/job.h) on
 * the workers.
 *
 * A step that asks to wait is run once more with its event armed, and the driver sleeps only if it asks
 * again. So a step must be harmless to repeat, and must not signal the event that it waits for unless it made
 * progress.
 */
#ifndef QUIRE_DRIVE_OPERATION_H
#define QUIRE_DRIVE_OPERATION_H

#include "base/event.h"

/* What a step gives, besides a negative errno, which ends the operation. */
enum step {
    STEP_DONE,  /* from a part of a step: it may go on */
    STEP_AGAIN, /* something has changed */
    STEP_PAUSE, /* another thread is in the middle of a copy or a short system call */
    STEP_WAIT,  /* for `event`, or until `deadline` */
    STEP_WORK,  /* `work` has to be run, and may block on a device or a callback; it gives what a step does */
};

struct operation {
    int (*step)(struct operation *operation);
    bool may_block; /* its driver runs work in the same thread */

    /* What the last step asked for. */
    int (*work)(struct operation *operation);
    struct event *event; /* NULL: only the time */
    uint64_t deadline;   /* NEVER, unless time itself changes the answer */
    const char *what;

    /* For the steps: the kinds of stall that it has met, and the cache's sequence number at the first. */
    unsigned stalls;
    uint64_t stalled_at;
    uint64_t turn_end; /* of the one turn that it leaves to others before it raises a barrier, or 0 */

    /* The driver's. */
    struct event *armed;
    uint32_t ticket;
    unsigned pauses;
};

static inline void operation_init(struct operation *operation, int (*step)(struct operation *operation))
{
    operation->step = step;
    operation->may_block = false;
    operation->stalls = operation->pauses = 0;
    operation->turn_end = 0;
    operation->armed = NULL;
}

static inline int step_wait_until(struct operation *operation, struct event *event, uint64_t deadline,
                                  const char *what)
{
    operation->event = event;
    operation->deadline = deadline;
    operation->what = what;
    return STEP_WAIT;
}

static inline int step_wait(struct operation *operation, struct event *event, const char *what)
{
    return step_wait_until(operation, event, NEVER, what);
}

static inline int step_work(struct operation *operation, int (*work)(struct operation *operation))
{
    operation->work = work;
    return STEP_WORK;
}

/* For a part of a step whose success is not the operation's end. */
static inline int step_again_unless(int result)
{
    return result == STEP_DONE ? STEP_AGAIN : result;
}

/* Takes steps until one ends the operation, or gives STEP_WORK or STEP_WAIT. Unless the operation may
 * block, it never sleeps, and gives STEP_PAUSE where it would have to. */
int operation_try(struct operation *operation);

/* Takes steps and does their work, until the operation ends or, with its event armed, gives STEP_WAIT. */
int operation_advance(struct operation *operation);

/* Waits as operation_advance() has asked. */
void operation_sleep(struct operation *operation);

/* Runs an operation to its end in this thread. Gives 0 or a negative errno. */
int operation_run(struct operation *operation);

#endif
