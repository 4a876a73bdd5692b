/* `quire doctor`: what this machine and file system allow, what each refusal costs, and its fix. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <quire.h>

#include "cli/run/prepare.h"
#include "commands.h"
#include "output.h"

#define COMMAND "quire doctor"
#define PROBE_BUDGET (16 * MIB)
#define BUFFERED_COST \
    "Files here use buffered I/O: each miss and each write is copied through the kernel's cache."
#define HUGE_PAGE_SETTING "/sys/kernel/mm/transparent_hugepage/enabled"

enum { PROBE_BYTES = 4096, MAX_REPORT = 65536, MAX_DETAIL = PATH_MAX + 256 };

enum status { STATUS_OK, STATUS_LIMITED, STATUS_REFUSED, STATUS_UNKNOWN };

static const char *const status_names[] = {[STATUS_OK] = "ok",
                                           [STATUS_LIMITED] = "limited",
                                           [STATUS_REFUSED] = "refused",
                                           [STATUS_UNKNOWN] = "unknown"};

struct finding {
    enum status status;
    char detail[MAX_DETAIL];
    const char *cost; /* both NULL when all is well */
    const char *fix;
};

struct patient {
    const char *directory;
    quire_cache *cache;
};

PRINTF_LIKE(3, 4) static void conclude(struct finding *finding, enum status status, const char *format, ...)
{
    finding->status = status;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
}

/* The first line of a small file, or an empty one. */
static void read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        line[0] = '\0';
    if (file)
        (void)fclose(file);
}

static void check_io_uring(const struct patient *patient, struct finding *finding)
{
    (void)patient;
    struct io_uring_params parameters = {0};
    long ring = syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring >= 0) {
        (void)close((int)ring);
        conclude(finding, STATUS_OK, "batches of reads and writes go to the kernel in one call");
        return;
    }
    int error = errno;
    conclude(finding, STATUS_REFUSED, "io_uring_setup: %s", strerror(error));
    finding->cost =
        "A pool of threads does the I/O: cold batches and syncs take more CPU. Hits are unaffected.";
    char disabled[8];
    read_line("/proc/sys/kernel/io_uring_disabled", disabled, sizeof disabled);
    if (disabled[0] == '1' || disabled[0] == '2')
        finding->fix = "sysctl kernel.io_uring_disabled=0";
    else if (error == ENOMEM)
        finding->fix = "Raise the limit on locked memory (ulimit -l).";
    else
        finding->fix =
            "In a container, allow io_uring_setup, io_uring_enter and io_uring_register in its seccomp "
            "profile. Elsewhere, use a kernel built with CONFIG_IO_URING.";
}

/* A file with no name in `directory`, or -1 with errno set. */
static int open_unnamed(const char *directory)
{
    int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    char path[PATH_MAX + sizeof "/.quire-doctor-XXXXXX"];
    (void)snprintf(path, sizeof path, "%s/.quire-doctor-XXXXXX", directory);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        (void)unlink(path);
    return fd;
}

