/* URI parameters, and the one cache that all connections share. */
#include "sql.h"

#include <quire_vfs.h>
#include <sys/stat.h>

static void expect_refusal(const char *query, const char *cause)
{
    const char *path = scratch_path("refused.db");
    sqlite3 *db;

    (void)take_log();
    expect_equal(try_open(path, query, &db), SQLITE_CANTOPEN);
    expect_text(take_log(), cause);
    expect_equal(access(path, F_OK), -1);
    sql_close(db);
}

TEST(a_bad_parameter_fails_the_open_and_logs_the_cause)
{
    expect_refusal("vfs=quire&budget=lots", "budget=lots");
    expect_refusal("vfs=quire&budget=", "expected a size");
    expect_refusal("vfs=quire&budget=-4M", "budget=-4M");
    expect_refusal("vfs=quire&budget=1k", "budget");
    expect_refusal("vfs=quire&budget=4096G", "budget");
    expect_refusal("vfs=quire&budget=4M&budget=8M", "twice");
    expect_refusal("vfs=quire&bugdet=4M", "bugdet");
    expect_refusal(ON_QUIRE "&read_ahead=far", "read_ahead");
    expect_refusal(ON_QUIRE "&read_ahead=0,direct=off", "comma");
    expect_refusal(ON_QUIRE "&nolock=1", "nolock");

    char *query = sqlite3_mprintf(ON_QUIRE "&stats_file=%.*c", QUIRE_MAX_SETTINGS, 'x');
    expect_refusal(query, "too long");
    sqlite3_free(query);
}

TEST(settings_reach_the_cache_and_others_parameters_pass)
{
    sqlite3 *db = sql_open(scratch_path("a b?.db"),
                           "vfs=quire&Budget=8%20MiB&page_size=16k&mode=rwc&cache=private&psow=0&_driver=1");

    add_rows(db, 10);
    expect_equal(sql_counter(db, "budget"), 8 * MIB);
    expect_equal(sql_counter(db, "page_size"), 16 * KIB);
    sql_close(db);
    expect_stock_finds(scratch_path("a b?.db"), 10);
}

TEST(an_unknown_parameter_is_left_to_sqlite)
{
    static const char *const keys[] = {
        "reserve",
        "exclusive",
        "cache_size",
        "legacy_page_size",
        "id",
        "key",
        "work",
        "names",
        "a_name_that_is_far_longer_than_any_that_the_library_has_or_will_have"};
    sqlite3 *first = sql_open(scratch_path("a.db"), ON_QUIRE "&reserve=8");

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *query = sqlite3_mprintf("vfs=quire&%s=0,0", keys[i]);
        (void)take_log();
        sqlite3 *db = sql_open(scratch_path("a.db"), query);
        expect_text(take_log(), "left to SQLite");
        add_rows(db, 1);
        sql_close(db);
        sqlite3_free(query);
    }
    expect_equal(count_rows(first), COUNT_OF(keys));
    sql_close(first);
}

TEST(a_near_miss_is_refused)
{
    static const char *const keys[] = {"budge",      "budgets",  "bidget",     "Bugdet",   "readahead",
                                       "read-ahead", "PageSize", "dirty_limt", "stat_fle", "i_o"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *query = sqlite3_mprintf("vfs=quire&%s=4M", keys[i]);
        expect_refusal(query, keys[i]);
        sqlite3_free(query);
    }
}

TEST(no_setting_is_taken_for_sqlites)
{
    sqlite3 *db = sql_open(scratch_path("a.db"), ON_QUIRE);
    char *report = strdup(sql_text(db, "PRAGMA quire_report=json"));
    char *sql = sqlite3_mprintf("SELECT key FROM json_each(%Q, '$.settings')", report);
    sqlite3_stmt *names = sql_start(db, sql);

    do {
        char *query = sqlite3_mprintf("vfs=quire&%s=other", sqlite3_column_text(names, 0));
        expect_refusal(query, strstr(query, "&budget=") ? "expected a size" : "share one cache");
        sqlite3_free(query);
    } while (sqlite3_step(names) == SQLITE_ROW);
    expect_ok(sqlite3_finalize(names));
    sqlite3_free(sql);
    free(report);
    sql_close(db);
}

