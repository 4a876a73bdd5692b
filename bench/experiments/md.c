/*
 * `quire bench md`: fio through NBD, against Quire's plugin and against nbdkit's own. Every contender is the
 * same nbdkit on a Unix socket, so the ratios are those of the storage behind it.
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "md/daemon.h"
#include "md/server.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define IN_MEMORY_SIZE (256 * MIB)
#define CACHE_SIZE (64 * MIB)
#define SWAP_MEMORY (64 * MIB)
#define LEAST_MEMORY (4 * MIB)

enum { MAX_WORDS = 16, DATA_PER_CACHE = 4, SIZE_PER_MEMORY = 8 };

struct server {
    pid_t pid;
    char uri[sizeof "nbd+unix:///?socket=" + PATH_MAX];
};

/* One fio job on one server. */
struct job {
    const struct server *server;
    const char *pattern;
    uint64_t block;
    uint64_t size;
    unsigned milliseconds; /* 0: one pass over the disk */
    uint64_t runs;
};

static struct short_text word(const char *name, uint64_t value)
{
    struct short_text result;
    (void)snprintf(result.text, sizeof result.text, "%s=%" PRIu64, name, value);
    return result;
}

/* The servers die with the benchmark, and keep their files among its own. */
static int bind_to_benchmark(const void *unused)
{
    (void)unused;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || setenv("TMPDIR", bench_scratch_dir(), 1) != 0 ||
           chdir(bench_scratch_dir()) != 0;
}

static struct path scratch_name(unsigned number, const char *suffix)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%u%s", bench_scratch_dir(), number, suffix);
    return path;
}

static void start_server(struct server *server, const char *const *words)
{
    static unsigned started;
    struct path socket = scratch_name(++started, "");
    struct path ready = scratch_name(started, ".pid");
    struct path log = scratch_name(started, ".log");
    const char *line[MAX_WORDS] = {"nbdkit", "--foreground", "--unix", socket.text, "--pidfile", ready.text};
    size_t count = 0;
    while (line[count])
        count++;
    while (*words && count < MAX_WORDS - 1)
        line[count++] = *words++;
    server->pid = daemon_start(&(struct daemon){.argv = line,
                                                .package = "nbdkit",
                                                .log = log.text,
                                                .ready_file = ready.text,
                                                .prepare = bind_to_benchmark});
    if (server->pid < 0)
        bench_fail("nbdkit did not start");
    (void)snprintf(server->uri, sizeof server->uri, "%s", socket_uri(socket.text).text);
}

static void stop_server(const struct server *server)
{
    (void)kill(server->pid, SIGKILL);
    (void)waitpid(server->pid, NULL, 0);
}

static const char *run_job(struct job *job, struct bench_fio_result *result)
{
    char uri[sizeof "--uri=" + sizeof job->server->uri];
    char pattern[32];
    char runtime[32];
    (void)snprintf(uri, sizeof uri, "--uri=%s", job->server->uri);
    (void)snprintf(pattern, sizeof pattern, "--rw=%s", job->pattern);
    (void)snprintf(runtime, sizeof runtime, "--runtime=%ums", job->milliseconds);
    /* A new seed each run, or a cache would be asked only for what the last run left in it. */
    return bench_fio(-1,
                     WORDS("--ioengine=nbd", uri, pattern, word("--bs", job->block).text,
                           word("--size", job->size).text, "--iodepth=16", "--norandommap", "--randrepeat=0",
                           word("--randseed", ++job->runs).text, job->milliseconds ? "--time_based" : NULL,
                           runtime),
                     result);
}

static bool sample_job(void *context, double *values)
{
    struct job *job = context;
    struct bench_fio_result result;
    const char *failure = run_job(job, &result);
    if (failure)
        bench_fail("%s", failure);
    values[0] = result.bytes / result.seconds / (double)(job->block < 64 * KIB ? job->block : MIB);
    return true;
}

static void one_pass(const struct server *server, const char *pattern, uint64_t block, uint64_t size)
{
    double rate;
    (void)sample_job(&(struct job){server, pattern, block, size, 0, 0}, &rate);
}

