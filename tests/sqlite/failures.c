/* A full disk is SQLITE_FULL, an I/O error is SQLITE_IOERR, and the database stays intact. */
#include "sql.h"

#include <signal.h>
#include <sys/wait.h>

#include "support/faults.h"

enum { ROWS = 100 };

#define CHANGE "UPDATE t SET version = version + 1 WHERE id %% 9 = 0"

static sqlite3 *open_with(const char *path, const char *synchronous)
{
    sqlite3 *db = sql_open(path, ON_QUIRE);

    sql_run(db, "PRAGMA synchronous=%s", synchronous);
    (void)take_log();
    return db;
}

static int64_t changed_rows(sqlite3 *db)
{
    return sql_number(db, "SELECT sum(version) FROM t");
}

static void fail_a_commit(enum os_call call, int error, const char *synchronous, int wanted)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    sqlite3 *db = open_with(path, synchronous);

    /* Here the VFS learns that there is no journal. It must unlearn that, to find the one left below. */
    expect_equal(changed_rows(db), 0);
    sql_run(db, "BEGIN;" CHANGE);
    add_rows(db, ROWS);
    fault_inject(call, error, 0, FAULT_FOREVER);
    expect_equal(try_run(db, "COMMIT"), wanted);
    expect_text(take_log(), "a.db");
    fault_clear();

    if (call != OS_FLUSH) { /* after which only a new open makes anything durable again */
        expect_equal(changed_rows(db), 0);
        expect_intact(db);
        add_rows(db, 1);
    }
    sql_close(db);
    db = sql_open(path, ON_QUIRE);
    expect_equal(changed_rows(db), 0);
    add_rows(db, 1);
    sql_close(db);
    expect_stock_finds(path, ROWS + 1 + (call != OS_FLUSH));
    scratch_remove();
}

TEST(a_commit_that_cannot_be_written_fails_and_is_undone)
{
    fail_a_commit(OS_WRITE, ENOSPC, "OFF", SQLITE_FULL);
    fail_a_commit(OS_WRITE, EDQUOT, "FULL", SQLITE_FULL);
    fail_a_commit(OS_WRITE, EIO, "OFF", SQLITE_IOERR);
    fail_a_commit(OS_FLUSH, EIO, "FULL", SQLITE_IOERR);
}

/* A checkpoint that fails part of the way must not let the log restart, now or after a later one. */
static void fail_checkpoints_and_die(void *path)
{
    sqlite3 *db = open_with(path, "OFF");
    sqlite3 *reader = sql_open(path, ON_QUIRE);

    sql_run(db, CHANGE);
    sqlite3_stmt *reading = sql_start(reader, "SELECT * FROM t");
    sql_run(db, "CREATE TABLE later(x)");
    expect_intact(db);
    fault_inject(OS_WRITE, EIO, 0, FAULT_FOREVER);
    sql_run(db, "PRAGMA wal_checkpoint");
    expect_at_least(fault_hits(), 1);
    expect_ok(sqlite3_finalize(reading));
    expect_equal(try_run(db, "PRAGMA wal_checkpoint(TRUNCATE)"), SQLITE_IOERR);
    fault_inject(OS_WRITE, ENOSPC, 0, FAULT_FOREVER);
    expect_equal(try_run(db, "PRAGMA wal_checkpoint(RESTART)"), SQLITE_FULL);
    add_rows(db, 1);
    sql_close(reader);
    sql_close(db);
    kill(getpid(), SIGKILL);
}

TEST(a_checkpoint_that_cannot_be_written_keeps_the_log)
{
    const char *path = make_database("a.db", "WAL", ROWS);
    int status = child_wait(child_start(fail_checkpoints_and_die, (void *)path));

    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_stock_finds(path, ROWS + 1);
    sqlite3 *db = sql_open(path, ON_STOCK);
    expect_equal(changed_rows(db), ROWS / 9);
    sql_close(db);
}

TEST(a_failed_read_is_an_error_and_can_be_tried_again)
{
    const char *path = make_database("a.db", "DELETE", 2000);

    for (int mmap_size = 0; mmap_size < 2; mmap_size++) {
        sqlite3 *db = sql_open(path, ON_QUIRE);
        sql_run(db, "PRAGMA mmap_size=%d; SELECT * FROM t WHERE id = 1", mmap_size);
        fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
        expect_equal(try_run(db, "SELECT sum(version) FROM t"), SQLITE_IOERR);
        expect_equal(sqlite3_extended_errcode(db), SQLITE_IOERR_READ);
        fault_clear();

        int error = 0;
        expect_ok(sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &error));
        expect_equal(error, EIO);
        expect_intact(db);
        sql_close(db);
    }
}

/* Opens, commits and closes while the Nth call of the library's fails. Returns whether the commit did. */
static bool commit_despite(const char *path, uint64_t nth, uint64_t times)
{
    sqlite3 *db;

    fault_inject(OS_CALLS, EIO, nth, times);
    int rc = try_open(path, ON_QUIRE, &db);
    if (rc == SQLITE_OK)
        rc = try_run(db, "PRAGMA synchronous=OFF;" CHANGE);
    expect(rc == SQLITE_OK || rc == SQLITE_IOERR || rc == SQLITE_CANTOPEN || rc == SQLITE_NOMEM);
    sql_close(db);
    fault_clear();
    return rc == SQLITE_OK;
}

static void fail_every_call(const char *journal_mode, uint64_t times)
{
    const char *path = make_database("a.db", journal_mode, 36);
    size_t descriptors = each_entry("/proc/self/fd", NULL, NULL);
    int64_t commits = 0;
    uint64_t nth = 0;

    do {
        commits += commit_despite(path, nth++, times);
        sqlite3 *db = sql_open(path, ON_STOCK);
        sql_run(db, "PRAGMA synchronous=OFF");
        expect_intact(db);
        expect_equal(changed_rows(db), 4 * commits);
        sql_close(db);
    } while (fault_hits() > 0);
    expect_at_least(nth, 5);
    expect_equal(each_entry("/proc/self/fd", NULL, NULL), descriptors);
    scratch_remove();
}

TEST(any_call_may_fail_once_or_for_good)
{
    fail_every_call("DELETE", 1);
    fail_every_call("DELETE", FAULT_FOREVER);
    fail_every_call("WAL", 1);
    fail_every_call("WAL", FAULT_FOREVER);
}

static void fill_a_file_system(void *journal_mode)
{
    const char *mount = mount_small_file_system(8 * MIB);
    char *path = sqlite3_mprintf("%s/a.db", mount);
    const char *ballast = scratch_file("mount/ballast", 4 * MIB, 1);
    sqlite3 *db = open_with(path, "OFF");
    int64_t rows = 0;
    int rc;

    sql_run(db, "PRAGMA journal_mode=%s; PRAGMA wal_autocheckpoint=100", (const char *)journal_mode);
    while ((rc = try_add_rows(db, ROWS)) == SQLITE_OK)
        rows += ROWS;
    expect_equal(rc, SQLITE_FULL);
    expect_text(take_log(), "quire: ");
    expect_equal(count_rows(db), rows);
    expect_equal(try_add_rows(db, 10000), SQLITE_FULL); /* more than the budget */
    expect_intact(db);

    expect_ok(unlink(ballast));
    add_rows(db, ROWS);
    sql_close(db);
    expect_stock_finds(path, rows + ROWS);
    sqlite3_free(path);
}

TEST(a_really_full_disk_with_a_journal)
{
    run_in_child(fill_a_file_system, (void *)"DELETE");
}

TEST(a_really_full_disk_with_a_log)
{
    run_in_child(fill_a_file_system, (void *)"WAL");
}
