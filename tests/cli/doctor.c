/* `quire doctor` and `quire bench` where the system refuses something. */
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support/support.h"

struct run {
    void (*restrict_child)(void);
    const char *arguments[8];
    const char *output;
};

static void exec_command(void *argument)
{
    const struct run *run = argument;
    const char *emulated = instrumentation();
    if (emulated && strcmp(emulated, "emulation") == 0)
        skip_because("an emulated process cannot start the command");
    if (!freopen(run->output, "w", stdout))
        fail_because("cannot create %s", run->output);
    run->restrict_child();
    execv(QUIRE_COMMAND, (char **)run->arguments);
    fail_because("cannot run %s: %s", QUIRE_COMMAND, strerror(errno));
}

/* The command succeeds, and prints both texts. */
static void expect_output(struct run run, const char *first, const char *second)
{
    run.output = scratch_path("output");
    run_in_child(exec_command, &run);
    char *text = file_text(run.output);
    expect_text(text, first);
    expect_text(text, second);
    free(text);
}

static void expect_finding(void (*restrict_child)(void), const char *finding, const char *fix)
{
    expect_output((struct run){restrict_child, {"quire", "doctor", scratch_dir()}, NULL}, finding, fix);
}

static void deny_io_uring(void)
{
    deny_system_call(SYS_io_uring_setup, EPERM);
}

static void deny_userfaultfd(void)
{
    if (access("/dev/userfaultfd", R_OK | W_OK) == 0) {
        mount_small_file_system(MIB); /* for its private namespace */
        expect_ok(mount("/dev/null", "/dev/userfaultfd", NULL, MS_BIND, NULL));
    }
    deny_system_call(SYS_userfaultfd, EPERM);
}

static void deny_huge_pages(void)
{
    if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) != 0)
        skip_because("PR_SET_THP_DISABLE: %s", strerror(errno));
}

static void swap_into_memory(void)
{
    char *settings = NULL;
    expect(asprintf(&settings, "swap_dir=%s", mount_small_file_system(MIB)) > 0);
    expect_ok(setenv("QUIRE_SETTINGS", settings, 1));
    free(settings);
}

TEST(doctor_explains_denied_io_uring)
{
    expect_finding(deny_io_uring, "io_uring     refused", "pool of threads");
}

TEST(doctor_explains_denied_userfaultfd)
{
    expect_finding(deny_userfaultfd, "userfaultfd  refused", "seccomp profile");
}

TEST(doctor_explains_denied_huge_pages)
{
    expect_finding(deny_huge_pages, "huge pages   refused", "TLB");
}

static void enter_journalled_ext4(void)
{
    expect_ok(chdir(mount_journalled_ext4()));
}

TEST(doctor_sees_through_ext4s_silent_fallback)
{
    expect_output((struct run){enter_journalled_ext4, {"quire", "doctor"}, NULL}, "O_DIRECT     refused",
                  "data=journal");
}

TEST(doctor_warns_of_swap_in_memory)
{
    expect_finding(swap_into_memory, "is itself in memory", "Set swap_dir");
}

TEST(bench_skips_mappings_without_userfaultfd_and_still_pins)
{
    struct run run = {deny_userfaultfd,
                      {"quire", "bench", "map", "--quick", "--only=cold sequential", "--dir", scratch_dir()},
                      NULL};
    expect_output(run, "Quire mapped      skipped: ", "Quire pins        #");
}
