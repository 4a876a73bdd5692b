/* Clocks, polling and helper threads. */
#include "support/support.h"

#include <fcntl.h>
#include <time.h>

void sleep_ms(uint64_t milliseconds)
{
    struct timespec rest = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000) * 1000000};

    while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
        continue;
}

uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void await_step(const char *file, int line, const char *text, uint64_t start)
{
    if (now_ms() - start > PATIENCE_MS)
        test_fail(file, line, "never became true: %s", text);
    sleep_ms(1);
}

bool is_in_system_call(pid_t thread, long number)
{
    char text[64];
    char *end = NULL;

    (void)snprintf(text, sizeof text, "/proc/self/task/%d/syscall", (int)thread);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length < 0 || (strtol(text, &end, 10) == number && end != text);
}

static void *run_task(void *argument)
{
    struct task *task = argument;

    task->result = task->body(task->argument);
    atomic_store(&task->done, true);
    return NULL;
}

void task_start(struct task *task, int64_t (*body)(void *argument), void *argument)
{
    task->body = body;
    task->argument = argument;
    atomic_init(&task->done, false);
    expect_ok(pthread_create(&task->thread, NULL, run_task, task));
}

int64_t task_finish(struct task *task)
{
    expect_ok(pthread_join(task->thread, NULL));
    return task->result;
}
