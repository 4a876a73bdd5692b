/* Children, new programs and threads. */
#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <mqueue.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "paged.h"

#define SIZE (2 * RUN_BUDGET)
#define SCRIPT "test \"$RUN_TEST_WORD\" = paged && exit 7"

static void check_and_overwrite(void *block)
{
    expect_pattern(block, SIZE, 0, 1);
    pattern_fill(block, SIZE, 0, 2);
    expect_pattern(block, SIZE, 0, 2);
}

TEST(parent_and_child_each_have_their_own_heap)
{
    char *block = paged_block(SIZE, 1);
    pid_t child = child_start(check_and_overwrite, block);

    pattern_fill(block, SIZE, 0, 3);
    expect_ok(child_wait(child));
    expect_pattern(block, SIZE, 0, 3);
    free(block);
}

/* The arguments and the whole environment are paged, and pushed out. */
static char **paged_command(void)
{
    char **words = (char **)(void *)paged_block(6 * sizeof *words, 0);

    words[0] = paged_string("sh");
    words[1] = paged_string("-c");
    words[2] = paged_string(SCRIPT);
    words[4] = paged_string("RUN_TEST_WORD=paged");
    environ = words + 4;
    push_out(words[2]);
    return words;
}

static void exec_by_search(void *unused)
{
    char **words = paged_command();

    (void)unused;
    execvp(words[0], words);
}

static void exec_by_list(void *unused)
{
    char **words = paged_command();

    (void)unused;
    execl("/bin/sh", words[0], words[1], words[2], (char *)NULL);
}

TEST(exec_takes_paged_arguments)
{
    expect_equal(WEXITSTATUS(child_wait(child_start(exec_by_search, NULL))), 7);
    expect_equal(WEXITSTATUS(child_wait(child_start(exec_by_list, NULL))), 7);
}

/* NOLINTBEGIN(cert-env33-c, clang-analyzer-security.insecureAPI.vfork): these calls are what is tested */
static void spawn_every_way(void *unused)
{
    char **words = paged_command();
    pid_t child = 0;

    (void)unused;
    expect_ok(posix_spawnp(&child, words[0], NULL, NULL, words, environ));
    expect_equal(WEXITSTATUS(child_wait(child)), 7);
    push_out(words[2]);
    expect_equal(WEXITSTATUS(system(words[2])), 7);
    push_out(words[2]);
    expect_equal(WEXITSTATUS(pclose(popen(words[2], "r"))), 7);
    expect(environ == words + 4);
    child = vfork();
    if (child == 0) {
        execv("/bin/sh", words);
        _exit(1);
    }
    expect_equal(WEXITSTATUS(child_wait(child)), 7);
}

static int64_t run_shell(void *command)
{
    return system(command);
}
/* NOLINTEND(cert-env33-c, clang-analyzer-security.insecureAPI.vfork) */

TEST(spawns_take_paged_arguments)
{
    run_in_child(spawn_every_way, NULL);
}

static void spawn_for_descriptor(void *name)
{
    __typeof__(posix_spawn) *spawn = NULL;
    siginfo_t end = {0};
    int fd = -1;

    *(void **)&spawn = dlsym(RTLD_DEFAULT, name);
    char **words = paged_command();
    int error = spawn ? spawn(&fd, "/bin/sh", NULL, NULL, words, environ) : ENOSYS;
    if (error == ENOSYS)
        skip_because("%s needs glibc 2.39 and clone3", (char *)name);
    expect_ok(error);
    expect_ok(waitid(P_ALL, 0, &end, WEXITED));
    expect(end.si_code == CLD_EXITED && end.si_status == 7);
    expect_ok(close(fd));
}

TEST(so_do_those_that_give_a_descriptor)
{
    run_in_child(spawn_for_descriptor, (char[]){"pidfd_spawn"});
    run_in_child(spawn_for_descriptor, (char[]){"pidfd_spawnp"});
}

static void spawn_with_own_mask(void)
{
    char **words = paged_command();
    posix_spawnattr_t attributes;
    pid_t child = 0;

    expect_ok(posix_spawnattr_init(&attributes));
    expect_ok(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK));
    expect_ok(posix_spawn(&child, "/bin/sh", NULL, &attributes, words, environ));
    expect_equal(child_wait(child), W_EXITCODE(7, 0));
    expect_equal(run_shell(words[2]), W_EXITCODE(7, 0));
}

static void spawn_in_every_way_and_mask(void)
{
    spawn_with_own_mask();
    spawn_every_way(NULL);
}

static void run_as_coroutine(void (*body)(void))
{
    static ucontext_t outer;
    static ucontext_t inner;

    expect_ok(getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = paged_block(256 * KIB, 0), .ss_size = 256 * KIB};
    inner.uc_link = &outer;
    makecontext(&inner, body, 0);
    expect_ok(swapcontext(&outer, &inner));
    free(inner.uc_stack.ss_sp);
}

static void spawn_from_coroutine(void *unused)
{
    (void)unused;
    run_as_coroutine(spawn_in_every_way_and_mask);
}

