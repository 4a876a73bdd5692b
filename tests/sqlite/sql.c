#include "sql.h"

#include <quire_vfs.h>

enum { TEXT_BYTES = 16384 };

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static char log_text[TEXT_BYTES];

static void keep_message(void *context, int code, const char *message)
{
    (void)context;
    (void)code;
    pthread_mutex_lock(&log_mutex);
    size_t used = strlen(log_text);
    (void)snprintf(log_text + used, sizeof log_text - used, "%s\n", message);
    pthread_mutex_unlock(&log_mutex);
}

const char *take_log(void)
{
    static char taken[TEXT_BYTES];

    pthread_mutex_lock(&log_mutex);
    memcpy(taken, log_text, sizeof taken);
    log_text[0] = '\0';
    pthread_mutex_unlock(&log_mutex);
    return taken;
}

__attribute__((constructor)) static void set_up_sqlite(void)
{
    if (sqlite3_config(SQLITE_CONFIG_LOG, keep_message, NULL) != SQLITE_OK ||
        quire_vfs_register(0) != SQLITE_OK)
        abort();
}

char *sql_uri(const char *path, const char *query)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);

    sqlite3_str_appendall(uri, "file:");
    for (; *path; path++)
        sqlite3_str_appendf(uri, strchr("%?#'", *path) ? "%%%02x" : "%c", *path);
    sqlite3_str_appendf(uri, "?%s", query);
    return sqlite3_str_finish(uri);
}

int try_open(const char *path, const char *query, sqlite3 **out)
{
    char *uri = sql_uri(path, query);
    int rc = sqlite3_open_v2(uri, out, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI, NULL);

    sqlite3_free(uri);
    return rc;
}

sqlite3 *sql_open(const char *path, const char *query)
{
    sqlite3 *db;

    if (try_open(path, query, &db) != SQLITE_OK)
        fail_because("cannot open %s?%s: %s", path, query, take_log());
    return db;
}

void sql_close(sqlite3 *db)
{
    expect_ok(sqlite3_close(db));
}

__attribute__((format(printf, 2, 0))) static int run(sqlite3 *db, const char *format, va_list arguments)
{
    char *sql = sqlite3_vmprintf(format, arguments);

    expect(sql != NULL);
    int rc = sqlite3_exec(db, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
    return rc;
}

int try_run(sqlite3 *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int rc = run(db, format, arguments);
    va_end(arguments);
    return rc;
}

void sql_run(sqlite3 *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int rc = run(db, format, arguments);
    va_end(arguments);
    if (rc != SQLITE_OK)
        fail_because("%s: %s\n%s", format, sqlite3_errmsg(db), take_log());
}

sqlite3_stmt *sql_start(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement;

    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_ROW)
        fail_because("%s: %s\n%s", sql, sqlite3_errmsg(db), take_log());
    return statement;
}

const char *sql_text(sqlite3 *db, const char *sql)
{
    static _Thread_local char text[TEXT_BYTES];
    sqlite3_stmt *statement = sql_start(db, sql);
    const char *value = (const char *)sqlite3_column_text(statement, 0);

    expect(value != NULL);
    (void)snprintf(text, sizeof text, "%s", value);
    expect_ok(sqlite3_finalize(statement));
    return text;
}

int64_t sql_number(sqlite3 *db, const char *sql)
{
    char *end;
    int64_t number = strtoll(sql_text(db, sql), &end, 10);

    expect(*end == '\0');
    return number;
}

uint64_t sql_counter(sqlite3 *db, const char *name)
{
    char key[64];

    (void)snprintf(key, sizeof key, "\"%s\":", name);
    const char *found = strstr(sql_text(db, "PRAGMA quire_report=json"), key);
    if (!found)
        fail_because("the report has no counter %s", name);
    return strtoull(found + strlen(key), NULL, 10);
}

int try_add_rows(sqlite3 *db, int rows)
{
    return try_run(db,
                   "CREATE TABLE IF NOT EXISTS t(id INTEGER PRIMARY KEY, version, body);"
                   "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) "
                   "INSERT INTO t(version, body) SELECT 0, zeroblob(990) || i FROM n",
                   rows);
}

void add_rows(sqlite3 *db, int rows)
{
    if (try_add_rows(db, rows) != SQLITE_OK)
        fail_because("cannot add rows: %s\n%s", sqlite3_errmsg(db), take_log());
}

int64_t count_rows(sqlite3 *db)
{
    return sql_number(db, "SELECT count(*) FROM t");
}

const char *make_database(const char *name, const char *journal_mode, int rows)
{
    const char *path = scratch_path(name);
    sqlite3 *db = sql_open(path, ON_STOCK);

    sql_run(db, "PRAGMA synchronous=OFF; PRAGMA journal_mode=%s", journal_mode);
    add_rows(db, rows);
    sql_close(db);
    return path;
}

void expect_intact(sqlite3 *db)
{
    const char *verdict = sql_text(db, "PRAGMA integrity_check");

    if (strcmp(verdict, "ok") != 0)
        fail_because("%s is damaged: %s", sqlite3_db_filename(db, "main"), verdict);
}

void expect_stock_finds(const char *path, int64_t rows)
{
    sqlite3 *db = sql_open(path, ON_STOCK);

    expect_intact(db);
    expect_equal(count_rows(db), rows);
    sql_close(db);
}
