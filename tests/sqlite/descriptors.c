/* How the VFS opens and closes a database's file. */
#include "sql.h"

#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { ROWS = 50, FEW_DESCRIPTORS = 256 };

#define WRITE "UPDATE t SET version = version + 1"

static const char *const readers[] = {ON_QUIRE "&mode=ro", ON_QUIRE "&immutable=1"};

static bool is_open_on(int fd, const char *path)
{
    struct stat opened;
    struct stat named;

    expect_ok(stat(path, &named));
    return fstat(fd, &opened) == 0 && opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/*
 * Keeps every open description of the file alive until the returned socket is closed, as a child of
 * posix_spawn() does until it runs its program. They are in a message that nobody reads.
 */
static int share_descriptions(const char *path)
{
    int ends[2];

    expect_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    for (int fd = 0; fd < FEW_DESCRIPTORS; fd++) {
        if (!is_open_on(fd, path))
            continue;
        union {
            struct cmsghdr header;
            char bytes[CMSG_SPACE(sizeof fd)];
        } control = {.bytes = {0}};
        struct msghdr message = {.msg_iov = &(struct iovec){&fd, 1},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        expect_equal(sendmsg(ends[0], &message, 0), 1);
    }
    close(ends[0]);
    return ends[1];
}

TEST(a_program_being_spawned_keeps_no_hold)
{
    const char *const queries[] = {ON_QUIRE, readers[0], readers[1]};
    const char *const paths[] = {make_database("a.db", "DELETE", ROWS), make_database("b.db", "WAL", ROWS)};

    for (size_t i = 0; i < COUNT_OF(paths) * COUNT_OF(queries); i++) {
        const char *path = paths[i % COUNT_OF(paths)];
        sqlite3 *db = sql_open(path, queries[i / COUNT_OF(paths)]);
        expect_equal(count_rows(db), ROWS);
        int child = share_descriptions(path);
        sql_close(db);
        db = sql_open(path, ON_QUIRE);
        sql_run(db, WRITE);
        sql_close(db);
        close(child);
    }
}

static size_t descriptors_of(const char *path)
{
    size_t count = 0;

    for (int fd = 0; fd < FEW_DESCRIPTORS; fd++)
        count += is_open_on(fd, path);
    return count;
}

/* On another thread it could take a lock at any moment, and a close would end that lock. */
TEST(a_descriptor_outlasts_even_an_idle_stock_connection)
{
    const char *const queries[] = {ON_QUIRE, readers[0], readers[1]};
    const char *path = make_database("a.db", "DELETE", ROWS);

    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        sqlite3 *stock = sql_open(path, ON_STOCK);
        sqlite3 *db = sql_open(path, queries[i]);
        expect_equal(count_rows(db), ROWS);
        sql_close(db);
        expect_at_least(descriptors_of(path), 2);
        sql_run(stock, WRITE);
        sql_close(stock);
        sql_close(sql_open(scratch_path("other.db"), ON_QUIRE));
        expect_equal(descriptors_of(path), 0);
    }
}

static bool reading_opens_for_writing(const char *path, const char *query)
{
    struct inotify_event event;
    int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    expect_at_least(inotify_add_watch(watcher, path, IN_CLOSE_WRITE), 0);
    sqlite3 *db = sql_open(path, query);
    expect_equal(count_rows(db), ROWS);
    expect_at_least(sql_counter(db, "resident_pages"), 1);
    sql_close(db);
    expect_equal(descriptors_of(path), 0);
    bool written = read(watcher, &event, sizeof event) > 0;
    close(watcher);
    return written;
}

TEST(a_reader_does_not_open_the_file_for_writing)
{
    const char *path = make_database("a.db", "DELETE", ROWS);

    for (size_t i = 0; i < COUNT_OF(readers); i++)
        expect(!reading_opens_for_writing(path, readers[i]));
    expect(!reading_opens_for_writing(make_database("b.db", "WAL", ROWS), ON_QUIRE "&immutable=1"));
    expect(reading_opens_for_writing(path, ON_QUIRE));
}

TEST(a_writer_can_follow_a_reader)
{
    const char *path = make_database("a.db", "DELETE", ROWS);

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        sqlite3 *reader = sql_open(path, readers[i]);
        int64_t rows = count_rows(reader);
        sqlite3 *writer = sql_open(path, ON_QUIRE);
        expect_equal(sqlite3_db_readonly(writer, "main"), 0);
        add_rows(writer, 6000); /* more than the budget */
        sql_close(writer);
        sql_close(reader);
        expect_stock_finds(path, rows + 6000);
    }
}

TEST(a_readers_hold_lasts_while_a_writer_opens)
{
    const char *path = make_database("a.db", "DELETE", ROWS);
    sqlite3 *stock = sql_open(path, ON_STOCK);
    sqlite3 *reader = sql_open(path, ON_QUIRE "&mode=ro");

    expect_equal(count_rows(reader), ROWS);
    sql_run(stock, "BEGIN;" WRITE);
    expect_equal(try_run(stock, "COMMIT"), SQLITE_BUSY); /* and so it waits at the pending byte */
    sql_close(sql_open(path, ON_QUIRE));
    expect_equal(try_run(stock, "COMMIT"), SQLITE_BUSY);
    sql_close(reader);
    sql_run(stock, "COMMIT");
    sql_close(stock);
    sql_close(sql_open(path, ON_QUIRE));
}

/* A reader of a log opens the file anew at its first read, long after SQLite has seen to descriptor 0. */
static void read_after_closing_the_input(void *path)
{
    sqlite3 *db = sql_open(path, ON_QUIRE "&mode=ro");

    close(STDIN_FILENO);
    expect_equal(count_rows(db), ROWS);
    expect(!is_open_on(STDIN_FILENO, path));
    sql_close(db);
}

TEST(the_database_never_takes_a_standard_descriptor)
{
    run_in_child(read_after_closing_the_input, (void *)make_database("a.db", "WAL", ROWS));
}
