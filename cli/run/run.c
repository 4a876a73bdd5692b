/* `quire run`: becomes the program, or with --summary or --name stays beside it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/run/prepare.h"
#include "cli/run/watch.h"
#include "commands.h"
#include "inherited.h"
#include "output.h"
#include "run/linkage.h"

static int become(char **program, struct ledger *ledger)
{
    if (is_static_program(program[0], true) && ledger_note_unpaged(ledger, UNPAGED_STATIC))
        command_error(RUN_COMMAND, "%s: not paging %s", program[0], unpaged_text(UNPAGED_STATIC));
    execvp(program[0], program);
    int error = errno;
    command_error(RUN_COMMAND, "%s: %s", program[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static void raise_by_default(int number)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* True if that cannot be told. */
static bool is_stopped(pid_t process)
{
    char text[128];

    (void)snprintf(text, sizeof text, "/proc/%d/stat", process);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    ssize_t length = read(fd, text, sizeof text - 1);
    (void)close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return !name_end || name_end[2] == 'T' || name_end[2] == 't';
}

/*
 * A stopped process is not told when its child is continued or killed by its own id, so a third looks out
 * for that. Gives the id that it had.
 */
static pid_t stop_with(pid_t child, int number)
{
    enum { LOOK_EVERY_MS = 100 };
    pid_t parent = getpid();
    pid_t lookout = fork();

    if (!lookout) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (poll(NULL, 0, LOOK_EVERY_MS) <= 0 && getppid() == parent) {
            if (!is_stopped(child))
                (void)kill(parent, SIGCONT);
        }
        _exit(EXIT_SUCCESS);
    }
    raise_by_default(number);
    if (lookout > 0 && kill(lookout, SIGKILL) == 0)
        (void)waitpid(lookout, NULL, 0);
    return lookout;
}

/* The terminal's signals have reached the child already, but for a hangup, which goes to a session's leader.
 */
static bool is_for_child(const struct signalfd_siginfo *info, pid_t child, pid_t lookout)
{
    if (info->ssi_code <= 0)
        return (pid_t)info->ssi_pid != child && (pid_t)info->ssi_pid != lookout;
    if (info->ssi_signo == SIGHUP || info->ssi_signo == SIGCONT)
        return getsid(0) == getpid();
    return info->ssi_signo == SIGALRM; /* set before this command was executed */
}

/* Gives the child's status once it has ended. It stops when the child does, for the shell to see. */
static int attend(pid_t child, int signals, int listener, struct ledger *ledger)
{
    for (pid_t lookout = -1;;) {
        struct pollfd ready[] = {{signals, POLLIN, 0}, {listener, POLLIN, 0}};
        struct signalfd_siginfo info;
        int status = 0;

        (void)poll(ready, COUNT_OF(ready), -1);
        if (ready[1].revents)
            watch_answer(listener, ledger);
        if (!ready[0].revents || read(signals, &info, sizeof info) != sizeof info)
            continue;
        if (is_for_child(&info, child, lookout))
            (void)kill(child, (int)info.ssi_signo);
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        lookout = stop_with(child, WSTOPSIG(status));
    }
}

static pid_t start_child(char **program, struct ledger *ledger, const sigset_t *all)
{
    pid_t parent = getpid();
    sigset_t before;

    sigprocmask(SIG_SETMASK, all, &before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child)
        return child;
    /* SIGKILL cannot be passed on. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(EXIT_OWN_FAILURE);
    (void)signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, NULL);
    _exit(become(program, ledger));
}

/* A pipe's other end must see it close when the program closes it. */
static void close_all_but_own(int signals, int listener)
{
    const char *ledger = getenv(LEDGER_VARIABLE);
    const int kept[] = {signals, listener, ledger ? (int)strtol(ledger, NULL, 10) : -1};

    (void)close(STDIN_FILENO);
    (void)close(STDOUT_FILENO);
    close_inherited(kept, sizeof kept / sizeof *kept);
}

static int supervise(const struct run_options *options, struct ledger *ledger)
{
    int listener = options->name ? watch_listen(options->name) : -1;
    sigset_t all;

    if (options->name && listener < 0) {
        command_error(RUN_COMMAND, "cannot take the name %s: %s", options->name,
                      errno == EADDRINUSE ? "another run has it" : strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    pid_t child = signals < 0 ? -1 : start_child(options->program, ledger, &all);
    if (child < 0) {
        command_error(RUN_COMMAND, "cannot start a process: %s", strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    close_all_but_own(signals, listener);
    int status = attend(child, signals, listener, ledger);
    if (options->summary)
        watch_print_summary(ledger);
    if (WIFSIGNALED(status)) {
        (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the program's core is the one to keep */
        raise_by_default(WTERMSIG(status));
    }
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

int run_main(int argc, char **argv)
{
    struct run_options options;
    bool is_parsed = run_options_parse(argc, argv, &options);
    struct ledger *ledger = is_parsed && !options.help ? run_prepare(&options) : NULL;

    free(options.globs);
    if (is_parsed && options.help) {
        run_print_help();
        return EXIT_SUCCESS;
    }
    if (!ledger)
        return EXIT_OWN_FAILURE;
    return ledger->is_watched ? supervise(&options, ledger) : become(options.program, ledger);
}
