/* A report query scans a table five times the budget. How much of the working set is cached afterwards? */
#include "sqlite_bench.h"

#include <inttypes.h>
#include <stdio.h>

#define WORK "hot range still cached after a full scan"
#define TARGET_PERCENT 97
#define BUDGET (UINT64_C(32) << 20)
#define QUICK_BUDGET (UINT64_C(4) << 20)

/* Enough for about ten lookups in each page, so that all but a few in 100,000 are read. */
#define ROWS_FOR_EACH_LOOKUP 2

static void use_range(sqlite3_stmt *lookup, uint64_t first, uint64_t rows, uint64_t *random)
{
    for (uint64_t i = 0; i < rows / ROWS_FOR_EACH_LOOKUP; i++)
        look_up(lookup, first + bench_below(random, rows));
}

void bench_hot_range(struct bench *bench)
{
    if (!bench_wants(bench, WORK))
        return;

    uint64_t budget = bench_quick(bench) ? QUICK_BUDGET : BUDGET;
    uint64_t table_bytes = 5 * budget;
    uint64_t hot_bytes = budget / 2;
    struct path path = scratch_path("scan.db");
    make_database(&path, rows_in(table_bytes));

    char parameters[BENCH_MAX_WORK];
    (void)snprintf(parameters, sizeof parameters, "budget=%" PRIu64, budget);
    sqlite3 *db = open_database(&path, SETUP_QUIRE, parameters);
    sqlite3_stmt *lookup = prepare_lookup(db);
    uint64_t random = 1;

    /* The range is the table's start, so that nearly all of the scan comes after its last use. */
    use_range(lookup, 0, rows_in(hot_bytes), &random);
    scan_table(db, rows_in(table_bytes));
    uint64_t before = quire_total(db, "backing_read_bytes");
    use_range(lookup, 0, rows_in(hot_bytes), &random);
    uint64_t reread = quire_total(db, "backing_read_bytes") - before;
    bench_figure(bench, WORK, 100 - 100 * (double)reread / (double)hot_bytes, "%", BENCH_AT_LEAST,
                 TARGET_PERCENT);

    sqlite3_finalize(lookup);
    close_database(db);
}