static void report_peak(struct bench *bench, const char *what, const struct server *server, uint64_t budget)
{
    char text[BENCH_MAX_WORK];
    (void)snprintf(text, sizeof text, "/proc/%d/status", server->pid);
    FILE *status = fopen(text, "re");
    uint64_t kib = 0;
    while (status && fgets(text, sizeof text, status)) {
        if (strncmp(text, "VmHWM:", strlen("VmHWM:")) == 0 || strncmp(text, "VmPTE:", strlen("VmPTE:")) == 0)
            kib += strtoull(text + strlen("VmHWM:"), NULL, 10);
    }
    if (!status || fclose(status) != 0 || kib == 0)
        bench_fail("cannot read the server's peak memory");
    (void)snprintf(text, sizeof text, "server's peak memory: %s%s%s", what, budget ? ", budget " : "",
                   budget ? size_text(budget).text : "");
    bench_figure(bench, text, (double)kib / (double)KIB, "MiB", BENCH_NO_BOUND, 0);
}

static const struct pattern {
    const char *work;
    const char *fio_name;
    uint64_t block;
    const char *unit;
} in_memory_rows[] = {
    {"disk in memory, random 4 KiB reads", "randread", 4 * KIB, "IO/s"},
    {"disk in memory, random 4 KiB writes", "randwrite", 4 * KIB, "IO/s"},
    {"disk in memory, sequential 256 KiB reads", "read", 256 * KIB, "MiB/s"},
    {"disk in memory, sequential 256 KiB writes", "write", 256 * KIB, "MiB/s"},
};

enum { QUIRE, SPARSE, MALLOC, NOTHING, IN_MEMORY_SERVERS };

static void measure_in_memory(struct bench *bench, const struct pattern *pattern,
                              const struct server *servers, uint64_t size)
{
    static const char *const names[IN_MEMORY_SERVERS] = {"Quire", "memory plugin", "memory plugin, malloc",
                                                         "null plugin"};
    struct job jobs[IN_MEMORY_SERVERS];
    struct bench_row row = {
        .work = pattern->work,
        .metrics = {{"throughput", pattern->unit, true}},
        .ratios = {{names[QUIRE], names[SPARSE], 1, 0}, {names[QUIRE], names[MALLOC], 1, 0}},
        .limit = names[NOTHING],
        .rounds = bench_quick(bench) ? 1 : 5,
    };
    for (size_t i = 0; i < IN_MEMORY_SERVERS; i++) {
        jobs[i] = (struct job){
            &servers[i], pattern->fio_name, pattern->block, size, bench_quick(bench) ? 10 : 200, 0};
        row.contenders[i] = (struct bench_contender){names[i], sample_job, &jobs[i], NULL};
    }
    bench_measure(bench, &row);
}

static void bench_in_memory(struct bench *bench, const char *plugin)
{
    bool wanted = false;
    for (size_t i = 0; i < COUNT_OF(in_memory_rows); i++)
        wanted |= bench_wants(bench, in_memory_rows[i].work);
    if (!wanted)
        return;
    uint64_t size = bench_scaled(bench, IN_MEMORY_SIZE);
    uint64_t budget = size + size / 16 + 2 * LEAST_MEMORY;
    struct short_text size_word = word("size", size);
    struct server servers[IN_MEMORY_SERVERS];
    start_server(&servers[QUIRE], WORDS(plugin, "type=malloc", size_word.text, word("memory", budget).text));
    start_server(&servers[SPARSE], WORDS("memory", size_word.text));
    start_server(&servers[MALLOC], WORDS("memory", size_word.text, "allocator=malloc"));
    start_server(&servers[NOTHING], WORDS("null", size_word.text));
    for (size_t i = 0; i < NOTHING; i++)
        one_pass(&servers[i], "write", 256 * KIB, size);
    for (size_t i = 0; i < COUNT_OF(in_memory_rows); i++)
        measure_in_memory(bench, &in_memory_rows[i], servers, size);
    report_peak(bench, "disk in memory", &servers[QUIRE], budget);
    report_peak(bench, "null plugin", &servers[NOTHING], 0);
    for (size_t i = 0; i < IN_MEMORY_SERVERS; i++)
        stop_server(&servers[i]);
}

