/* Runs the tests that TEST() registered, through cmocka. */
#include "support/support.h"

#include <fnmatch.h>
#include <sys/syscall.h>

#include "os/fault.h"

enum { MOST_TESTS = 256, DEFAULT_TIMEOUT_SECONDS = 280 };

static struct CMUnitTest tests[MOST_TESTS];
static void (*bodies[MOST_TESTS])(void);
static size_t test_count;
static char **arguments;

static void run_body(void **state)
{
    void (**body)(void) = *state;
    const char *timeout = getenv("QUIRE_TEST_TIMEOUT");

    /* A hang ends the program right after cmocka has printed the test's name. */
    alarm(timeout ? (unsigned)strtoul(timeout, NULL, 10) : DEFAULT_TIMEOUT_SECONDS);
    (*body)();
}

static int clean_up(void **state)
{
    (void)state;
    alarm(0);
    os_fault_set(NULL);
    scratch_remove();
    return 0;
}

void test_register(const char *name, void (*body)(void))
{
    if (test_count == MOST_TESTS)
        abort();
    bodies[test_count] = body;
    tests[test_count] = (struct CMUnitTest){
        .name = name, .test_func = run_body, .teardown_func = clean_up, .initial_state = &bodies[test_count]};
    test_count++;
}

uint64_t test_option(const char *name, uint64_t fallback)
{
    size_t length = strlen(name);

    for (char **each = arguments; *each; each++) {
        const char *text = *each;
        uint64_t value;

        if (strncmp(text, "--", 2) != 0 || strncmp(text + 2, name, length) != 0 || text[2 + length] != '=')
            continue;
        expect_ok(quire_parse_size(text + 3 + length, &value));
        return value;
    }
    return fallback;
}

static void keep_matching(const char *pattern)
{
    size_t kept = 0;

    for (size_t i = 0; i < test_count; i++)
        if (fnmatch(pattern, tests[i].name, 0) == 0)
            tests[kept++] = tests[i];
    test_count = kept;
}

/* As under Docker's default profile, and with no privilege. */
static void contain(void)
{
    if (!try_deny_system_call(SYS_userfaultfd, EPERM) || !try_deny_system_call(SYS_io_uring_setup, EPERM) ||
        !try_drop_privileges()) {
        print_message("skipped: no container can be imitated here: %s\n", strerror(errno));
        exit(SKIP_STATUS);
    }
}

int main(int argc, char **argv)
{
    bool list = false;

    arguments = argv + 1;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--list") == 0)
            list = true;
        else if (argv[i][0] != '-')
            keep_matching(argv[i]);
    }
    if (test_count == 0) {
        print_error("No test has such a name; --list names them.\n");
        return 2;
    }
    for (size_t i = 0; list && i < test_count; i++)
        print_message("%s\n", tests[i].name);
    if (list)
        return 0;
    /* Tests choose their own settings. */
    unsetenv("QUIRE_SETTINGS");
    if (test_option("signal", 0))
        setenv("QUIRE_SETTINGS", "faults=signal", 1);
    if (test_option("contained", 0))
        contain();
    return _cmocka_run_group_tests(program_invocation_short_name, tests, test_count, NULL, NULL) != 0;
}
