/* Inserts into a new database: many in one transaction, or one in each. */
#include "sqlite_bench.h"

#include <unistd.h>

#define BULK_BYTES UINT64_C(25000000)
#define BUDGET "budget=64M"

static const struct variant {
    const char *work;
    const char *journal_mode;
    const char *synchronous;
    uint64_t commits; /* 0 for one bulk insert */
    double target;
} variants[] = {
    {"bulk insert", "DELETE", "FULL", 0, 0.9},
    {"bulk insert, WAL", "WAL", "FULL", 0, 0.9},
    {"small durable commits", "DELETE", "FULL", 48, 0.9},
    {"small durable commits, WAL", "WAL", "FULL", 128, 0.9},
    {"small commits, synchronous=OFF", "DELETE", "OFF", 256, 0},
    {"small commits, synchronous=OFF, WAL", "WAL", "OFF", 4096, 0},
};

struct writer {
    const struct bench *bench;
    const struct variant *variant;
    enum setup setup;
};

/* The time includes the checkpoint that brings the rows to the database, which is the part that Quire does.
 */
static bool sample(void *context, double *values)
{
    const struct writer *writer = context;
    const struct variant *variant = writer->variant;
    struct path path = scratch_path("new.db");
    sqlite3 *db = open_database(&path, writer->setup, BUDGET);
    uint64_t rows = bench_scaled(writer->bench, variant->commits ? variant->commits : rows_in(BULK_BYTES));

    execute(db, "PRAGMA journal_mode=%s; PRAGMA synchronous=%s", variant->journal_mode, variant->synchronous);
    sqlite3_stmt *insert = NULL;
    if (variant->commits) {
        create_table(db);
        insert = prepare_insert(db);
    }
    double start = bench_now();
    if (!insert)
        load_table(db, rows);
    for (uint64_t id = 0; insert && id < rows; id++)
        insert_row(insert, id);
    execute(db, "PRAGMA wal_checkpoint");
    values[0] = (bench_now() - start) * 1e6 / (double)rows;

    scan_table(db, rows);
    sqlite3_finalize(insert);
    close_database(db);
    bench_system(unlink(path.text), path.text);
    return true;
}

static void measure(struct bench *bench, const struct variant *variant)
{
    struct bench_row row = {
        .work = variant->work, .metrics = {{"time for a row", "µs", false}}, .warm_up = true};
    struct writer writers[SETUPS];

    for (enum setup setup = 0; setup < SETUPS; setup++) {
        writers[setup] = (struct writer){bench, variant, setup};
        row.contenders[setup] = (struct bench_contender){setup_name(setup), sample, &writers[setup], NULL};
        if (setup != SETUP_QUIRE)
            row.ratios[setup - 1] = (struct bench_ratio){setup_name(SETUP_QUIRE), setup_name(setup),
                                                         setup == SETUP_STOCK ? variant->target : 0, 0};
    }
    bench_measure(bench, &row);
}

void bench_writes(struct bench *bench)
{
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
        if (bench_wants(bench, variants[i].work))
            measure(bench, &variants[i]);
}
