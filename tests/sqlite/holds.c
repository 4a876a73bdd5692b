/* Other processes and other VFSs: nobody reads stale pages, and nobody's lock is dropped. */
#include "sql.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { ROWS = 50 };

#define READ "SELECT count(*) FROM t"
#define WRITE "UPDATE t SET version = version + 1"
#define ON_QUIRE_READ_ONLY ON_QUIRE "&mode=ro"

static const char *const journal_modes[] = {"DELETE", "WAL"};

/* Another process. It is forked before anything is opened, lest it inherit SQLite's record of our locks. */
struct other {
    pid_t pid;
    int sockets[2];
    const char *path;
};

/* The strings are literals, and so have the same address in the other process. */
struct job {
    const char *query; /* NULL: exit */
    const char *sql;
};

static void serve(void *argument)
{
    const struct other *other = argument;
    struct job job;

    while (read(other->sockets[1], &job, sizeof job) == sizeof job && job.query) {
        sqlite3 *db = sql_open(other->path, job.query);
        int rc = try_run(db, "%s", job.sql);
        sql_close(db);
        expect_equal(write(other->sockets[1], &rc, sizeof rc), sizeof rc);
    }
}

static struct other start_other(const char *path)
{
    struct other other = {.path = path};

    expect_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, other.sockets));
    other.pid = child_start(serve, &other);
    close(other.sockets[1]);
    return other;
}

/* The other process opens the database, runs `sql` and closes it. */
static int other_runs(const struct other *other, const char *query, const char *sql)
{
    struct job job = {query, sql};
    int rc = -1;

    expect_equal(write(other->sockets[0], &job, sizeof job), sizeof job);
    expect_equal(read(other->sockets[0], &rc, sizeof rc), sizeof rc);
    return rc;
}

static void end_other(const struct other *other)
{
    struct job job = {0};

    expect_equal(write(other->sockets[0], &job, sizeof job), sizeof job);
    expect_ok(child_wait(other->pid));
    close(other->sockets[0]);
}

static int64_t version(sqlite3 *db)
{
    return sql_number(db, "SELECT min(version) FROM t");
}

static size_t open_descriptors(void)
{
    return each_entry("/proc/self/fd", NULL, NULL);
}

TEST(others_are_busy_from_the_first_read_to_the_last_close)
{
    for (size_t i = 0; i < COUNT_OF(journal_modes); i++) {
        struct other other = start_other(make_database(journal_modes[i], journal_modes[i], ROWS));
        sqlite3 *db = sql_open(other.path, ON_QUIRE);

        /* SQLite has looked at the header by now, and that look must not be kept. */
        expect_ok(other_runs(&other, ON_STOCK, WRITE "; INSERT INTO t SELECT id + 1000, 1, body FROM t"));
        expect_equal(version(db), 1);
        expect_equal(count_rows(db), 2 * ROWS);
        expect_equal(other_runs(&other, ON_STOCK, READ), SQLITE_BUSY);
        expect_equal(other_runs(&other, ON_STOCK, WRITE), SQLITE_BUSY);
        expect_equal(other_runs(&other, "vfs=unix-excl", READ), SQLITE_BUSY);
        expect_equal(other_runs(&other, ON_QUIRE, READ), SQLITE_BUSY);
        expect_equal(other_runs(&other, ON_QUIRE_READ_ONLY, READ), SQLITE_BUSY);
        sql_run(db, WRITE);
        sql_close(db);

        expect_ok(other_runs(&other, ON_STOCK, WRITE));
        db = sql_open(other.path, ON_QUIRE);
        expect_equal(version(db), 3);
        sql_close(db);
        end_other(&other);
    }
}

TEST(no_other_close_ends_the_hold)
{
    struct other other = start_other(make_database("a.db", "DELETE", ROWS));
    const char *alias = scratch_path("alias.db");
    sqlite3 *first = sql_open(other.path, ON_QUIRE);

    sql_run(first, WRITE);
    expect_ok(link(other.path, alias));
    sqlite3 *second = sql_open(alias, ON_QUIRE);
    expect_equal(version(second), 1);
    sql_close(sql_open(other.path, ON_QUIRE_READ_ONLY));
    sql_close(sql_open(other.path, ON_STOCK));
    expect_ok(close(open(other.path, O_RDONLY)));
    sql_close(first);
    expect_equal(other_runs(&other, ON_STOCK, READ), SQLITE_BUSY);
    sql_close(second);
    expect_ok(other_runs(&other, ON_STOCK, READ));
    end_other(&other);
}

