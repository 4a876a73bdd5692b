/* Pins that take each page as it is compressed, so that the log grows and no frame comes back for it. */
#include "compress/log.h"
#include "compress/sample.h"

#include <pthread.h>

#define PAGES 2048

static struct {
    pthread_mutex_t mutex;
    bool is_on;
    struct sample sample;
    uint64_t first_words[PAGES]; /* which tell the pages apart */
    struct quire_span spans[PAGES];
} chase = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void pin_within_limit(uint64_t index)
{
    int error = quire_pin(chase.sample.object, index * PAGE, 1, 0, &chase.spans[index]);

    if (error)
        expect_error(error, ENOBUFS, "pin_limit");
}

static void pin_if_chased(const void *page)
{
    pthread_mutex_lock(&chase.mutex);
    for (uint64_t index = 0; chase.is_on && index < PAGES; index++)
        if (!chase.spans[index].data && !memcmp(page, &chase.first_words[index], sizeof(uint64_t)))
            pin_within_limit(index);
    pthread_mutex_unlock(&chase.mutex);
}

static quire_cache *start_chase(const char *settings)
{
    quire_cache *cache = make_compressing_cache(4 * MIB, settings);
    char *page = test_alloc(PAGE);

    watch_compression(cache, pin_if_chased);
    chase.sample = sample_open(cache, PAGES * PAGE, FOURFOLD, false);
    for (uint64_t index = 0; index < PAGES; index++) {
        sample_fill(page, PAGE, FOURFOLD, index, 1);
        memcpy(&chase.first_words[index], page, sizeof(uint64_t));
    }
    chase.is_on = true;
    free(page);
    return cache;
}

/* Gives the page that was refused. */
static uint64_t write_until_refused(uint64_t index)
{
    int error = 0;

    while (index < PAGES && !(error = sample_try_write(&chase.sample, index)))
        index++;
    expect_error(error, ENOMEM, "no frame to compress others into; unpin some");
    return index;
}

/* Once the pins have gone, the rest can be written, and nothing has been lost. */
static void end_chase(uint64_t refused)
{
    pthread_mutex_lock(&chase.mutex);
    chase.is_on = false;
    pthread_mutex_unlock(&chase.mutex);
    for (uint64_t index = 0; index < PAGES; index++)
        quire_unpin(&chase.spans[index]);
    sample_write(&chase.sample, refused, PAGES);
    sample_expect_all(&chase.sample);
    sample_close(&chase.sample);
}

static void refuse_and_recover(const char *settings)
{
    quire_cache *cache = start_chase(settings);
    quire_object *file = NULL;
    char byte = 0;

    expect_ok(quire_open(cache, scratch_file("file", PAGE, 1), O_RDONLY, NULL, &file));

    uint64_t refused = write_until_refused(0);
    expect_error(quire_read(file, &byte, 1, 0), ENOMEM, "no frame to compress others into");
    end_chase(refused);
    expect_object(file, 0, PAGE, 1);
    expect_ok(quire_close(file));
    end_cache(cache);
}

TEST(calls_fail_while_pins_leave_no_frame_to_compress_into)
{
    refuse_and_recover("compress=lz4,swap_limit=0");
    refuse_and_recover("compress=lz4,swap_limit=0,free_target=0");
}

TEST(with_swap_the_log_spills_instead)
{
    quire_cache *cache = start_chase("compress=lz4");

    sample_write(&chase.sample, 0, PAGES);
    expect_at_least(counter(cache, "pinned_pages"), counter(cache, "frames") / 2);
    end_chase(PAGES);
    end_cache(cache);
}

TEST(a_ceiling_and_a_close_do_not_wait_for_pages_that_cannot_be_compressed)
{
    quire_cache *cache = start_chase("compress=lz4,swap_limit=0");
    struct quire_object_options options = {.struct_size = sizeof options};
    quire_object *other = NULL;

    expect_ok(quire_group_create(cache, "other", NULL, &options.group));
    expect_ok(quire_open_anonymous(cache, 256 * PAGE, &options, &other));
    sample_write(&chase.sample, 0, 400);
    for (uint64_t index = 0; index < 256; index++)
        expect_equal(quire_write(other, "x", 1, index * PAGE), 1);

    uint64_t refused = write_until_refused(400);
    expect_ok(quire_group_set(options.group, "ceiling", "512K"));
    expect_ok(quire_close(other));
    expect_ok(quire_group_destroy(options.group));
    end_chase(refused);
    end_cache(cache);
}
