/* `quire md`: names, state, leftovers and refusals. */
#include "md/disks.h"

#include <inttypes.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SMALL "--size=1M", "--memory=4M"

static void expect_no_disk(void)
{
    expect_ok(strcmp(run_ok(MD("list", "--json"))->out, "[]\n"));
}

DISK_TEST(a_disk_is_created_listed_watched_and_destroyed)
{
    expect_no_disk();
    const char *uri = CREATE("scratch", "--size", "1.5 GiB", "--memory", "8m");
    expect_ok(strcmp(uri, text("nbd+unix:///?socket=%s", disk_file("scratch", "socket"))));
    struct nbd_handle *idle = connect_to(uri);
    expect_equal(nbd_get_size(idle), 3 * GIB / 2);
    expect_text(run_ok(MD("list"))->out, "scratch  swap    running      1.5 GiB       8 MiB  rw");
    expect_equal(listed_number("size"), 3 * GIB / 2);
    expect_equal(listed_number("memory"), 8 * MIB);
    expect_text(run_ok(WORDS(QUIRE_COMMAND, "stat", "scratch"))->out, "\n  8.0M ");
    expect_refusal(MD("create", "scratch", SMALL), 1, "exists already");

    expect_equal(strlen(run_ok(MD("destroy", "scratch"))->out), 0);
    expect_no_disk();
    expect_equal(each_entry("quire", NULL, NULL), 0);
    expect_refusal(MD("destroy", "scratch"), 1, "no disk named scratch");
    expect_refusal(MD("attach", "scratch"), 1, "no disk named scratch");
}

static void expect_only_unix_sockets(const char *descriptor, void *pid)
{
    char target[64] = "";
    if (readlink(text("/proc/%s/fd/%s", (char *)pid, descriptor), target, sizeof target - 1) < 0 ||
        strncmp(target, "socket:[", strlen("socket:[")) != 0)
        return;
    char *table = file_text("/proc/net/unix");
    expect_text(table, text(" %lu", strtoul(target + strlen("socket:["), NULL, 10)));
    free(table);
}

DISK_TEST(the_server_opens_no_port_and_keeps_no_pipe_of_its_callers)
{
    int ends[2];
    char byte;
    expect_ok(pipe2(ends, O_NONBLOCK));
    CREATE("d", SMALL);
    close(ends[1]);
    expect_equal(read(ends[0], &byte, 1), 0);

    char pid[32];
    (void)snprintf(pid, sizeof pid, "%" PRIu64, listed_number("pid"));
    expect_at_least(each_entry(text("/proc/%s/fd", pid), expect_only_unix_sockets, pid), 4);
}

DISK_TEST(the_server_is_an_io_flusher_where_that_is_allowed)
{
    enum { FLAGS_FIELD = 9, PF_MEMALLOC_NOIO = 0x80000 }; /* see proc(5) */
    if (prctl(PR_GET_IO_FLUSHER, 0, 0, 0, 0) != 0)
        skip_because("PR_SET_IO_FLUSHER takes CAP_SYS_RESOURCE");
    CREATE("d", SMALL);
    char *status = file_text(text("/proc/%" PRIu64 "/stat", listed_number("pid")));
    const char *at = status;
    for (int field = 1; at && field < FLAGS_FIELD; field++)
        at = strchr(at + 1, ' ');
    expect(at && (strtoul(at, NULL, 10) & PF_MEMALLOC_NOIO));
    free(status);
}

