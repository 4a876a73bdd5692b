/* SQLite on Quire, beside stock SQLite. */
#include <quire_vfs.h>

#include "sqlite_bench.h"

int main(int argc, char **argv)
{
    static const struct bench_experiment experiments[] = {
        {"lookups", bench_lookups, "point lookups in a cached table", BENCH_NO_INPUT},
        {"beyond", bench_beyond_budget, "point lookups in a table of eight budgets", BENCH_NO_INPUT},
        {"writes", bench_writes, "bulk inserts and small commits", BENCH_NO_INPUT},
        {"scan", bench_hot_range, "what a full scan leaves of a hot range", BENCH_NO_INPUT},
    };

    int rc = quire_vfs_register(0);
    if (rc != SQLITE_OK)
        bench_fail("cannot register the VFS: %s", sqlite3_errstr(rc));
    return bench_program("quire-bench-sqlite", experiments, sizeof experiments / sizeof *experiments, argc,
                         argv);
}
