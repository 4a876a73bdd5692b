#include "run/threads.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <threads.h>

#include "run/holds.h"
#include "run/inner.h"
#include "run/masks.h"
#include "run/process.h"

static pthread_key_t exit_key;
static atomic_uint living = 1; /* of the threads that the program made itself */
static atomic_bool is_ending;

/*
 * Whether there is a thread besides this one and Quire's. The C library makes some behind pthread_create(),
 * for timers, mq_notify() and AIO. The counts are read in the order that can only miss one of Quire's.
 */
static bool has_company(void)
{
    enum { OWN_LINKS = 2 };
    unsigned begun = inner_threads_begun;
    struct stat tasks = {0};

    KERNEL(SYS_stat, (uintptr_t) "/proc/self/task", (uintptr_t)&tasks);
    int inner = (int)(begun - inner_threads_ended);
    int callers = gettid() == getpid() ? 1 : 2; /* the first thread is listed until the process ends */
    return (int)tasks.st_nlink - OWN_LINKS > inner + callers;
}

/* Nothing tells of the end of a thread that the C library made, so this looks now and then. */
static void *end_when_alone(void *unused)
{
    enum { LOOK_EVERY_MS = 100 };

    (void)unused;
    shelter_enter();
    while (has_company())
        KERNEL(SYS_poll, 0, 0, LOOK_EVERY_MS);
    shelter_leave();
    exit(EXIT_SUCCESS);
}

/* The waiting is left to a new thread, since another may be joining this one. */
static void end_process(void)
{
    pthread_t thread;

    if (atomic_exchange(&is_ending, true))
        return;
    if (!has_company() || next()->pthread_create(&thread, NULL, end_when_alone, NULL))
        end_when_alone(NULL);
}

/* Quire's threads would keep the process alive after the last of the program's had called pthread_exit(). */
static void on_thread_exit(void *value)
{
    uintptr_t round = (uintptr_t)value;

    if (round < PTHREAD_DESTRUCTOR_ITERATIONS) /* to come after the program's destructors */
        pthread_setspecific(exit_key, (void *)(round + 1));
    else if (--living == 0 && is_paging())
        end_process();
}

static void watch_exit(void)
{
    pthread_setspecific(exit_key, (void *)1);
}

static void make_key(void)
{
    pthread_key_create(&exit_key, on_thread_exit);
}

static void need_key(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_key);
}

void threads_set_up(void)
{
    need_key();
    watch_exit();
}

void threads_note_fork(void)
{
    living = 1;
    is_ending = false;
    inner_threads_ended = inner_threads_begun;
}

struct launch {
    void *(*run)(void *);
    void *argument;
    uint64_t pretended;
};

static void *begin_thread(void *argument)
{
    struct launch launch = *(struct launch *)argument;

    next()->free(argument);
    masks_pretended = launch.pretended;
    masks_set_up();
    watch_exit();
    return launch.run(launch.argument);
}

static void copy_all_but_stack(const pthread_attr_t *from, pthread_attr_t *to)
{
    struct sched_param priority;
    cpu_set_t cores;
    sigset_t mask;
    int value = 0;

    if (pthread_attr_getdetachstate(from, &value) == 0)
        pthread_attr_setdetachstate(to, value);
    if (pthread_attr_getinheritsched(from, &value) == 0)
        pthread_attr_setinheritsched(to, value);
    if (pthread_attr_getschedpolicy(from, &value) == 0)
        pthread_attr_setschedpolicy(to, value);
    if (pthread_attr_getschedparam(from, &priority) == 0)
        pthread_attr_setschedparam(to, &priority);
    if (pthread_attr_getaffinity_np(from, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < CPU_SETSIZE)
        pthread_attr_setaffinity_np(to, sizeof cores, &cores);
    if (pthread_attr_getsigmask_np(from, &mask) == 0)
        pthread_attr_setsigmask_np(to, &mask);
}

/*
 * The C library reads the attributes, and makes system calls on the top of the stack, with every signal
 * blocked. So it gets a copy of the first, and makes its own stack in place of a paged one.
 */
static int create_unpaged(pthread_t *thread, const pthread_attr_t *attributes, struct launch *launch)
{
    pthread_attr_t copy = *attributes;
    void *stack = NULL;
    size_t size = 0;

    if (pthread_attr_getstack(attributes, &stack, &size) || !is_paged((uintptr_t)stack))
        return next()->pthread_create(thread, &copy, begin_thread, launch);
    pthread_attr_init(&copy);
    pthread_attr_setstacksize(&copy, size);
    copy_all_but_stack(attributes, &copy);
    int error = next()->pthread_create(thread, &copy, begin_thread, launch);
    pthread_attr_destroy(&copy);
    return error;
}

/* Other libraries' constructors start threads before it is known whether this process will page. */
static int interposed_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                     void *(*run)(void *), void *argument)
{
    if (process_is_unfit)
        return next()->pthread_create(thread, attributes, run, argument);
    struct launch *launch = next()->malloc(sizeof *launch);
    if (!launch)
        return EAGAIN;
    *launch = (struct launch){run, argument, masks_pretended};
    need_key();
    living++;
    int error = attributes ? create_unpaged(thread, attributes, launch)
                           : next()->pthread_create(thread, NULL, begin_thread, launch);
    if (error) {
        living--;
        next()->free(launch);
    }
    return error;
}
EXPORT(pthread_create, interposed_pthread_create);

