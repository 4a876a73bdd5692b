#include "drive/job.h"

void jobs_init(struct jobs *jobs, struct workers *workers, struct alarm *alarm)
{
    jobs->workers = workers;
    jobs->alarm = alarm;
    list_init(&jobs->timed);
}

/* Only a signal takes a job off an event, so a deadline is a signal too. The others just look again. */
uint64_t jobs_wake_due(struct jobs *jobs)
{
    for (;;) {
        struct event *due = NULL;
        uint64_t next = NEVER;
        uint64_t now = os_now();

        lock_acquire(&jobs->lock);
        for (struct link *link = jobs->timed.next; link != &jobs->timed && !due; link = link->next) {
            struct job *job = container_of(link, struct job, timed_link);

            if (job->deadline <= now) {
                job->deadline = NEVER;
                due = job->parked_on;
            }
            next = min_u64(next, job->deadline);
        }
        lock_release(&jobs->lock);
        if (!due)
            return next;
        event_signal(due);
    }
}

static void set_deadline(struct job *job, uint64_t deadline)
{
    struct jobs *jobs = job->jobs;

    lock_acquire(&jobs->lock);
    job->deadline = deadline;
    if (deadline == NEVER)
        list_remove(&job->timed_link);
    else
        list_append(&jobs->timed, &job->timed_link);
    lock_release(&jobs->lock);
    alarm_set(jobs->alarm, deadline);
}

static void resume(struct waiter *waiter)
{
    struct job *job = container_of(waiter, struct job, waiter);

    workers_submit(job->jobs->workers, &job->task, job->kind);
}

/* False if the job has to look again at once. If true, it may be running on another thread already. */
static bool park(struct job *job)
{
    struct operation *operation = job->operation;

    if (!operation->event) {
        operation->event = &job->jobs->clock;
        operation->ticket = event_arm(operation->event);
    }
    operation->armed = NULL;
    job->parked_on = operation->event;
    if (operation->deadline != NEVER)
        set_deadline(job, operation->deadline);
    return !atomic_exchange(&job->is_hurried, false) &&
           event_park(operation->event, operation->ticket, &job->waiter);
}

static void run(struct task *task)
{
    struct job *job = container_of(task, struct job, task);
    int result = STEP_WAIT;

    do {
        if (job->parked_on && job->operation->deadline != NEVER)
            set_deadline(job, NEVER);
        job->parked_on = NULL;
        result = operation_advance(job->operation);
    } while (result == STEP_WAIT && !park(job));
    if (result != STEP_WAIT)
        job->end(job, result);
}

void job_start(struct job *job)
{
    job->task.run = run;
    job->waiter.wake = resume;
    job->parked_on = NULL;
    job->operation->armed = NULL;
    workers_submit(job->jobs->workers, &job->task, job->kind);
}

void job_hurry(struct job *job)
{
    job->is_hurried = true;

    struct event *event = job->parked_on;
    if (event)
        event_signal(event);
}
