/* A benchmark's command line. */
#include <dlfcn.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/harness/results.h"

enum { KEEP_GOING = -1 };

struct program {
    const char *command;
    const struct bench_experiment *experiments;
    size_t count;
    const struct bench_experiment *chosen; /* NULL: all of them */
};

/* Whether an experiment that will run accepts `input`. */
static bool accepts(const struct program *program, enum bench_input input)
{
    for (size_t i = 0; i < program->count; i++) {
        const struct bench_experiment *experiment = &program->experiments[i];
        if (experiment->input == input && (!program->chosen || program->chosen == experiment))
            return true;
    }
    return false;
}

static void print_help(const struct program *program)
{
    const char *command = program->command;
    const struct bench_experiment *first = &program->experiments[0];
    printf("Usage: %s [OPTION...] [EXPERIMENT%s]\n\n"
           "Runs one experiment, or all, and ends with a table of the targets. Samples are interleaved.\n"
           "Figures are medians. A ratio above 1 favours Quire; its 95%% confidence interval follows it.\n\n"
           "Experiments:\n",
           command, accepts(program, BENCH_FILE) ? " [FILE]" : "");
    for (size_t i = 0; i < program->count; i++)
        printf("  %-10s%s\n", program->experiments[i].name, program->experiments[i].summary);
    printf("\nOptions:\n");
    if (accepts(program, BENCH_LIBRARY))
        printf("  --against LIB  in miss, also measure LIB, another build of libquire.so\n");
    printf("  --dir DIR      make scratch files under DIR (default: $TMPDIR, or /var/tmp)\n"
           "  --only TEXT    run only the rows whose names contain TEXT; may be repeated\n"
           "  --skip TEXT    leave out the contenders whose names contain TEXT; may be repeated\n"
           "  --rounds N     take N samples of each contender, from 1 to %d\n"
           "  --quick        small sizes and few samples, to see that everything runs\n"
           "  --json         print the results and every sample as JSON\n"
           "  --samples DIR  also write each series of samples to a file in DIR, for ministat\n"
           "  -h, --help     print this\n\n"
           "Examples:\n"
           "  %s --quick\n"
           "  %s %s --dir /mnt/nvme --samples samples\n"
           "  %s %s --only '64 B' --rounds 21 --json\n",
           BENCH_MAX_ROUNDS, command, command, first->name, command, first->name);
}

static bool parse_rounds(const char *text, unsigned *rounds)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    *rounds = (unsigned)value;
    return *end == '\0' && value >= 1 && value <= BENCH_MAX_ROUNDS;
}

static bool add_filter(struct filters *filters, const char *text)
{
    if (filters->count == MAX_FILTERS)
        return false;
    filters->texts[filters->count++] = text;
    return true;
}

/* This and parse_operands() return KEEP_GOING, or the exit status. */
static int parse_options(const struct program *program, struct bench *bench, int argc, char **argv)
{
    static const struct option options[] = {
        {"dir", required_argument, NULL, 'd'},    {"only", required_argument, NULL, 'o'},
        {"rounds", required_argument, NULL, 'r'}, {"samples", required_argument, NULL, 's'},
        {"quick", no_argument, NULL, 'q'},        {"json", no_argument, NULL, 'j'},
        {"skip", required_argument, NULL, 'k'},   {"against", required_argument, NULL, 'a'},
        {"help", no_argument, NULL, 'h'},         {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            bench->directory = optarg;
            break;
        case 'a':
            bench->against = optarg;
            break;
        case 'o':
        case 'k':
            if (!add_filter(option == 'o' ? &bench->only : &bench->skip, optarg))
                return usage_error(program->command, "%s may be given at most %d times",
                                   option == 'o' ? "--only" : "--skip", MAX_FILTERS);
            break;
        case 'r':
            if (!parse_rounds(optarg, &bench->rounds))
                return usage_error(program->command, "--rounds takes a number from 1 to %d, not '%s'",
                                   BENCH_MAX_ROUNDS, optarg);
            break;
        case 's':
            bench->samples_directory = optarg;
            break;
        case 'q':
            bench->quick = true;
            break;
        case 'j':
            bench->json = true;
            break;
        case 'h':
            print_help(program);
            return EXIT_SUCCESS;
        default:
            return option_error(program->command, option, argv);
        }
    }
    return KEEP_GOING;
}

