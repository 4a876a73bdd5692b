#include "md/disks.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* "/quire-UID/", a name and "/socket". */
enum { ROOM_FOR_A_DISK = 40 };

struct plan {
    void (*body)(void);
    int leash[2]; /* the janitor starts when this pipe closes */
};

static void destroy_leftover(const char *name, void *unused)
{
    (void)unused;
    if (name[0] != '.')
        (void)fputs(run(MD("destroy", "--force", name))->err, stderr);
}

static void destroy_leftovers(const char *root)
{
    struct stat status;
    if (lstat(root, &status) != 0 || !S_ISDIR(status.st_mode) || chmod(root, S_IRWXU) != 0)
        return;
    for (int pass = 0; pass < 2; pass++) /* one disk may lie on another's device */
        (void)each_entry(root, destroy_leftover, NULL);
}

static void be_janitor(void *argument)
{
    const struct plan *plan = argument;
    char byte;
    prctl(PR_SET_PDEATHSIG, 0);
    (void)setsid();
    close(plan->leash[1]);
    expect_ok(read(plan->leash[0], &byte, 1));
    destroy_leftovers(scratch_path("quire"));
    setenv("XDG_RUNTIME_DIR", scratch_path(ODD_DIRECTORY), 1);
    destroy_leftovers(scratch_path(ODD_DIRECTORY "/quire"));
    unsetenv("XDG_RUNTIME_DIR");
    destroy_leftovers(text("%s/quire-%u", scratch_dir(), geteuid()));
}

static void be_test(void *argument)
{
    const struct plan *plan = argument;
    expect_ok(chdir(scratch_dir()));
    (void)run_ok(WORDS("nbdkit", "--version"));
    plan->body();
}

void run_with_janitor(void (*body)(void))
{
    struct plan plan = {.body = body};
    if (SANITIZER_RUNTIME[0] && SANITIZER_RUNTIME[0] != '/')
        skip_because("the compiler has no %s for nbdkit to preload", SANITIZER_RUNTIME);
    (void)socket_path("", ROOM_FOR_A_DISK);
    expect_ok(setenv("XDG_RUNTIME_DIR", scratch_dir(), 1));
    const char *temporary = getenv("TMPDIR");
    char *saved = temporary ? strdup(temporary) : NULL;
    expect_ok(setenv("TMPDIR", scratch_dir(), 1));

    expect_ok(pipe2(plan.leash, O_CLOEXEC));
    pid_t janitor = child_start(be_janitor, &plan);
    int status = child_wait(child_start(be_test, &plan));
    close(plan.leash[0]);
    close(plan.leash[1]);
    int janitor_status = child_wait(janitor);

    (void)(saved ? setenv("TMPDIR", saved, 1) : unsetenv("TMPDIR"));
    free(saved);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS)
        skip_because("as said above");
    expect_ok(status);
    expect_ok(janitor_status);
}

const char *first_line(const struct outcome *outcome)
{
    size_t length = strcspn(outcome->out, "\n");
    expect_equal(strlen(outcome->out), length + 1);
    return text("%.*s", (int)length, outcome->out);
}

const char *disk_file(const char *name, const char *file)
{
    return text("%s/quire/%s/%s", scratch_dir(), name, file);
}

static uint64_t number_after(const char *whole, const char *label)
{
    const char *at = strstr(whole, label);
    if (!at)
        fail_because("no '%s' in:\n%s", label, whole);
    return strtoull(at + strlen(label), NULL, 10);
}

uint64_t listed_number(const char *member)
{
    const char *list = run_ok(MD("list", "--json"))->out;
    expect(strchr(list, '{') == strrchr(list, '{'));
    return number_after(list, text("\"%s\": ", member));
}

void signal_server(int signal)
{
    struct pollfd server = {.fd = (int)syscall(SYS_pidfd_open, listed_number("pid"), 0), .events = POLLIN};
    expect_at_least(server.fd, 0);
    expect_ok(syscall(SYS_pidfd_send_signal, server.fd, signal, NULL, 0));
    expect_equal(poll(&server, 1, PATIENCE_MS), 1);
    close(server.fd);
}

uint64_t disk_metric(const char *name, const char *metric)
{
    const char *path = disk_file(name, "stats");
    (void)unlink(path);
    await(access(path, F_OK) == 0);
    char *report = file_text(path);
    expect(report);
    uint64_t value = number_after(report, text("\nquire_%s ", metric));
    free(report);
    return value;
}

struct nbd_handle *connect_to(const char *uri)
{
    struct nbd_handle *disk = nbd_create();
    expect(disk);
    expect_ok(nbd_add_meta_context(disk, LIBNBD_CONTEXT_BASE_ALLOCATION));
    expect_ok(nbd_set_strict_mode(disk, 0)); /* so that refusals come from the server */
    if (nbd_connect_uri(disk, uri) != 0)
        fail_because("%s", nbd_get_error());
    return disk;
}

int result_of(int call)
{
    return call == 0 ? 0 : nbd_get_errno();
}

int try_write(struct nbd_handle *disk, uint64_t offset, size_t length, uint64_t tag, uint32_t flags)
{
    void *data = test_alloc(length);
    pattern_fill(data, length, offset, tag);
    int error = result_of(nbd_pwrite(disk, data, length, offset, flags));
    free(data);
    return error;
}

size_t disk_match(struct nbd_handle *disk, uint64_t offset, size_t length, uint64_t tag)
{
    void *data = test_alloc(length);
    expect_ok(result_of(nbd_pread(disk, data, length, offset, 0)));
    size_t matched = pattern_match(data, length, offset, tag);
    free(data);
    return matched;
}