static void bench_slow_store(struct bench *bench, const char *plugin)
{
    enum { THROUGH_QUIRE, THROUGH_FILTER, THROUGH_FILTER_4K, UNCACHED, SERVERS };
    static const char *const names[SERVERS] = {"Quire", "cache filter", "cache filter, 4 KiB blocks",
                                               "no cache"};
    struct bench_row row = {
        .work = "disk on a 1 ms store, random 4 KiB reads",
        .metrics = {{"throughput", "IO/s", true}},
        .ratios = {{names[THROUGH_QUIRE], names[THROUGH_FILTER], 2, 0},
                   {names[THROUGH_QUIRE], names[THROUGH_FILTER_4K], 2, 0},
                   {names[THROUGH_QUIRE], names[UNCACHED], 0, 0}},
        .rounds = bench_quick(bench) ? 1 : 5,
    };
    if (!bench_wants(bench, row.work))
        return;
    uint64_t cache = bench_scaled(bench, CACHE_SIZE);
    uint64_t size = DATA_PER_CACHE * cache;
    struct short_text size_word = word("size", size);
    struct server servers[SERVERS];
    start_server(&servers[UNCACHED], WORDS("--filter=delay", "pattern", size_word.text, "rdelay=1ms"));
    char file[sizeof "file=" + sizeof servers[0].uri];
    (void)snprintf(file, sizeof file, "file=%s", servers[UNCACHED].uri);
    start_server(&servers[THROUGH_QUIRE], WORDS(plugin, file, word("memory", cache).text));
    /* The filter gets its store in the same process, which spares it the second socket that Quire crosses. */
    for (size_t i = THROUGH_FILTER; i <= THROUGH_FILTER_4K; i++)
        start_server(&servers[i],
                     WORDS("--filter=cache", "--filter=delay", "pattern", size_word.text, "rdelay=1ms",
                           "cache-on-read=true", word("cache-max-size", cache).text,
                           i == THROUGH_FILTER_4K ? "cache-min-block-size=4K" : NULL));

    struct job jobs[SERVERS];
    for (size_t i = 0; i < SERVERS; i++) {
        if (i != UNCACHED)
            one_pass(&servers[i], "read", 256 * KIB, cache); /* fills the cache */
        jobs[i] = (struct job){&servers[i], "randread", 4 * KIB, size, bench_quick(bench) ? 10 : 300, 0};
        row.contenders[i] = (struct bench_contender){names[i], sample_job, &jobs[i], NULL};
    }
    bench_measure(bench, &row);
    report_peak(bench, "1 ms store", &servers[THROUGH_QUIRE], cache);
    for (size_t i = 0; i < SERVERS; i++)
        stop_server(&servers[i]);
}

static void bench_swap_disk(struct bench *bench, const char *plugin)
{
    if (!bench_wants(bench, "server's peak memory: swap disk"))
        return;
    uint64_t budget = bench_scaled(bench, SWAP_MEMORY);
    uint64_t size = SIZE_PER_MEMORY * budget;
    struct server server;
    start_server(&server,
                 WORDS(plugin, word("size", size).text, word("memory", budget).text, "settings=swap_dir=."));
    one_pass(&server, "write", 256 * KIB, size);
    one_pass(&server, "read", 256 * KIB, size);
    report_peak(bench, "swap disk of 8x", &server, budget);
    stop_server(&server);
}

static bool is_on_path(const char *program)
{
    const char *path = getenv("PATH");
    for (const char *at = path ? path : ""; *at;) {
        char candidate[PATH_MAX];
        size_t length = strcspn(at, ":");
        (void)snprintf(candidate, sizeof candidate, "%.*s/%s", (int)length, at, program);
        if (access(candidate, X_OK) == 0)
            return true;
        at += length + (at[length] == ':');
    }
    return false;
}

/* Why the experiment cannot run here, or NULL. */
static const char *obstacle(struct path *plugin)
{
    struct sockaddr_un address;
#if defined(QUIRE_SANITIZED)
    return "nbdkit cannot load a plugin that was built with a sanitizer";
#endif
    if (!server_find_plugin(plugin))
        return "Quire was built without its nbdkit plugin";
    if (!is_on_path("nbdkit"))
        return "nbdkit is not installed";
    if (strlen(scratch_name(99, "").text) >= sizeof address.sun_path)
        return "the scratch directory is too deep for a socket; choose another with --dir";
    struct server server;
    struct bench_fio_result result;
    start_server(&server, WORDS("null", "size=1M"));
    const char *failure = run_job(&(struct job){&server, "read", 4 * KIB, MIB, 10, 0}, &result);
    stop_server(&server);
    return failure;
}

void bench_md(struct bench *bench)
{
    struct path plugin;
    const char *reason = obstacle(&plugin);
    if (reason) {
        bench_skip(bench, "memory disks", "%s", reason);
        return;
    }
    bench_in_memory(bench, plugin.text);
    bench_slow_store(bench, plugin.text);
    bench_swap_disk(bench, plugin.text);
}
