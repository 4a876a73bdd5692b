/* Point lookups in a table that is wholly cached, by Quire or by the kernel. */
#include "sqlite_bench.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define TABLE_BYTES UINT64_C(500000000)

enum { LOOKUPS = 16000, ROUNDS = 15, COPY_BYTES = 8 << 20 };

struct reader {
    sqlite3 *db;
    sqlite3_stmt *lookup;
    uint64_t rows;
    uint64_t lookups;
    uint64_t random;
    bool in_transaction;
    bool resident; /* else it rereads the table before each sample */
};

/* A copy of the database in the kernel's cache. */
struct copy {
    struct path path;
    void *mapping;
    size_t size;
    bool locked;
};

/* Large writes give the kernel large folios, its best case. The lock keeps it from dropping an idle file. */
static struct copy make_copy(const struct path *original, const char *name)
{
    struct copy copy = {.path = scratch_path(name)};
    int from = (int)bench_system(open(original->text, O_RDONLY | O_CLOEXEC), original->text);
    int to = (int)bench_system(open(copy.path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600), copy.path.text);
    void *buffer = bench_allocate(COPY_BYTES);

    for (int64_t count; (count = bench_system(read(from, buffer, COPY_BYTES), "read")) > 0;) {
        if (bench_system(write(to, buffer, (size_t)count), "write") != count)
            bench_fail("no room for %s", copy.path.text);
        copy.size += (size_t)count;
    }
    bench_system(fdatasync(to), "fdatasync");
    copy.mapping = mmap(NULL, copy.size, PROT_READ, MAP_SHARED, to, 0);
    bench_system(copy.mapping == MAP_FAILED ? -1 : 0, "mmap");
    copy.locked = mlock(copy.mapping, copy.size) == 0;
    bench_free(buffer, COPY_BYTES);
    close(to);
    close(from);
    return copy;
}

static bool sample(void *context, double *values)
{
    struct reader *reader = context;

    if (!reader->resident)
        scan_table(reader->db, reader->rows);
    uint64_t read_before = bench_device_bytes().read;
    values[0] =
        time_lookups(reader->lookup, reader->lookups, reader->rows, &reader->random, reader->in_transaction);
    return bench_device_bytes().read == read_before;
}

static const struct variant {
    const char *work;
    const char *journal_mode;
    bool in_transaction;
    double against_stock;
    double against_others;
} variants[] = {
    {"point lookups within a transaction", "DELETE", true, 1.5, 0.9},
    {"point lookups in autocommit", "DELETE", false, 2, 0.9},
    {"point lookups in autocommit, WAL", "WAL", false, 0, 0.9},
};

#define VARIANTS (sizeof variants / sizeof *variants)

static void measure(struct bench *bench, const struct variant *variant, struct reader *readers)
{
    struct bench_row row = {
        .work = variant->work, .metrics = {{"time", "µs", false}}, .rounds = ROUNDS, .warm_up = true};

    for (enum setup setup = 0; setup < SETUPS; setup++) {
        struct reader *reader = &readers[setup];
        execute(reader->db, "PRAGMA journal_mode=%s", variant->journal_mode);
        scan_table(reader->db, reader->rows); /* fills Quire's cache, or a mapping's page tables */
        reader->in_transaction = variant->in_transaction;
        row.contenders[setup] = (struct bench_contender){setup_name(setup), sample, reader, NULL};
        if (setup != SETUP_QUIRE)
            row.ratios[setup - 1] = (struct bench_ratio){
                setup_name(SETUP_QUIRE), setup_name(setup),
                setup == SETUP_STOCK ? variant->against_stock : variant->against_others, 0};
    }
    bench_measure(bench, &row);
}

void bench_lookups(struct bench *bench)
{
    bool wanted = false;
    for (size_t i = 0; i < VARIANTS; i++)
        wanted |= bench_wants(bench, variants[i].work);
    if (!wanted)
        return;

    uint64_t bytes = bench_scaled(bench, TABLE_BYTES);
    struct path original = scratch_path("quire.db");
    make_database(&original, rows_in(bytes));
    /* Quire and unix-excl each hold their file; the other two can share one. */
    struct copy stock = make_copy(&original, "stock.db");
    struct copy exclusive = make_copy(&original, "excl.db");
    const struct path *paths[SETUPS] = {&original, &stock.path, &stock.path, &exclusive.path};

    char budget[BENCH_MAX_WORK];
    (void)snprintf(budget, sizeof budget, "budget=%" PRIu64, bytes + bytes / 4);
    struct reader readers[SETUPS];
    for (enum setup setup = 0; setup < SETUPS; setup++) {
        sqlite3 *db = open_database(paths[setup], setup, budget);
        readers[setup] =
            (struct reader){.db = db,
                            .lookup = prepare_lookup(db),
                            .rows = rows_in(bytes),
                            .lookups = bench_scaled(bench, LOOKUPS),
                            .random = setup,
                            .resident = setup == SETUP_QUIRE || (stock.locked && exclusive.locked)};
    }
    for (size_t i = 0; i < VARIANTS; i++)
        if (bench_wants(bench, variants[i].work))
            measure(bench, &variants[i], readers);

    for (enum setup setup = 0; setup < SETUPS; setup++) {
        sqlite3_finalize(readers[setup].lookup);
        close_database(readers[setup].db);
    }
    munmap(stock.mapping, stock.size);
    munmap(exclusive.mapping, exclusive.size);
}
