/* SQLite's features on this VFS. */
#include "sql.h"

#include <sys/syscall.h>

enum { ROWS = 500 };

/* The pages that are pinned while a query stands on its first row. */
static uint64_t pins_in_query(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *query = sql_start(db, sql);
    uint64_t pinned = sql_counter(db, "pinned_pages");

    expect_ok(sqlite3_finalize(query));
    expect_equal(sql_counter(db, "pinned_pages"), 0);
    return pinned;
}

static void attach(sqlite3 *db, const char *path, const char *query)
{
    char *uri = sql_uri(path, query);

    sql_run(db, "ATTACH '%s' AS other", uri);
    sqlite3_free(uri);
}

TEST(pages_of_every_size_are_pinned_by_default)
{
    const char *path = make_database("a.db", "DELETE", ROWS);

    for (int page_size = 512; page_size <= 65536; page_size *= 2) {
        sqlite3 *db = sql_open(path, ON_QUIRE);
        sql_run(db, "PRAGMA synchronous=OFF; PRAGMA page_size=%d; VACUUM", page_size);
        expect_equal(sql_number(db, "PRAGMA page_size"), page_size);
        expect_intact(db);
        sql_close(db);
        expect_stock_finds(path, ROWS);

        db = sql_open(path, ON_QUIRE);
        expect_at_least(pins_in_query(db, "SELECT id FROM t") * PAGE, page_size);
        sql_close(db);
    }
}

TEST(mmap_size_turns_pins_off_and_on)
{
    sqlite3 *db = sql_open(make_database("a.db", "DELETE", ROWS), ON_QUIRE);

    expect_at_least(sql_number(db, "PRAGMA mmap_size"), 1);
    expect_equal(sql_number(db, "PRAGMA mmap_size=0"), 0);
    expect_equal(pins_in_query(db, "SELECT id FROM t"), 0);
    sql_run(db, "PRAGMA mmap_size=1");
    expect_at_least(pins_in_query(db, "SELECT id FROM t"), 1);
    sql_close(db);

    db = sql_open(scratch_path("a.db"), ON_STOCK);
    expect_equal(sql_number(db, "PRAGMA mmap_size"), 0);
    sql_close(db);
}

TEST(more_cursors_than_pins)
{
    enum { CURSORS = 200 };
    sqlite3 *db = sql_open(make_database("a.db", "DELETE", ROWS), ON_QUIRE);
    sqlite3_stmt *cursors[CURSORS];

    for (int i = 0; i < CURSORS; i++) {
        char *sql = sqlite3_mprintf("SELECT id FROM t WHERE id > %d", 2 * i);
        cursors[i] = sql_start(db, sql);
        sqlite3_free(sql);
    }
    for (int i = 0; i < CURSORS; i++) {
        expect_equal(sqlite3_step(cursors[i]), SQLITE_ROW);
        expect_equal(sqlite3_column_int(cursors[i], 0), 2 * i + 2);
        expect_ok(sqlite3_finalize(cursors[i]));
    }
    expect_equal(sql_counter(db, "pinned_pages"), 0);
    sql_close(db);
}

static void read_with_file_calls_denied(void *path)
{
    static const long calls[] = {
        SYS_pread64, SYS_preadv, SYS_fcntl, SYS_faccessat,  SYS_statx, SYS_io_uring_enter,
#ifdef __x86_64__
        SYS_access,  SYS_stat,   SYS_fstat, SYS_newfstatat,
#endif
    };
    sqlite3 *db = sql_open(path, ON_QUIRE);

    expect_intact(db);
    expect_equal(count_rows(db), ROWS);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        deny_system_call(calls[i], EDOM);
    errno = 0;
    expect_equal(sql_number(db, "SELECT sum(id) FROM t"), ROWS * (ROWS + 1) / 2);
    expect(errno != EDOM);
}

TEST(a_cached_query_asks_the_kernel_nothing_about_files)
{
    run_in_child(read_with_file_calls_denied, (void *)make_database("a.db", "DELETE", ROWS));
    run_in_child(read_with_file_calls_denied, (void *)make_database("b.db", "WAL", ROWS));
}

TEST(the_report_has_three_formats)
{
    sqlite3 *db = sql_open(make_database("a.db", "DELETE", ROWS), ON_QUIRE);

    expect_text(sql_text(db, "PRAGMA quire_report"), "resident_pages");
    expect_text(sql_text(db, "PRAGMA Quire_Report=Prometheus"), "\nquire_hits_total ");
    expect_equal(sql_counter(db, "hits"), 0);
    expect_intact(db);
    expect_intact(db);
    expect_at_least(sql_counter(db, "hits"), 1);
    expect_equal(try_run(db, "PRAGMA quire_report=xml"), SQLITE_ERROR);
    expect_text(sqlite3_errmsg(db), "text, json or prometheus");
    sql_close(db);
}