DISK_TEST(bad_command_lines_are_usage_errors)
{
    static const char *const names[] = {"",
                                        "..",
                                        "../x",
                                        "a/b",
                                        ".hidden",
                                        "a b",
                                        "a;b",
                                        "$HOME",
                                        "a\nb",
                                        "é",
                                        "123456789012345678901234567890123"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        expect_refusal(MD("create", names[i], SMALL), 2, "is not a name");
        expect_refusal(MD("destroy", names[i]), 2, "is not a name");
    }
    expect_refusal(WORDS(QUIRE_COMMAND, "md"), 2, "give an action");
    expect_refusal(MD("format"), 2, "unknown action 'format'");
    expect_refusal(MD("create", SMALL), 2, "needs a disk's name");
    expect_refusal(MD("create", "d"), 2, "needs --size");
    expect_refusal(MD("create", "d", "e", SMALL), 2, "unexpected argument 'e'");
    expect_refusal(MD("create", "d", "--size"), 2, "needs a value");
    expect_refusal(MD("create", "d", "--size=-1"), 2, "not '-1'");
    expect_refusal(MD("create", "d", "--size=0"), 2, "above 0");
    expect_refusal(MD("create", "d", "--type=tape", SMALL), 2, "unknown type 'tape'");
    expect_refusal(MD("create", "d", "--type=vnode", SMALL), 2, "needs --file");
    expect_refusal(MD("create", "d", "--type=swap", "--file=x"), 2, "takes no --file");
    expect_refusal(MD("list", "--force"), 2, "unknown option");
    expect_text(run_ok(MD("--help"))->out, "Examples:");
    expect_text(run_ok(MD("create", "--help"))->out, "Examples:");
    expect_no_disk();
}

DISK_TEST(a_disk_that_cannot_start_says_why_and_leaves_nothing)
{
    expect_ok(mkfifo("fifo", 0600));
    expect_refusal(MD("create", "d", "--file=missing"), 1, "give a size to create it");
    expect_refusal(MD("create", "d", "--file=."), 1, "neither a regular file nor a block device");
    expect_refusal(MD("create", "d", "--file=fifo"), 1, "neither a regular file nor a block device");
    expect_refusal(MD("create", "d", "--file", scratch_file("empty", 0, 0)), 1, "has only 0 bytes");
    expect_refusal(MD("create", "d", "--file=empty", "--read-only", SMALL), 1, "cannot grow");
    expect_refusal(MD("create", "d", "--file", store_uri()), 1, "cannot connect");
    expect_refusal(MD("create", "d", "--file=file:///image"), 1, "file is not NBD");
    expect_refusal(MD("create", "d", "--file=new", SMALL, "--settings=colour=red"), 1, "colour");
    expect_equal(access("new", F_OK), -1);
    expect_no_disk();
}

DISK_TEST(a_smaller_size_cuts_nothing_off)
{
    struct nbd_handle *disk = connect_to(CREATE("d", SMALL, "--file", scratch_file("image", 2 * MIB, 1)));
    expect_equal(nbd_get_size(disk), MIB);
    run_ok(MD("destroy", "d"));
    expect_file("image", 0, 2 * MIB, 1);
}

DISK_TEST(odd_paths_stay_text)
{
    const char *runtime = scratch_path(ODD_DIRECTORY);
    const char *name = "$(x) \"q\"\n=,.img";
    expect_ok(mkdir(runtime, 0700));
    expect_ok(setenv("XDG_RUNTIME_DIR", runtime, 1));
    struct nbd_handle *disk = connect_to(CREATE("d", SMALL, "--file", name));
    expect_text(run_ok(MD("list", "--json"))->out, "/$(x) \\\"q\\\"\\u000a=,.img\"");
    expect_text(run_ok(MD("list"))->out, "/$(x) \"q\"\\x0a=,.img\n");
    run_ok(WORDS(QUIRE_COMMAND, "stat", "d"));
    disk_write(disk, 0, MIB, 1);
    run_ok(MD("destroy", "d"));
    expect_file(name, 0, MIB, 1);
}

DISK_TEST(state_is_kept_only_in_a_private_directory)
{
    struct stat status;
    (void)umask(0);
    expect_no_disk();
    expect_ok(stat("quire", &status));
    expect_equal(status.st_mode & 0777, 0700);
    expect_ok(chmod("quire", 0750));
    expect_refusal(MD("create", "d", SMALL), 1, "mode 700");

    /* A runtime directory that others can write to is passed over, and the fallback is checked in turn. */
    const char *fallback = scratch_path(text("quire-%u", geteuid()));
    expect_ok(mkdir("open", 0777));
    expect_ok(mkdir("elsewhere", 0700));
    expect_ok(symlink("elsewhere", fallback));
    expect_ok(setenv("XDG_RUNTIME_DIR", scratch_path("open"), 1));
    expect_refusal(MD("create", "d", SMALL), 1, "no link");
    expect_ok(unlink(fallback));
    expect_text(CREATE("d", SMALL), fallback);
    expect_ok(unsetenv("XDG_RUNTIME_DIR"));
    run_ok(MD("destroy", "d"));

    const char *deep = scratch_path(text("%0100d", 0));
    expect_ok(mkdir(deep, 0700));
    expect_ok(setenv("XDG_RUNTIME_DIR", deep, 1));
    expect_refusal(MD("create", "d", SMALL), 1, "longer than a socket's");
}

