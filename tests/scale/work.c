/* Most experiments use a pager that stores nothing, so that the library is timed and not a device. */
#include "scale/work.h"

#include <inttypes.h>

#define USUAL_BUDGET (64 * MIB)
#define PIECE (64 * KIB)

static uint8_t buffer[PIECE];

void meter_restart(struct meter *meter)
{
    clock_gettime(CLOCK_MONOTONIC, &meter->start);
}

struct meter meter_begin(uint64_t budget)
{
    struct meter meter = {.budget = budget, .footprint = footprint_start(), .rng = {budget}};

    memset(buffer, 1, sizeof buffer);
    meter.cache = make_cache(budget, "dirty_age=off");
    meter_restart(&meter);
    return meter;
}

struct cost meter_finish(const struct meter *meter)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (struct cost){
        .seconds =
            (double)(now.tv_sec - meter->start.tv_sec) + (double)(now.tv_nsec - meter->start.tv_nsec) / 1e9,
        .bytes = footprint_peak() - meter->footprint,
        .budget = meter->budget,
    };
}

static int read_ones(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)offset;
    for (int i = 0; i < count; i++)
        memset(iov[i].iov_base, 1, iov[i].iov_len);
    return 0;
}

static int write_nowhere(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)iov;
    (void)count;
    (void)offset;
    return 0;
}

quire_object *open_sink(const struct meter *meter, uint64_t size, uint64_t map_size)
{
    struct quire_pager pager = {.struct_size = sizeof pager, .read = read_ones, .write = write_nowhere};
    struct quire_object_options options = window_options(map_size);
    quire_object *object = NULL;

    expect_ok(quire_open_pager(meter->cache, &pager, NULL, size, &options, &object));
    return object;
}

static void read_through(quire_object *object, uint64_t size)
{
    for (uint64_t offset = 0; offset < size; offset += PIECE)
        expect_equal(quire_read(object, buffer, PIECE, offset), PIECE);
}

static void write_through(quire_object *object, uint64_t size)
{
    for (uint64_t offset = 0; offset < size; offset += PIECE)
        expect_equal(quire_write(object, buffer, PIECE, offset), PIECE);
}

static void access_at_random(struct meter *meter, quire_object *object, uint64_t size, uint64_t times)
{
    for (uint64_t i = 0; i < times; i++) {
        uint64_t offset = rng_below(&meter->rng, size / 64) * 64;

        if (i % 4 == 0)
            expect_equal(quire_write(object, buffer, 64, offset), 64);
        else
            expect_equal(quire_read(object, buffer, 64, offset), 64);
    }
}

static struct cost churn(uint64_t scale, uint64_t map_size)
{
    struct meter meter = meter_begin(scale * USUAL_BUDGET);
    quire_object *object = open_sink(&meter, 2 * meter.budget, map_size);

    read_through(object, 2 * meter.budget);
    access_at_random(&meter, object, 2 * meter.budget, meter.budget / PAGE / 2);
    expect_ok(quire_close(object));
    return meter_finish(&meter);
}

static struct cost churn_pool(uint64_t scale)
{
    return churn(scale, 0);
}

static struct cost churn_window(uint64_t scale)
{
    return churn(scale, QUIRE_TO_END);
}

static struct cost churn_beside_pins(uint64_t scale)
{
    struct meter meter = meter_begin(scale * USUAL_BUDGET);
    quire_object *pinned = open_sink(&meter, meter.budget, 0);
    quire_object *object = open_sink(&meter, 2 * meter.budget, 0);
    struct quire_span span;

    for (uint64_t offset = 0; offset < meter.budget / 10 * 7; offset += PAGE)
        expect_ok(quire_pin(pinned, offset, 1, 0, &span));
    read_through(object, 2 * meter.budget);
    return meter_finish(&meter);
}

static struct cost use_many_files(uint64_t scale)
{
    uint64_t count = scale * 1000;
    quire_object **objects = test_alloc(count * sizeof(quire_object *));
    const char **paths = test_alloc(count * sizeof(const char *));

    for (uint64_t i = 0; i < count; i++) {
        char name[32];

        snprintf(name, sizeof name, "%" PRIu64, i);
        paths[i] = scratch_file(name, PAGE, 0);
    }

