/* Every public call that takes a cache or an object does the same little work in a budget of 16 and of 160
 * GiB. */
#include "scale/work.h"

#define BUDGET (16 * GIB)
#define SIZE (256 * PAGE)

/* The first rounds touch the cache's tables for the first time, and are not counted. */
#define WARM_ROUNDS 20

enum { ON_FILE, ON_MEMORY, ON_PAGER, KINDS };

struct scene {
    struct meter meter;
    const char *path, *other_path;
    quire_object *objects[KINDS];
    quire_object *object; /* the one whose turn it is */
    bool is_stocking;
};

static uint8_t buffer[64 * KIB];

static quire_object *open_memory(const struct scene *scene, uint64_t map_size)
{
    struct quire_object_options options = window_options(map_size);
    quire_object *object = NULL;

    expect_ok(quire_open_anonymous(scene->meter.cache, SIZE, &options, &object));
    return object;
}

static struct cost repeat(void (*step)(struct scene *scene), int rounds, uint64_t scale)
{
    struct scene scene = {.path = scratch_file("data", SIZE, 1), .other_path = scratch_file("other", 0, 0)};

    memset(buffer, 1, sizeof buffer);
    scene.meter = meter_begin(scale * BUDGET);
    scene.objects[ON_FILE] = open_file(scene.meter.cache, scene.path, O_RDWR, 0);
    scene.objects[ON_MEMORY] = open_memory(&scene, 0);
    scene.objects[ON_PAGER] = open_sink(&scene.meter, SIZE, 0);
    for (int round = -WARM_ROUNDS; round < rounds; round++) {
        if (round == 0) {
            scene.meter.footprint = footprint_start();
            meter_restart(&scene.meter);
        }
        scene.object = scene.objects[(round + WARM_ROUNDS) % KINDS];
        step(&scene);
    }
    struct cost cost = meter_finish(&scene.meter);
    cost.is_stocking = scene.is_stocking;
    return cost;
}

