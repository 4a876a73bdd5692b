/* Assertions that explain themselves, on any thread and in any process. */
#include "support/support.h"

#include <inttypes.h>

static pid_t first_process;

__attribute__((constructor)) static void remember_process(void)
{
    first_process = getpid();
}

/* cmocka leaves a test by longjmp(), which only the thread that entered it may do. */
static bool inside_cmocka(void)
{
    return gettid() == first_process;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list rest;

    va_start(rest, format);
    (void)vsnprintf(message, sizeof message, format, rest);
    va_end(rest);
    (void)fprintf(stderr, "%s:%d: %s\n    quire_last_error(): %s\n", file, line, message, quire_last_error());
    if (inside_cmocka())
        _fail(file, line);
    if (getpid() == first_process)
        scratch_remove();
    _exit(1);
}

void skip_because(const char *format, ...)
{
    char message[512];
    va_list rest;

    va_start(rest, format);
    (void)vsnprintf(message, sizeof message, format, rest);
    va_end(rest);
    (void)fprintf(stderr, "skipped: %s\n", message);
    if (inside_cmocka())
        skip();
    _exit(SKIP_STATUS);
}

void test_compare(const char *file, int line, const char *text, int64_t got, char relation, int64_t wanted)
{
    if (got == wanted || (relation == '<' && got < wanted) || (relation == '>' && got > wanted))
        return;
    test_fail(file, line, "%s is %" PRId64 ", but should be %s%" PRId64, text, got,
              relation == '=' ? "" : (relation == '<' ? "at most " : "at least "), wanted);
}

void test_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !*text || !strstr(text, part))
        test_fail(file, line, "\"%s\" is missing from \"%s\"", part, text ? text : "(null)");
}

void *test_alloc(size_t size)
{
    void *memory = NULL;

    expect(posix_memalign(&memory, PAGE, size ? size : 1) == 0);
    return memset(memory, 0, size);
}
