/* PRAGMA quire_budget. */
#include "sql.h"

TEST(the_budget_shrinks_and_grows_under_an_open_transaction)
{
    const char *path = make_database("a.db", "DELETE", 20000);
    sqlite3 *db = sql_open(path, "vfs=quire&budget=32M");

    expect_equal(sql_number(db, "PRAGMA quire_budget"), 32 * MIB);
    sql_run(db, "BEGIN; UPDATE t SET version = 1");
    sqlite3_stmt *reading = sql_start(db, "SELECT body FROM t");
    expect_at_least(sql_counter(db, "resident_pages") * PAGE, 16 * MIB);

    expect_equal(sql_number(db, "PRAGMA quire_budget='4M'"), 4 * MIB);
    expect_at_most(sql_counter(db, "resident_pages") * PAGE, 4 * MIB);
    expect_equal(sqlite3_step(reading), SQLITE_ROW);
    expect_ok(sqlite3_finalize(reading));
    sql_run(db, "COMMIT");

    expect_equal(sql_number(db, "PRAGMA main.Quire_Budget(67108864)"), 64 * MIB);
    expect_equal(sql_number(db, "SELECT sum(version) FROM t"), 20000);
    expect_at_least(sql_counter(db, "resident_pages") * PAGE, 16 * MIB);
    sql_close(db);
    expect_stock_finds(path, 20000);
}

TEST(a_bad_budget_is_an_error_that_says_why)
{
    static const char *const refusals[][2] = {{"'lots'", "lots"}, {"''", "budget"},
                                              {"-1", "-1"},       {"0", "budget"},
                                              {"'1k'", "budget"}, {"'17M'", "max_budget"}};
    sqlite3 *db = sql_open(scratch_path("a.db"), ON_QUIRE "&max_budget=16M");

    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        expect_equal(try_run(db, "PRAGMA quire_budget=%s", refusals[i][0]), SQLITE_ERROR);
        expect_text(sqlite3_errmsg(db), refusals[i][1]);
    }
    expect_equal(sql_number(db, "PRAGMA quire_budget"), 4 * MIB);
    sql_close(db);
}

TEST(later_connections_may_name_the_first_budget_or_todays)
{
    const char *path = scratch_path("a.db");
    sqlite3 *first = sql_open(path, ON_QUIRE);
    sqlite3 *other;

    sql_run(first, "PRAGMA quire_budget='8M'");
    sql_close(sql_open(path, "vfs=quire&budget=8M"));
    expect_equal(try_open(path, "vfs=quire&budget=6M", &other), SQLITE_CANTOPEN);
    expect_text(take_log(), "PRAGMA quire_budget");
    sql_close(other);
    other = sql_open(path, ON_QUIRE);
    expect_equal(sql_number(other, "PRAGMA quire_budget"), 8 * MIB);
    sql_close(other);
    sql_close(first);
}
