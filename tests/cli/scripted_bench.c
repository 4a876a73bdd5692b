/* A program on the harness whose samples are fixed. test_harness.py drives it. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/harness.h"

struct script {
    char letter;
    double value;
    unsigned voids; /* before the first good sample */
};

static char order[1024];

static bool sample_script(void *context, double *values)
{
    struct script *script = context;
    if (script->voids > 0) {
        script->voids--;
        values[0] = -1;
        return false;
    }
    size_t length = strlen(order);
    if (length + 1 < sizeof order)
        order[length] = script->letter;
    values[0] = script->value;
    values[1] = 1000 / script->value;
    return true;
}

static void run_rows(struct bench *bench)
{
    struct bench_row row = {
        .work = "a \"quoted\" row/name",
        .metrics = {{"time", "ns", false}, {"rate", "MiB/s", true}},
        .contenders = {{"fast", sample_script, &(struct script){'f', 10, 2}, NULL},
                       {"slow", sample_script, &(struct script){'s', 40, 0}, NULL},
                       {"limit", sample_script, &(struct script){'l', 5, 0}, NULL},
                       {"void", sample_script, &(struct script){'v', 1, UINT_MAX}, NULL},
                       {"absent", sample_script, &(struct script){'a', 1, 0}, "not installed"}},
        .ratios = {{"fast", "slow", 4, 0}, {"fast", "limit", 0.9, 1}, {"fast", "absent", 1, 0}},
        .limit = "limit",
    };
    bench_measure(bench, &row);
    bench_note(bench, "%s", order);
    bench_figure(bench, "within its bound", 1.05, "x", BENCH_AT_MOST, 1.05);
    bench_figure(bench, "below its bound", 74, "%", BENCH_AT_LEAST, 75);
    bench_skip(bench, "impossible", "for a reason");
}

static void make_scratch_files(void)
{
    bench_system(chdir(bench_scratch_dir()), "chdir");
    bench_system(mkdir("nested", 0700), "mkdir");
    (void)close((int)bench_system(open("nested/file", O_CREAT | O_WRONLY | O_CLOEXEC, 0600), "open"));
    bench_system(symlink("../../kept", "nested/link"), "symlink");
}

static void run_hang(struct bench *bench)
{
    make_scratch_files();
    bench_note(bench, "ready");
    for (;;)
        pause();
}

static void run_fail(struct bench *bench)
{
    (void)bench;
    make_scratch_files();
    bench_system(open("missing", O_RDONLY | O_CLOEXEC), "opening a file");
}

static void run_fio(struct bench *bench)
{
    struct bench_fio_result result;
    int fd = bench_data_file(MIB);
    const char *refusal = bench_fio(fd, (const char *[]){"--rw=read", "--rate=20m", NULL}, &result);
    (void)close(fd);
    if (refusal) {
        bench_skip(bench, "fio", "%s", refusal);
        return;
    }
    bench_figure(bench, "bytes", result.bytes, "B", BENCH_NO_BOUND, 0);
    bench_figure(bench, "seconds", result.seconds, "s", BENCH_NO_BOUND, 0);
}

int main(int argc, char **argv)
{
    static const struct bench_experiment experiments[] = {
        {"rows", run_rows, "one result of each kind", BENCH_NO_INPUT},
        {"hang", run_hang, "makes files and waits for a signal", BENCH_NO_INPUT},
        {"fail", run_fail, "makes files and fails", BENCH_NO_INPUT},
        {"fio", run_fio, "reads 1 MiB with fio", BENCH_NO_INPUT},
    };
    return finish_output("scripted",
                         bench_program("scripted", experiments, COUNT_OF(experiments), argc, argv));
}
