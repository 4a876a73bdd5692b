/* test_soak: rounds of random operations, each with another number of threads and another kind of cache. */
#include "soak/soak.h"

#include "soak/number.h"
#include "support/support.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUND_MILLISECONDS = 2000, MOST_SECONDS = 365 * 24 * 3600 };

struct options {
    uint64_t seconds;
    uint64_t seed;
    uint64_t threads; /* 0: cycle */
    uint64_t patience;
    bool repeat;
};

static const char usage[] =
    "usage: test_soak [--seconds N] [--seed S] [--threads T] [--patience N] [--repeat]\n"
    "\n"
    "Runs random operations on one small cache against a model, in rounds with seeds S, S+1, ...\n"
    "A round's seed decides its threads (2 to 64), page size, I/O engine and injected failures.\n"
    "\n"
    "  --seconds N   how long to run (default 30)\n"
    "  --seed S      the first round's seed (default 1)\n"
    "  --threads T   use T threads in every round (1 to 64)\n"
    "  --patience N  the seconds after which one step is a hang (default 120)\n"
    "  --repeat      use S for every round, to meet a failure again\n";

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seconds", required_argument, NULL, 'n'},
        {"seed", required_argument, NULL, 's'},
        {"threads", required_argument, NULL, 't'},
        {"patience", required_argument, NULL, 'p'},
        {"repeat", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.seconds = 30, .seed = 1, .patience = SOAK_PATIENCE};
    int letter;

    while ((letter = getopt_long(argc, argv, "h", known, NULL)) != -1 && letter != '?') {
        switch (letter) {
        case 'n':
            options.seconds = soak_number("seconds", optarg, 1, MOST_SECONDS);
            break;
        case 's':
            options.seed = soak_number("seed", optarg, 0, UINT64_MAX);
            break;
        case 't':
            options.threads = soak_number("threads", optarg, 1, SOAK_MAX_THREADS);
            break;
        case 'p':
            options.patience = soak_number("patience", optarg, 1, MOST_SECONDS);
            break;
        case 'r':
            options.repeat = true;
            break;
        default:
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
    }
    if (letter == '?' || optind < argc) {
        fputs(usage, stderr);
        exit(SOAK_EXIT_USAGE);
    }
    return options;
}

/* The cycles have lengths with no common factor, so every combination comes up. */
static struct soak_plan plan_round(const struct options *options, uint64_t seed)
{
    static const unsigned threads[] = {2, 64, 4, 32, 8, 16, 3};
    static const size_t page_sizes[] = {4096, 65536, 4096, 16384, 4096};
    size_t page_size = page_sizes[seed % 5];

    return (struct soak_plan){
        .seed = seed,
        .budget = seed % 13 % 4 == 3 ? 16 << 20 : 0,
        .page_size = page_size > (size_t)getpagesize() ? page_size : (size_t)getpagesize(),
        .io = seed % 3 == 0 ? "threads" : "auto",
        .direct = seed % 11 % 3 == 1 ? "off" : "auto",
        .compress = seed % 17 % 3   ? NULL
                    : seed % 17 % 2 ? "zstd"
                                    : "lz4",
        .threads = options->threads ? (unsigned)options->threads : threads[seed % 7],
        .faults = seed % 2 == 0,
        .resizes = seed % 17 % 2 == 1,
        .has_groups = seed % 19 % 3 == 2,
        .steps = UINT64_MAX,
        .milliseconds = ROUND_MILLISECONDS,
        .patience = (unsigned)options->patience,
    };
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    uint64_t start = now_ms();
    uint64_t steps = 0;
    uint64_t rounds = 0;

    for (; now_ms() - start < options.seconds * 1000; rounds++) {
        struct soak_plan plan = plan_round(&options, options.seed + (options.repeat ? 0 : rounds));
        struct soak_result result;

        printf("seed %" PRIu64 ": %2u threads, %2zuK pages, io=%s, direct=%s, compress=%s: ", plan.seed,
               plan.threads, plan.page_size >> 10, plan.io, plan.direct,
               plan.compress ? plan.compress : "off");
        fflush(stdout);
        if (!soak_run(&plan, &result)) {
            fprintf(stderr, "test_soak: %s\n", result.refusal);
            return EXIT_FAILURE;
        }
        printf("%" PRIu64 " steps, %" PRIu64 " MiB compared, %" PRIu64 " evictions, %" PRIu64
               " page faults, %" PRIu64 " injected failures\n",
               result.steps, result.bytes_compared >> 20, result.evictions, result.map_faults,
               result.faults_injected);
        steps += result.steps;
    }
    printf("passed: %" PRIu64 " steps in %" PRIu64 " rounds and %" PRIu64 " s\n", steps, rounds,
           (now_ms() - start) / 1000);
    return EXIT_SUCCESS;
}