TEST(a_coroutine_on_a_paged_stack_may_spawn)
{
    run_in_child(spawn_from_coroutine, NULL);
}

static void spawn_in_handler(int number)
{
    (void)number;
    spawn_with_own_mask();
}

/* Faults go to the same stack, and must not land on the handler's frames. */
static void spawn_from_signal_stack(void *unused)
{
    stack_t stack = {.ss_sp = paged_block(256 * KIB, 0), .ss_size = 256 * KIB};

    (void)unused;
    expect_ok(sigaltstack(&stack, NULL));
    expect_ok(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = spawn_in_handler, .sa_flags = SA_ONSTACK},
                        NULL));
    expect_ok(raise(SIGSEGV));
}

TEST(so_may_a_handler_on_a_paged_signal_stack)
{
    run_in_child(spawn_from_signal_stack, NULL);
}

static void spawn_beside_a_waiting_thread(void *unused)
{
    struct task waiter;
    char command[] = "echo >&0; read line";
    int pair[2];

    churn();
    expect_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    expect_equal(dup2(pair[1], STDIN_FILENO), STDIN_FILENO);
    task_start(&waiter, run_shell, command);
    expect_equal(read(pair[0], &(char){0}, 1), 1);
    run_in_child(spawn_every_way, unused);
    expect_equal(WEXITSTATUS((int)run_shell(paged_command()[2])), 7);
    expect_equal(write(pair[0], "\n", 1), 1);
    expect_ok(task_finish(&waiter));
}

TEST(a_spawn_in_progress_does_not_hinder_another)
{
    run_in_child(spawn_beside_a_waiting_thread, NULL);
}

/* Gives `environ` as another thread finds it during a spawn. */
static char **environment_in_spawn(int socket)
{
    char command[] = "echo >&0; read line";
    struct task waiter;

    task_start(&waiter, run_shell, command);
    expect_equal(read(socket, &(char){0}, 1), 1);
    char **found = environ;
    expect_equal(write(socket, "\n", 1), 1);
    expect_ok(task_finish(&waiter));
    return found;
}

static void walk_environment_late(void *unused)
{
    char **words = paged_command();
    int pair[2];

    (void)unused;
    expect_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    expect_equal(dup2(pair[1], STDIN_FILENO), STDIN_FILENO);
    char **found = environment_in_spawn(pair[0]);
    expect(found[0] == words[4] && !found[1]);
    expect(environment_in_spawn(pair[0]) == found);
}

TEST(a_reader_of_the_environment_may_outlast_a_spawn)
{
    run_in_child(walk_environment_late, NULL);
}

static void *churn_on_thread(void *result)
{
    churn();
    return result;
}

TEST(a_thread_may_run_on_a_stack_from_malloc)
{
    char *stack = paged_block(256 * KIB, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    void *result = NULL;

    expect_ok(pthread_attr_init(&attributes));
    expect_ok(pthread_attr_setstack(&attributes, stack, 256 * KIB));
    push_out(stack);
    expect_ok(pthread_create(&thread, &attributes, churn_on_thread, stack));
    expect_ok(pthread_join(thread, &result));
    expect(result == stack);
    free(stack);
}

static void *die_holding(void *mutex)
{
    expect_ok(pthread_mutex_lock(mutex));
    push_out(mutex);
    churn();
    return NULL;
}

TEST(a_robust_mutex_tells_of_its_owners_death)
{
    pthread_mutex_t *mutex = (pthread_mutex_t *)(void *)paged_mapping(MIB, 0);
    pthread_mutexattr_t attributes;
    pthread_t thread;

    expect_ok(pthread_mutexattr_init(&attributes));
    expect_ok(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    expect_ok(pthread_mutex_init(mutex, &attributes));
    expect_ok(pthread_create(&thread, NULL, die_holding, mutex));
    expect_ok(pthread_join(thread, NULL));
    expect_equal(pthread_mutex_trylock(mutex), EOWNERDEAD);
    expect_ok(pthread_mutex_unlock(mutex));
    expect_ok(munmap(mutex, MIB));
}

TEST(a_coroutine_may_run_on_a_stack_from_malloc)
{
    run_as_coroutine(churn);
}

static void leave_by_pthread_exit(void *unused)
{
    pthread_t thread;

    expect_ok(pthread_create(&thread, NULL, churn_on_thread, unused));
    pthread_exit(NULL);
}

TEST(a_process_ends_with_its_last_thread)
{
    churn();
    expect_ok(child_wait(child_start(leave_by_pthread_exit, NULL)));
}

static pthread_t first_thread;
static atomic_bool has_outlived;

static void outlive_first_thread(union sigval ends_process)
{
    expect_ok(pthread_join(first_thread, NULL));
    churn();
    has_outlived = true;
    if (ends_process.sival_int)
        exit(EXIT_SUCCESS);
}

static void expect_outlived(void)
{
    expect(has_outlived);
    _exit(0);
}

static struct sigevent last_notice(bool ends_process)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_int = ends_process};

    event.sigev_notify_function = outlive_first_thread;
    first_thread = pthread_self();
    expect_ok(atexit(expect_outlived));
    churn();
    return event;
}

