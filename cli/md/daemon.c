#include "md/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "inherited.h"
#include "md/home.h"
#include "output.h"

enum { LOG_TAIL = 4096 };

void pause_briefly(void)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = PAUSE_MS * 1000000L}, NULL);
}

void show_log(const char *path)
{
    FILE *log = fopen(path, "re");
    if (!log)
        return;
    struct error_message message;
    message_begin(&message);
    char line[LOG_TAIL];
    bool cut = fseek(log, -LOG_TAIL, SEEK_END) == 0;
    for (; fgets(line, sizeof line, log); cut = false) {
        line[strcspn(line, "\n")] = '\0';
        if (!cut) {
            print_text(message.out, line);
            (void)fputc('\n', message.out);
        }
    }
    message_end(&message);
    (void)fclose(log);
}

static bool redirect(int target, const char *path, int flags)
{
    int fd = open(path, flags, S_IRUSR | S_IWUSR);
    return fd >= 0 && dup2(fd, target) == target;
}

void daemon_leave_caller(const char *log, const int *kept, size_t count)
{
    sigset_t none;
    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)setsid();
    /* The working directory may be on a file system that someone wants to unmount. */
    if (!redirect(STDIN_FILENO, "/dev/null", O_RDONLY) || !redirect(STDOUT_FILENO, "/dev/null", O_WRONLY) ||
        !redirect(STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND) || chdir("/") != 0)
        _exit(command_error(MD_COMMAND, "cannot open %s: %s", log, strerror(errno)));
    close_inherited(kept, count);
}

static _Noreturn void become_daemon(const struct daemon *daemon)
{
    daemon_leave_caller(daemon->log, NULL, 0);
    if (daemon->prepare && daemon->prepare(daemon->context) != 0)
        _exit(EXIT_FAILURE);
    execvp(daemon->argv[0], (char *const *)daemon->argv);
    _exit(command_error(MD_COMMAND, "cannot run %s: %s; it is in the package %s", daemon->argv[0],
                        strerror(errno), daemon->package));
}

pid_t daemon_start(const struct daemon *daemon)
{
    (void)unlink(daemon->ready_file);
    pid_t child = fork();
    if (child == 0)
        become_daemon(daemon);
    if (child < 0) {
        command_error(MD_COMMAND, "cannot start %s: %s", daemon->argv[0], strerror(errno));
        return -1;
    }
    /* No time limit: reserving space takes as long as it takes, and a remote store has a limit of its own. */
    for (; access(daemon->ready_file, F_OK) != 0; pause_briefly()) {
        int status = 0;
        if (waitpid(child, &status, WNOHANG) == 0)
            continue;
        show_log(daemon->log);
        if (WIFSIGNALED(status))
            command_error(MD_COMMAND, "%s died as it started: %s", daemon->argv[0],
                          strsignal(WTERMSIG(status)));
        return -1;
    }
    return child;
}