TEST(a_stock_connection_of_this_process_is_busy_too)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    sqlite3 *db = sql_open(path, ON_QUIRE);
    sqlite3 *stock = sql_open(path, ON_STOCK);

    expect_equal(version(stock), 0);
    sql_run(db, WRITE);
    expect_equal(try_run(stock, WRITE), SQLITE_BUSY);
    sql_close(db);
    expect_equal(version(stock), 1);
    sql_close(stock);
    sql_close(sql_open(path, ON_QUIRE)); /* closes the descriptors that waited for `stock` */
}

TEST(a_stock_connection_keeps_its_posix_locks)
{
    static const struct {
        const char *query;
        int result;
    } visitors[] = {
        {ON_QUIRE, SQLITE_BUSY}, {ON_QUIRE_READ_ONLY, SQLITE_OK}, {ON_QUIRE "&immutable=1", SQLITE_OK}};
    struct other other = start_other(make_database("a.db", "DELETE", ROWS));
    size_t descriptors = open_descriptors();
    sqlite3 *stock = sql_open(other.path, ON_STOCK);

    sql_run(stock, "BEGIN IMMEDIATE");
    for (size_t i = 0; i < COUNT_OF(visitors); i++) {
        sqlite3 *db = sql_open(other.path, visitors[i].query);
        expect_equal(try_run(db, READ), visitors[i].result);
        sql_close(db);
        expect_equal(other_runs(&other, ON_STOCK, "BEGIN IMMEDIATE"), SQLITE_BUSY);
    }
    sql_run(stock, WRITE "; COMMIT");
    sql_close(stock);

    /* The descriptors that had to wait bring back no old pages, and are closed in the end. */
    sqlite3 *db = sql_open(other.path, ON_QUIRE);
    expect_equal(version(db), 1);
    sql_close(db);
    expect_equal(open_descriptors(), descriptors);
    end_other(&other);
}

TEST(a_reader_lets_others_read_but_not_write)
{
    struct other other = start_other(make_database("a.db", "DELETE", ROWS));
    sqlite3 *reader = sql_open(other.path, ON_QUIRE_READ_ONLY);

    expect_equal(version(reader), 0);
    expect_at_least(sql_counter(reader, "resident_pages"), 1);
    expect_equal(try_run(reader, WRITE), SQLITE_READONLY);
    expect_ok(other_runs(&other, ON_STOCK, READ));
    expect_ok(other_runs(&other, ON_QUIRE_READ_ONLY, READ));
    expect_equal(other_runs(&other, ON_STOCK, WRITE), SQLITE_BUSY);
    expect_equal(other_runs(&other, ON_STOCK, "PRAGMA journal_mode=WAL"), SQLITE_BUSY);
    expect_equal(other_runs(&other, ON_QUIRE, WRITE), SQLITE_BUSY);

    sqlite3 *writer = sql_open(other.path, ON_QUIRE);
    sql_run(writer, WRITE);
    expect_equal(version(reader), 1);
    expect_equal(other_runs(&other, ON_STOCK, READ), SQLITE_BUSY);
    sql_close(writer);
    sql_close(reader);
    end_other(&other);
}

TEST(a_reader_does_not_take_a_live_journal_for_a_hot_one)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    sqlite3 *stock = sql_open(path, ON_STOCK);
    sqlite3 *reader = sql_open(path, ON_QUIRE_READ_ONLY);

    sql_run(stock, "PRAGMA synchronous=OFF; BEGIN;" WRITE);
    expect_equal(version(reader), 0);
    expect_equal(try_run(stock, "COMMIT"), SQLITE_BUSY);
    sql_close(reader);
    sql_run(stock, "COMMIT");
    sql_close(stock);
    sql_close(sql_open(path, ON_QUIRE));
}

