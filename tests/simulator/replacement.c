/* Replacement must not depend on how the reader, the daemon and read-ahead take turns. --seeds=N sets how
 * many. */
#include "simulator/device.h"
#include "simulator/failure.h"
#include "simulator/scheduler.h"
#include "support/support.h"

#include <inttypes.h>

#define BUDGET (16 * MIB * (PAGE / 4096))
#define PIECE (64 * KIB)
#define POINTS_MOST UINT64_C(2000000000)

struct file {
    quire_object *object;
    uint64_t size;
    uint64_t fetched;
};

static int read_nothing(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct file *file = context;

    (void)offset;
    sim_system_call("a callback");
    for (int i = 0; i < count; i++)
        file->fetched += iov[i].iov_len;
    return 0;
}

static void file_open(struct file *file, quire_cache *cache, uint64_t size)
{
    static const struct quire_pager pager = {.struct_size = sizeof pager, .read = read_nothing};

    *file = (struct file){.size = size};
    expect_ok(quire_open_pager(cache, &pager, file, size, NULL, &file->object));
}

static void file_read(const struct file *file, uint64_t offset, size_t length)
{
    static char buffer[PIECE];

    expect_equal(quire_read(file->object, buffer, length, offset % file->size), length);
}

static void file_cycle(const struct file *file, unsigned passes)
{
    for (uint64_t offset = 0; offset < passes * file->size; offset += PIECE)
        file_read(file, offset, PIECE);
}

/* As in tests/policy/cache.c. It stores the thousandths of the hot set that were lost. */
static void *use_a_hot_set_beside_a_loop(void *argument)
{
    uint64_t *lost = argument;
    quire_cache *cache = NULL;
    struct file hot;
    struct file loop;

    device_start();
    expect_ok(quire_create(BUDGET, NULL, &cache));
    file_open(&hot, cache, BUDGET / 2);
    file_open(&loop, cache, BUDGET * 3 / 2);
    file_cycle(&hot, 3);
    hot.fetched = 0;
    for (uint64_t offset = 0; offset < 6 * loop.size; offset += PIECE) {
        file_read(&loop, offset, PIECE);
        for (uint64_t i = 0; i < PIECE / PAGE; i++)
            file_read(&hot, sim_below(hot.size / PAGE) * PAGE, 64);
    }
    file_cycle(&hot, 1);
    *lost = 1000 * hot.fetched / hot.size;
    expect_ok(quire_close(hot.object));
    expect_ok(quire_close(loop.object));
    expect_ok(quire_destroy(cache));
    device_stop();
    return NULL;
}

TEST(a_hot_set_in_use_survives_a_loop_under_any_schedule)
{
    uint64_t first = test_option("seed", 0);

    for (uint64_t seed = first; seed < first + test_option("seeds", 40); seed++) {
        uint64_t lost = 0;

        sim_run(&(struct sim_run){.seed = seed, .points_most = POINTS_MOST}, use_a_hot_set_beside_a_loop,
                &lost);
        if (test_option("verbose", 0))
            print_message("seed %" PRIu64 " lost %" PRIu64 " thousandths\n", seed, lost);
        else if (lost > 50)
            fail_because("seed %" PRIu64 " lost %" PRIu64 " thousandths", seed, lost);
    }
}
