/* simulate: runs a range of seeds, shared out between processes. */
#include "simulator/failure.h"
#include "simulator/seed.h"
#include "soak/number.h"
#include "support/support.h"

#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { JOBS_MOST = 256, SEED_SECONDS = 120, REPORT_EVERY = 10000 };

static const char usage[] =
    "usage: simulate [--seed S] [--seeds N] [--jobs J] [--cuts N] [--keep-going] [--trace]\n"
    "\n"
    "Runs the soak's operations on a simulated machine. One seed is one exact run.\n"
    "\n"
    "  --seed S      the first seed (default 1)\n"
    "  --seeds N     how many to run (default 1, which also prints each thread's stack on a failure)\n"
    "  --jobs J      how many processes share them (default 1)\n"
    "  --cuts N      fail unless they checked at least N power cuts\n"
    "  --keep-going  go on after a seed fails\n"
    "  --trace       print each switch, wait and transfer\n";

static struct {
    uint64_t seed, seeds, jobs, cuts;
    bool keeps_going, prints_trace;
} options = {.seed = 1, .seeds = 1, .jobs = 1};

/* In memory that the processes share. */
static struct tally {
    _Atomic uint64_t begun, passed, steps, points, switches, cuts, faults, evictions, hash;
    _Atomic uint64_t running[JOBS_MOST];
} * tally;

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'}, {"seeds", required_argument, NULL, 'n'},
        {"jobs", required_argument, NULL, 'j'}, {"cuts", required_argument, NULL, 'c'},
        {"keep-going", no_argument, NULL, 'k'}, {"trace", no_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},       {NULL, 0, NULL, 0},
    };
    int letter;

    while ((letter = getopt_long(argc, argv, "h", known, NULL)) != -1 && letter != '?' && letter != 'h') {
        if (letter == 's')
            options.seed = soak_number("seed", optarg, 0, INT64_MAX);
        else if (letter == 'n')
            options.seeds = soak_number("seeds", optarg, 1, INT64_MAX);
        else if (letter == 'j')
            options.jobs = soak_number("jobs", optarg, 1, JOBS_MOST);
        else if (letter == 'c')
            options.cuts = soak_number("cuts", optarg, 0, INT64_MAX);
        options.keeps_going |= letter == 'k';
        options.prints_trace |= letter == 't';
    }
    if (letter != -1 || optind < argc) {
        fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : SOAK_EXIT_USAGE);
    }
}

static void count(const struct seed_result *result)
{
    uint64_t passed = ++tally->passed;

    tally->steps += result->soak.steps;
    tally->cuts += result->soak.power_cuts;
    tally->faults += result->soak.faults_injected;
    tally->evictions += result->soak.evictions;
    tally->points += result->run.points;
    tally->switches += result->run.switches;
    tally->hash += result->run.hash;
    if (passed % REPORT_EVERY == 0)
        fprintf(stderr, "%" PRIu64 " seeds have passed\n", passed);
}

static void work(_Atomic uint64_t *running)
{
    /* Giving memory back after each seed would cost more in page faults than the seed itself. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    failure_catch(options.seeds == 1);
    for (uint64_t turn = 0; (turn = tally->begun++) < options.seeds;) {
        *running = options.seed + turn;
        alarm(options.seeds == 1 && options.prints_trace ? 0 : SEED_SECONDS);

        struct seed_result result = seed_run(*running, options.prints_trace);
        count(&result);
    }
}

static pid_t start_job(size_t job)
{
    pid_t child = fork();

    if (child < 0)
        perror("simulate: fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(&tally->running[job]);
        _exit(EXIT_SUCCESS);
    }
    return child;
}

static void run_jobs(const char *program)
{
    pid_t children[JOBS_MOST] = {0};
    int status = 0;

    for (size_t job = 0; job < options.jobs; job++)
        children[job] = start_job(job);
    for (pid_t child = 0; (child = wait(&status)) > 0;) {
        for (size_t job = 0; status != 0 && job < options.jobs; job++) {
            uint64_t seed = tally->running[job];

            if (children[job] != child)
                continue;
            fprintf(stderr, "seed %" PRIu64 " FAILED; replay it with: %s --seed %" PRIu64 "\n", seed, program,
                    seed);
            if (options.keeps_going)
                children[job] = start_job(job);
            else
                tally->begun = options.seeds;
        }
    }
}

int main(int argc, char **argv)
{
    uint64_t start = now_ms();

    parse_options(argc, argv);
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED) {
        perror("simulate: mmap");
        return EXIT_FAILURE;
    }
    run_jobs(argv[0]);
    printf("%" PRIu64 " of %" PRIu64 " seeds passed in %.1f s: %" PRIu64 " steps, %" PRIu64
           " points, %" PRIu64 " switches, %" PRIu64 " evictions, %" PRIu64 " injected failures, %" PRIu64
           " power cuts; trace %016" PRIx64 "\n",
           tally->passed, options.seeds, (double)(now_ms() - start) / 1000, tally->steps, tally->points,
           tally->switches, tally->evictions, tally->faults, tally->cuts, tally->hash);
    if (tally->cuts < options.cuts)
        fprintf(stderr, "simulate: that is fewer than %" PRIu64 " power cuts\n", options.cuts);
    return tally->passed == options.seeds && tally->cuts >= options.cuts ? EXIT_SUCCESS : EXIT_FAILURE;
}