DISK_TEST(a_dead_servers_leftovers_are_recognised)
{
    CREATE("d", SMALL, "--file=image");
    signal_server(SIGKILL);
    expect_text(run_ok(MD("list", "--json"))->out, "\"state\": \"dead\"");
    expect_refusal(MD("attach", "d"), 1, "not running");
    expect_refusal(WORDS(QUIRE_COMMAND, "stat", "d"), 1, "not running");

    connect_to(CREATE("d", SMALL, "--file=image"));
    signal_server(SIGKILL);
    expect_text(run_ok(MD("destroy", "d"))->err, "had died");
    expect_no_disk();
}

/* Choosing the next id takes a PID namespace of the test's own, where it harms nobody. */
static void reuse_the_servers_id(void *unused)
{
    (void)unused;
    CREATE("d", SMALL);
    pid_t id = (pid_t)listed_number("pid");
    expect_ok(kill(id, SIGKILL));
    (void)child_wait(id); /* this process is the namespace's init, so the orphan is its child */

    struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&id, .set_tid_size = 1};
    long bystander = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (bystander == 0) {
        pause();
        _exit(0);
    }
    if (bystander < 0)
        skip_because("cannot choose a process id: %s", strerror(errno));
    expect_equal(bystander, id);
    expect_text(run_ok(MD("list", "--json"))->out, "\"pid\": null");
    run_ok(MD("destroy", "--force", "d"));
    expect_ok(kill(id, SIGUSR1));
    expect_equal(WTERMSIG(child_wait(id)), SIGUSR1);
}

DISK_TEST(a_reused_process_id_is_never_signalled)
{
    require_plain_process();
    if (unshare(CLONE_NEWPID) != 0)
        skip_because("no PID namespace can be made: %s", strerror(errno));
    run_in_child(reuse_the_servers_id, NULL);
}

DISK_TEST(two_disks_cannot_write_one_image)
{
    CREATE("a", SMALL, "--file=image");
    expect_ok(link("image", "alias"));
    expect_refusal(MD("create", "b", "--file=alias"), 1, "in use");
    expect_refusal(MD("create", "b", "--file=alias", "--read-only"), 1, "in use");
    run_ok(MD("destroy", "a"));
    CREATE("a", SMALL, "--file=image", "--read-only");
    CREATE("b", SMALL, "--file=alias", "--read-only");
    expect_refusal(MD("create", "c", "--file=image"), 1, "in use");

    store_start(WORDS("memory", "1M"));
    CREATE("c", SMALL, "--file", store_uri());
    expect_refusal(MD("create", "e", "--file", store_uri()), 1, "in use");
    run_ok(MD("destroy", "c"));
    CREATE("e", SMALL, "--file", store_uri());
    run_ok(MD("destroy", "e"));
}

DISK_TEST(of_racing_creates_one_wins)
{
    pid_t racers[4];
    int winners = 0;
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i] = program_start(MD("create", "d", SMALL));
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        winners += program_finish(racers[i]).status == 0;
    expect_equal(winners, 1);
    expect_equal(listed_number("size"), MIB);
}

DISK_TEST(destroy_keeps_a_disk_that_it_cannot_write_out)
{
    const char *image = scratch_file("image", MIB, 0);
    const char *trigger = scratch_file("trigger", 0, 0);
    store_start(
        WORDS("--filter=error", "file", image, "error-pwrite-rate=100%", text("error-file=%s", trigger)));
    disk_write(connect_to(CREATE("d", SMALL, "--file", store_uri())), 0, PAGE, 1);
    expect_refusal(MD("destroy", "d"), 1, "it still runs");
    expect_ok(unlink(trigger));
    run_ok(MD("destroy", "d"));
    expect_file(image, 0, PAGE, 1);

    scratch_file("trigger", 0, 0);
    disk_write(connect_to(CREATE("d", SMALL, "--file", store_uri())), 0, PAGE, 2);
    expect_refusal(MD("destroy", "d", "--force"), 1, "could not write everything out");
    expect_no_disk();
}

