#include "cli/run/prepare.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <quire.h>

#include "cli/run/filter.h"
#include "output.h"
#include "run/layout.h"

#define PRELOAD_PLACE "/lib/quire/preload.so"

/* The last descriptor under the usual limit: out of a program's way, and no cause for a large table. */
enum { LEDGER_FD = 1023 };

static char obstacle[PATH_MAX + 256];

/* The build tree and an installed prefix have the same layout. Gives the obstacle, or NULL. */
static const char *find_preload(char path[PATH_MAX])
{
#ifdef RUN_OBSTACLE
    path[0] = '\0';
    return RUN_OBSTACLE;
#else
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof PRELOAD_PLACE);

    if (length < 0)
        return "cannot find this command's directory: /proc is not mounted";
    for (int slashes = 0; length > 0 && slashes < 2;)
        slashes += path[--length] == '/';
    memcpy(path + length, PRELOAD_PLACE, sizeof PRELOAD_PLACE);
    if (access(path, R_OK) != 0)
        (void)snprintf(obstacle, sizeof obstacle, "cannot read %s: %s", path, strerror(errno));
    else if (strpbrk(path, " :"))
        (void)snprintf(obstacle, sizeof obstacle,
                       "cannot preload %s: the loader takes no space or colon in a path", path);
    else
        return NULL;
    return obstacle;
#endif
}

static const char *explain_refusal(int error)
{
    (void)snprintf(obstacle, sizeof obstacle, "seccomp filters are refused here: %s", strerror(error));
    return obstacle;
}

const char *run_obstacle(void)
{
    char path[PATH_MAX];
    const char *missing = find_preload(path);
    int status = 0;

    if (missing)
        return missing;
    pid_t child = fork();
    if (child == 0)
        _exit(-filter_install());
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return "cannot start a process to try a seccomp filter in";
    return status ? explain_refusal(WIFEXITED(status) ? WEXITSTATUS(status) : EPERM) : NULL;
}

/* The library's default budget is a quarter of the limit. Code, stacks and the kernel need some of the rest.
 */
static uint64_t default_memory(void)
{
    quire_cache *cache = NULL;
    uint64_t quarter = 0;

    if (quire_create(0, "io=threads,page_size=64k", &cache) != 0)
        return 0;
    (void)quire_counter(cache, "budget", &quarter);
    (void)quire_destroy(cache);
    uint64_t limit = 4 * quarter;
    return least(limit - least(most(limit / 8, 32 * MIB), limit / 2), QUIRE_MAX_BUDGET);
}

/*
 * Each resident run is one of the kernel's mappings, which are limited, and each fault costs microseconds.
 * The library compresses pages of up to 64 KiB.
 */
static uint64_t page_size_for(uint64_t memory, bool compresses)
{
    return memory < 32 * MIB             ? 16 * KIB
           : memory <= GIB || compresses ? 64 * KIB
           : memory <= 2 * GIB           ? 128 * KIB
                                         : 256 * KIB;
}

/* Each process would otherwise find out for itself, and run unpaged. */
static bool settle_compressor(struct ledger *ledger, const char *chosen)
{
    char settings[64];
    quire_cache *cache = NULL;

    (void)snprintf(ledger->compress, sizeof ledger->compress, "%s", chosen ? chosen : "lz4");
    (void)snprintf(settings, sizeof settings, "io=threads,compress=%s", ledger->compress);
    int error = quire_create(4 * MIB, settings, &cache);
    if (!error)
        (void)quire_destroy(cache);
    if (error != -ENOENT)
        return true;
    command_error(RUN_COMMAND, "%s: lib%s.so.1 cannot be loaded. Install it, or give --compress off.",
                  chosen ? "cannot start" : "not compressing", ledger->compress);
    memcpy(ledger->compress, "off", sizeof "off");
    return !chosen;
}

