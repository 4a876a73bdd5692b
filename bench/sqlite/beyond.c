/* Point lookups in a table of eight budgets, beside stock SQLite with all of it cached, and with none. */
#include "sqlite_bench.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define WORK "point lookups beyond the budget"
#define CACHED "stock, all cached"
#define UNCACHED "stock, none cached"
#define BUDGET (32 * MIB)
#define QUICK_BUDGET (4 * MIB)

/* A sample reads few of the table's pages, so that one which starts uncached stays nearly so. */
enum { BUDGETS = 8, LOOKUPS = 2000, ROUNDS = 7 };

struct seeker {
    sqlite3 *db;
    sqlite3_stmt *lookup;
    uint64_t rows;
    uint64_t lookups;
    uint64_t random;
    int fd; /* the stock database's */
};

static bool sample_lookups(void *context, double *values)
{
    struct seeker *seeker = context;

    values[0] = time_lookups(seeker->lookup, seeker->lookups, seeker->rows, &seeker->random, true);
    return true;
}

static bool sample_cached(void *context, double *values)
{
    struct seeker *seeker = context;

    scan_table(seeker->db, seeker->rows);
    uint64_t read_before = bench_device_bytes().read;
    return sample_lookups(seeker, values) && bench_device_bytes().read == read_before;
}

static bool sample_uncached(void *context, double *values)
{
    struct seeker *seeker = context;

    bench_uncache(seeker->fd);
    return sample_lookups(seeker, values);
}

static struct seeker start_seeker(const struct bench *bench, enum setup setup, const struct path *path,
                                  uint64_t budget)
{
    char parameters[BENCH_MAX_WORK];
    struct seeker seeker = {
        .rows = rows_in(BUDGETS * budget), .lookups = bench_scaled(bench, LOOKUPS), .fd = -1};

    make_database(path, seeker.rows);
    (void)snprintf(parameters, sizeof parameters, "budget=%" PRIu64, budget);
    seeker.db = open_database(path, setup, parameters);
    seeker.lookup = prepare_lookup(seeker.db);
    return seeker;
}

static void end_seeker(const struct seeker *seeker)
{
    sqlite3_finalize(seeker->lookup);
    close_database(seeker->db);
    if (seeker->fd >= 0)
        close(seeker->fd);
}

void bench_beyond_budget(struct bench *bench)
{
    if (!bench_wants(bench, WORK))
        return;

    uint64_t budget = bench_quick(bench) ? QUICK_BUDGET : BUDGET;
    struct path quire_path = scratch_path("quire.db");
    struct path stock_path = scratch_path("stock.db");
    struct seeker quire = start_seeker(bench, SETUP_QUIRE, &quire_path, budget);
    struct seeker stock = start_seeker(bench, SETUP_STOCK, &stock_path, budget);
    stock.fd = (int)bench_system(open(stock_path.text, O_RDONLY | O_CLOEXEC), stock_path.text);

    /* Until the cache is full, so that each measured miss evicts a page. */
    while (quire_total(quire.db, "evictions") == 0)
        (void)time_lookups(quire.lookup, quire.lookups, quire.rows, &quire.random, true);
    struct bench_row row = {
        .work = WORK,
        .metrics = {{"time", "µs", false}},
        .contenders = {{setup_name(SETUP_QUIRE), sample_lookups, &quire, NULL},
                       {CACHED, sample_cached, &stock, NULL},
                       {UNCACHED, sample_uncached, &stock, NULL}},
        .ratios = {{setup_name(SETUP_QUIRE), CACHED, 0, 0}, {setup_name(SETUP_QUIRE), UNCACHED, 0, 0}},
        .rounds = ROUNDS,
    };
    bench_measure(bench, &row);
    end_seeker(&stock);
    end_seeker(&quire);
}
