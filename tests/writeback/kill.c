/* kill -9 of a writer on a real file. --kills=N sets how often. */
#include "support/support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* No multiple of a record below 4096 records is a multiple of a block, so padding would show. */
enum { RECORD = 1237, MOST_RECORDS = 4000, SLOTS = 64, SLOT = 512 };

/* In memory that outlives the writer. Each field is set only after the call that it speaks of. */
struct progress {
    const char *settings;
    uint64_t run;
    _Atomic uint64_t syncs;
    _Atomic uint64_t synced_records;
    _Atomic uint64_t synced_version[SLOTS];
    /* These two are set before. */
    _Atomic uint64_t begun_records;
    _Atomic uint64_t begun_version[SLOTS];
};

static void append_records(struct progress *progress, quire_object *log, struct rng *rng)
{
    uint64_t first = progress->begun_records;
    uint64_t count = 1 + rng_below(rng, 40);

    if (first + count > MOST_RECORDS)
        return;
    progress->begun_records += count;
    object_write(log, first * RECORD, count * RECORD, 2);
    if (rng_below(rng, 2)) {
        expect_ok(quire_sync(log, progress->synced_records * RECORD, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
        progress->synced_records = first + count;
    }
}

static void overwrite_slot(struct progress *progress, quire_object *table, struct rng *rng)
{
    uint64_t slot = rng_below(rng, SLOTS);
    uint64_t version = ++progress->begun_version[slot];

    object_write(table, slot * SLOT, SLOT, version);
    expect_ok(quire_sync(table, slot * SLOT, SLOT, QUIRE_SYNC_WRITTEN));
    progress->synced_version[slot] = version;
    progress->syncs++;
}

static void write_until_killed(void *argument)
{
    struct progress *progress = argument;
    struct rng rng = rng_start(progress->run);
    quire_cache *cache = make_cache(LEAST_BUDGET, progress->settings);
    quire_object *log = open_file(cache, scratch_path("log"), O_RDWR, 0);
    quire_object *table = open_file(cache, scratch_path("table"), O_RDWR, 0);

    for (;;) {
        append_records(progress, log, &rng);
        overwrite_slot(progress, table, &rng);
    }
}

static void expect_survivors(const struct progress *progress, const char *log, const char *table)
{
    const uint64_t size = file_size(log);

    expect_at_least(size, progress->synced_records * RECORD);
    expect_at_most(size, progress->begun_records * RECORD);
    expect_file(log, 0, progress->synced_records * RECORD, 2);
    for (uint64_t slot = 0; slot < SLOTS; slot++)
        expect(file_match(table, slot * SLOT, SLOT, progress->synced_version[slot]) == SLOT ||
               file_match(table, slot * SLOT, SLOT, progress->begun_version[slot]) == SLOT);
    expect_equal(file_size(table), SLOTS * SLOT);
}

TEST(what_a_sync_covered_survives_and_the_file_is_not_padded)
{
    static const char *const setups[] = {"dirty_age=1ms", "dirty_age=off", "dirty_age=1ms,io=threads",
                                         "dirty_age=1ms,direct=off", "page_size=64k"};
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct rng rng = rng_start(UINT64_MAX);

    expect(progress != MAP_FAILED);
    for (uint64_t run = 0; run < test_option("kills", 30); run++) {
        /* New files each time: the kernel may still be finishing a dead process's writes. */
        scratch_remove();
        const char *log = scratch_file("log", 0, 0);
        const char *table = scratch_file("table", SLOTS * SLOT, 0);
        const uint64_t syncs = 1 + rng_below(&rng, 40);

        *progress = (struct progress){.settings = setups[run % COUNT_OF(setups)], .run = run};
        pid_t child = child_start(write_until_killed, progress);

        await(progress->syncs >= syncs);
        expect_ok(kill(child, SIGKILL));
        int status = child_wait(child);

        expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        expect_survivors(progress, log, table);
    }
    munmap(progress, sizeof *progress);
}
