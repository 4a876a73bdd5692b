#include "sqlite_bench.h"

#include <quire_vfs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    const char *vfs;
    bool maps;
} setups[SETUPS] = {
    [SETUP_QUIRE] = {"Quire", QUIRE_VFS_NAME, false},
    [SETUP_STOCK] = {"stock", "unix", false},
    [SETUP_MMAP] = {"stock, mmap", "unix", true},
    [SETUP_EXCL_MMAP] = {"unix-excl, mmap", "unix-excl", true},
};

const char *setup_name(enum setup setup)
{
    return setups[setup].name;
}

struct path scratch_path(const char *name)
{
    struct path path;

    if (snprintf(path.text, sizeof path.text, "%s/%s", bench_scratch_dir(), name) >= (int)sizeof path.text)
        bench_fail("the scratch directory's path is too long");
    return path;
}

/* For sqlite3_free(). The path is escaped, since the directory is the user's. */
static char *make_uri(const struct path *path, const char *parameters)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);

    sqlite3_str_appendall(uri, "file:");
    for (const char *at = path->text; *at; at++)
        sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*at);
    sqlite3_str_appendf(uri, "?%s", parameters);
    return sqlite3_str_finish(uri);
}

sqlite3 *open_database(const struct path *path, enum setup setup, const char *parameters)
{
    char *uri = make_uri(path, setup == SETUP_QUIRE ? parameters : "");
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI;
    sqlite3 *db = NULL;

    if (!uri || sqlite3_open_v2(uri, &db, flags, setups[setup].vfs) != SQLITE_OK)
        bench_fail("cannot open %s: %s", path->text, sqlite3_errmsg(db));
    sqlite3_free(uri);
    if (setups[setup].maps)
        execute(db, "PRAGMA mmap_size=%d", INT_MAX);
    return db;
}

void close_database(sqlite3 *db)
{
    if (sqlite3_close(db) != SQLITE_OK)
        bench_fail("cannot close a database: %s", sqlite3_errmsg(db));
}

void execute(sqlite3 *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (!sql || sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        bench_fail("%s: %s", format, sqlite3_errmsg(db));
    sqlite3_free(sql);
}

sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement;

    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        bench_fail("%s: %s", sql, sqlite3_errmsg(db));
    return statement;
}

void step(sqlite3_stmt *statement, int wanted)
{
    if (sqlite3_step(statement) != wanted)
        bench_fail("%s: %s", sqlite3_sql(statement), sqlite3_errmsg(sqlite3_db_handle(statement)));
}

uint64_t quire_total(sqlite3 *db, const char *name)
{
    sqlite3_stmt *report = prepare(db, "PRAGMA quire_report=prometheus");
    char start[BENCH_MAX_WORK];

    step(report, SQLITE_ROW);
    (void)snprintf(start, sizeof start, "\nquire_%s_total ", name);
    const char *line = strstr((const char *)sqlite3_column_text(report, 0), start);
    if (!line)
        bench_fail("the report has no counter %s", name);
    uint64_t total = strtoull(line + strlen(start), NULL, 10);
    sqlite3_finalize(report);
    return total;
}
