/* The same random SQL on this VFS and on the stock one. --steps=N sets the length of a run. */
#include "sql.h"

enum { ROW_BYTES = 2000, CONNECTIONS = 2 };

#define BUDGET (4 * MIB) /* as ON_QUIRE has it */

/* One database on each VFS, with two connections to each. Statements go to the pair that is `current`. */
struct twins {
    const char *path;
    sqlite3 *quire[CONNECTIONS];
    sqlite3 *stock[CONNECTIONS];
    size_t current;
    struct rng rng;
    int keys;
};

/* noise(tag, length): bytes that depend only on the arguments. */
static void noise(sqlite3_context *context, int count, sqlite3_value **values)
{
    size_t length = (size_t)sqlite3_value_int(values[1]);
    void *bytes = malloc(length + 1);

    (void)count;
    expect(bytes != NULL);
    pattern_fill(bytes, length, 0, (uint64_t)sqlite3_value_int64(values[0]) + 1);
    sqlite3_result_blob(context, bytes, (int)length, free);
}

static sqlite3 *connect(const char *path, const char *query)
{
    sqlite3 *db = sql_open(path, query);

    expect_ok(sqlite3_create_function(db, "noise", 2, SQLITE_UTF8, NULL, noise, NULL, NULL));
    /* A small cache of its own makes SQLite spill pages in the middle of transactions. */
    sql_run(db, "PRAGMA synchronous=OFF; PRAGMA cache_size=30; PRAGMA wal_autocheckpoint=50");
    return db;
}

static void expect_same_row(sqlite3_stmt *ours, sqlite3_stmt *theirs)
{
    for (int column = 0; column < sqlite3_column_count(theirs); column++) {
        const void *got = sqlite3_column_blob(ours, column);
        const void *wanted = sqlite3_column_blob(theirs, column);
        int length = sqlite3_column_bytes(theirs, column);
        if (sqlite3_column_bytes(ours, column) != length || (length && memcmp(got, wanted, (size_t)length)))
            fail_because("column %d differs in %s", column, sqlite3_sql(ours));
    }
}

/* Runs one statement on both. It must succeed, with the same rows. */
SQL_FORMAT static void both(struct twins *twins, const char *format, ...)
{
    va_list arguments;
    sqlite3_stmt *ours;
    sqlite3_stmt *theirs;

    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    expect_ok(sqlite3_prepare_v2(twins->quire[twins->current], sql, -1, &ours, NULL));
    expect_ok(sqlite3_prepare_v2(twins->stock[twins->current], sql, -1, &theirs, NULL));
    for (int rc = SQLITE_ROW; rc != SQLITE_DONE;) {
        rc = sqlite3_step(theirs);
        int got = sqlite3_step(ours);
        if (got != rc || (rc != SQLITE_ROW && rc != SQLITE_DONE))
            fail_because("%s gave %d, and %d on stock SQLite\n%s", sql, got, rc, take_log());
        if (rc == SQLITE_ROW)
            expect_same_row(ours, theirs);
    }
    sqlite3_finalize(ours);
    sqlite3_finalize(theirs);
    sqlite3_free(sql);
}

static int below(struct twins *twins, int bound)
{
    return (int)rng_below(&twins->rng, (uint64_t)bound);
}

static void insert_range(struct twins *twins, int first, int count, int longest)
{
    both(twins,
         "WITH RECURSIVE n(i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) "
         "REPLACE INTO t SELECT i, i * 7919 %% %d, noise(i + %d, i * 131 %% %d) FROM n",
         first, first + count, twins->keys, first, longest);
}

static void random_statement(struct twins *twins)
{
    int key = below(twins, twins->keys);
    int count = below(twins, 60);

    switch (below(twins, 8)) {
    case 0:
        insert_range(twins, key, count, 1 + below(twins, 6 * ROW_BYTES));
        break;
    case 1:
        both(twins, "REPLACE INTO t VALUES(%d, %d, noise(%d, %d))", key, count, key, below(twins, 200000));
        break;
    case 2:
        both(twins, "UPDATE t SET body = noise(id + %d, length(body)) WHERE tag BETWEEN %d AND %d", key, key,
             key + count);
        break;
    case 3:
        both(twins, "DELETE FROM t WHERE id BETWEEN %d AND %d", key, key + count);
        break;
    case 4:
        both(twins, "SELECT * FROM t WHERE id BETWEEN %d AND %d", key, key + 10 * count);
        break;
    case 5:
        both(twins, "SELECT * FROM t WHERE tag >= %d ORDER BY tag, id LIMIT %d", key, count);
        break;
    case 6: /* writes while other cursors hold pages of the same table */
        both(twins,
             "UPDATE t SET tag = coalesce((SELECT length(body) FROM t AS u WHERE u.id = t.tag), 0) "
             "WHERE id BETWEEN %d AND %d",
             key, key + count);
        break;
    default:
        both(twins, "SELECT a.id, b.body FROM t a JOIN t b ON b.id = a.tag WHERE a.id > %d LIMIT %d", key,
             count);
    }
}

