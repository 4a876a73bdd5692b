/*
 * Power cuts. --cuts=N sets how many.
 *
 * The object is a row of cells, and every word of a cell says which cell it is and which step wrote it. After
 * a cut, each word must be at least as new as its cell was when the last durable sync of it began.
 * before_write sets a bit in each word, and the disk accepts no word without it.
 */
#include "writeback/disk.h"

#include <inttypes.h>
#include <sched.h>

enum { CELL = 256, WORDS = CELL / sizeof(uint64_t), CELLS = 4096, MOST_STEPS = 60, CUTS_PER_CACHE = 25 };
enum { APPROVED = 1 };

struct trial {
    struct disk disk;
    struct rng rng;
    quire_object *object;
    uint64_t *mapped;
    uint32_t step;
    uint64_t cells;          /* the object's size */
    uint64_t most_cells;     /* ever */
    uint64_t least_cells;    /* since the last durable sync */
    uint32_t changed[CELLS]; /* the step that last changed a cell */
    uint32_t zeroed[CELLS];  /* the step that last cut or discarded it */
    uint32_t promised[CELLS];
    uint64_t promises;
    uint64_t buffer[CELLS * WORDS];
};

static uint64_t word_for(uint64_t cell, uint32_t step)
{
    return (uint64_t)step << 32 | cell << 1;
}

static int approve(void *context, uint64_t offset, void *page, size_t length)
{
    uint64_t *words = page;

    (void)context;
    /* As a log's flush would, give the write its chance to go out too early. */
    if (offset / length % 16 == 0)
        sched_yield();
    for (size_t i = 0; i < length / sizeof *words; i++)
        words[i] |= words[i] ? APPROVED : 0;
    return 0;
}

static void expect_approved(const void *bytes, uint64_t length)
{
    const uint64_t *words = bytes;

    for (size_t i = 0; i < length / sizeof *words; i++)
        expect(words[i] == 0 || (words[i] & APPROVED));
}

static void expect_cells(const void *bytes, uint64_t length)
{
    expect(bytes);
    expect_equal(length % CELL, 0);
}

static void fill_cells(struct trial *trial, uint64_t *words, uint64_t first, uint64_t count)
{
    for (uint64_t cell = first; cell < first + count; cell++) {
        trial->changed[cell] = trial->step;
        for (size_t i = 0; i < WORDS; i++)
            *words++ = word_for(cell, trial->step);
    }
}

static void note_zeros(struct trial *trial, uint64_t first, uint64_t end)
{
    for (uint64_t cell = first; cell < end; cell++)
        trial->changed[cell] = trial->zeroed[cell] = trial->step;
}

static void note_size(struct trial *trial, uint64_t cells)
{
    note_zeros(trial, cells, trial->cells);
    trial->cells = cells;
    trial->least_cells = cells < trial->least_cells ? cells : trial->least_cells;
    trial->most_cells = cells > trial->most_cells ? cells : trial->most_cells;
}

static void sync_durably(struct trial *trial, uint64_t first, uint64_t count)
{
    expect_ok(quire_sync(trial->object, first * CELL, count * CELL, QUIRE_SYNC_DURABLE));
    if (trial->disk.cut)
        return;
    memcpy(trial->promised + first, trial->changed + first, count * sizeof *trial->promised);
    trial->least_cells = trial->cells;
    trial->promises++;
}

/* Stores through the mapping, or else through a pin, with a sync between two stores. */
static void store_in_place(struct trial *trial, uint64_t first, uint64_t count)
{
    struct quire_span span = {0};
    uint64_t *words;

    if (trial->mapped && trial->step % 2) {
        words = trial->mapped + first * WORDS;
    } else {
        expect_ok(
            quire_pin(trial->object, first * CELL, (count < 64 ? count : 64) * CELL, QUIRE_WRITE, &span));
        words = span.data;
        count = span.length / CELL;
    }
    fill_cells(trial, words, first, count);
    if (rng_below(&trial->rng, 2))
        sync_durably(trial, first, count);
    trial->step++;
    fill_cells(trial, words, first, count);
    quire_unpin(&span);
}

static void take_step(struct trial *trial)
{
    const uint64_t first = rng_below(&trial->rng, CELLS);
    const uint64_t wanted = 1 + rng_below(&trial->rng, rng_below(&trial->rng, 8) ? 48 : CELLS / 2);
    const uint64_t count = wanted < CELLS - first ? wanted : CELLS - first;
    const uint64_t inside =
        first >= trial->cells ? 0 : (count < trial->cells - first ? count : trial->cells - first);
    const uint64_t choice = rng_below(&trial->rng, 100);

    trial->step++;
    if (choice < 50) {
        fill_cells(trial, trial->buffer, first, count);
        expect_equal(quire_write(trial->object, trial->buffer, count * CELL, first * CELL), count * CELL);
        if (first + count > trial->cells)
            note_size(trial, first + count);
    } else if (choice < 62 && inside > 0) {
        store_in_place(trial, first, inside);
    } else if (choice < 70) {
        sync_durably(trial, first / 2, count + first / 2);
    } else if (choice < 76) {
        sync_durably(trial, 0, CELLS);
    } else if (choice < 84) {
        expect_ok(quire_sync(trial->object, first * CELL, QUIRE_TO_END,
                             choice % 2 ? QUIRE_SYNC_START : QUIRE_SYNC_WRITTEN));
    } else if (choice < 89) {
        note_zeros(trial, first, first + inside);
        expect_ok(quire_discard(trial->object, first * CELL, count * CELL));
    } else if (choice < 92) {
        note_size(trial, first);
        expect_ok(quire_truncate(trial->object, first * CELL));
    } else if (choice < 96) {
        expect_ok(quire_advise(trial->object, first * CELL, QUIRE_TO_END, QUIRE_DONTNEED));
    } else {
        expect_equal(quire_read(trial->object, trial->buffer, sizeof trial->buffer, 0), trial->cells * CELL);
    }
}

