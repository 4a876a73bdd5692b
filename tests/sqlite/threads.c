/* Many connections on many threads. */
#include "sql.h"

enum { THREADS = 6, ROWS = 5000, STEPS = 60 };

struct worker {
    struct task task;
    const char *path;
    struct rng rng;
};

static int wait_a_little(void *context, int attempts)
{
    (void)context;
    sleep_ms(1);
    return attempts < PATIENCE_MS;
}

static sqlite3 *connect(const char *path)
{
    sqlite3 *db = sql_open(path, ON_QUIRE);

    sqlite3_busy_handler(db, wait_a_little, NULL);
    sql_run(db, "PRAGMA synchronous=OFF; PRAGMA wal_autocheckpoint=10");
    return db;
}

/* Moves an amount between two rows of one block of 500, so that each block always sums to 0. */
static int64_t work(void *argument)
{
    struct worker *worker = argument;
    sqlite3 *db = connect(worker->path);
    int64_t commits = 0;

    for (int step = 0; step < STEPS; step++) {
        int first = 1 + 500 * (int)rng_below(&worker->rng, ROWS / 500);
        uint64_t choice = rng_below(&worker->rng, 10);
        if (choice == 0) {
            sql_close(db);
            db = connect(worker->path);
        } else if (choice < 5) {
            sql_run(db,
                    "BEGIN IMMEDIATE; UPDATE t SET version = version + %d WHERE id = %d;"
                    "UPDATE t SET version = version - %d WHERE id = %d;"
                    "UPDATE commits SET count = count + 1; COMMIT",
                    step, first + (int)rng_below(&worker->rng, 500), step,
                    first + (int)rng_below(&worker->rng, 500));
            commits++;
        } else {
            char *sql =
                sqlite3_mprintf("SELECT sum(version) FROM t WHERE id BETWEEN %d AND %d", first, first + 499);
            expect_equal(sql_number(db, sql), 0);
            sqlite3_free(sql);
        }
    }
    sql_close(db);
    return commits;
}

TEST(two_databases_on_six_threads)
{
    const char *paths[] = {make_database("a.db", "DELETE", ROWS), make_database("b.db", "WAL", ROWS)};
    int64_t commits[COUNT_OF(paths)] = {0};
    struct worker workers[THREADS];

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        sqlite3 *db = connect(paths[i]);
        sql_run(db, "CREATE TABLE commits AS SELECT 0 AS count");
        sql_close(db);
    }
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.path = paths[i % COUNT_OF(paths)], .rng = rng_start(i)};
        task_start(&workers[i].task, work, &workers[i]);
    }
    for (size_t i = 0; i < THREADS; i++)
        commits[i % COUNT_OF(paths)] += task_finish(&workers[i].task);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        sqlite3 *db = sql_open(paths[i], ON_STOCK);
        expect_intact(db);
        expect_equal(sql_number(db, "SELECT count FROM commits"), commits[i]);
        expect_equal(sql_number(db, "SELECT sum(version) FROM t"), 0);
        sql_close(db);
    }
}

/* Each close may be the last, and so may race with the making of a new cache and a new hold. */
static int64_t open_and_close(void *path)
{
    for (int step = 0; step < STEPS / 3; step++) {
        sqlite3 *db = connect(path);
        add_rows(db, 1);
        sql_close(db);
    }
    return STEPS / 3;
}

TEST(the_last_close_races_with_the_first_open)
{
    const char *path = make_database("a.db", "WAL", 1);
    struct task tasks[2];
    int64_t rows = 1;

    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_start(&tasks[i], open_and_close, (void *)path);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        rows += task_finish(&tasks[i]);
    expect_stock_finds(path, rows);
}