TEST(a_transaction_spans_attached_databases)
{
    const char *paths[] = {make_database("a.db", "DELETE", ROWS), make_database("b.db", "DELETE", ROWS)};
    sqlite3 *db = sql_open(paths[0], ON_QUIRE);

    attach(db, paths[1], "");
    expect_at_least(pins_in_query(db, "SELECT id FROM other.t"), 1);
    sql_run(db, "BEGIN; DELETE FROM main.t; DELETE FROM other.t; ROLLBACK");
    sql_run(db,
            "BEGIN; INSERT INTO other.t SELECT id + %d, 1, body FROM main.t WHERE id > 100;"
            "DELETE FROM main.t WHERE id > 100; COMMIT; DETACH other",
            ROWS);
    expect_stock_finds(paths[1], 2 * ROWS - 100);
    sql_close(db);
    expect_stock_finds(paths[0], 100);
}

TEST(a_stock_connection_attaches_a_database_on_quire)
{
    sqlite3 *db = sql_open(scratch_path("stock.db"), ON_STOCK);

    attach(db, make_database("a.db", "WAL", ROWS), ON_QUIRE);
    sql_run(db, "PRAGMA other.mmap_size=1; DELETE FROM t WHERE id > 100");
    expect_text(sql_text(db, "PRAGMA other.quire_report"), "hits");
    sql_close(db);
    expect_stock_finds(scratch_path("a.db"), 100);
}

TEST(vacuum_shrinks_the_file_or_copies_it)
{
    static const char *const journal_modes[] = {"DELETE", "WAL"};

    for (size_t i = 0; i < COUNT_OF(journal_modes); i++) {
        const char *path = make_database("a.db", journal_modes[i], 6000);
        uint64_t before = file_size(path);
        sqlite3 *db = sql_open(path, ON_QUIRE);
        char *copy = sql_uri(scratch_path("copy.db"), "");

        sql_run(db, "PRAGMA synchronous=OFF; VACUUM INTO '%s'", copy);
        sqlite3_free(copy);
        expect_stock_finds(scratch_path("copy.db"), 6000);
        sql_run(db, "DELETE FROM t WHERE id %% 10 > 0; VACUUM; PRAGMA wal_checkpoint");
        expect_at_most(file_size(path), before / 5);
        sql_close(db);
        expect_stock_finds(path, 600);
        scratch_remove();
    }
}

/* The source gains a row while the backup runs. */
static void back_up(const char *from_query, const char *to_query, int to_page_size)
{
    sqlite3 *from = sql_open(make_database("from.db", "DELETE", ROWS), from_query);
    sqlite3 *to = sql_open(scratch_path("to.db"), to_query);

    sql_run(to, "PRAGMA synchronous=OFF; PRAGMA page_size=%d", to_page_size);
    add_rows(to, 2 * ROWS);
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    expect(backup != NULL);
    expect_ok(sqlite3_backup_step(backup, 20));
    add_rows(from, 1);
    expect_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    expect_ok(sqlite3_backup_finish(backup));
    expect_equal(file_size(scratch_path("to.db")), file_size(scratch_path("from.db")));
    sql_close(from);
    sql_close(to);
    expect_stock_finds(scratch_path("to.db"), ROWS + 1);
    scratch_remove();
}

TEST(backups_go_both_ways)
{
    back_up(ON_QUIRE, ON_STOCK, 4096);
    back_up(ON_STOCK, ON_QUIRE, 512);
    back_up(ON_QUIRE, ON_QUIRE, 65536);
}

