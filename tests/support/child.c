/* Child processes, and the restrictions that a test may put on one. */
#include "support/support.h"

#include <grp.h>
#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { NOBODY = 65534 };

pid_t child_start(void (*body)(void *argument), void *argument)
{
    static const int caught_by_cmocka[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};

    /* The parent makes the directory, so that it can remove what the child leaves there. */
    scratch_dir();
    (void)fflush(NULL);
    pid_t child = fork();

    expect_at_least(child, 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; i < COUNT_OF(caught_by_cmocka); i++)
        (void)signal(caught_by_cmocka[i], SIG_DFL);
    body(argument);
    _exit(0);
}

int child_wait(pid_t child)
{
    int status = 0;

    while (waitpid(child, &status, 0) != child)
        expect_equal(errno, EINTR);
    return status;
}

void run_in_child(void (*body)(void *argument), void *argument)
{
    int status = child_wait(child_start(body, argument));

    if (WIFSIGNALED(status))
        fail_because("the child died: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == SKIP_STATUS)
        skip_because("as the child says above");
    expect_ok(WEXITSTATUS(status));
}

static int64_t flush_all(void *id)
{
    *(atomic_int *)id = (int)syscall(SYS_gettid);
    return fflush(NULL);
}

/* child_start() would flush first. */
static int64_t fork_and_flush(void *id)
{
    *(atomic_int *)id = (int)syscall(SYS_gettid);
    pid_t child = fork();
    if (child == 0)
        _exit(fflush(NULL));
    return child_wait(child);
}

void touch_beside_flush_and_fork(void (*touch)(void *argument), void *argument)
{
    FILE *stream = fopen("/dev/null", "w");
    int64_t (*const bodies[])(void *id) = {flush_all, fork_and_flush};
    struct task tasks[COUNT_OF(bodies)];
    atomic_int ids[COUNT_OF(bodies)] = {0};

    expect(stream);
    flockfile(stream);
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        task_start(&tasks[i], bodies[i], &ids[i]);
        await(ids[i] && is_in_system_call(ids[i], SYS_futex));
    }
    touch(argument);
    funlockfile(stream);
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        expect_ok(task_finish(&tasks[i]));
    expect_ok(fclose(stream));
}

bool try_deny_system_call(long number, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(steps), steps};

    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

void deny_system_call(long number, int error)
{
    if (!try_deny_system_call(number, error))
        skip_because("no seccomp filter can be installed: %s", strerror(errno));
}

bool try_drop_privileges(void)
{
    if (geteuid() != 0)
        return true;
    if (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0)
        return false;
    /* A change of user clears both, and /proc/self would then belong to root. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return true;
}

void drop_privileges(void)
{
    if (geteuid() != 0)
        return;
    if (chown(scratch_dir(), NOBODY, NOBODY) != 0 || !try_drop_privileges())
        skip_because("cannot become another user: %s", strerror(errno));
    if (access(scratch_dir(), W_OK | X_OK) != 0)
        skip_because("the user nobody cannot reach %s", scratch_dir());
}

const char *mount_small_file_system(uint64_t size)
{
    const char *path = scratch_path("mount");
    char options[32];

    (void)snprintf(options, sizeof options, "size=%" PRIu64, size);
    expect_ok(mkdir(path, 0700));
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("quire-test", path, "tmpfs", 0, options) != 0)
        skip_because("mounting is not allowed: %s", strerror(errno));
    return path;
}

static void execute(void *arguments)
{
    execvp(*(char **)arguments, arguments);
    _exit(127);
}

const char *mount_new_file_system(const char *mkfs, const char *mkfs_option, const char *options)
{
    const char *path = scratch_path("mount");

    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        skip_because("mounting is not allowed: %s", strerror(errno));
    const char *image = scratch_file("image", 320 * MIB, 0);
    const char *make[] = {mkfs, "-q", mkfs_option, image, NULL};
    const char *attach[] = {"mount", "-o", options, image, path, NULL};

    expect_ok(mkdir(path, 0700));
    if (child_wait(child_start(execute, make)) != 0 || child_wait(child_start(execute, attach)) != 0)
        skip_because("%s or a loop mount does not work here", mkfs);
    return path;
}

const char *mount_journalled_ext4(void)
{
#ifdef STATX_DIOALIGN
    const char *path = mount_new_file_system("mkfs.ext4", "-b4096", "loop,data=journal");
    struct statx status;

    if (statx(AT_FDCWD, scratch_file("mount/probe", 0, 0), 0, STATX_DIOALIGN, &status) == 0 &&
        (status.stx_mask & STATX_DIOALIGN))
        return path;
#endif
    skip_because("STATX_DIOALIGN needs Linux 6.1");
}
