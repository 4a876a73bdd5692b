/* What goes to stderr: the progress line, and the error that ends a run. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <quire.h>

#include "bench/harness/results.h"

enum { MAX_LINE = 256, MAX_ERROR = 4096, USUAL_COLUMNS = 80 };

static const char *command_name = "bench";
static bool progress_shown;

void status_set_command(const char *command)
{
    command_name = command;
}

void status_clear_progress(void)
{
    if (progress_shown)
        (void)fputs("\r\033[K", stderr);
    progress_shown = false;
}

void bench_progress(const char *format, ...)
{
    struct winsize terminal;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0)
        return;
    char line[MAX_LINE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* A line that wrapped could not be erased. */
    int columns = terminal.ws_col ? terminal.ws_col : USUAL_COLUMNS;
    (void)fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    progress_shown = true;
}

void bench_fail(const char *format, ...)
{
    char message[MAX_ERROR];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    status_clear_progress();
    exit(command_error(command_name, "%s", message));
}

int64_t bench_quire(int64_t result)
{
    if (result < 0)
        bench_fail("%s", quire_last_error()[0] ? quire_last_error() : strerror((int)-result));
    return result;
}

int64_t bench_system(int64_t result, const char *what)
{
    if (result < 0)
        bench_fail("%s: %s", what, strerror(errno));
    return result;
}
