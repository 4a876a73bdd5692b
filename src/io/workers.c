#include "io/workers.h"

#include <errno.h>

/* Cleaning is what frees frames, so it can always get a thread; help is optional. */
static const uint32_t busy_limit[TASK_KINDS] = {WORKERS_MOST, WORKERS_MOST - 8, WORKERS_MOST - 16};

/* With thousands of dirty files, cleaning must leave threads for reads too. */
#define CLEANING_FIRST_BELOW 24

static void *work(void *argument);

static int start_thread(struct workers *workers)
{
    os_mutex_lock(&workers->start_mutex);
    int error = workers->may_start
                    ? os_thread_start(&workers->threads[workers->started], "quire-io", work, workers)
                    : -ECANCELED;
    workers->started += !error;
    os_mutex_unlock(&workers->start_mutex);
    return error;
}

void workers_start_due(struct workers *workers)
{
    for (uint32_t starts = atomic_exchange(&workers->starts_due, 0); starts; starts--) {
        if (start_thread(workers)) {
            lock_acquire(&workers->lock);
            workers->count--;
            lock_release(&workers->lock);
        }
    }
}

static void make_calls(void *argument)
{
    struct workers *workers = argument;

    for (uint32_t wakes = atomic_exchange(&workers->wakes_due, 0); wakes; wakes--)
        os_wake(&workers->calls, false);
    if (!os_local.traps)
        workers_start_due(workers);
    else if (workers->starts_due)
        workers->ask_for_starts(workers);
}

static void wake_one(struct workers *workers)
{
    ASSERT_LOCKED(&workers->lock);
    workers->calls++;
    workers->wakes_due++;
    lock_defer(make_calls, workers);
}

/* Queued tasks that need no thread of their own, since they will follow other paced ones. */
static uint32_t held_back(const struct work_group *group)
{
    uint32_t paced = group->paced_queued + group->paced;

    return paced > PACED_PER_GROUP ? paced - PACED_PER_GROUP : 0;
}

/* Finds a thread for a task that has just become runnable. If none can be started, the task waits its turn.
 */
static void call_thread(struct workers *workers, const struct work_group *group)
{
    uint32_t idle = workers->count - workers->busy;

    if (group->running >= WORKERS_PER_GROUP)
        return;
    if (idle)
        wake_one(workers);
    if (idle < workers->queued - held_back(group) && workers->count < WORKERS_MOST &&
        group->running + group->queued - held_back(group) <= WORKERS_PER_GROUP) {
        workers->count++;
        workers->starts_due++;
        lock_defer(make_calls, workers);
    }
}

static void dequeue(struct workers *workers, struct task *task)
{
    list_remove(&task->link);
    task->group->queued--;
    task->group->paced_queued -= task->is_paced;
    workers->queued--;
}

static bool awaits_turn(const struct task *task)
{
    return task->is_paced && task->group->paced >= PACED_PER_GROUP;
}

static struct task *first_runnable(struct workers *workers, enum task_kind kind)
{
    if (workers->busy >= busy_limit[kind])
        return NULL;

    /* A store may hold no more threads than it leaves, so several that hang still leave some for the rest. */
    uint64_t share = min_u64(WORKERS_PER_GROUP, busy_limit[kind] - workers->busy);
    list_each (link, &workers->queues[kind]) {
        struct task *task = container_of(link, struct task, link);

        if (kind == TASK_CLEAN || (task->group->running < share && !awaits_turn(task)))
            return task;
    }
    return NULL;
}

static struct task *choose(struct workers *workers, bool *is_help)
{
    struct task *task = workers->busy < CLEANING_FIRST_BELOW ? first_runnable(workers, TASK_CLEAN) : NULL;

    if (!task)
        task = first_runnable(workers, TASK_READ);
    if (!task)
        task = first_runnable(workers, TASK_CLEAN);
    *is_help = !task;
    return task ? task : first_runnable(workers, TASK_HELP);
}

static void sleep_until_called(struct workers *workers)
{
    uint32_t calls = workers->calls;

    lock_release(&workers->lock);
    os_wait(&workers->calls, calls, NEVER, "a task");
    lock_acquire(&workers->lock);
}

