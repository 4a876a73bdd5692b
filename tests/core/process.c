/* Quire as a guest in a process: fork, signals, descriptors, threads and output. */
#include "support/store.h"

#include <signal.h>
#include <sys/time.h>

/* A cache that has used files, a pager, swap and a mapping, so that every kind of thread has started. */
struct household {
    struct rig rig;
    quire_object *file;
    quire_object *memory;
    char *mapped;
};

static struct household settle_in(const char *settings)
{
    struct quire_object_options options = window_options(MIB);
    struct household home = {.rig = rig_start(settings, MIB, NULL)};

    home.file = open_file(home.rig.cache, scratch_file("data", 2 * MIB, 1), O_RDWR, 0);
    expect_ok(quire_open_anonymous(home.rig.cache, 0, &options, &home.memory));
    object_write(home.memory, PAGE, LEAST_BUDGET, 3);
    home.mapped = try_map(home.memory, QUIRE_WRITE);
    if (home.mapped)
        home.mapped[0] = 1;
    expect_object(home.rig.object, 0, MIB, 1);
    expect_object(home.file, 0, 2 * MIB, 1);
    object_write(home.file, 0, MIB, 1);
    expect_ok(sync_all(home.file, QUIRE_SYNC_WRITTEN));
    return home;
}

static void move_out(struct household *home)
{
    if (home->mapped)
        expect_ok(quire_unmap(home->memory));
    expect_object(home->memory, PAGE, LEAST_BUDGET, 3);
    expect_ok(quire_close(home->memory));
    expect_ok(quire_close(home->file));
    rig_end(&home->rig);
}

struct inheritance {
    struct household *home;
    struct quire_span span;
};

static void use_inherited_cache(void *argument)
{
    struct inheritance *inherited = argument;
    quire_cache *cache = inherited->home->rig.cache;
    quire_object *file = inherited->home->file;
    struct quire_request request = {.object = file, .length = 1};
    struct quire_span span;
    quire_object *object;
    uint64_t value;
    void *address;

    expect_error(quire_read(file, &value, 1, 0), ECHILD, "fork");
    expect_equal(quire_write(file, "x", 1, 0), -ECHILD);
    expect_equal(quire_read_batch(&request, 1, 0), -ECHILD);
    expect_equal(quire_pin(file, 0, 1, 0, &span), -ECHILD);
    quire_unpin(&inherited->span);
    expect_equal(quire_size(file), -ECHILD);
    expect_equal(quire_truncate(file, 0), -ECHILD);
    expect_equal(quire_allocate(file, 0, 1), -ECHILD);
    expect_equal(quire_discard(file, 0, 1), -ECHILD);
    expect_equal(quire_refresh(file, 0, 1), -ECHILD);
    expect_equal(quire_seek(file, 0, 0), -ECHILD);
    expect_equal(sync_all(file, QUIRE_SYNC_DURABLE), -ECHILD);
    expect_equal(quire_advise(file, 0, 1, QUIRE_RANDOM), -ECHILD);
    expect_equal(quire_map(inherited->home->memory, 0, &address), -ECHILD);
    expect_equal(quire_unmap(inherited->home->memory), -ECHILD);
    expect_equal(quire_close(file), -ECHILD);
    expect_equal(quire_abandon(file), -ECHILD);
    expect_equal(quire_open(cache, scratch_path("data"), O_RDWR | O_TRUNC, NULL, &object), -ECHILD);
    expect_equal(quire_open_anonymous(cache, PAGE, NULL, &object), -ECHILD);
    expect_equal(quire_set(cache, "direct", "off"), -ECHILD);
    expect_equal(quire_counter(cache, "hits", &value), -ECHILD);
    expect_equal(quire_report(cache, QUIRE_FORMAT_TEXT, NULL, 0), -ECHILD);
    expect_equal(quire_destroy(cache), -ECHILD);

    /* Sanitizers and emulators keep locks of their own, which another thread may have held at the fork. */
    if (instrumentation())
        return;
    cache = make_cache(LEAST_BUDGET, NULL);
    object = open_file(cache, scratch_file("child", MIB, 4), O_RDWR, 0);
    expect_object(object, 0, MIB, 4);
    expect_equal(quire_read(file, &value, 1, 0), -ECHILD);
    end_both(cache, object);
}

struct churn {
    quire_object *object;
    atomic_bool over;
};

static int64_t churn_until_over(void *argument)
{
    struct churn *churn = argument;

    for (uint64_t tag = 1; !churn->over; tag++) {
        object_write(churn->object, MIB, LEAST_BUDGET, tag);
        expect_object(churn->object, MIB, LEAST_BUDGET, tag);
    }
    return 0;
}

TEST(a_fork_during_io_leaves_the_parent_alone)
{
    static const char *const engines[] = {"io=auto", "io=threads"};

    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        struct household home = settle_in(engines[i]);
        struct inheritance inherited = {&home, pin_whole(home.file, 0, PAGE, QUIRE_WRITE)};
        struct churn churn = {.object = home.file};
        struct task task;

        task_start(&task, churn_until_over, &churn);
        for (int forks = 0; forks < 8; forks++)
            run_in_child(use_inherited_cache, &inherited);
        churn.over = true;
        task_finish(&task);
        expect_equal(counter(home.rig.cache, "pinned_pages"), 1);
        quire_unpin(&inherited.span);
        expect_object(home.file, 0, MIB, 1);
        move_out(&home);
    }
}

