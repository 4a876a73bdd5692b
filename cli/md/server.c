#include "md/server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "md/client.h"
#include "md/daemon.h"
#include "output.h"

#define PLUGIN_FROM_PROGRAM "/../lib/quire/nbdkit-quire-plugin.so"

enum { MAX_WORDS = 24, MAX_ANSWER = 1024 };

struct command_line {
    char *words[MAX_WORDS];
    size_t count;
    bool failed;
};

struct claim {
    const struct disk_home *home;
    const struct record *record;
};

bool server_find_plugin(struct path *plugin)
{
    ssize_t length =
        readlink("/proc/self/exe", plugin->text, sizeof plugin->text - sizeof PLUGIN_FROM_PROGRAM);
    plugin->text[length > 0 ? length : 0] = '\0';
    char *slash = strrchr(plugin->text, '/');
    memcpy(slash ? slash : plugin->text, PLUGIN_FROM_PROGRAM, sizeof PLUGIN_FROM_PROGRAM);
    return slash && access(plugin->text, R_OK) == 0;
}

/* The descriptor stays open on purpose. A POSIX lock lasts through exec, and ends with the process. */
static int hold_lock(const char *path, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    int fd = open(path, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    return fd < 0 ? -1 : fcntl(fd, F_SETLK, &lock);
}

/* FNV-1a, cut to a valid offset. */
static off_t byte_for(const char *uri)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *uri; uri++)
        hash = (hash ^ (unsigned char)*uri) * UINT64_C(0x100000001b3);
    return (off_t)(hash >> 2);
}

/* The plugin locks an image. An export cannot be locked, so its URI is, as a byte of a file in the root. */
static int claim_disk(const void *context)
{
    const struct claim *claim = context;
    const struct record *record = claim->record;
    if (hold_lock(home_file(claim->home, HOME_ALIVE).text, F_WRLCK, 0) != 0)
        return command_error(MD_COMMAND, "cannot lock the disk's state: %s", strerror(errno));
    if (record->file[0] == '\0' || record->file[0] == '/' ||
        hold_lock(home_file(claim->home, "../.exports").text, record->read_only ? F_RDLCK : F_WRLCK,
                  byte_for(record->file)) == 0)
        return 0;
    if (errno != EAGAIN && errno != EACCES)
        return command_error(MD_COMMAND, "cannot lock %s: %s", record->file, strerror(errno));
    return command_error(MD_COMMAND, "%s is in use by another disk; only read-only disks share an export",
                         record->file);
}

PRINTF_LIKE(2, 3) static void add_word(struct command_line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line->words[line->count], format, arguments) < 0)
        line->failed = true;
    else
        line->count++;
    va_end(arguments);
}

static void add_parameters(struct command_line *line, const struct disk_home *home,
                           const struct record *record, const struct server_options *options)
{
    add_word(line, "type=%s", record->type);
    add_word(line, "readonly=%d", record->read_only);
    add_word(line, "reserve=%d", options->reserve);
    add_word(line, "outlive-parent=1");
    add_word(line, "ready-file=%s", home_file(home, HOME_READY).text);
    add_word(line, "stats-file=%s", home_file(home, HOME_STATS).text);
    add_word(line, "resize-socket=%s", home_file(home, HOME_RESIZE).text);
    if (record->size > 0)
        add_word(line, "size=%" PRIu64, record->size);
    if (record->memory > 0)
        add_word(line, "memory=%" PRIu64, record->memory);
    if (record->file[0])
        add_word(line, "file=%s", record->file);
    if (options->compress)
        add_word(line, "compress=%s", options->compress);
    if (options->settings)
        add_word(line, "settings=%s", options->settings);
    if (options->timeout)
        add_word(line, "timeout=%s", options->timeout);
}

static int read_ready_file(const char *path, struct record *record)
{
    char line[64];
    FILE *file = fopen(path, "re");
    bool got = file && fgets(line, sizeof line, file);
    if (file)
        (void)fclose(file);
    if (!got)
        return command_error(MD_COMMAND, "the server was stopped as it started");
    char *rest;
    record->size = strtoull(line, &rest, 10);
    record->memory = strtoull(rest, NULL, 10);
    return 0;
}

int server_start(const struct disk_home *home, struct record *record, const struct server_options *options)
{
    struct path plugin;
    if (!server_find_plugin(&plugin))
        return command_error(MD_COMMAND, "%s is missing: build Quire with nbdkit-plugin-dev and libnbd-dev",
                             plugin.text);
    struct command_line line = {0};
    add_word(&line, "nbdkit");
    add_word(&line, "--foreground");
    add_word(&line, "--log=stderr");
    add_word(&line, "--unix=%s", home_file(home, HOME_SOCKET).text);
    add_word(&line, "%s", plugin.text);
    add_parameters(&line, home, record, options);

    struct path log = home_file(home, HOME_LOG);
    struct path ready = home_file(home, HOME_READY);
    const struct daemon nbdkit = {
        .argv = (const char *const *)line.words,
        .package = "nbdkit",
        .log = log.text,
        .ready_file = ready.text,
        .prepare = claim_disk,
        .context = &(struct claim){home, record},
    };
    int result = EXIT_FAILURE;
    if (line.failed)
        command_error(MD_COMMAND, "out of memory");
    else if (daemon_start(&nbdkit) > 0)
        result = read_ready_file(ready.text, record);
    for (size_t i = 0; i < line.count; i++)
        free(line.words[i]);
    return result;
}

int server_resize(const struct disk_home *home, uint64_t memory)
{
    char answer[MAX_ANSWER];
    int error = client_resize(home, memory, answer, sizeof answer);
    if (!error && strncmp(answer, "ok ", strlen("ok ")) == 0)
        return 0;
    const char *cause = strerror(error ? -error : EPROTO);
    if (error == -ENOENT)
        cause = "its server is from a release that could not; create the disk again";
    else if (!error && strncmp(answer, "error ", strlen("error ")) == 0)
        cause = answer + strlen("error ");
    return command_error(MD_COMMAND, "disk %s was not resized: %s", home->name, cause);
}

pid_t server_pid(const struct disk_home *home)
{
    int fd = open(home_file(home, HOME_ALIVE).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int result = fcntl(fd, F_GETLK, &lock);
    close(fd);
    if (result == 0 && lock.l_type == F_UNLCK)
        return 0;
    return result == 0 && lock.l_pid > 0 ? lock.l_pid : -1;
}

enum server_fate server_stop(const struct disk_home *home, int signal, int seconds)
{
    pid_t pid = server_pid(home);
    int process = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (process < 0)
        return server_pid(home) == 0 ? SERVER_ENDED : SERVER_UNREACHABLE;

    /* If the id still holds the lock, it was the server's all along, and so is the descriptor. */
    enum server_fate fate = SERVER_ENDED;
    if (server_pid(home) == pid) {
        struct pollfd end = {.fd = process, .events = POLLIN};
        if (syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) != 0 && errno != ESRCH)
            fate = SERVER_UNREACHABLE;
        else if (poll(&end, 1, seconds < 0 ? -1 : seconds * 1000) != 1)
            fate = SERVER_STILL_RUNS;
    }
    close(process);
    return fate;
}

bool server_ended_cleanly(const struct disk_home *home)
{
    return access(home_file(home, HOME_READY).text, F_OK) != 0;
}
