/* `quire bench run`: unmodified programs alone, under `quire run`, and on a heap in a shared file mapping. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define ALONE "alone"
#define ROOMY "Quire, with room"
#define HALVED "Quire, at half"
#define FILE_HEAP "file heap, no cap"

/* Debian's numpy is for Debian's Python, which another on the PATH may hide. */
#define PYTHON "$(command -v /usr/bin/python3 || echo python3)"

/* Each script runs in the scratch directory, with its size in $N. */
static const struct job {
    const char *work;
    uint64_t size;
    const char *needs; /* fails where the job cannot run, and makes its input */
    const char *script;
    double roomy_target, halved_target;
    bool forks;
} jobs[] = {
    {"GNU sort of 4 million lines", 4000000,
     "sort --version && awk -v n=$N 'BEGIN { srand(1); for (i = 0; i < n; i++) "
     "printf \"%.0f %d the quick brown fox\\n\", rand() * 1e15, i }' >lines",
     "LC_ALL=C exec sort -S 2G lines", 0.9, 0.5, false},
    {"numpy: fill 512 MiB, sum, sort, tofile, readinto", 1 << 26, PYTHON " -c 'import numpy'",
     "exec " PYTHON " -c 'import numpy, sys\n"
     "a = numpy.random.default_rng(1).random(int(sys.argv[1]))\n"
     "print([a.sum() for _ in range(4)])\n"
     "a.sort()\n"
     "a.tofile(\"array\")\n"
     "print(open(\"array\", \"rb\").readinto(a), a[::65536].sum())' $N",
     0.9, 0.5, false},
    {"Python: 1.2 million small dicts", 1200000, PYTHON " -c pass",
     "exec " PYTHON " -c 'import sys\n"
     "rows = [{\"id\": i, \"name\": \"user%d\" % i, \"score\": i / 2} for i in range(int(sys.argv[1]))]\n"
     "print(sum(row[\"id\"] + len(row[\"name\"]) for row in rows))' $N",
     0.9, 0.3, false},
    {"Perl: 1.2 million small hashes", 1200000, "perl -e 1",
     "exec perl -e 'push @rows, {id => $_, name => \"user$_\", score => $_ / 2} for 1 .. $ARGV[0];"
     "$sum += $_->{id} + length $_->{name} for @rows; print $sum' $N",
     0.9, 0.5, false},
    {"a shell loop of 10,000 /bin/echo", 10000, "test -x /bin/echo",
     "i=0; while [ $i -lt $N ]; do /bin/echo $i; i=$((i + 1)); done", 0.7, 0, true},
    {"make -j2 of 32 files of Quire, if run in its source tree", 32,
     "test -f \"$SOURCE/src/quire.map\" && make --version && cc --version && ln -s \"$SOURCE\" source && "
     "printf 'all: $(patsubst source/%%.c,%%.o,$(wordlist 1,%d,$(sort $(wildcard source/src/*/*.c))))\\n"
     "\\tcksum $^\\nsrc/%%.o: source/src/%%.c\\n\\tmkdir -p $(@D) && cc -O2 -D_GNU_SOURCE "
     "-DQUIRE_VERSION=\\\\\"0\\\\\" "
     "-w -Isource/include -Isource/src -c -o $@ $<\\n' $N >Makefile",
     "MAKEFLAGS= exec make -s -B -j2", 0.9, 0, true},
};

struct outcome {
    bool is_success;
    double seconds;
    uint64_t peak; /* of the largest process */
    uint64_t digest;
};

struct contender {
    const struct job *job;
    uint64_t size;
    uint64_t memory;     /* for `quire run`, or 0 */
    const char *preload; /* or NULL */
    uint64_t digest;     /* of the output alone */
};

static char command[PATH_MAX];

static void start_script(const struct contender *contender, const char *script, int output)
{
    char size[24];
    char memory[24];
    char source[PATH_MAX];
    const char *scratch = bench_scratch_dir();

    (void)snprintf(size, sizeof size, "%" PRIu64, contender->size);
    (void)snprintf(memory, sizeof memory, "%" PRIu64, contender->memory);
    if (!getcwd(source, sizeof source) || chdir(scratch) || dup2(output, STDOUT_FILENO) < 0 ||
        setenv("N", size, 1) || setenv("SOURCE", source, 1) || setenv("TMPDIR", ".", 1) ||
        (contender->preload && setenv("LD_PRELOAD", contender->preload, 1)))
        return;
    if (script != contender->job->script)
        dup2(output, STDERR_FILENO);
    if (contender->memory)
        execl(command, "quire", "run", "--memory", memory, "--swap-dir", ".", "sh", "-c", script,
              (char *)NULL);
    else
        execl("/bin/sh", "sh", "-c", script, (char *)NULL);
}