static uint64_t thread_status(const char *thread, const char *name, int base)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%s/status", thread);
    return proc_number(path, name, base);
}

static bool is_this_thread(const char *thread)
{
    return strtol(thread, NULL, 10) == gettid();
}

static void add_switches(const char *thread, void *total)
{
    if (!is_this_thread(thread))
        *(uint64_t *)total += thread_status(thread, "voluntary_ctxt_switches", 10) +
                              thread_status(thread, "nonvoluntary_ctxt_switches", 10);
}

static bool others_sleep_through(uint64_t milliseconds)
{
    uint64_t before = 0;
    uint64_t after = 0;

    each_entry("/proc/self/task", add_switches, &before);
    sleep_ms(milliseconds);
    each_entry("/proc/self/task", add_switches, &after);
    return before == after;
}

static int64_t open_a_stream(void *unused)
{
    FILE *stream = fopen("/dev/null", "r");

    (void)unused;
    return stream ? fclose(stream) : -1;
}

static void wait_for_a_stream(void)
{
    struct task task;

    task_start(&task, open_a_stream, NULL);
    expect_ok(task_finish(&task));
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void fork_with_an_older_handler(void *unused)
{
    (void)unused;
    expect_ok(pthread_atfork(wait_for_a_stream, NULL, NULL));
    quire_cache *cache = make_cache(LEAST_BUDGET, "fork=copy");

    run_in_child(do_nothing, NULL);
    end_cache(cache);
}

/* As that of a logging library does, which takes the mutex under which its file is opened. */
TEST(an_older_fork_handler_may_wait_for_a_thread_that_opens_a_stream)
{
    require_plain_process();
    run_in_child(fork_with_an_older_handler, NULL);
}

TEST(an_idle_cache_wakes_no_thread)
{
    require_plain_process();
    /* A timer that went on ticking at this age, or each second, would never leave so long a silence. */
    struct household home = settle_in("dirty_age=100ms");

    await(others_sleep_through(1200));
    move_out(&home);
}

static void expect_signals_blocked(const char *thread, void *unused)
{
    (void)unused;
    if (is_this_thread(thread))
        return;
    uint64_t blocked = thread_status(thread, "SigBlk", 16);

    for (int number = 1; number <= SIGSYS; number++)
        expect(number == SIGKILL || number == SIGSTOP || (blocked >> (number - 1) & 1));
}

static void expect_close_on_exec(const char *name, void *first_new)
{
    int fd = (int)strtol(name, NULL, 10);

    expect(fd < *(int *)first_new || (fcntl(fd, F_GETFD) & FD_CLOEXEC));
}

static void live_quietly(void *settings)
{
    const char *output = scratch_file("output", 0, 0);
    int first_new = STDERR_FILENO + 1;
    uint64_t caught = proc_number("/proc/self/status", "SigCgt", 16);
    uint64_t blocked = proc_number("/proc/self/status", "SigBlk", 16);

    close_all_from(first_new);
    int terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, first_new);

    expect(freopen(output, "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
    size_t descriptors = each_entry("/proc/self/fd", NULL, NULL);
    struct household home = settle_in(settings);

    expect_equal(quire_set(home.rig.cache, "no", "such"), -EINVAL);
    fflush(NULL);
    dup2(terminal, STDERR_FILENO);
    expect_equal(file_size(output), 0);
    expect_at_least(each_entry("/proc/self/task", expect_signals_blocked, NULL), 2);
    each_entry("/proc/self/fd", expect_close_on_exec, &first_new);
    /* The C library catches real-time signals of its own once there is a thread. */
    expect_equal((proc_number("/proc/self/status", "SigCgt", 16) ^ caught) & INT32_MAX, 0);
    expect_equal(proc_number("/proc/self/status", "SigBlk", 16), blocked);
    move_out(&home);
    expect_equal(each_entry("/proc/self/fd", NULL, NULL), descriptors);
    await(count_own_threads() == 1);
}

TEST(the_library_is_silent_blocks_signals_and_leaves_nothing)
{
    require_plain_process();
    run_in_child(live_quietly, (void *)"io=auto");
    run_in_child(live_quietly, (void *)"io=threads");
}

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
    interrupted = number;
}

static void work_under_signals(void *settings)
{
    const struct timeval period = {.tv_usec = instrumentation() ? 5000 : 500};
    struct sigaction action = {.sa_handler = note_signal};

    expect_ok(sigaction(SIGALRM, &action, NULL));
    expect_ok(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    struct household home = settle_in(settings);

    object_write(home.file, 0, 2 * LEAST_BUDGET, 2);
    expect_ok(sync_all(home.file, QUIRE_SYNC_DURABLE));
    expect_object(home.file, 0, 2 * LEAST_BUDGET, 2);
    move_out(&home);
    expect_equal(interrupted, SIGALRM);
}

TEST(signals_to_the_caller_interrupt_nothing)
{
    run_in_child(work_under_signals, (void *)"io=auto");
    run_in_child(work_under_signals, (void *)"io=threads");
}