/* Defines one round of an experiment. */
#define ROUND(name, rounds)                         \
    static void name##_round(struct scene *scene);  \
    static struct cost name(uint64_t scale)         \
    {                                               \
        return repeat(name##_round, rounds, scale); \
    }                                               \
    static void name##_round(struct scene *scene)

static void dirty_a_page(quire_object *object)
{
    expect_equal(quire_write(object, buffer, PAGE, PAGE), PAGE);
}

ROUND(time_create, 50)
{
    expect_ok(quire_destroy(make_cache(scene->meter.budget, "io=threads")));
}

ROUND(time_set, 5000)
{
    expect_ok(quire_set(scene->meter.cache, "dirty_limit", "40%"));
}

ROUND(time_counter, 20000)
{
    expect_at_least(counter(scene->meter.cache, "free_pages"), 1);
}

ROUND(time_report, 500)
{
    expect_at_least(quire_report(scene->meter.cache, QUIRE_FORMAT_JSON, (char *)buffer, sizeof buffer), 1);
}

ROUND(time_open, 1000)
{
    expect_ok(quire_close(open_file(scene->meter.cache, scene->other_path, O_RDWR, 0)));
}

ROUND(time_open_fd, 1000)
{
    int fd = open(scene->other_path, O_RDONLY | O_CLOEXEC);
    quire_object *object = NULL;

    expect_ok(quire_open_fd(scene->meter.cache, fd, NULL, &object));
    expect_ok(quire_close(object));
    expect_ok(close(fd));
}

ROUND(time_open_anonymous, 5000)
{
    quire_object *object = open_memory(scene, 0);

    dirty_a_page(object);
    expect_ok(quire_close(object));
}

ROUND(time_open_pager, 5000)
{
    quire_object *object = open_sink(&scene->meter, SIZE, 0);

    dirty_a_page(object);
    expect_ok(quire_abandon(object));
}

/* A high frame is freed before a low one, so the search for the second has to go round. */
ROUND(time_read, 3000)
{
    quire_object *object = scene->objects[ON_PAGER];

    expect_ok(quire_advise(object, 0, 0, QUIRE_RANDOM));
    for (uint64_t offset = 0; offset < SIZE; offset += PAGE)
        expect_equal(quire_read(object, buffer, 1, offset), 1);
    expect_ok(quire_advise(object, SIZE - 2 * PAGE, PAGE, QUIRE_DONTNEED));
    expect_ok(quire_advise(object, 0, PAGE, QUIRE_DONTNEED));
    expect_equal(quire_read(object, buffer, 1, SIZE - 2 * PAGE), 1);
}

/* Writes to parts of new pages draw on the stock of zeroed frames. */
ROUND(time_write, 300)
{
    quire_object *object = scene->objects[ON_MEMORY];

    scene->is_stocking = true;
    for (uint64_t offset = 0; offset < SIZE; offset += PAGE)
        expect_equal(quire_write(object, buffer, 1, offset), 1);
    expect_ok(quire_discard(object, SIZE / 2, QUIRE_TO_END));
    expect_ok(quire_discard(object, 0, QUIRE_TO_END));
}

ROUND(time_batch, 500)
{
    struct quire_request requests[8];

    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = (struct quire_request){scene->object, buffer, 64, 3 * i * PAGE, 0};
    expect_ok(quire_read_batch(requests, COUNT_OF(requests), 0));
    expect_ok(quire_advise(scene->object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
}

ROUND(time_pin, 20000)
{
    static const unsigned flags[] = {0, QUIRE_WRITE, QUIRE_WRITE | QUIRE_OVERWRITE};

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct quire_span span = pin_whole(scene->object, i * PAGE, PAGE, flags[i]);

        quire_unpin(&span);
    }
}

ROUND(time_truncate, 1000)
{
    quire_object *object = scene->objects[scene->object == scene->objects[ON_FILE] ? ON_FILE : ON_MEMORY];

    expect_ok(quire_truncate(object, PAGE));
    expect_ok(quire_truncate(object, SIZE));
    expect_equal(quire_size(object), SIZE);
}

/* Enough swap for its release to be sorted by place. */
ROUND(time_allocate, 30)
{
    quire_object *object = scene->objects[ON_MEMORY];

    expect_ok(quire_truncate(object, 16 * SIZE));
    expect_ok(quire_allocate(object, 0, QUIRE_TO_END));
    expect_ok(quire_truncate(object, 0));
}

ROUND(time_discard, 1000)
{
    dirty_a_page(scene->object);
    expect_ok(quire_discard(scene->object, 0, QUIRE_TO_END));
}

ROUND(time_refresh, 20000)
{
    expect_ok(quire_refresh(scene->object, 0, QUIRE_TO_END));
}

ROUND(time_seek, 20000)
{
    expect_at_least(quire_seek(scene->object, 0, 1), 0);
}

ROUND(time_sync, 300)
{
    for (int level = QUIRE_SYNC_DURABLE; level >= QUIRE_SYNC_START; level--) {
        dirty_a_page(scene->object);
        expect_ok(sync_all(scene->object, (enum quire_sync_level)level));
    }
}

ROUND(time_advise, 1000)
{
    for (int advice = QUIRE_NORMAL; advice <= QUIRE_DONTNEED; advice++)
        expect_ok(quire_advise(scene->object, 0, 8 * PAGE, (enum quire_advice)advice));
}

ROUND(time_map, 300)
{
    quire_object *object = open_memory(scene, QUIRE_TO_END);
    volatile char *bytes = try_map(object, QUIRE_WRITE);

    if (!bytes)
        skip_because("%s", quire_last_error());
    *bytes = 1;
    expect_ok(quire_unmap(object));
    expect_ok(quire_close(object));
}

const struct experiment call_experiments[] = {
    {"call-create", "create, destroy", true, time_create},
    {"call-set", "set", true, time_set},
    {"call-counter", "counter", true, time_counter},
    {"call-report", "report", true, time_report},
    {"call-open", "open, close", true, time_open},
    {"call-open-fd", "open_fd, close", true, time_open_fd},
    {"call-anonymous", "open_anonymous, write, close", true, time_open_anonymous},
    {"call-pager", "open_pager, write, abandon", true, time_open_pager},
    {"call-read", "reads that miss", true, time_read},
    {"call-write", "writes to new pages", true, time_write},
    {"call-batch", "read_batch", true, time_batch},
    {"call-pin", "pin, unpin", true, time_pin},
    {"call-truncate", "truncate, size", true, time_truncate},
    {"call-allocate", "allocate swap, and release it", true, time_allocate},
    {"call-discard", "discard", true, time_discard},
    {"call-refresh", "refresh", true, time_refresh},
    {"call-seek", "seek", true, time_seek},
    {"call-sync", "sync, at each level", true, time_sync},
    {"call-advise", "advise, of each kind", true, time_advise},
    {"call-map", "map, a store, unmap", true, time_map},
    {NULL, NULL, false, NULL},
};