static bool is_in_memory(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

/* ext4 takes the flag, and buffers anyway, for a file that it journals, encrypts in software or verifies. */
static bool ignores_direct(int fd)
{
#ifdef STATX_DIOALIGN
    struct statx status = {0};
    return statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 && (status.stx_mask & STATX_DIOALIGN) &&
           status.stx_dio_offset_align == 0;
#else
    (void)fd;
    return false;
#endif
}

/* Some file systems take the flag and refuse only the first read. */
static void try_direct_read(int fd, struct finding *finding)
{
    _Alignas(PROBE_BYTES) char block[PROBE_BYTES] = {1};
    if (pwrite(fd, block, sizeof block, 0) < 0) {
        conclude(finding, STATUS_UNKNOWN, "cannot write a file to try it on: %s", strerror(errno));
        finding->fix = "Free some space there, or name another directory on the same file system.";
    } else if (fcntl(fd, F_SETFL, O_DIRECT) != 0 || pread(fd, block, sizeof block, 0) < 0) {
        conclude(finding, STATUS_REFUSED, "a direct read of 4 KiB: %s", strerror(errno));
        finding->cost = BUFFERED_COST;
        finding->fix =
            "Keep the files on ext4, XFS or btrfs. On a device with larger blocks, raise page_size.";
    } else if (ignores_direct(fd)) {
        conclude(finding, STATUS_REFUSED, "this file system takes the flag, but buffers these files anyway");
        finding->cost = BUFFERED_COST;
        finding->fix =
            "On ext4, mount without data=journal, and encrypt the device instead of the directory.";
    } else {
        conclude(finding, STATUS_OK, "files here bypass the kernel's cache");
    }
}

static void check_direct(const struct patient *patient, struct finding *finding)
{
    int fd = open_unnamed(patient->directory);
    if (fd < 0) {
        conclude(finding, STATUS_UNKNOWN, "cannot make a file to try it on: %s", strerror(errno));
        finding->fix = "Name a directory that you can write to, on the same file system.";
        return;
    }
    if (is_in_memory(fd)) {
        conclude(finding, STATUS_LIMITED, "this file system is in memory");
        finding->cost = "A cached page is held twice, and the file's own copy is outside the budget.";
        finding->fix = "Keep the files on a disk.";
    } else {
        try_direct_read(fd, finding);
    }
    (void)close(fd);
}

static void check_huge_pages(const struct patient *patient, struct finding *finding)
{
    (void)patient;
    char setting[128];
    read_line(HUGE_PAGE_SETTING, setting, sizeof setting);
    if (!setting[0]) {
        conclude(finding, STATUS_REFUSED, "the kernel shows no transparent huge pages");
        finding->fix = "Use a kernel built with CONFIG_TRANSPARENT_HUGEPAGE.";
    } else if (strstr(setting, "[never]")) {
        conclude(finding, STATUS_REFUSED, "transparent huge pages are set to never");
        finding->fix = "echo madvise > " HUGE_PAGE_SETTING;
    } else if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1) {
        conclude(finding, STATUS_REFUSED, "transparent huge pages are off for this process");
        finding->fix = "Start the program from a parent that does not set PR_SET_THP_DISABLE.";
    } else {
        conclude(finding, STATUS_OK, "the cache's frames can sit on transparent huge pages");
        return;
    }
    finding->cost = "Random hits in a large cache miss the TLB more often, and filling it takes more faults.";
}

static int try_mapping(quire_cache *cache, struct finding *finding)
{
    struct quire_object_options options = {.struct_size = sizeof options, .map_size = MIB};
    quire_object *object = NULL;
    void *address = NULL;
    int result = quire_open_anonymous(cache, MIB, &options, &object);
    if (result == 0)
        result = quire_map(object, QUIRE_WRITE, &address);
    if (result == 0)
        (void)quire_unmap(object);
    else
        conclude(finding, STATUS_REFUSED, "%s", quire_last_error());
    if (object)
        (void)quire_abandon(object);
    return result;
}

/* In JSON, and good until the next call. */
static const char *report_of(quire_cache *cache)
{
    static char report[MAX_REPORT];
    return quire_report(cache, QUIRE_FORMAT_JSON, report, sizeof report) > 0 ? report : "";
}

static void check_userfaultfd(const struct patient *patient, struct finding *finding)
{
    if (try_mapping(patient->cache, finding) != 0) {
        finding->cost = "quire_map() fails with ENOTSUP at default settings. Pins of any length work.";
        finding->fix = "Create the cache with faults=signal, as with QUIRE_SETTINGS=faults=signal. Or allow "
                       "userfaultfd in "
                       "the container's seccomp profile.";
        return;
    }
    if (!strstr(report_of(patient->cache), "mappings serve user-mode faults only")) {
        conclude(finding, STATUS_OK, "mappings work, in system calls too");
        return;
    }
    conclude(finding, STATUS_LIMITED, "mappings work, for faults in user mode only");
    finding->cost =
        "A system call that is given mapped memory fails with EFAULT, unless that memory is pinned.";
    finding->fix = "Pin such memory, or grant access to /dev/userfaultfd or CAP_SYS_PTRACE, or sysctl "
                   "vm.unprivileged_userfaultfd=1.";
}

/* The cache's own report has the setting that is in force, with QUIRE_SETTINGS applied. */
static bool find_swap_dir(quire_cache *cache, char path[PATH_MAX])
{
    static const char key[] = "\"swap_dir\":";
    const char *at = strstr(report_of(cache), key);
    at = at ? strchr(at + strlen(key), '"') : NULL;
    size_t length = 0;
    while (at && *++at && *at != '"' && length < PATH_MAX - 1) {
        if (at[0] == '\\' && at[1] != '"' && at[1] != '\\')
            return false;
        at += *at == '\\';
        path[length++] = *at;
    }
    path[length] = '\0';
    return length > 0;
}

