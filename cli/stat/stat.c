/* `quire stat`: a cache's counters, a line at a time. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "commands.h"
#include "md/home.h"
#include "md/server.h"
#include "output.h"
#include "run/watch.h"
#include "stat/curve.h"
#include "stat/table.h"

#define COMMAND "quire stat"

/* The cache rewrites its file each second. One that is older than this has no writer. */
#define STALE_SECONDS 3.0
#define RECHECK_SECONDS 0.05
#define MAX_INTERVAL 86400.0

enum { LINES_PER_HEADER = 22 };

static const char help[] =
    "Usage: quire stat [--forecast] NAME|FILE [INTERVAL [COUNT]]\n\n"
    "Shows the memory disk or the `quire run --name` NAME, or the FILE that a program names\n"
    "in its stats_file setting.\n"
    "The first line has totals since the start. With INTERVAL, in seconds, more lines follow\n"
    "with rates a second, until COUNT lines are out. The counters change once a second.\n\n"
    "  limit              the budget, in bytes\n"
    "  used, free, dirty  bytes in the cache's pages, in free frames, and not yet written\n"
    "  pin, swap          bytes pinned, and in swap\n"
    "  hit, miss, hit%    accesses that found their page, that did not, and the share\n"
    "  evict, fault       pages evicted, and faults on mappings\n"
    "  in, out, err       bytes read from and written to backing stores, and I/O errors\n\n"
    "Bytes are scaled by 1024 (K, M, G) and counts by 1000 (k, m, g). Each group has a line\n"
    "below the cache's, with its ceiling as the limit, and then its name and floor.\n\n"
    "  --forecast         draw the miss ratio that other budgets would have had instead;\n"
    "                     the cache needs the setting forecast=on\n\n"
    "Examples:\n"
    "  quire stat scratch 1\n"
    "  QUIRE_SETTINGS=stats_file=$PWD/app.prom ./app & quire stat ./app.prom 5\n"
    "  QUIRE_SETTINGS=stats_file=$PWD/app.prom,forecast=on ./app & quire stat --forecast ./app.prom 60\n";

struct source {
    const char *path;
    const struct disk_home *disk; /* NULL for a plain file */
    bool is_run;                  /* `path` is the name of a `quire run` */
    bool shows_forecast;
};

struct sample {
    struct stats stats;
    double written; /* the file's time, which is when the counters were read */
};

static double seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double clock_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return seconds_of(now);
}

static void sleep_for(double seconds)
{
    if (seconds <= 0)
        return;
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    while (nanosleep(&time, &time) != 0 && errno == EINTR)
        continue;
}

/* Reads one byte past the limit, so that the parser can tell a file that is too long. */
static int parse_descriptor(int fd, const char *path, struct stats *stats)
{
    static char text[STATS_MAX_BYTES + 1];
    size_t length = 0;
    for (ssize_t got = 1; got > 0 && length < sizeof text; length += (size_t)got) {
        got = read(fd, text + length, sizeof text - length);
        if (got < 0)
            return command_error(COMMAND, "cannot read %s: %s", path, strerror(errno));
    }
    struct stats_error error;
    return stats_parse(text, length, stats, &error) ? 0 : command_error(COMMAND, "%s: %s", path, error.text);
}

static int take_run_sample(const char *name, struct sample *sample)
{
    int fd = watch_connect(name);
    if (fd < 0)
        return command_error(COMMAND, "the run %s has ended", name);
    sample->written = clock_seconds(CLOCK_REALTIME);
    int result = parse_descriptor(fd, name, &sample->stats);
    close(fd);
    return result;
}

static bool is_run_name(const char *name)
{
    int fd = is_disk_name(name) ? watch_connect(name) : -1;
    return fd >= 0 && close(fd) == 0;
}

static int take_sample(const struct source *source, struct sample *sample)
{
    if (source->is_run)
        return take_run_sample(source->path, sample);
    if (source->disk && server_pid(source->disk) == 0)
        return command_error(COMMAND, "the server of disk %s is not running", source->disk->name);
    /* O_NONBLOCK is for the open alone, which a FIFO with no writer would stop for ever. */
    int fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return command_error(COMMAND, "%s is no disk's name, and no file that can be read: %s", source->path,
                             strerror(errno));
    struct stat status;
    int result = EXIT_FAILURE;
    if (fstat(fd, &status) == 0 && fcntl(fd, F_SETFL, 0) == 0) {
        sample->written = seconds_of(status.st_mtim);
        result = parse_descriptor(fd, source->path, &sample->stats);
    } else {
        command_error(COMMAND, "cannot read %s: %s", source->path, strerror(errno));
    }
    close(fd);
    return result;
}

