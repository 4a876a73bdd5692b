/* Starting and ending threads, at a cost in memory and address space that the host's limits allow. */
#include "os/thread.h"

#include "os/descriptor.h"
#include "os/fault.h"
#include "os/heap.h"
#include "os/memory.h"
#include "os/starter.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

/* Users' callbacks run on these stacks. Only the part that is touched costs memory. */
#define STACK_SIZE ((size_t)1 << 20)

/* A thread that can get a core ends well within this. */
#define JOIN_PATIENCE (5 * MILLISECOND)

struct launch {
    pthread_t *thread;
    void *(*run)(void *);
    void *argument;
    struct own_stack *stack; /* or NULL, for one of the C library's */
};

/* Lies at the top of a stack that mlockall() does not fill, and is its thread's result. */
struct own_stack {
    _Alignas(CACHE_LINE) void *base;
    void *(*run)(void *);
    void *argument;
    bool avoids_malloc;
};

static void *run_on_own_stack(void *argument)
{
    struct own_stack *stack = argument;

    if (stack->avoids_malloc)
        os_heap_avoid_malloc(true);
    stack->run(stack->argument);
    return stack;
}

static struct own_stack *make_stack(const struct launch *launch, bool avoids_malloc)
{
    char *base = os_map_stack(STACK_SIZE);

    if (!base)
        return NULL;
    struct own_stack *stack = (struct own_stack *)(void *)(base + STACK_SIZE) - 1;

    *stack = (struct own_stack){base, launch->run, launch->argument, avoids_malloc};
    if (avoids_malloc)
        os_starter_hold();
    return stack;
}

static void free_stack(struct own_stack *stack)
{
    if (stack && stack->avoids_malloc)
        os_starter_release();
    if (stack)
        os_unmap_stack(stack->base, STACK_SIZE);
}

static int create(void *argument)
{
    const struct launch *launch = argument;
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    if (launch->stack)
        pthread_attr_setstack(&attributes, launch->stack->base, STACK_SIZE - os_page_size());
    else
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int error = launch->stack ? pthread_create(launch->thread, &attributes, run_on_own_stack, launch->stack)
                              : pthread_create(launch->thread, &attributes, launch->run, launch->argument);
    pthread_attr_destroy(&attributes);
    return -error;
}

int os_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    struct launch launch = {thread, run, argument, NULL};
    bool is_limited = os_address_space_is_limited();
    sigset_t all;
    sigset_t before;
    int error = os_fault(OS_THREAD);

    if (error)
        return error;
    if (is_limited || os_locks_new_memory())
        launch.stack = make_stack(&launch, is_limited);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = os_starter_run(create, &launch);
    if (error)
        free_stack(launch.stack);
    if (error == -EINVAL) /* the program's thread-local data outgrows that stack */
        error = -pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        os_plug_standard(); /* it opens a file in /proc */
        pthread_setname_np(*thread, name);
        os_unplug_standard();
    }
    return error;
}

void os_thread_join(pthread_t thread)
{
    void *stack = NULL;

    pthread_join(thread, &stack);
    free_stack(stack);
}

void os_thread_abandon(pthread_t thread)
{
    pthread_detach(thread);
}

struct sequel {
    pthread_t thread;
    void (*then)(void *);
    void *argument;
};

static void *finish_later(void *argument)
{
    struct sequel sequel = *(struct sequel *)argument;

    os_heap_give(argument);
    os_thread_join(sequel.thread);
    sequel.then(sequel.argument);
    return NULL;
}

/* Nobody joins this thread, so its stack has to be the C library's. */
static bool hand_over(struct sequel sequel)
{
    struct sequel *copy = os_heap_take(sizeof *copy);
    pthread_t heir;
    sigset_t all;
    sigset_t before;

    if (!copy)
        return false;
    *copy = sequel;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = create(&(struct launch){&heir, finish_later, copy, NULL});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        os_heap_give(copy);
    else
        pthread_detach(heir);
    return !error;
}

void os_thread_join_then(pthread_t thread, void (*then)(void *), void *argument)
{
    struct timespec until;
    void *stack = NULL;

    clock_gettime(CLOCK_REALTIME, &until);
    uint64_t nanoseconds = (uint64_t)until.tv_nsec + JOIN_PATIENCE;
    until.tv_sec += (time_t)(nanoseconds / SECOND);
    until.tv_nsec = (long)(nanoseconds % SECOND);
    if (pthread_timedjoin_np(thread, &stack, &until) == 0)
        free_stack(stack);
    else if (hand_over((struct sequel){thread, then, argument}))
        return;
    else
        os_thread_join(thread);
    then(argument);
}