/* What is wrong with the platter, or NULL. */
static const char *find_loss(const struct trial *trial)
{
    const uint64_t *words = (const void *)trial->disk.platter.bytes;

    if (trial->disk.platter.size < trial->least_cells * CELL)
        return "a synced size was lost";
    if (trial->disk.platter.size > trial->most_cells * CELL)
        return "the store is longer than the object has been";
    for (uint64_t i = 0; i < trial->most_cells * WORDS; i++) {
        const uint64_t cell = i / WORDS;
        const uint32_t step = words[i] ? (uint32_t)(words[i] >> 32) : trial->zeroed[cell];

        if (words[i] && (words[i] | APPROVED) != (word_for(cell, step) | APPROVED))
            return "a cell holds another's bytes";
        if (step < trial->promised[cell])
            return "synced bytes were lost";
    }
    return NULL;
}

static const char *run_to_a_cut(struct trial *trial, quire_cache *cache, uint64_t number)
{
    const bool logged = number % 2;
    struct quire_object_options options = window_options(number % 8 < 2 ? CELLS * CELL : 0);

    options.before_write = logged ? approve : NULL;
    trial->disk.inspect = logged ? expect_approved : expect_cells;
    trial->rng = rng_start(2 * number);
    trial->step = 0;
    trial->cells = trial->most_cells = trial->least_cells = 0;
    note_zeros(trial, 0, CELLS);
    memset(trial->promised, 0, sizeof trial->promised);
    disk_power_on(&trial->disk, rng_below(&trial->rng, 80), rng_start(2 * number + 1));
    expect_ok(quire_open_pager(cache, &disk_pager, &trial->disk, 0, &options, &trial->object));
    trial->mapped = options.map_size ? try_map(trial->object, QUIRE_WRITE) : NULL;
    while (!trial->disk.cut && trial->step < MOST_STEPS)
        take_step(trial);
    disk_power_off(&trial->disk);
    if (trial->mapped)
        expect_ok(quire_unmap(trial->object));
    expect_ok(quire_abandon(trial->object));
    return find_loss(trial);
}

/* Pins all but a few frames, so that a small object is enough to cause evictions. */
struct ballast {
    quire_object *object;
    struct quire_span *spans;
    uint64_t count;
};

static struct ballast add_ballast(quire_cache *cache)
{
    const uint64_t page = counter(cache, "page_size");
    struct ballast ballast = {.count = counter(cache, "pin_limit") - 64 * CELL / page - 6};

    ballast.spans = test_alloc(ballast.count * sizeof *ballast.spans);
    expect_ok(quire_open_anonymous(cache, ballast.count * page, NULL, &ballast.object));
    for (uint64_t i = 0; i < ballast.count; i++)
        ballast.spans[i] = pin_whole(ballast.object, i * page, page, QUIRE_WRITE);
    return ballast;
}

/* Gives the number of cuts that lost something. */
static uint64_t run_cuts(uint64_t cuts, bool broken_disk)
{
    static const char *const setups[] = {"dirty_age=off", "dirty_age=1ms", "dirty_limit=5%",
                                         "write_cluster=0", "page_size=64k"};
    struct trial *trial = test_alloc(sizeof *trial);
    uint64_t losses = 0;
    uint64_t evictions = 0;

    disk_init(&trial->disk, CELLS * CELL);
    trial->disk.ignores_flushes = broken_disk;
    for (uint64_t number = 0; number < cuts;) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[number / CUTS_PER_CACHE % COUNT_OF(setups)]);
        struct ballast ballast = add_ballast(cache);

        for (int i = 0; i < CUTS_PER_CACHE && number < cuts; i++, number++) {
            const char *loss = run_to_a_cut(trial, cache, number);

            losses += loss != NULL;
            if (loss && !broken_disk)
                print_error("cut %" PRIu64 ": %s\n", number, loss);
        }
        evictions += counter(cache, "evictions");
        while (ballast.count > 0)
            quire_unpin(&ballast.spans[--ballast.count]);
        free(ballast.spans);
        end_both(cache, ballast.object);
    }
    print_message("%" PRIu64 " cuts after %" PRIu64 " durable syncs and %" PRIu64 " evictions\n", cuts,
                  trial->promises, evictions);
    disk_destroy(&trial->disk);
    free(trial);
    return losses;
}

TEST(a_power_cut_loses_nothing_that_a_durable_sync_covered)
{
    expect_equal(run_cuts(test_option("cuts", 1000), false), 0);
}

TEST(a_disk_that_ignores_flushes_is_found_out)
{
    expect_at_least(run_cuts(CUTS_PER_CACHE, true), 1);
}
