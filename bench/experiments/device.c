#include "bench/experiments/device.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "bench/experiments/bare_loop.h"

enum { MAX_OPTIONS = 24, MAX_TUNINGS = 3, OPTIONS_PER_SET = 4 };

/* With one trial, a slow moment of the device can hide the best tuning. */
enum { TRIALS_PER_TUNING = 2 };

/* Which tuning is best depends on the device. Each array ends at its first NULL. */
struct recipe {
    const char *options[OPTIONS_PER_SET];
    const char *const (*tunings)[OPTIONS_PER_SET];
    bool writes;
};

static const char *const sequential_tunings[MAX_TUNINGS][OPTIONS_PER_SET] = {
    {"--bs=1m", "--iodepth=8"},
    {"--bs=1m", "--iodepth=32"},
    {"--bs=256k", "--iodepth=32"},
};

static const struct bare_shape bare_tunings[MAX_TUNINGS] = {{MIB, 8}, {MIB, 32}, {256 * KIB, 32}};

static const char *const single_tunings[MAX_TUNINGS][OPTIONS_PER_SET] = {{"--iodepth=1"}};

static const char *const batch_tunings[MAX_TUNINGS][OPTIONS_PER_SET] = {
    {"--iodepth=32", "--iodepth_batch_submit=32", "--iodepth_batch_complete_min=32"},
    {"--iodepth=32", "--iodepth_batch_submit=4", "--iodepth_batch_complete_min=32"},
    {"--iodepth=32", "--iodepth_batch_submit=1", "--iodepth_batch_complete_min=32"},
};

static const char *const steady_tunings[MAX_TUNINGS][OPTIONS_PER_SET] = {
    {"--iodepth=32"},
    {"--iodepth=32", "--iodepth_batch_submit=8", "--iodepth_batch_complete_max=32"},
    {"--iodepth=32", "--iodepth_batch_submit=32", "--iodepth_batch_complete_max=32"},
};

static const struct recipe recipes[] = {
    [DEVICE_READ] = {{"--rw=read"}, sequential_tunings, false},
    [DEVICE_WRITE] = {{"--rw=write"}, sequential_tunings, true},
    [DEVICE_WRITE_AND_SYNC] = {{"--rw=write", "--end_fsync=1"}, sequential_tunings, true},
    [DEVICE_RANDOM_SINGLE] = {{"--rw=randread", "--bs=4k"}, single_tunings, false},
    [DEVICE_RANDOM_BATCHES] = {{"--rw=randread", "--bs=4k"}, batch_tunings, false},
    [DEVICE_RANDOM_STEADY] = {{"--rw=randread", "--bs=4k"}, steady_tunings, false},
};

void empty_file(int fd)
{
    bench_system(ftruncate(fd, 0), "cannot empty a scratch file");
    bench_system(fsync(fd), "cannot flush a scratch file");
}

static size_t append_options(const char **options, size_t count, const char *const more[OPTIONS_PER_SET])
{
    for (size_t i = 0; i < OPTIONS_PER_SET && more[i]; i++)
        options[count++] = more[i];
    return count;
}

static const char *run_fio(const struct device_job *job, double *rate)
{
    static const char *const common[] = {"--ioengine=io_uring",   "--direct=1",     "--gtod_reduce=1",
                                         "--allow_file_create=0", "--invalidate=0", "--norandommap",
                                         "--randrepeat=0",        "--registerfiles"};
    const struct recipe *recipe = &recipes[job->work];
    const char *options[MAX_OPTIONS] = {NULL};
    size_t count = 0;
    for (; count < COUNT_OF(common); count++)
        options[count] = common[count];
    count = append_options(options, count, recipe->options);
    count = append_options(options, count, recipe->tunings[job->tuning]);
    if (job->registered)
        options[count++] = "--fixedbufs";

    char size[32];
    char amount[32];
    char runtime[32];
    (void)snprintf(size, sizeof size, "--size=%" PRIu64, job->size);
    (void)snprintf(amount, sizeof amount, "--io_size=%" PRIu64,
                   job->reads ? job->reads * 4 * KIB : job->size);
    options[count++] = size;
    options[count++] = amount;

    if (!recipe->writes) {
        (void)snprintf(runtime, sizeof runtime, "--runtime=%d", DEVICE_READ_SECONDS);
        options[count++] = runtime;
        options[count] = "--readonly";
    }
    struct bench_fio_result result;
    const char *refusal = bench_fio(job->fd, options, &result);
    if (!refusal)
        *rate = result.bytes / (double)MIB / result.seconds;
    return refusal;
}

/* Returns NULL, or why the job did not run. */
static const char *run_job(const struct device_job *job, double *rate)
{
    if (recipes[job->work].writes) {
        empty_file(job->fd);
        if (fallocate(job->fd, 0, 0, (off_t)job->size) != 0)
            bench_system(ftruncate(job->fd, (off_t)job->size), "cannot extend a scratch file");
    }
    return job->bare ? bare_loop_run(job, bare_tunings[job->tuning], rate) : run_fio(job, rate);
}

static bool sample_job(void *context, double *values)
{
    return run_job(context, &values[0]) == NULL;
}

/* Returns the job's rate, or 0 with its refusal noted. */
static double try_tuning(struct device_job *trial)
{
    /* Registered buffers are faster, but count against RLIMIT_MEMLOCK. */
    double rate = 0;
    trial->registered = true;
    const char *refusal = run_job(trial, &rate);
    if (refusal) {
        trial->registered = false;
        refusal = run_job(trial, &rate);
    }
    if (refusal)
        (void)snprintf(trial->refusal, sizeof trial->refusal, "%s", refusal);
    return rate;
}

struct bench_contender device_contender(const struct bench *bench, const char *name, struct device_job *job)
{
    if (bench_skips(bench, name))
        return (struct bench_contender){name, sample_job, job, NULL};
    bench_progress("%s: finding the best configuration", name);
    size_t trials = bench_quick(bench) ? 1 : TRIALS_PER_TUNING * MAX_TUNINGS;
    struct device_job trial = *job;
    double best = 0;
    for (size_t i = 0; i < trials; i++) {
        trial.tuning = i % MAX_TUNINGS;
        if (!recipes[job->work].tunings[trial.tuning][0])
            continue;
        double rate = try_tuning(&trial);
        if (best == 0 || rate > best) {
            best = rate;
            *job = trial;
        }
    }
    return (struct bench_contender){name, sample_job, job, best > 0 ? NULL : job->refusal};
}

struct bench_contender bare_contender(const struct bench *bench, const struct device_job *like,
                                      struct device_job *job)
{
    *job = (struct device_job){.work = like->work, .fd = like->fd, .size = like->size, .bare = true};
    return device_contender(bench, BARE_LOOP, job);
}