static bool check_swap_dir(const char *given, char path[PATH_MAX])
{
    if (realpath(given, path)) {
        int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

        if (fd >= 0 && close(fd) == 0 && access(path, W_OK | X_OK) == 0)
            return true;
    }
    command_error(RUN_COMMAND,
                  "cannot keep swap in %s: %s. Choose another --swap-dir, or give --swap-limit 0.", given,
                  strerror(errno));
    return false;
}

static void warn_if_in_memory(const char *swap_dir)
{
    struct statfs system;

    if (statfs(swap_dir, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC))
        command_error(RUN_COMMAND,
                      "%s is itself in memory, so swap there saves none. Choose a --swap-dir on a disk.",
                      swap_dir);
}

static bool fill_ledger(struct ledger *ledger, const struct run_options *options)
{
    struct stat status = {0};

    if ((options->swap_limit && !check_swap_dir(options->swap_dir, ledger->swap_dir)) ||
        !settle_compressor(ledger, options->compress))
        return false;
    warn_if_in_memory(ledger->swap_dir);
    (void)fstat(STDERR_FILENO, &status);
    ledger->error_device = status.st_dev;
    ledger->error_inode = status.st_ino;
    ledger->memory = options->memory ? options->memory : default_memory();
    if (!ledger->memory) {
        command_error(RUN_COMMAND, "cannot find the memory limit: %s", quire_last_error());
        return false;
    }
    ledger->magic = LEDGER_MAGIC;
    ledger->page_size = page_size_for(ledger->memory, strcmp(ledger->compress, "off") != 0);
    ledger->swap_limit = options->swap_limit;
    ledger->follows_limit = !options->memory;
    ledger->is_watched = options->summary || options->name;
    ledger_init_mutex(&ledger->lock);
    return true;
}

/* The highest free number up to LEDGER_FD. The copy is not close-on-exec. */
static int move_high(int fd)
{
    int moved = -1;

    for (int target = (int)least(LEDGER_FD, (uint64_t)sysconf(_SC_OPEN_MAX) - 1);
         moved < 0 && target > STDERR_FILENO; target--) {
        if (fcntl(target, F_GETFD) < 0)
            moved = dup2(fd, target);
    }
    (void)close(fd);
    return moved;
}

static struct ledger *make_ledger(void)
{
    char number[16];
    int fd = memfd_create(LEDGER_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || (fd = move_high(fd)) < 0 || ftruncate(fd, sizeof(struct ledger)) ||
        fcntl(fd, F_ADD_SEALS, LEDGER_SEALS))
        return NULL;
    (void)snprintf(number, sizeof number, "%d", fd);
    void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return ledger == MAP_FAILED || setenv(LEDGER_VARIABLE, number, 1) ? NULL : ledger;
}

static bool set_environment(const char *preload, const char *globs)
{
    const char *others = getenv("LD_PRELOAD");
    char *list = NULL;

    if (globs ? setenv(GLOBS_VARIABLE, globs, 1) : unsetenv(GLOBS_VARIABLE))
        return false;
    if (others && strstr(others, PRELOAD_PLACE))
        return true;
    if (asprintf(&list, "%s%s%s", preload, others ? ":" : "", others ? others : "") < 0)
        return false;
    bool is_set = setenv("LD_PRELOAD", list, 1) == 0;
    free(list);
    return is_set;
}

struct ledger *run_prepare(const struct run_options *options)
{
    char preload[PATH_MAX];
    const char *refusal = find_preload(preload);
    int error = refusal ? 0 : filter_install();

    if (refusal || error) {
        command_error(RUN_COMMAND, "cannot start: %s", refusal ? refusal : explain_refusal(-error));
        return NULL;
    }
    struct ledger *ledger = make_ledger();
    if (!ledger || !set_environment(preload, options->globs)) {
        command_error(RUN_COMMAND, "cannot make what the processes share: %s", strerror(errno));
        return NULL;
    }
    return fill_ledger(ledger, options) ? ledger : NULL;
}
