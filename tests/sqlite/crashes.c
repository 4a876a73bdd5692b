/* kill -9 during commits and checkpoints. --rounds=N sets the number of kills in each mode. */
#include "sql.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "os/fault.h"

enum { ROWS = 600, MOST_ROWS_CHANGED = 40 };

/* What the writer is to do, and has done. It lives in shared memory. */
struct plan {
    const char *path;
    const char *journal_mode;
    const char *synchronous;
    uint64_t stream;
    _Atomic int64_t acknowledged;  /* the last commit that returned */
    _Atomic int64_t calls_to_live; /* if above 0, the writer dies as Quire begins that write or flush */
};

static struct plan *plan;

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type */
static int count_down(enum os_call call, size_t *length)
{
    (void)length;
    if ((call == OS_WRITE || call == OS_FLUSH || call == OS_TRUNCATE) && --plan->calls_to_live == 0)
        kill(getpid(), SIGKILL);
    return 0;
}

/* Each commit changes scattered rows, grows or shrinks the file, and records what the table should sum to. */
static void commit(sqlite3 *db, int64_t number, struct rng *rng)
{
    sql_run(db, "BEGIN");
    for (uint64_t i = rng_below(rng, MOST_ROWS_CHANGED); i > 0; i--)
        sql_run(db, "UPDATE t SET version = %lld WHERE id = %d", (long long)number,
                1 + (int)rng_below(rng, ROWS));
    sql_run(db,
            "REPLACE INTO ballast VALUES(1, zeroblob(%d));"
            "INSERT INTO commits SELECT %lld, sum(version) FROM t; COMMIT",
            (int)rng_below(rng, 100000), (long long)number);
}

static void write_forever(void *argument)
{
    struct rng rng = rng_start(plan->stream);
    sqlite3 *db = sql_open(plan->path, ON_QUIRE);
    sqlite3 *reader = sql_open(plan->path, ON_QUIRE);
    bool has_log = strcmp(plan->journal_mode, "WAL") == 0;
    sqlite3_stmt *reading = NULL;

    (void)argument;
    sql_run(db, "PRAGMA journal_mode=%s; PRAGMA synchronous=%s; PRAGMA cache_size=20", plan->journal_mode,
            plan->synchronous);
    sql_run(db, "PRAGMA wal_autocheckpoint=40");
    os_fault_set(count_down);
    for (int64_t number = sql_number(db, "SELECT count(*) FROM commits") + 1;; number++) {
        commit(db, number, &rng);
        plan->acknowledged = number;
        /* A reader that lags makes checkpoints stop part of the way. */
        if (has_log && rng_below(&rng, 2)) {
            sqlite3_finalize(reading);
            reading = rng_below(&rng, 2) ? sql_start(reader, "SELECT * FROM t") : NULL;
        }
    }
}

/* Even rounds die at a random moment, and odd ones in the middle of Quire's writing. */
static void run_and_kill(uint64_t round, struct rng *rng)
{
    plan->stream = rng_next(rng);
    plan->calls_to_live = round % 2 ? 1 + (int64_t)rng_below(rng, 100) : 0;
    int64_t wanted = plan->acknowledged + 1 + (int64_t)rng_below(rng, 6);
    pid_t writer = child_start(write_forever, NULL);

    if (round % 2 == 0) {
        await(plan->acknowledged >= wanted);
        usleep((useconds_t)rng_below(rng, 3000));
        expect_ok(kill(writer, SIGKILL));
    }
    int status = child_wait(writer);
    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void expect_every_commit(const char *query)
{
    sqlite3 *db = sql_open(plan->path, query);

    sql_run(db, "PRAGMA synchronous=OFF");
    expect_intact(db);
    int64_t found = sql_number(db, "SELECT count(*) FROM commits");
    expect_at_least(found, plan->acknowledged);
    expect_at_most(found, plan->acknowledged + 1);
    expect_equal(sql_number(db, "SELECT coalesce(max(number), 0) FROM commits"), found);
    expect_equal(sql_number(db, "SELECT sum(version) FROM t"),
                 sql_number(db, "SELECT coalesce((SELECT total FROM commits ORDER BY number DESC), 0)"));
    plan->acknowledged = found;
    sql_close(db);
}

/* `recoverer` is the query with which the database is opened after each kill. */
static void kill_writers(const char *journal_mode, const char *synchronous, const char *recoverer,
                         uint64_t rounds)
{
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(plan != MAP_FAILED);
    plan->path = scratch_path("killed.db");
    plan->journal_mode = journal_mode;
    plan->synchronous = synchronous;

    sqlite3 *db = sql_open(plan->path, ON_STOCK);
    sql_run(db, "PRAGMA synchronous=OFF; PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=%s", journal_mode);
    sql_run(db, "CREATE TABLE commits(number INTEGER PRIMARY KEY, total);"
                "CREATE TABLE ballast(id INTEGER PRIMARY KEY, body)");
    add_rows(db, ROWS);
    sql_close(db);

    struct rng rng = rng_start((uint64_t)journal_mode[0] << 8 | (uint64_t)synchronous[0]);
    uint64_t recoveries = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        run_and_kill(round, &rng);
        (void)take_log();
        expect_every_commit(recoverer);
        recoveries += strstr(take_log(), "recovered") != NULL;
    }
    expect_at_least(recoveries, rounds / 4);
    expect_every_commit(ON_STOCK);
    munmap(plan, sizeof *plan);
    scratch_remove();
}

static uint64_t rounds(void)
{
    return test_option("rounds", 26);
}

TEST(journal_without_syncs)
{
    kill_writers("DELETE", "OFF", ON_STOCK, rounds());
}

TEST(journal_with_syncs)
{
    kill_writers("DELETE", "FULL", ON_STOCK, rounds());
}

TEST(log_without_syncs)
{
    kill_writers("WAL", "OFF", ON_STOCK, rounds());
}

TEST(log_with_syncs)
{
    kill_writers("WAL", "FULL", ON_STOCK, rounds());
}

TEST(quire_recovers_too)
{
    kill_writers("TRUNCATE", "OFF", ON_QUIRE, rounds() / 3);
    kill_writers("PERSIST", "OFF", ON_QUIRE, rounds() / 3);
    kill_writers("WAL", "OFF", ON_QUIRE, rounds() / 3);
}