TEST(a_reader_of_a_log_keeps_everyone_out)
{
    struct other other = start_other(make_database("a.db", "WAL", ROWS));
    sqlite3 *stock = sql_open(other.path, ON_STOCK);
    sqlite3 *reader = sql_open(other.path, ON_QUIRE_READ_ONLY);

    sql_run(stock, WRITE);
    expect_equal(try_run(reader, READ), SQLITE_BUSY);
    sql_close(stock);
    expect_equal(version(reader), 1);
    expect_equal(other_runs(&other, ON_STOCK, WRITE), SQLITE_BUSY);
    sql_close(reader);
    expect_ok(other_runs(&other, ON_STOCK, WRITE));
    end_other(&other);
}

static void die_in_a_transaction(void *path)
{
    sqlite3 *db = sql_open(path, ON_STOCK);

    sql_run(db, "PRAGMA cache_size=2; BEGIN;" WRITE);
    kill(getpid(), SIGKILL);
}

TEST(a_reader_that_meets_a_hot_journal_lets_another_recover_it)
{
    struct other other = start_other(make_database("a.db", "DELETE", ROWS));

    expect(WIFSIGNALED(child_wait(child_start(die_in_a_transaction, (void *)other.path))));
    sqlite3 *reader = sql_open(other.path, ON_QUIRE_READ_ONLY);
    expect_equal(try_run(reader, READ), SQLITE_READONLY);
    expect_ok(other_runs(&other, ON_STOCK, WRITE "; INSERT INTO t SELECT id + 1000, 1, body FROM t"));
    expect_equal(sql_number(reader, "SELECT sum(version) FROM t"), 2 * ROWS);
    sql_close(reader);
    end_other(&other);
}

/* The other process has root's rights, and this one comes to have only a reader's. */
static void read_without_write_permission(void *argument)
{
    const struct other *others = argument;

    drop_privileges();
    sqlite3 *db = sql_open(others[0].path, ON_QUIRE);
    expect_equal(sqlite3_db_readonly(db, "main"), 1);
    expect_equal(version(db), 0);
    expect_at_least(sql_counter(db, "resident_pages"), 1);
    expect_equal(other_runs(&others[0], ON_STOCK, WRITE), SQLITE_BUSY);
    sql_close(db);

    /* A log's writers cannot be kept out, so nothing may be cached. */
    db = sql_open(others[1].path, ON_QUIRE);
    expect_equal(version(db), 0);
    expect_text(take_log(), "not cached");
    expect_ok(other_runs(&others[1], ON_STOCK, WRITE "; PRAGMA wal_checkpoint(TRUNCATE)"));
    expect_equal(version(db), 1);
    expect_equal(sql_counter(db, "resident_pages"), 0);
    sql_close(db);
}

TEST(a_file_that_cannot_be_written_is_never_stale)
{
    if (geteuid() != 0)
        skip_because("it needs two users, and so root");
    struct other others[COUNT_OF(journal_modes)];
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = start_other(make_database(journal_modes[i], journal_modes[i], ROWS));
        expect_ok(chmod(others[i].path, 0644));
    }
    (void)take_log();
    run_in_child(read_without_write_permission, others);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        end_other(&others[i]);
}

static void misuse_inherited_connection(void *db)
{
    sqlite3 *own = sql_open(sqlite3_db_filename(db, "main"), "vfs=quire&budget=8M");

    expect_equal(try_run(own, READ), SQLITE_BUSY);
    sql_close(own);
    expect_equal(try_run(db, WRITE), SQLITE_IOERR);
    expect_text(take_log(), "fork");
    sql_close(db);

    own = sql_open(scratch_path("child.db"), ON_QUIRE);
    add_rows(own, ROWS);
    sql_close(own);
}

TEST(a_forked_child_is_another_process)
{
    struct other other = start_other(make_database("a.db", "WAL", ROWS));
    sqlite3 *db = sql_open(other.path, ON_QUIRE);

    sql_run(db, WRITE "; PRAGMA wal_checkpoint");
    (void)take_log();
    run_in_child(misuse_inherited_connection, db);
    expect_ok(access(scratch_path("a.db-wal"), F_OK));
    expect_equal(other_runs(&other, ON_STOCK, READ), SQLITE_BUSY);
    expect_stock_finds(scratch_path("child.db"), ROWS);

    /* A child that lives on does not keep the parent's hold. */
    struct other late = start_other(scratch_path("child.db"));
    expect_ok(other_runs(&late, ON_STOCK, READ));
    sql_close(db);
    expect_ok(other_runs(&other, ON_STOCK, READ));
    end_other(&late);
    end_other(&other);
}