static int parse_operands(struct program *program, struct bench *bench, int count, char **operands)
{
    if (count == 0)
        return KEEP_GOING;
    for (size_t i = 0; i < program->count; i++) {
        if (strcmp(operands[0], program->experiments[i].name) == 0)
            program->chosen = &program->experiments[i];
    }
    if (!program->chosen)
        return usage_error(program->command, "unknown experiment '%s'", operands[0]);
    int most = accepts(program, BENCH_FILE) ? 2 : 1;
    if (count > most)
        return usage_error(program->command, "unexpected argument '%s'", operands[most]);
    bench->file = count > 1 ? operands[1] : NULL;
    return KEEP_GOING;
}

static void prepare_samples_directory(const char *path)
{
    struct stat status;
    if ((mkdir(path, 0777) != 0 && errno != EEXIST) || stat(path, &status) != 0)
        bench_fail("cannot make the directory %s: %s", path, strerror(errno));
    if (!S_ISDIR(status.st_mode) || access(path, W_OK) != 0)
        bench_fail("cannot write samples in %s: %s", path,
                   strerror(S_ISDIR(status.st_mode) ? errno : ENOTDIR));
}

/* The path is resolved, or dlopen() would look for a bare name among the system's libraries. */
static void *load_library(const char *path)
{
    char resolved[PATH_MAX];
    struct stat status;
    if (!realpath(path, resolved) || stat(resolved, &status) != 0)
        bench_fail("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        bench_fail("%s: not a regular file", path);
    void *library = dlopen(resolved, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        bench_fail("cannot load %s", dlerror());
    if (!dlsym(library, "quire_create"))
        bench_fail("%s is not a build of libquire.so", path);
    return library;
}

static void run_experiment(struct bench *bench, const struct bench_experiment *experiment)
{
    bench->experiment = experiment->name;
    if (!bench->json)
        printf("== %s: %s ==\n\n", experiment->name, experiment->summary);
    (void)fflush(stdout);
    experiment->run(bench);
    status_clear_progress();
    scratch_empty();
}

static bool ran_a_row(const struct bench *bench)
{
    for (const struct result *result = bench->first; result; result = result->next) {
        if (result->kind != RESULT_NOTE)
            return true;
    }
    return false;
}

int bench_program(const char *command, const struct bench_experiment *experiments, size_t count, int argc,
                  char **argv)
{
    struct program program = {command, experiments, count, NULL};
    const char *temporary = getenv("TMPDIR");
    struct bench bench = {.directory = temporary && temporary[0] ? temporary : "/var/tmp"};
    status_set_command(command);
    int status = parse_options(&program, &bench, argc, argv);
    if (status == KEEP_GOING)
        status = parse_operands(&program, &bench, argc - optind, argv + optind);
    if (status != KEEP_GOING)
        return status;
    if (bench.against && !accepts(&program, BENCH_LIBRARY))
        return usage_error(command, "--against applies only to `quire bench miss`");

    if (bench.against)
        bench.other_library = load_library(bench.against);
    if (bench.samples_directory)
        prepare_samples_directory(bench.samples_directory);
    scratch_create(bench.directory);
    for (size_t i = 0; i < count; i++) {
        if (!program.chosen || program.chosen == &experiments[i])
            run_experiment(&bench, &experiments[i]);
    }

    status = EXIT_SUCCESS;
    if (bench.only.count > 0 && !ran_a_row(&bench))
        status = usage_error(command, "no row's name contains '%s'", bench.only.texts[0]);
    else if (bench.json)
        export_json(&bench);
    else
        table_print_summary(&bench);
    results_free(&bench);
    return status;
}
