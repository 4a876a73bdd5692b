#include "md/programs.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { TEXTS = 64, MOST_WORDS = 32 };

const char *text(const char *format, ...)
{
    static char texts[TEXTS][PATH_MAX];
    static size_t next;
    char *result = texts[next++ % TEXTS];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result, sizeof texts[0], format, arguments);
    va_end(arguments);
    return result;
}

static void require_installed(const char *program)
{
    const char *path = getenv("PATH");
    for (const char *at = path ? path : ""; *at && !strchr(program, '/');) {
        char candidate[PATH_MAX];
        size_t length = strcspn(at, ":");
        (void)snprintf(candidate, sizeof candidate, "%.*s/%s", (int)length, at, program);
        if (access(candidate, X_OK) == 0)
            return;
        at += length + (at[length] == ':');
    }
    if (!strchr(program, '/'))
        skip_because("%s is not installed", program);
}

static bool loads_the_plugin(const char *const *words)
{
    for (; *words; words++) {
        if (strcmp(*words, "create") == 0 || strstr(*words, "nbdkit-quire-plugin"))
            return true;
    }
    return false;
}

static const char *output_path(pid_t pid, const char *stream)
{
    char name[32];
    (void)snprintf(name, sizeof name, "%d.%s", pid, stream);
    return scratch_path(name);
}

pid_t program_start(const char *const *words)
{
    require_installed(words[0]);
    scratch_dir();
    (void)fflush(NULL);
    pid_t pid = fork();
    expect_at_least(pid, 0);
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setpgid(0, 0); /* the kernel wakes a frozen group that is orphaned, so that it can end */
    if (SANITIZER_RUNTIME[0] && loads_the_plugin(words)) {
        setenv("LD_PRELOAD", SANITIZER_RUNTIME ":" EARLY_LIBRARY, 1);
        setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* nbdkit has leaks of its own */
    }
    if (freopen(output_path(getpid(), "out"), "w", stdout) &&
        freopen(output_path(getpid(), "err"), "w", stderr))
        execvp(words[0], (char *const *)words);
    _exit(127);
}

static void take_output(pid_t pid, const char *stream, char *buffer, size_t size)
{
    char *whole = file_text(output_path(pid, stream));
    (void)snprintf(buffer, size, "%s", whole ? whole : "");
    free(whole);
}

struct outcome program_finish(pid_t pid)
{
    int status = child_wait(pid);
    struct outcome outcome = {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
    take_output(pid, "out", outcome.out, sizeof outcome.out);
    take_output(pid, "err", outcome.err, sizeof outcome.err);
    return outcome;
}

const struct outcome *run(const char *const *words)
{
    static struct outcome outcome;
    outcome = program_finish(program_start(words));
    return &outcome;
}

const struct outcome *run_ok(const char *const *words)
{
    const struct outcome *outcome = run(words);
    if (outcome->status != 0)
        fail_because("%s exited with %d:\n%s%s", words[0], outcome->status, outcome->err, outcome->out);
    return outcome;
}

void expect_refusal(const char *const *words, int status, const char *cause)
{
    const struct outcome *outcome = run(words);
    expect_text(outcome->err, cause);
    expect_equal(outcome->status, status);
    expect_equal(strlen(outcome->out), 0);
}

const char *socket_path(const char *name, size_t room)
{
    struct sockaddr_un address;
    const char *path = scratch_path(name);
    if (strlen(path) + room >= sizeof address.sun_path)
        skip_because("%s is too deep for a socket; set QUIRE_TEST_DIR", scratch_dir());
    return path;
}

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == child;
}

pid_t store_start(const char *const *words)
{
    const char *socket = socket_path("store", 0);
    const char *ready = scratch_path("store.pid");
    const char *line[MOST_WORDS] = {"nbdkit", "--foreground", "--unix", socket, "--pidfile", ready};
    size_t count = 0;
    while (line[count])
        count++;
    for (; *words && count < MOST_WORDS - 1; words++)
        line[count++] = *words;
    (void)unlink(socket);
    (void)unlink(ready);
    pid_t store = program_start(line);
    await(access(ready, F_OK) == 0 || has_ended(store));
    if (access(ready, F_OK) != 0) {
        struct outcome outcome = program_finish(store);
        if (strstr(outcome.err, "cannot open shared object file"))
            skip_because("nbdkit lacks a part: %s", outcome.err);
        fail_because("nbdkit did not start: %s", outcome.err);
    }
    return store;
}

const char *store_uri(void)
{
    return text("nbd+unix:///?socket=%s", socket_path("store", 0));
}

void store_kill(pid_t store)
{
    expect_ok(kill(store, SIGKILL));
    (void)child_wait(store);
}

void freeze(pid_t child)
{
    int status = 0;
    expect_ok(kill(child, SIGSTOP));
    expect_equal(waitpid(child, &status, WUNTRACED), child);
    expect(WIFSTOPPED(status));
}