static void check_swap(const struct patient *patient, struct finding *finding)
{
    char path[PATH_MAX];
    if (!find_swap_dir(patient->cache, path)) {
        conclude(finding, STATUS_UNKNOWN, "the directory's name is not plain text");
        return;
    }
    int fd = open_unnamed(path);
    struct statfs system;
    if (fd < 0 || fstatfs(fd, &system) != 0) {
        conclude(finding, STATUS_REFUSED, "cannot make a file in %s: %s", path, strerror(errno));
        finding->cost = "Anonymous memory cannot outgrow the budget: a write that needs more room fails.";
    } else if (is_in_memory(fd)) {
        conclude(finding, STATUS_LIMITED, "%s is itself in memory", path);
        finding->cost = "Swapping frees no memory, and what is swapped counts against a container's limit.";
    } else {
        conclude(finding, STATUS_OK, "%s is on a disk, with %s free", path,
                 size_text(system.f_bavail * (uint64_t)system.f_bsize).text);
    }
    if (finding->status != STATUS_OK)
        finding->fix = "Set swap_dir to a writable directory on a disk, as with QUIRE_SETTINGS=swap_dir=DIR.";
    if (fd >= 0)
        (void)close(fd);
}

static void check_run(const struct patient *patient, struct finding *finding)
{
    const char *obstacle = run_obstacle();

    (void)patient;
    if (!obstacle) {
        conclude(finding, STATUS_OK, "unmodified programs can be paged");
        return;
    }
    conclude(finding, STATUS_REFUSED, "%s", obstacle);
    finding->cost = "quire run ends with status 125, before it starts a program. The library is unaffected.";
    finding->fix =
        "It needs x86-64, a build with libjemalloc-dev, and a container that allows seccomp() and prctl().";
}

static const struct check {
    const char *name;
    void (*run)(const struct patient *patient, struct finding *finding);
} checks[] = {
    {"io_uring", check_io_uring},       {"O_DIRECT", check_direct}, {"huge pages", check_huge_pages},
    {"userfaultfd", check_userfaultfd}, {"swap_dir", check_swap},   {"quire run", check_run},
};

static void print_finding(const char *name, const struct finding *finding)
{
    printf("%-13s%-9s", name, status_names[finding->status]);
    print_text(stdout, finding->detail);
    printf("\n");
    if (finding->cost)
        printf("%-13s%-9s%s\n", "", "cost:", finding->cost);
    if (finding->fix)
        printf("%-13s%-9s%s\n", "", "fix:", finding->fix);
}

static void print_finding_json(const char *name, const struct finding *finding)
{
    const char *const fields[][2] = {{"name", name},
                                     {"status", status_names[finding->status]},
                                     {"detail", finding->detail},
                                     {"cost", finding->cost},
                                     {"fix", finding->fix}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        printf("%s\"%s\":", i ? "," : "\n {", fields[i][0]);
        print_json_string(stdout, fields[i][1]);
    }
    printf("}");
}

static void examine(const struct patient *patient, bool json)
{
    if (json) {
        printf("{\"version\":\"%s\",\"directory\":", quire_version());
        print_json_string(stdout, patient->directory);
        printf(",\"checks\":[");
    } else {
        printf("Quire %s, for files in ", quire_version());
        print_text(stdout, patient->directory);
        printf("\n\n");
    }
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct finding finding = {0};
        checks[i].run(patient, &finding);
        if (json) {
            print_finding_json(checks[i].name, &finding);
            printf("%s", i + 1 < COUNT_OF(checks) ? "," : "]}\n");
        } else {
            print_finding(checks[i].name, &finding);
        }
    }
}

static void print_help(void)
{
    printf(
        "Usage: " COMMAND " [--json] [DIR]\n\n"
        "Says what this machine allows Quire, for files in DIR (default: the current directory): io_uring,\n"
        "O_DIRECT, huge pages, userfaultfd, swap and `quire run`. Each refusal comes with its cost and its\n"
        "fix. The library works without any of them, so a refusal does not change the exit status.\n\n"
        "Options:\n"
        "  --json      print the findings as JSON\n"
        "  -h, --help  print this\n\n"
        "Examples:\n"
        "  " COMMAND " /srv/data\n"
        "  QUIRE_SETTINGS=swap_dir=/scratch " COMMAND " --json\n");
}

int doctor_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {NULL, 0, NULL, 0}};
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        if (option != 'j')
            return option_error(COMMAND, option, argv);
        json = true;
    }
    if (argc - optind > 1)
        return usage_error(COMMAND, "unexpected argument '%s'", argv[optind + 1]);

    struct patient patient = {.directory = optind < argc ? argv[optind] : "."};
    struct stat status;
    if (stat(patient.directory, &status) != 0)
        return command_error(COMMAND, "%s: %s", patient.directory, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return command_error(COMMAND, "%s: %s", patient.directory, strerror(ENOTDIR));
    if (quire_create(PROBE_BUDGET, NULL, &patient.cache) != 0)
        return command_error(COMMAND, "%s", quire_last_error());
    examine(&patient, json);
    (void)quire_destroy(patient.cache);
    return EXIT_SUCCESS;
}
