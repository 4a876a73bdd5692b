/* SQLite for tests. The VFS is registered before main(). Calls named try_ return the result code. */
#ifndef QUIRE_TEST_SQL_H
#define QUIRE_TEST_SQL_H

#include <sqlite3.h>

#include "support/support.h"

/* The start of a URI's query. */
#define ON_QUIRE "vfs=quire&budget=4M"
#define ON_STOCK "vfs=unix"

#define SQL_FORMAT __attribute__((format(printf, 2, 3)))

/* `out` needs closing even after a failure. */
int try_open(const char *path, const char *query, sqlite3 **out);
sqlite3 *sql_open(const char *path, const char *query);
void sql_close(sqlite3 *db);

/* For sqlite3_free(). */
char *sql_uri(const char *path, const char *query);

SQL_FORMAT int try_run(sqlite3 *db, const char *format, ...);
SQL_FORMAT void sql_run(sqlite3 *db, const char *format, ...);

/* A statement that has given its first row, and so has its transaction open and its pages fetched. */
sqlite3_stmt *sql_start(sqlite3 *db, const char *sql);

/* The first value of the first row. The text holds until this thread's next call. */
int64_t sql_number(sqlite3 *db, const char *sql);
const char *sql_text(sqlite3 *db, const char *sql);

/* A counter from PRAGMA quire_report. */
uint64_t sql_counter(sqlite3 *db, const char *name);

/* Makes t(id, version, body) if need be, and adds rows of about 1,000 bytes at version 0. */
int try_add_rows(sqlite3 *db, int rows);
void add_rows(sqlite3 *db, int rows);
int64_t count_rows(sqlite3 *db);

/* Makes a database of such rows with stock SQLite, and gives its path. */
const char *make_database(const char *name, const char *journal_mode, int rows);

/* The database passes integrity_check. */
void expect_intact(sqlite3 *db);

/* Stock SQLite finds the file intact, with this many rows. */
void expect_stock_finds(const char *path, int64_t rows);

/* What SQLite has logged since the last call. */
const char *take_log(void);

#endif
