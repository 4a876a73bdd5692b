#include "sqlite_bench.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    PAYLOAD_BYTES = 200,
    PAGE_BYTES = 4096,
    ROWS_IN_PAGE = 19,
};

uint64_t rows_in(uint64_t bytes)
{
    return bytes / PAGE_BYTES * ROWS_IN_PAGE;
}

void create_table(sqlite3 *db)
{
    execute(db, "CREATE TABLE t(id INTEGER PRIMARY KEY, payload BLOB)");
}

sqlite3_stmt *prepare_insert(sqlite3 *db)
{
    return prepare(db, "INSERT INTO t VALUES(?, ?)");
}

void insert_row(sqlite3_stmt *insert, uint64_t id)
{
    uint64_t payload[PAYLOAD_BYTES / sizeof(uint64_t)];

    for (size_t i = 0; i < sizeof payload / sizeof *payload; i++)
        payload[i] = id + i;
    sqlite3_bind_int64(insert, 1, (sqlite3_int64)id);
    sqlite3_bind_blob(insert, 2, payload, sizeof payload, SQLITE_STATIC);
    step(insert, SQLITE_DONE);
    sqlite3_reset(insert);
}

void load_table(sqlite3 *db, uint64_t rows)
{
    execute(db, "BEGIN");
    create_table(db);
    sqlite3_stmt *insert = prepare_insert(db);
    for (uint64_t id = 0; id < rows; id++)
        insert_row(insert, id);
    sqlite3_finalize(insert);
    execute(db, "COMMIT");
}

void make_database(const struct path *path, uint64_t rows)
{
    bench_progress("making a table of %" PRIu64 " rows", rows);
    sqlite3 *db = open_database(path, SETUP_STOCK, "");
    execute(db, "PRAGMA page_size=%d", PAGE_BYTES);
    load_table(db, rows);
    close_database(db);

    int fd = (int)bench_system(open(path->text, O_RDONLY | O_CLOEXEC), path->text);
    bench_uncache(fd);
    close(fd);
}

sqlite3_stmt *prepare_lookup(sqlite3 *db)
{
    return prepare(db, "SELECT payload FROM t WHERE id = ?");
}

void look_up(sqlite3_stmt *lookup, uint64_t id)
{
    sqlite3_bind_int64(lookup, 1, (sqlite3_int64)id);
    step(lookup, SQLITE_ROW);
    const void *payload = sqlite3_column_blob(lookup, 0);
    if (!payload || memcmp(payload, &id, sizeof id) != 0)
        bench_fail("row %" PRIu64 " has the wrong payload", id);
    sqlite3_reset(lookup);
}

double time_lookups(sqlite3_stmt *lookup, uint64_t count, uint64_t rows, uint64_t *random,
                    bool in_transaction)
{
    double start = bench_now();

    if (in_transaction)
        execute(sqlite3_db_handle(lookup), "BEGIN");
    for (uint64_t i = 0; i < count; i++)
        look_up(lookup, bench_below(random, rows));
    if (in_transaction)
        execute(sqlite3_db_handle(lookup), "COMMIT");
    return (bench_now() - start) * 1e6 / (double)count;
}

void scan_table(sqlite3 *db, uint64_t rows)
{
    sqlite3_stmt *scan = prepare(db, "SELECT sum(length(payload)) FROM t");

    step(scan, SQLITE_ROW);
    if ((uint64_t)sqlite3_column_int64(scan, 0) != rows * PAYLOAD_BYTES)
        bench_fail("a scan did not find every row");
    sqlite3_finalize(scan);
}