TEST(writes_stay_off_io_uring_unless_asked)
{
    sqlite3 *db = sql_open(scratch_path("a.db"), ON_QUIRE);

    expect_text(sql_text(db, "PRAGMA quire_report=json"), "\"threads\"");
    sql_close(db);
    db = sql_open(scratch_path("a.db"), ON_QUIRE "&io=auto");
    expect(strstr(sql_text(db, "PRAGMA quire_report=json"), "\"threads\"") == NULL);
    sql_close(db);
}

TEST(all_databases_share_one_budget)
{
    sqlite3 *first = sql_open(make_database("a.db", "DELETE", 3000), ON_QUIRE "&read_ahead=0");
    sqlite3 *second = sql_open(make_database("b.db", "DELETE", 3000), "vfs=quire");

    expect_intact(first);
    expect_equal(sql_counter(second, "evictions"), 0);
    expect_intact(second);
    expect_at_least(sql_counter(first, "evictions"), 1);
    expect_at_most(sql_counter(first, "resident_pages") * PAGE, 4 * MIB);

    sql_close(sql_open(scratch_path("c.db"), "vfs=quire&budget=4096k&read_ahead=0"));
    expect_refusal("vfs=quire&budget=8M", "share one cache");
    expect_refusal("vfs=quire&read_ahead=1M", "read_ahead=1M");
    sql_close(first);
    sql_close(second);

    first = sql_open(scratch_path("a.db"), "vfs=quire&budget=8M");
    expect_equal(sql_counter(first, "budget"), 8 * MIB);
    sql_close(first);
}

/* The result of opening and reading, which must be the same as without Quire. */
static void expect_as_stock(const char *path, const char *mode, int wanted)
{
    static const char *const queries[] = {ON_STOCK, ON_QUIRE};

    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        char *query = sqlite3_mprintf("%s&mode=%s", queries[i], mode);
        sqlite3 *db;
        int rc = try_open(path, query, &db);
        expect_equal(rc == SQLITE_OK ? try_run(db, "SELECT * FROM sqlite_master") : rc, wanted);
        sql_close(db);
        sqlite3_free(query);
    }
}

TEST(odd_files_fare_as_on_stock_sqlite)
{
    expect_as_stock(scratch_path("missing.db"), "rw", SQLITE_CANTOPEN);
    expect_as_stock(scratch_path("missing/a.db"), "rwc", SQLITE_CANTOPEN);
    expect_as_stock(scratch_dir(), "rwc", SQLITE_CANTOPEN);
    expect_as_stock(scratch_file("noise", 5000, 1), "rw", SQLITE_NOTADB);
    expect_as_stock(scratch_file("empty", 0, 0), "ro", SQLITE_OK);
    expect_as_stock(scratch_file("one byte", 1, 1), "rw", SQLITE_OK);

    const char *path = make_database("cut.db", "DELETE", 100);
    expect_ok(symlink(path, scratch_path("link.db")));
    expect_as_stock(scratch_path("link.db"), "rw", SQLITE_OK);
    expect_ok(truncate(path, 10000));
    expect_as_stock(path, "rw", SQLITE_CORRUPT);
}

TEST(it_can_be_the_default)
{
    expect_ok(quire_vfs_register(1));
    expect_ok(quire_vfs_register(0));
    sqlite3 *db = sql_open(scratch_path("a.db"), "budget=4M");
    add_rows(db, 10);
    expect_at_least(sql_counter(db, "backing_writes"), 1);
    sql_close(db);
    expect_ok(sqlite3_vfs_register(sqlite3_vfs_find("unix"), 1));
}