DISK_TEST(the_plugin_is_found_under_any_prefix)
{
    run_ok(WORDS("install", "-D", QUIRE_COMMAND, "prefix/bin/quire"));
    expect_ok(symlink("prefix/bin/quire", "link"));
    expect_refusal(WORDS("./link", "md", "create", "d", SMALL), 1, "nbdkit-quire-plugin.so is missing");
    run_ok(WORDS("install", "-D", "-t", "prefix/lib/quire", QUIRE_PLUGIN));
    connect_to(first_line(run_ok(WORDS("./link", "md", "create", "d", SMALL))));
    expect(!strstr(run_ok(WORDS("readelf", "--dynamic", QUIRE_COMMAND))->out, "libnbd"));
}

/* Runs a command that fails, with standard error on a socket that keeps each write apart. */
static void expect_whole_writes(const char *const *words, const char *start, int writes)
{
    int ends[2];
    expect_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    const char *line[16] = {"bash", "-c", text("exec \"$@\" 2>&%d", ends[1]), "bash"};
    for (size_t count = 4; *words; words++)
        line[count++] = *words;
    pid_t command = program_start(line);
    close(ends[1]);
    char piece[8192];
    int count = 0;
    for (ssize_t length; (length = recv(ends[0], piece, sizeof piece, 0)) > 0; count++) {
        expect_equal(piece[length - 1], '\n');
        expect(count > 0 || strncmp(piece, start, strlen(start)) == 0);
    }
    close(ends[0]);
    expect_at_least(program_finish(command).status, 1);
    expect_equal(count, writes);
}

DISK_TEST(each_message_is_one_write_so_that_commands_cannot_interleave)
{
    expect_whole_writes(MD("destroy", "d"), "quire md: there is no disk", 1);
    expect_whole_writes(MD("format"), "quire md: unknown action", 1);
    expect_whole_writes(MD("create", "d", "--file=missing"), "nbdkit: ", 2); /* the log, and the verdict */
}

/* The lowest of a process's first descriptors that is open on the same file as `own`, or -1. */
static int lowest_descriptor_of(pid_t pid, int own)
{
    struct stat wanted;
    struct stat opened;
    expect_ok(fstat(own, &wanted));
    for (int fd = 0; fd < 32; fd++) {
        if (stat(text("/proc/%d/fd/%d", pid, fd), &opened) == 0 && opened.st_dev == wanted.st_dev &&
            opened.st_ino == wanted.st_ino)
            return fd;
    }
    return -1;
}

static bool waits_for_a_lock(pid_t pid)
{
    char *locks = file_text("/proc/locks");
    bool waits = locks && strstr(locks, text("-> FLOCK  ADVISORY  WRITE %d ", pid));
    free(locks);
    return waits;
}

#define WITH_CLOSED(closings, ...) \
    WORDS("sh", "-c", text("exec \"$@\" %s", closings), "sh", QUIRE_COMMAND, "md", __VA_ARGS__)

DISK_TEST(closed_standard_descriptors_are_not_reused)
{
    run_ok(WITH_CLOSED("<&- 2>&-", "create", "d", SMALL, "--file=image"));
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        struct stat opened;
        struct stat wanted;
        expect_ok(stat(text("/proc/%" PRIu64 "/fd/%d", listed_number("pid"), fd), &opened));
        expect_ok(stat(fd == STDERR_FILENO ? disk_file("d", "log") : "/dev/null", &wanted));
        expect_equal(opened.st_ino, wanted.st_ino);
    }
    expect_refusal(WITH_CLOSED(">&-", "list"), 1, "cannot write the output: Bad file descriptor");

    /* A command that waits for the disk has its directory open, and that is the first thing that it opens. */
    int lock = open(disk_file("d", ""), O_RDONLY | O_CLOEXEC);
    expect_ok(flock(lock, LOCK_EX));
    pid_t command = program_start(WITH_CLOSED("<&- >&- 2>&-", "destroy", "d"));
    await(waits_for_a_lock(command));
    expect_at_least(lowest_descriptor_of(command, lock), STDERR_FILENO + 1);
    close(lock);
    expect_ok(program_finish(command).status);
}