TEST(connections_lock_each_other_as_usual)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    sqlite3 *writer = sql_open(path, ON_QUIRE);
    sqlite3 *reader = sql_open(path, ON_QUIRE);
    sqlite3 *late = sql_open(path, ON_QUIRE);
    sqlite3_stmt *reading = sql_start(reader, "SELECT * FROM t");

    sql_run(writer, "PRAGMA synchronous=OFF; BEGIN; DELETE FROM t WHERE id = 1");
    expect_equal(try_run(late, "BEGIN IMMEDIATE"), SQLITE_BUSY);
    expect_equal(count_rows(late), ROWS);
    expect_equal(try_run(writer, "COMMIT"), SQLITE_BUSY);
    expect_equal(try_run(late, "SELECT * FROM t"), SQLITE_BUSY); /* a waiting writer bars new readers */
    expect_ok(sqlite3_finalize(reading));
    sql_run(writer, "COMMIT");
    expect_equal(count_rows(late), ROWS - 1);

    sql_run(writer, "PRAGMA journal_mode=WAL");
    sql_run(reader, "BEGIN; SELECT * FROM t");
    sql_run(writer, "BEGIN; DELETE FROM t WHERE id = 2");
    expect_equal(try_run(late, "BEGIN IMMEDIATE"), SQLITE_BUSY);
    sql_run(writer, "COMMIT");
    expect_equal(sqlite3_wal_checkpoint_v2(writer, NULL, SQLITE_CHECKPOINT_FULL, NULL, NULL), SQLITE_BUSY);
    expect_equal(count_rows(reader), ROWS - 1);
    expect_equal(count_rows(late), ROWS - 2);
    sql_close(reader);
    sql_close(late);
    sql_run(writer, "PRAGMA locking_mode=EXCLUSIVE; DELETE FROM t WHERE id = 3; PRAGMA journal_mode=DELETE");
    sql_close(writer);
    expect_stock_finds(path, ROWS - 3);
}

TEST(a_checkpoint_shrinks_the_file_beside_a_pinned_page)
{
    const char *path = scratch_path("a.db");
    sqlite3 *writer = sql_open(path, ON_QUIRE);
    sqlite3 *reader = sql_open(path, ON_QUIRE);

    sql_run(writer, "PRAGMA page_size=512; PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=WAL;"
                    "CREATE TABLE small AS SELECT 1 UNION SELECT 2");
    add_rows(writer, 100);
    sql_run(writer, "PRAGMA wal_checkpoint(TRUNCATE); DROP TABLE t");
    sqlite3_stmt *reading = sql_start(reader, "SELECT * FROM small");
    expect_equal(sql_counter(reader, "pinned_pages"), 1);
    expect_equal(sql_number(writer, "PRAGMA wal_checkpoint"), 0);
    expect_at_most(file_size(path), PAGE);
    expect_equal(sqlite3_step(reading), SQLITE_ROW);
    expect_equal(sqlite3_column_int(reading, 0), 2);
    expect_ok(sqlite3_finalize(reading));
    sql_close(reader);
    sql_close(writer);

    writer = sql_open(path, ON_STOCK);
    expect_intact(writer);
    add_rows(writer, 100);
    sql_close(writer);
    expect_stock_finds(path, 100);
}

TEST(a_rollback_shrinks_the_file_under_an_open_query)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    uint64_t size = file_size(path);
    sqlite3 *db = sql_open(path, ON_QUIRE);

    sql_run(db, "BEGIN");
    add_rows(db, ROWS);
    expect_ok(sqlite3_db_cacheflush(db));
    expect_ok(sqlite3_db_release_memory(db));
    sqlite3_stmt *reading = sql_start(db, "SELECT id FROM t ORDER BY id DESC");
    expect_at_least(sql_counter(db, "pinned_pages"), 1);
    sql_run(db, "ROLLBACK");
    expect_equal(file_size(path), size);
    sqlite3_finalize(reading);
    sql_close(db);
    expect_stock_finds(path, ROWS);
}

TEST(size_hints_do_not_go_round_the_cache)
{
    const char *path = scratch_path("a.db");
    sqlite3 *db = sql_open(path, ON_QUIRE);
    int chunk = (int)MIB;

    (void)sqlite3_file_control(db, "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
    add_rows(db, ROWS);
    expect_equal(file_size(path), sql_number(db, "PRAGMA page_count") * sql_number(db, "PRAGMA page_size"));
    sql_close(db);
}

TEST(a_scan_leaves_the_hot_range_cached)
{
    enum { HOT_ROWS = 4096, TABLE_ROWS = 10 * HOT_ROWS }; /* four rows fill a page */
    static const char lookups[] =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) "
        "SELECT sum(version) FROM n CROSS JOIN t ON id = 1 + i * 1237 %% %d";
    sqlite3 *db = sql_open(make_database("a.db", "OFF", TABLE_ROWS), "vfs=quire&budget=8M");

    sql_run(db, lookups, HOT_ROWS, HOT_ROWS);
    sql_run(db, "SELECT sum(version) FROM t");
    uint64_t before = sql_counter(db, "backing_read_bytes");
    expect_at_least(before, 40 * MIB);
    sql_run(db, lookups, HOT_ROWS, HOT_ROWS);
    expect_at_most(sql_counter(db, "backing_read_bytes") - before, 4 * MIB * 3 / 100);
    sql_close(db);
}
