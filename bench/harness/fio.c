/* Runs fio, and reads its terse report. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/harness.h"

enum { MAX_ARGUMENTS = 64, MAX_OUTPUT = 16384, FILE_DESCRIPTOR = 3 };

/* Fields of version 3 of the terse format, counted from 1 as in fio(1). */
enum { READ_KIB = 6, READ_MS = 9, WRITE_KIB = 47, WRITE_MS = 50 };

static double field(const char *line, int number)
{
    for (int i = 1; i < number && line; i++) {
        line = strchr(line, ';');
        line = line ? line + 1 : NULL;
    }
    return line ? strtod(line, NULL) : 0;
}

/* This process's environment, and a request that malloc() give fio's buffers huge pages, like Quire's. */
static char **fio_environment(void)
{
    static char huge_pages[] = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        bench_fail("out of memory");
    memcpy(environment, environ, count * sizeof *environment);
    environment[count] = huge_pages;
    return environment;
}

/*
 * fio splits a file's name at colons and expands variables in it, so it is given a descriptor instead.
 * Returns 0 or an errno.
 */
static int spawn_fio(int fd, const char *const *options, int output, pid_t *child)
{
    const char *arguments[MAX_ARGUMENTS] = {"fio", "--output-format=terse", "--terse-version=3", "--name=job",
                                            "--thread"};
    size_t count = 0;
    while (arguments[count])
        count++;
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    (void)posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (fd >= 0) {
        (void)posix_spawn_file_actions_adddup2(&actions, fd, FILE_DESCRIPTOR);
        arguments[count++] = "--filename=/proc/self/fd/3";
    }
    for (; *options && count < MAX_ARGUMENTS - 1; options++)
        arguments[count++] = *options;
    char **environment = fio_environment();
    int error =
        *options ? E2BIG : posix_spawnp(child, "fio", &actions, NULL, (char **)arguments, environment);
    free(environment);
    (void)posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Reads to the end, so that the writer never blocks, and keeps what fits. */
static void read_all(int fd, char *text, size_t size)
{
    size_t length = 0;
    for (;;) {
        char excess[512];
        bool full = length == size - 1;
        ssize_t got = full ? read(fd, excess, sizeof excess) : read(fd, text + length, size - 1 - length);
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        if (got > 0 && !full)
            length += (size_t)got;
    }
    text[length] = '\0';
}

const char *bench_fio(int fd, const char *const *options, struct bench_fio_result *result)
{
    static char reason[256];
    int ends[2];
    bench_system(pipe2(ends, O_CLOEXEC), "pipe");
    pid_t child = 0;
    int error = spawn_fio(fd, options, ends[1], &child);
    (void)close(ends[1]);
    char output[MAX_OUTPUT];
    read_all(ends[0], output, sizeof output);
    (void)close(ends[0]);
    if (error == ENOENT)
        return "fio is not installed";
    if (error) {
        (void)snprintf(reason, sizeof reason, "cannot run fio: %s", strerror(error));
        return reason;
    }

    int status = 0;
    bench_system(waitpid(child, &status, 0), "waiting for fio");
    const char *line = strstr(output, "3;fio-");
    if (status != 0 || !line) {
        (void)snprintf(reason, sizeof reason, "fio failed: %.*s", (int)strcspn(output, "\n"), output);
        return reason;
    }
    double read_ms = field(line, READ_MS);
    double write_ms = field(line, WRITE_MS);
    result->bytes = (field(line, READ_KIB) + field(line, WRITE_KIB)) * (double)KIB;
    result->seconds = (read_ms > write_ms ? read_ms : write_ms) / 1e3;
    return result->bytes > 0 && result->seconds > 0 ? NULL : "fio did too little to time";
}