static void leave_a_timer(void *unused)
{
    struct sigevent event = last_notice(true);
    timer_t timer;

    expect_ok(timer_create(CLOCK_MONOTONIC, &event, &timer));
    expect_ok(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL));
    pthread_exit(unused);
}

TEST(the_thread_of_a_timer_keeps_a_process_alive)
{
    run_in_child(leave_a_timer, NULL);
}

static void leave_a_queue(void *unused)
{
    char name[32];

    (void)snprintf(name, sizeof name, "/quire-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, NULL);
    if (queue < 0)
        skip_because("no message queue can be made: %s", strerror(errno));
    expect_ok(mq_unlink(name));
    struct sigevent event = last_notice(true);
    expect_ok(mq_notify(queue, &event));
    expect_ok(mq_send(queue, "", 0, 0));
    pthread_exit(unused);
}

TEST(so_does_that_of_a_message_queue)
{
    run_in_child(leave_a_queue, NULL);
}

static void leave_a_notice(void *unused)
{
    struct sigevent event = last_notice(false);

    expect_ok(lio_listio(LIO_NOWAIT, (struct aiocb *[]){NULL}, 1, &event));
    pthread_exit(unused);
}

TEST(a_process_ends_with_the_thread_of_its_last_notice)
{
    run_in_child(leave_a_notice, NULL);
}

static void limit_address_space(void *unused)
{
    pthread_t thread;

    expect_ok(setrlimit(RLIMIT_AS, &(struct rlimit){2 * GIB, 2 * GIB}));
    expect_ok(pthread_create(&thread, NULL, churn_on_thread, unused));
    expect_ok(pthread_join(thread, NULL));
}

TEST(a_limit_on_address_space_leaves_room_for_the_heap)
{
    churn();
    run_in_child(limit_address_space, NULL);
}

static int64_t rewrite_blocks(void *tag)
{
    for (int round = 0; round < 6; round++) {
        char *block = paged_block(3 * MIB, (uintptr_t)tag);

        expect_pattern(block, 3 * MIB, 0, (uintptr_t)tag);
        free(block);
    }
    return 0;
}

static void check_block(void *block)
{
    expect_pattern(block, MIB, 0, 9);
}

TEST(forks_may_race_with_faults)
{
    char *block = paged_block(MIB, 9);
    struct task tasks[4];

    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_start(&tasks[i], rewrite_blocks, (void *)(i + 1));
    for (int i = 0; i < 10; i++)
        run_in_child(check_block, block);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect_ok(task_finish(&tasks[i]));
    free(block);
}

static void allocate_and_fault(void *unused)
{
    (void)unused;
    free(paged_block(SIZE, 1));
}

TEST(a_fork_lets_the_owner_of_a_stream_fault)
{
    churn();
    touch_beside_flush_and_fork(allocate_and_fault, NULL);
}

static int script_socket[2];

/* The command lies beside the preloaded library. The script has the socket as descriptor 9. */
static void watch_script(void *script)
{
    expect_equal(dup2(script_socket[1], 9), 9);
    execl("/bin/sh", "sh", "-c",
          "exec \"${LD_PRELOAD%%/lib/quire/*}/bin/quire\" run --name test-$$ sh -c \"$0\"", script,
          (char *)NULL);
}

static pid_t start_watched(void (*start)(void *script), char *script)
{
    expect_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, script_socket));
    pid_t watcher = child_start(start, script);
    close(script_socket[1]);
    return watcher;
}

TEST(a_watcher_goes_on_when_only_its_program_is_continued)
{
    char script[] = "echo $$ >&9; kill -STOP $$; exit 7";
    char line[16] = "";
    pid_t watcher = start_watched(watch_script, script);
    int status = 0;

    expect_at_least(read(script_socket[0], line, sizeof line - 1), 2);
    expect_equal(waitpid(watcher, &status, WUNTRACED), watcher);
    expect(WIFSTOPPED(status));
    expect_ok(kill((pid_t)strtol(line, NULL, 10), SIGCONT));
    expect_equal(WEXITSTATUS(child_wait(watcher)), 7);
    close(script_socket[0]);
}

TEST(a_watcher_keeps_no_descriptor_that_its_program_closes)
{
    char script[] = "exec sleep 1000 9>&-";
    pid_t watcher = start_watched(watch_script, script);

    expect_equal(read(script_socket[0], &(char){0}, 1), 0);
    expect_ok(kill(watcher, SIGTERM));
    expect_equal(WTERMSIG(child_wait(watcher)), SIGTERM);
    close(script_socket[0]);
}

static void watch_with_alarm(void *script)
{
    expect_ok(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 200000}}, NULL));
    watch_script(script);
}

TEST(a_watcher_passes_on_an_alarm_that_it_inherited)
{
    char script[] = "exec sleep 1000";

    expect_equal(WTERMSIG(child_wait(start_watched(watch_with_alarm, script))), SIGALRM);
    close(script_socket[0]);
}