static void random_transaction(struct twins *twins, bool can_roll_back)
{
    both(twins, "BEGIN");
    random_statement(twins);
    both(twins, "SAVEPOINT s");
    for (int i = below(twins, 4); i > 0; i--)
        random_statement(twins);
    if (can_roll_back && below(twins, 2))
        both(twins, "ROLLBACK TO s");
    random_statement(twins);
    both(twins, "%s", can_roll_back && below(twins, 3) == 0 ? "ROLLBACK" : "COMMIT");
}

/* The counts of frames may differ: pinned pages take no room in SQLite's own cache, so it spills less. */
static void checkpoint(struct twins *twins, const char *mode)
{
    sql_run(twins->quire[twins->current], "PRAGMA wal_checkpoint(%s)", mode);
    sql_run(twins->stock[twins->current], "PRAGMA wal_checkpoint(%s)", mode);
}

static void random_step(struct twins *twins, bool can_roll_back)
{
    int choice = below(twins, 20);

    twins->current = (size_t)below(twins, CONNECTIONS);
    if (choice == 0)
        both(twins, "PRAGMA incremental_vacuum(%d)", below(twins, 200));
    else if (choice == 1)
        checkpoint(twins, below(twins, 2) ? "PASSIVE" : "TRUNCATE");
    else if (choice < 7)
        random_transaction(twins, can_roll_back);
    else
        random_statement(twins);
}

static void open_twins(struct twins *twins, int page_size, const char *journal_mode)
{
    char name[64];

    (void)snprintf(name, sizeof name, "quire-%d-%s.db", page_size, journal_mode);
    twins->path = scratch_path(name);
    (void)snprintf(name, sizeof name, "stock-%d-%s.db", page_size, journal_mode);
    const char *stock_path = scratch_path(name);

    /* Stock SQLite lays both out, so that the VFS knows the page size when it opens the file. */
    for (int side = 0; side < 2; side++) {
        sqlite3 *db = connect(side ? stock_path : twins->path, ON_STOCK);
        sql_run(db,
                "PRAGMA page_size=%d; PRAGMA auto_vacuum=INCREMENTAL;"
                "CREATE TABLE t(id INTEGER PRIMARY KEY, tag, body); CREATE INDEX by_tag ON t(tag)",
                page_size);
        sql_close(db);
    }
    for (size_t i = 0; i < CONNECTIONS; i++) {
        twins->quire[i] = connect(twins->path, ON_QUIRE);
        twins->stock[i] = connect(stock_path, ON_STOCK);
        twins->current = i;
        both(twins, "PRAGMA journal_mode=%s", journal_mode);
    }
}

static void close_all(sqlite3 **connections)
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        sql_close(connections[i]);
}

static void compare(int page_size, const char *journal_mode, uint64_t bytes, uint64_t steps)
{
    struct twins twins = {.rng = rng_start((uint64_t)page_size + (uint64_t)journal_mode[0]),
                          .keys = (int)(bytes / ROW_BYTES)};

    open_twins(&twins, page_size, journal_mode);
    insert_range(&twins, 0, twins.keys, 2 * ROW_BYTES);
    expect_at_least(sql_number(twins.quire[0], "PRAGMA page_count") * page_size, bytes);
    for (uint64_t step = 0; step < steps; step++)
        random_step(&twins, strcmp(journal_mode, "OFF") != 0);
    both(&twins, "SELECT * FROM t");
    expect_at_least(sql_counter(twins.quire[0], "evictions"), 1);
    expect_equal(sql_counter(twins.quire[0], "pinned_pages"), 0);
    close_all(twins.quire);

    /* What reached the file, read without Quire. */
    twins.current = 0;
    twins.quire[0] = sql_open(twins.path, ON_STOCK);
    expect_intact(twins.quire[0]);
    both(&twins, "SELECT * FROM t");
    both(&twins, "PRAGMA page_count");
    sql_close(twins.quire[0]);
    close_all(twins.stock);
    scratch_remove();
}

TEST(ten_times_the_budget_with_a_journal)
{
    compare(4096, "DELETE", 10 * BUDGET, test_option("steps", 250));
}

TEST(ten_times_the_budget_with_a_log)
{
    compare(4096, "WAL", 10 * BUDGET, test_option("steps", 250));
}

TEST(every_page_size_and_journal_mode)
{
    static const struct {
        int page_size;
        const char *journal_mode;
    } cases[] = {{512, "WAL"},   {512, "TRUNCATE"}, {1024, "PERSIST"}, {2048, "MEMORY"},
                 {4096, "OFF"},  {8192, "DELETE"},  {16384, "WAL"},    {32768, "PERSIST"},
                 {65536, "WAL"}, {65536, "DELETE"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        compare(cases[i].page_size, cases[i].journal_mode, BUDGET + MIB, test_option("steps", 25));
}