static uint64_t digest_of(int fd)
{
    static unsigned char block[64 * KIB];
    uint64_t digest = 0;
    off_t offset = 0;

    for (ssize_t got = 0; (got = bench_system(pread(fd, block, sizeof block, offset), "read a job's output"));
         offset += got) {
        for (ssize_t i = 0; i < got; i++)
            digest = (digest ^ block[i]) * UINT64_C(0x100000001b3);
    }
    return digest;
}

static struct outcome run_script(const struct contender *contender, const char *script)
{
    int output = bench_scratch_file();
    struct rusage usage;
    int status = 0;
    double start = bench_now();
    pid_t child = (pid_t)bench_system(fork(), "start a job");

    if (child == 0) {
        start_script(contender, script, output);
        _exit(EXIT_FAILURE);
    }
    bench_system(wait4(child, &status, 0, &usage), "wait for a job");
    struct outcome outcome = {status == 0, bench_now() - start, (uint64_t)usage.ru_maxrss * KIB, 0};
    outcome.digest = digest_of(output);
    (void)close(output);
    return outcome;
}

static bool sample_job(void *context, double *values)
{
    const struct contender *contender = context;
    struct outcome outcome = run_script(contender, contender->job->script);

    if (!outcome.is_success || outcome.digest != contender->digest)
        bench_fail("%s: %s", contender->job->work,
                   outcome.is_success ? "the output differs" : "the job failed");
    values[0] = outcome.seconds;
    values[1] = (double)outcome.peak / (double)MIB;
    return true;
}

static void measure_job(struct bench *bench, const struct job *job, const char *file_heap)
{
    struct contender alone = {job, bench_scaled(bench, job->size), 0, NULL, 0};

    if (!run_script(&alone, job->needs).is_success) {
        bench_skip(bench, job->work, "its programs or its input are not here");
        return;
    }
    struct outcome first = run_script(&alone, job->script);
    alone.digest = first.digest;
    struct contender roomy = alone;
    struct contender halved = alone;
    struct contender rival = alone;
    roomy.memory = GIB;
    halved.memory = first.peak / 2 > 4 * MIB ? first.peak / 2 : 4 * MIB;
    rival.preload = file_heap;
    const char *obstacle = job->forks                ? "it is shared with forked children"
                           : access(file_heap, R_OK) ? "file_heap.so is missing"
                                                     : NULL;
    struct bench_row row = {
        .work = job->work,
        .metrics = {{"time", "s", false}, {"peak", "MiB", false}},
        .contenders = {{ALONE, sample_job, &alone, NULL},
                       {ROOMY, sample_job, &roomy, NULL},
                       {HALVED, sample_job, &halved, first.peak < 8 * MIB ? "it is too small to page" : NULL},
                       {FILE_HEAP, sample_job, &rival, obstacle}},
        .ratios = {{ROOMY, ALONE, job->roomy_target, 0},
                   {HALVED, ALONE, job->halved_target, 0},
                   {ROOMY, FILE_HEAP, 0, 0}},
        .rounds = 3,
    };
    bench_measure(bench, &row);
}

/* NULL if there is none. */
static const char *find_obstacle(void)
{
    static const struct job probe = {0};
    int fd = bench_scratch_file();
    bool is_in_memory = file_is_in_memory(fd);

    (void)close(fd);
    if (is_in_memory)
        return "the scratch directory is in memory, so swap there would save none";
    return run_script(&(struct contender){&probe, 0, GIB, NULL, 0}, "true").is_success
               ? NULL
               : "quire run does not work here: see quire doctor";
}

void bench_run(struct bench *bench)
{
    char file_heap[PATH_MAX + 32];

    bench_system(readlink("/proc/self/exe", command, sizeof command - 1), "find this command");
    (void)snprintf(file_heap, sizeof file_heap, "%.*s/../lib/quire/file_heap.so",
                   (int)(strrchr(command, '/') - command), command);

    const char *obstacle = NULL;
    size_t wanted = 0;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        if (!bench_wants(bench, jobs[i].work))
            continue;
        if (wanted++ == 0)
            obstacle = find_obstacle();
        if (obstacle)
            bench_skip(bench, jobs[i].work, "%s", obstacle);
        else
            measure_job(bench, &jobs[i], file_heap);
    }
}
