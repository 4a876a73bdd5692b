/* What the SQLite experiments share. Every call here ends the program on an error. */
#ifndef QUIRE_BENCH_SQLITE_H
#define QUIRE_BENCH_SQLITE_H

#include <limits.h>
#include <sqlite3.h>

#include "bench/harness.h"

/* ---- Connections (connection.c) ---- */

/* The ways to run SQLite. unix-excl holds its file as Quire does, so that locking earns Quire no credit. */
enum setup { SETUP_QUIRE, SETUP_STOCK, SETUP_MMAP, SETUP_EXCL_MMAP, SETUPS };

const char *setup_name(enum setup setup);

/* A file in the scratch directory. */
struct path {
    char text[PATH_MAX];
};
struct path scratch_path(const char *name);

/* `parameters` are more of Quire's, as in a URI; the other setups ignore them. */
sqlite3 *open_database(const struct path *path, enum setup setup, const char *parameters);
void close_database(sqlite3 *db);

PRINTF_LIKE(2, 3) void execute(sqlite3 *db, const char *format, ...);
sqlite3_stmt *prepare(sqlite3 *db, const char *sql);

/* Steps a statement, which must give `wanted`: SQLITE_ROW or SQLITE_DONE. */
void step(sqlite3_stmt *statement, int wanted);

/* A running total from PRAGMA quire_report. */
uint64_t quire_total(sqlite3 *db, const char *name);

/* ---- The table (table.c): rows of about 210 bytes, with ids from 0 ---- */

/* How many rows fill that many bytes. */
uint64_t rows_in(uint64_t bytes);

void create_table(sqlite3 *db);
sqlite3_stmt *prepare_insert(sqlite3 *db);
void insert_row(sqlite3_stmt *insert, uint64_t id);

/* Creates the table and inserts its rows in one transaction. */
void load_table(sqlite3 *db, uint64_t rows);

/* Makes a database of that table with stock SQLite, and leaves it on the device. */
void make_database(const struct path *path, uint64_t rows);

/* A lookup fetches one row, and checks it. */
sqlite3_stmt *prepare_lookup(sqlite3 *db);
void look_up(sqlite3_stmt *lookup, uint64_t id);

/* Looks up `count` random ids below `rows`, and gives the microseconds for each. */
double time_lookups(sqlite3_stmt *lookup, uint64_t count, uint64_t rows, uint64_t *random,
                    bool in_transaction);

/* Reads every row, and checks their number. */
void scan_table(sqlite3 *db, uint64_t rows);

/* ---- Experiments ---- */

void bench_lookups(struct bench *bench);
void bench_beyond_budget(struct bench *bench);
void bench_writes(struct bench *bench);
void bench_hot_range(struct bench *bench);

#endif
