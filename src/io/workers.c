#include "io/workers.h"

/* Cleaning is what frees frames, so it can always get a thread; help is optional. */
static const uint32_t busy_limit[TASK_KINDS] = {WORKERS_MOST, WORKERS_MOST - 8, WORKERS_MOST - 16};

/* With thousands of dirty files, cleaning must leave threads for reads too. */
#define CLEANING_FIRST_BELOW 24

static void *work(void *argument);

static int add_thread(struct workers *workers)
{
    int error = os_thread_start(&workers->threads[workers->count], "quire-io", work, workers);

    if (!error)
        workers->count++;
    return error;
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
        pthread_cond_signal(&workers->work);
    if (idle < workers->queued - held_back(group) && workers->count < WORKERS_MOST &&
        group->running + group->queued - held_back(group) <= WORKERS_PER_GROUP)
        add_thread(workers);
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

static void *work(void *argument)
{
    struct workers *workers = argument;

    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        bool is_help = false;
        struct task *task = choose(workers, &is_help);

        if (!task) {
            os_cond_wait(&workers->work, &workers->lock, NEVER);
            continue;
        }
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

        pthread_mutex_unlock(&workers->lock);
        run(task);
        pthread_mutex_lock(&workers->lock);

        workers->busy--;
        group->running--;
        group->paced -= is_paced;
        if ((is_help && --task->running == 0) || group->running == 0)
            pthread_cond_broadcast(&workers->finished);
        /* This thread may turn to another task than the one that its leaving made runnable. */
        if (workers->queued > 1)
            pthread_cond_signal(&workers->work);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

int workers_start(struct workers *workers)
{
    os_mutex_init(&workers->lock);
    os_cond_init(&workers->work);
    os_cond_init(&workers->finished);
    for (int kind = 0; kind < TASK_KINDS; kind++)
        list_init(&workers->queues[kind]);
    pthread_mutex_lock(&workers->lock);
    int error = add_thread(workers);
    pthread_mutex_unlock(&workers->lock);
    return error;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->work);
    pthread_mutex_unlock(&workers->lock);
    for (uint32_t i = 0; i < workers->count; i++)
        os_thread_join(workers->threads[i]);
}

void workers_submit(struct workers *workers, struct task *task, enum task_kind kind)
{
    pthread_mutex_lock(&workers->lock);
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
    pthread_mutex_unlock(&workers->lock);
}

struct task *workers_take_over(struct workers *workers,
                               bool (*is_wanted)(const struct task *task, const void *key), const void *key)
{
    struct task *found = NULL;

    pthread_mutex_lock(&workers->lock);
    for (struct link *link = workers->queues[TASK_READ].next; !found && link != &workers->queues[TASK_READ];
         link = link->next)
        if (is_wanted(container_of(link, struct task, link), key))
            found = container_of(link, struct task, link);
    if (found) {
        dequeue(workers, found);
        pthread_cond_broadcast(&workers->finished);
    }
    pthread_mutex_unlock(&workers->lock);
    return found;
}

void workers_withdraw(struct workers *workers, struct task *task)
{
    pthread_mutex_lock(&workers->lock);
    if (list_linked(&task->link)) {
        dequeue(workers, task);
        pthread_cond_broadcast(&workers->finished);
    }
    while (task->running)
        os_cond_wait(&workers->finished, &workers->lock, NEVER);
    pthread_mutex_unlock(&workers->lock);
}

void workers_drain(struct workers *workers, const struct work_group *group)
{
    pthread_mutex_lock(&workers->lock);
    while (group->queued || group->running)
        os_cond_wait(&workers->finished, &workers->lock, NEVER);
    pthread_mutex_unlock(&workers->lock);
}