/* A file that has not been rewritten would show a busy cache as idle, so this waits for the next one. */
static int take_newer_sample(const struct source *source, const struct sample *before, struct sample *sample)
{
    double deadline = clock_seconds(CLOCK_MONOTONIC) + STALE_SECONDS;
    for (bool warned = false;; sleep_for(RECHECK_SECONDS)) {
        if (take_sample(source, sample) != 0)
            return EXIT_FAILURE;
        if (sample->written != before->written)
            return 0;
        if (warned || clock_seconds(CLOCK_MONOTONIC) < deadline)
            continue;
        if (!source->disk)
            return command_error(COMMAND, "%s no longer changes: its program has ended or is stopped",
                                 source->path);
        command_error(COMMAND, "the server of disk %s is stalled; waiting", source->disk->name);
        warned = true;
    }
}

/* With no earlier sample the counters are totals. */
static int show(const struct source *source, const struct sample *now, const struct sample *before)
{
    if (!source->shows_forecast) {
        double seconds = before && now->written > before->written ? now->written - before->written : 1;
        table_print(&now->stats, before ? &before->stats : NULL, seconds);
        return EXIT_SUCCESS;
    }
    if (source->is_run)
        return command_error(COMMAND,
                             "a run has no forecast; its --summary says whether more memory would help");
    if (!now->stats.forecast.is_on)
        return command_error(COMMAND,
                             "%s has no forecast: its cache needs the setting forecast=on, which "
                             "QUIRE_SETTINGS can give it",
                             source->disk ? source->disk->name : source->path);
    if (before)
        putchar('\n');
    curve_print(&now->stats);
    return EXIT_SUCCESS;
}

static int watch(const struct source *source, double interval, uint64_t count)
{
    struct sample before = {0};
    if (take_sample(source, &before) != 0)
        return EXIT_FAILURE;
    double age = clock_seconds(CLOCK_REALTIME) - before.written;
    if (age > STALE_SECONDS)
        command_error(COMMAND, "these counters are old: %s is not being rewritten", source->path);
    if (!source->shows_forecast)
        table_print_header();
    if (show(source, &before, NULL) != 0)
        return EXIT_FAILURE;

    double due = clock_seconds(CLOCK_MONOTONIC);
    for (uint64_t line = 1; line < count && fflush(stdout) == 0; line++) {
        double now = clock_seconds(CLOCK_MONOTONIC);
        due = due + interval > now ? due + interval : now;
        sleep_for(due - now);
        struct sample sample = {0};
        if (take_newer_sample(source, &before, &sample) != 0)
            return EXIT_FAILURE;
        uint64_t per_header = (LINES_PER_HEADER + sample.stats.group_count) / (1 + sample.stats.group_count);
        if (!source->shows_forecast && line % per_header == 0 && isatty(STDOUT_FILENO))
            table_print_header();
        if (show(source, &sample, &before) != 0)
            return EXIT_FAILURE;
        before = sample;
    }
    return EXIT_SUCCESS;
}

static bool parse_interval(const char *text, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    return (!*end || strcasecmp(end, "s") == 0) && *seconds > 0 && *seconds <= MAX_INTERVAL;
}

static bool parse_lines(const char *text, uint64_t *count)
{
    *count = strtoull(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && *count > 0;
}

int stat_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"forecast", no_argument, NULL, 'f'}, {0}};
    struct source source = {0};
    int option;
    while ((option = getopt_long(argc, argv, ":h", options, NULL)) == 'f')
        source.shows_forecast = true;
    if (option == 'h') {
        (void)fputs(help, stdout);
        return finish_output(COMMAND, EXIT_SUCCESS);
    }
    if (option != -1)
        return option_error(COMMAND, option, argv);
    char **words = argv + optind;
    int word_count = argc - optind;
    if (word_count < 1 || word_count > 3)
        return usage_error(COMMAND,
                           "give a disk's name or a stats file, and perhaps an interval and a count");

    double interval = 0;
    uint64_t count = word_count == 1 ? 1 : UINT64_MAX;
    if (word_count > 1 && !parse_interval(words[1], &interval))
        return usage_error(COMMAND, "the interval must be seconds, above 0 and at most %.0f, not '%s'",
                           MAX_INTERVAL, words[1]);
    if (word_count > 2 && !parse_lines(words[2], &count))
        return usage_error(COMMAND, "the count must be a whole number above 0, not '%s'", words[2]);

    source.path = words[0];
    struct disk_home disk;
    struct path stats;
    if (home_find(words[0], &disk)) {
        stats = home_file(&disk, HOME_STATS);
        source.path = stats.text;
        source.disk = &disk;
    }
    source.is_run = !source.disk && is_run_name(words[0]);
    return finish_output(COMMAND, watch(&source, interval, count));
}