/* The C library would make these behind pthread_create(). thrd_join() keeps only the int of the result. */
static int interposed_thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    int error = interposed_pthread_create(thread, NULL, (void *(*)(void *))(uintptr_t)run, argument);

    return !error ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}
EXPORT(thrd_create, interposed_thrd_create);

/* The hold outlasts SS_DISABLE: a handler's return undoes that, and some coroutines go on using the stack. */
static int interposed_sigaltstack(const stack_t *stack, stack_t *before)
{
    stack_t given = stack ? *stack : (stack_t){.ss_flags = SS_DISABLE};
    stack_t present;

    if (!(given.ss_flags & SS_DISABLE) && !holds_add_any(given.ss_sp, given.ss_size, HOLD_LENT))
        return (int)with_errno(-ENOMEM);
    int result = next()->sigaltstack(stack ? &given : NULL, &present);
    if (!result && before)
        *before = present;
    return result;
}
EXPORT(sigaltstack, interposed_sigaltstack);

/* The kernel marks a robust mutex when its owner dies, and gives up at a page that is absent. */
static int interposed_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
    int kind = PTHREAD_MUTEX_STALLED;

    if (attributes && pthread_mutexattr_getrobust(attributes, &kind) == 0 && kind == PTHREAD_MUTEX_ROBUST &&
        !holds_add_any(mutex, sizeof(pthread_mutex_t), HOLD_LENT))
        return ENOMEM;
    return next()->pthread_mutex_init(mutex, attributes);
}
EXPORT(pthread_mutex_init, interposed_mutex_init);

/* Its arguments are words, however many, so passing on more than were given does no harm. */
static void interposed_makecontext(ucontext_t *context, void (*run)(void), int count, long a, long b, long c,
                                   long d, long e, long f, long g, long h)
{
    enum { MOST_ARGUMENTS = 8 };

    if (count > MOST_ARGUMENTS ||
        !holds_add_any(context->uc_stack.ss_sp, context->uc_stack.ss_size, HOLD_LENT)) {
        say("%s: makecontext() has more than %d arguments, or a stack that cannot be kept in memory",
            program_invocation_short_name, MOST_ARGUMENTS);
        abort();
    }
    next()->makecontext(context, run, count, a, b, c, d, e, f, g, h);
}
EXPORT(makecontext, interposed_makecontext);

/* The C library runs a timer's function with every signal blocked. One record serves all timers that match.
 */
struct notice {
    struct notice *next;
    void (*run)(union sigval value);
    union sigval value;
};

static void run_notice(union sigval value)
{
    const struct notice *notice = value.sival_ptr;

    masks_set_up();
    notice->run(notice->value);
}

static struct notice *notice_for(const struct sigevent *event)
{
    static _Atomic(struct notice *) notices;
    struct notice *notice = notices;

    while (notice && (notice->run != event->sigev_notify_function ||
                      notice->value.sival_ptr != event->sigev_value.sival_ptr))
        notice = notice->next;
    if (notice || !(notice = next()->malloc(sizeof *notice)))
        return notice;
    *notice = (struct notice){notices, event->sigev_notify_function, event->sigev_value};
    while (!atomic_compare_exchange_weak(&notices, &notice->next, notice))
        continue;
    return notice;
}

static int interposed_timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
    if (process_is_unfit || !event || event->sigev_notify != SIGEV_THREAD)
        return next()->timer_create(clock, event, timer);
    struct sigevent copy = *event;
    copy.sigev_notify_function = run_notice;
    copy.sigev_value.sival_ptr = notice_for(event);
    return copy.sigev_value.sival_ptr ? next()->timer_create(clock, &copy, timer) : (int)with_errno(-ENOMEM);
}
EXPORT(timer_create, interposed_timer_create);