    struct meter meter = meter_begin(USUAL_BUDGET);
    for (uint64_t i = 0; i < count; i++) {
        objects[i] = open_file(meter.cache, paths[i], O_RDWR, 0);
        expect_equal(quire_write(objects[i], buffer, 64, 0), 64);
    }
    for (uint64_t i = 0; i < count; i++)
        expect_ok(quire_close(objects[i]));
    free(objects);
    free(paths);
    return meter_finish(&meter);
}

static struct cost churn_many_objects(uint64_t scale)
{
    uint64_t count = scale * 1000;
    quire_object **objects = test_alloc(count * sizeof(quire_object *));
    struct meter meter = meter_begin(USUAL_BUDGET);

    for (uint64_t i = 0; i < count; i++)
        objects[i] = open_sink(&meter, MIB, 0);
    meter_restart(&meter);
    for (uint64_t i = 0; i < 20000; i++)
        access_at_random(&meter, objects[rng_below(&meter.rng, count)], MIB, 2);
    free(objects);
    return meter_finish(&meter);
}

static struct cost stream(uint64_t scale)
{
    struct meter meter = meter_begin(USUAL_BUDGET);
    quire_object *object = open_sink(&meter, scale * 256 * MIB, 0);

    write_through(object, scale * 256 * MIB);
    read_through(object, scale * 256 * MIB);
    expect_ok(quire_close(object));
    return meter_finish(&meter);
}

static struct cost swap(uint64_t scale)
{
    struct meter meter = meter_begin(8 * MIB);
    quire_object *object = NULL;

    expect_ok(quire_open_anonymous(meter.cache, 0, NULL, &object));
    write_through(object, scale * 64 * MIB);
    read_through(object, scale * 64 * MIB);
    expect_ok(quire_close(object));
    return meter_finish(&meter);
}

static struct cost scatter(uint64_t scale)
{
    struct meter meter = meter_begin(USUAL_BUDGET);
    quire_object *object = open_sink(&meter, scale * TIB, 0);

    access_at_random(&meter, object, scale * TIB, 50000);
    expect_ok(quire_close(object));
    return meter_finish(&meter);
}

static struct cost scatter_mapped(uint64_t scale)
{
    struct meter meter = meter_begin(USUAL_BUDGET);
    const uint8_t *bytes = try_map(open_sink(&meter, scale * TIB, QUIRE_TO_END), 0);

    if (!bytes)
        skip_because("%s", quire_last_error());
    for (int i = 0; i < 15000; i++)
        expect_equal(bytes[rng_below(&meter.rng, scale * TIB)], 1);
    return meter_finish(&meter);
}

static struct cost sync_beside_dirty_pages(uint64_t scale)
{
    struct meter meter = meter_begin(20 * USUAL_BUDGET);
    quire_object *object = open_sink(&meter, TIB, 0);

    read_through(object, 80000 * PAGE); /* the same pages are resident at both scales */
    for (uint64_t page = 0; page < scale * 4000; page++)
        expect_equal(quire_write(object, buffer, PAGE, 2 * page * PAGE), PAGE);
    meter_restart(&meter);
    for (int i = 0; i < 5000; i++) {
        expect_equal(quire_write(object, buffer, PAGE, PAGE), PAGE);
        expect_ok(quire_sync(object, PAGE, PAGE, QUIRE_SYNC_WRITTEN));
    }
    return meter_finish(&meter);
}

const struct experiment experiments[] = {
    {"budget", "64 and 640 MiB: scan and random access over two budgets", false, churn_pool},
    {"budget-window", "the same in a window", false, churn_window},
    {"budget-pinned", "64 and 640 MiB, 70% pinned: a scan of two budgets", false, churn_beside_pins},
    {"files", "1,000 and 10,000 open files: open, write, close", false, use_many_files},
    {"objects", "1,000 and 10,000 pagers: 40,000 random accesses", true, churn_many_objects},
    {"size", "256 and 2,560 MiB: write, then read", false, stream},
    {"size-swap", "64 and 640 MiB of anonymous memory: write, then read", false, swap},
    {"size-scattered", "1 and 10 TiB: 50,000 random accesses", true, scatter},
    {"size-mapped", "1 and 10 TiB: 15,000 random loads", true, scatter_mapped},
    {"sync", "4,000 and 40,000 pages dirty elsewhere: 5,000 syncs of one", true, sync_beside_dirty_pages},
    {NULL, NULL, false, NULL},
};