static void run_task(struct workers *workers, struct task *task, bool is_help)
{
    struct work_group *group = task->group;
    void (*run)(struct task *) = task->run;
    bool is_paced = task->is_paced;

    workers->busy++;
    group->running++;
    group->paced += is_paced;
    if (is_help)
        task->running++;
    /* Each helper calls the next, so that quick work wakes few threads. */
    if (is_help && --task->copies)
        call_thread(workers, group);
    else
        dequeue(workers, task);

    lock_release(&workers->lock);
    run(task);
    lock_acquire(&workers->lock);

    workers->busy--;
    group->running--;
    group->paced -= is_paced;
    if ((is_help && --task->running == 0) || group->running == 0)
        event_signal(&workers->finished);
    /* This thread may turn to another task than the one that its leaving made runnable. */
    if (workers->queued > 1 && workers->count > workers->busy + 1)
        wake_one(workers);
}

static void *work(void *argument)
{
    struct workers *workers = argument;

    lock_acquire(&workers->lock);
    while (!workers->is_stopping) {
        bool is_help = false;
        struct task *task = choose(workers, &is_help);

        if (task)
            run_task(workers, task, is_help);
        else
            sleep_until_called(workers);
    }
    lock_release(&workers->lock);
    return NULL;
}

int workers_start(struct workers *workers)
{
    workers->lock.rank = RANK_WORKERS;
    for (int kind = 0; kind < TASK_KINDS; kind++)
        list_init(&workers->queues[kind]);
    workers->count = 1;
    workers->may_start = true;
    return start_thread(workers);
}

void workers_stop(struct workers *workers)
{
    os_mutex_lock(&workers->start_mutex);
    workers->may_start = false;
    os_mutex_unlock(&workers->start_mutex);
    lock_acquire(&workers->lock);
    workers->is_stopping = true;
    workers->calls++;
    lock_release(&workers->lock);
    os_wake(&workers->calls, true);
    for (uint32_t i = 0; i < workers->started; i++)
        os_thread_join(workers->threads[i]);
}

void workers_submit(struct workers *workers, struct task *task, enum task_kind kind)
{
    lock_acquire(&workers->lock);
    list_append(&workers->queues[kind], &task->link);
    task->group->queued++;
    task->group->paced_queued += task->is_paced;
    workers->queued++;
    if (kind == TASK_CLEAN) {
        /* A store has one such task, which its reads must not hold up. */
        static const struct work_group alone = {.queued = 1};

        call_thread(workers, &alone);
    } else if (!task->is_paced || !held_back(task->group)) {
        call_thread(workers, task->group);
    }
    lock_release(&workers->lock);
}

struct task *workers_take_over(struct workers *workers,
                               bool (*is_wanted)(const struct task *task, const void *key), const void *key)
{
    struct task *found = NULL;

    lock_acquire(&workers->lock);
    for (struct link *link = workers->queues[TASK_READ].next; !found && link != &workers->queues[TASK_READ];
         link = link->next)
        if (is_wanted(container_of(link, struct task, link), key))
            found = container_of(link, struct task, link);
    if (found) {
        dequeue(workers, found);
        event_signal(&workers->finished);
    }
    lock_release(&workers->lock);
    return found;
}

static bool has_helpers(struct workers *workers, struct task *task)
{
    lock_acquire(&workers->lock);
    if (list_linked(&task->link)) {
        dequeue(workers, task);
        event_signal(&workers->finished);
    }
    bool is_running = task->running != 0;
    lock_release(&workers->lock);
    return is_running;
}

void workers_withdraw(struct workers *workers, struct task *task)
{
    EVENT_AWAIT(&workers->finished, !has_helpers(workers, task), "the helpers of a batch")
}

static bool has_tasks(struct workers *workers, const struct work_group *group)
{
    lock_acquire(&workers->lock);
    bool has_any = group->queued || group->running;
    lock_release(&workers->lock);
    return has_any;
}

void workers_drain(struct workers *workers, const struct work_group *group)
{
    EVENT_AWAIT(&workers->finished, !has_tasks(workers, group), "the tasks of a store")
}
