/*
 * Pairs of calls that the soak's claims keep apart, each under many schedules. --seeds=N sets how many, from
 * --seed=N on.
 */
#include "frame/release.h"
#include "frame/restock.h"
#include "simulator/device.h"
#include "simulator/inside.h"
#include "simulator/scheduler.h"
#include "support/support.h"

#include <inttypes.h>

#define BUDGET (128 * PAGE)
#define PAGES 256
#define POINTS_MOST UINT64_C(100000000)

struct scene {
    uint64_t seed;
    quire_cache *cache;
    quire_object *object;
    uint64_t offset; /* of the page that is raced for */
    char *page;
    bool is_reshaped;
};

#define expect_in(scene, condition) \
    ((condition) ? (void)0 : fail_because("seed %" PRIu64 ": not true: %s", (scene)->seed, #condition))

static void play(void *(*body)(void *scene))
{
    uint64_t first = test_option("seed", 0);

    for (uint64_t seed = first; seed < first + test_option("seeds", 100); seed++) {
        struct scene scene = {.seed = seed, .page = test_alloc(PAGE)};

        sim_run(&(struct sim_run){.seed = seed, .points_most = POINTS_MOST}, body, &scene);
        free(scene.page);
    }
}

static void race(void *(*one)(void *), void *(*other)(void *), void *argument)
{
    struct fiber *first = sim_start("one", one, argument);
    struct fiber *second = sim_start("other", other, argument);

    sim_join(first);
    sim_join(second);
}

static void scene_start(struct scene *scene, const char *settings)
{
    device_start();
    expect_ok(quire_create(BUDGET, settings, &scene->cache));
}

static void scene_end(struct scene *scene)
{
    expect_ok(quire_close(scene->object));
    expect_ok(quire_destroy(scene->cache));
    device_stop();
}

static char last_byte(const struct scene *scene)
{
    char byte = 0;

    expect_equal(quire_read(scene->object, &byte, 1, scene->offset + PAGE - 1), 1);
    return byte;
}

/* ---- A compressed page gives up its record as it becomes dirty ---- */

/* Every page ends in a 1, and most are compressed. The scene's own page is left as zeros. */
static void start_compressed(struct scene *scene)
{
    scene_start(scene, "compress=lz4,swap_dir=/,read_ahead=0");
    expect_ok(quire_open_anonymous(scene->cache, PAGES * PAGE, NULL, &scene->object));
    for (uint64_t index = 0; index < PAGES; index++)
        expect_equal(quire_write(scene->object, "\1", 1, (index + 1) * PAGE - 1), 1);
    expect_at_least(counter(scene->cache, "compressed_pages"), PAGES / 2);
}

static void *write_first_byte(void *argument)
{
    const struct scene *scene = argument;

    expect_equal(quire_write(scene->object, "\2", 1, scene->offset), 1);
    return NULL;
}

static void *write_zeros(void *argument)
{
    const struct scene *scene = argument;

    expect_equal(quire_write(scene->object, scene->page, PAGE, scene->offset), PAGE);
    return NULL;
}

static void *zero_beside_a_write(void *argument)
{
    struct scene *scene = argument;

    start_compressed(scene);
    for (; scene->offset < PAGES * PAGE; scene->offset += PAGE) {
        race(write_zeros, write_first_byte, scene);
        expect_in(scene, last_byte(scene) == 0);
    }
    scene_end(scene);
    return NULL;
}

TEST(a_page_of_zeros_is_not_lost_to_a_write_of_one_byte)
{
    play(zero_beside_a_write);
}

static void *seek_data(void *argument)
{
    const struct scene *scene = argument;

    expect_in(scene, quire_seek(scene->object, scene->offset, 0) == (int64_t)scene->offset);
    return NULL;
}

static void *seek_hole(void *argument)
{
    const struct scene *scene = argument;

    expect_in(scene, quire_seek(scene->object, scene->offset, 1) == (int64_t)(PAGES * PAGE));
    return NULL;
}

static void *seek_beside_a_write(void *argument)
{
    struct scene *scene = argument;

    start_compressed(scene);
    for (; scene->offset < PAGES * PAGE; scene->offset += PAGE)
        race(scene->seed % 2 ? seek_hole : seek_data, write_first_byte, scene);
    scene_end(scene);
    return NULL;
}

TEST(a_seek_finds_no_hole_in_a_page_that_is_being_changed)
{
    play(seek_beside_a_write);
}

/* ---- Read-ahead learns of the hole past a file's end while that end moves ---- */

enum { MOVES = 16, LOOKS_MOST = 1000 };

/* Read-ahead may be held up for any time between its look at the barrier and this. */
static void *survey(void *argument)
{
    const struct scene *scene = argument;

    for (int look = 0; look < LOOKS_MOST && !scene->is_reshaped; look++)
        survey_page(scene->object, scene->offset);
    return NULL;
}

static void *refresh(void *argument)
{
    struct scene *scene = argument;

    expect_ok(quire_refresh(scene->object, 0, QUIRE_TO_END));
    scene->is_reshaped = true;
    return NULL;
}

/* An unwritten byte keeps the object longer than its file, to which another process appends. */
static void *refresh_beside_read_ahead(void *argument)
{
    struct scene *scene = argument;

    scene_start(scene, "dirty_age=off,read_ahead=0");
    struct disk_file *file = disk_create("/data");

    scene->object = open_file(scene->cache, "/data", O_RDWR, 0);
    expect_equal(quire_write(scene->object, "\1", 1, PAGES * PAGE), 1);
    memset(scene->page, 1, PAGE);
    for (; scene->offset < MOVES * PAGE; scene->offset += PAGE) {
        disk_write(file, scene->page, PAGE, scene->offset);
        scene->is_reshaped = false;
        race(survey, refresh, scene);
        expect_in(scene, last_byte(scene) == 1);
    }
    scene_end(scene);
    return NULL;
}

TEST(a_refresh_leaves_no_hole_where_the_file_has_grown)
{
    play(refresh_beside_read_ahead);
}

static void *cut(void *argument)
{
    struct scene *scene = argument;

    expect_ok(quire_truncate(scene->object, scene->offset));
    scene->is_reshaped = true;
    return NULL;
}

/* Only once the file has been cut, so that the page is still absent. */
static void *read_under_barrier(void *argument)
{
    const struct scene *scene = argument;
    char byte = 0;

    for (int look = 0; look < LOOKS_MOST && !scene->is_reshaped; look++)
        if (store_end(scene->object) == scene->offset)
            expect_in(scene, quire_read(scene->object, &byte, 1, scene->offset) == 0 || byte == 1);
    return NULL;
}

static void *truncate_beside_read_ahead(void *argument)
{
    struct scene *scene = argument;

    scene_start(scene, NULL);
    struct disk_file *file = disk_create("/data");

    memset(scene->page, 1, PAGE);
    for (uint64_t index = 0; index <= MOVES; index++)
        disk_write(file, scene->page, PAGE, index * PAGE);
    scene->object = open_file(scene->cache, "/data", O_RDWR, 0);
    for (scene->offset = MOVES * PAGE; scene->offset; scene->offset -= PAGE) {
        scene->is_reshaped = false;
        struct fiber *reader = sim_start("reader", read_under_barrier, scene);

        race(survey, cut, scene);
        sim_join(reader);
    }
    scene_end(scene);
    return NULL;
}

TEST(bytes_that_are_being_cut_off_never_read_as_zeros)
{
    play(truncate_beside_read_ahead);
}

/* ---- The daemon spends the spares' credit while a shrink cancels it ---- */

static void *stock_spares(void *frames)
{
    frames_stock_spares(frames);
    return NULL;
}

static void *release_spares(void *frames)
{
    frames_release_spares(frames);
    return NULL;
}

/* A simulated cache has no windows, and so no spares. These frames have just enough to queue one. */
static void *stock_beside_a_release(void *argument)
{
    static struct frames frames;
    const struct scene *scene = argument;

    frames.spares.slots = 1;
    for (int round = 0; round < 100; round++) {
        frames.spares.states[0] = SPARE_USED;
        frames.spares.credit = 1;
        race(stock_spares, release_spares, &frames);
        expect_in(scene, frames.spares.credit == 0);
    }
    return NULL;
}

TEST(the_credit_for_spares_does_not_wrap)
{
    play(stock_beside_a_release);
}
