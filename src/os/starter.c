#include "os/starter.h"

#include "os/heap.h"
#include "os/thread.h"

#include <signal.h>
#include <sys/prctl.h>

#define STACK_SIZE ((size_t)256 << 10)

struct request {
    int (*errand)(void *);
    void *argument;
    int result;
    bool is_done;
};

static struct starter {
    pthread_mutex_t users_lock; /* guards the next three, and comes before the other lock */
    unsigned users;
    bool is_running;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct request *request;
    bool is_stopping;
} starter = {.users_lock = PTHREAD_MUTEX_INITIALIZER,
             .lock = PTHREAD_MUTEX_INITIALIZER,
             .changed = PTHREAD_COND_INITIALIZER};

void os_starter_forget(void)
{
    starter = (struct starter){.users_lock = PTHREAD_MUTEX_INITIALIZER,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, "quire-start");
    pthread_mutex_lock(&starter.lock);
    while (!starter.is_stopping) {
        struct request *request = starter.request;

        if (!request) {
            pthread_cond_wait(&starter.changed, &starter.lock);
            continue;
        }
        request->result = request->errand(request->argument);
        request->is_done = true;
        starter.request = NULL;
        pthread_cond_broadcast(&starter.changed);
    }
    starter.is_stopping = false;
    pthread_mutex_unlock(&starter.lock);
    return unused;
}

static bool start(void)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigset_t before;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&starter.thread, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}

void os_starter_hold(void)
{
    pthread_mutex_lock(&starter.users_lock);
    if (starter.users++ == 0)
        starter.is_running = start();
    pthread_mutex_unlock(&starter.users_lock);
}

void os_starter_release(void)
{
    pthread_mutex_lock(&starter.users_lock);
    if (--starter.users == 0 && starter.is_running) {
        pthread_mutex_lock(&starter.lock);
        starter.is_stopping = true;
        pthread_cond_broadcast(&starter.changed);
        pthread_mutex_unlock(&starter.lock);
        pthread_join(starter.thread, NULL);
    }
    pthread_mutex_unlock(&starter.users_lock);
}

int os_starter_run(int (*errand)(void *), void *argument)
{
    struct request request = {errand, argument, 0, false};

    /* Such a thread is a user, so is_running cannot change. */
    if (!os_heap_avoids_malloc() || !starter.is_running)
        return errand(argument);
    pthread_mutex_lock(&starter.lock);
    while (starter.request)
        pthread_cond_wait(&starter.changed, &starter.lock);
    starter.request = &request;
    pthread_cond_broadcast(&starter.changed);
    while (!request.is_done)
        pthread_cond_wait(&starter.changed, &starter.lock);
    pthread_mutex_unlock(&starter.lock);
    return request.result; /* NOLINT(clang-analyzer-core.StackAddressEscape): the starter has let go of it */
}
