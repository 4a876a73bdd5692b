/* The budget is hard, and nearly all of it holds pages. Each measure of memory runs in a child of its own. */
#include "support/inside.h"
#include "support/store.h"

#include <sys/resource.h>

#define SLACK (4 * MIB)

struct load {
    uint64_t budget;
    uint64_t size;
    uint64_t map_size;
    bool scattered;
    uint64_t share; /* the least percentage of the budget that must hold pages */
};

static void fill_three_times(void *argument)
{
    const struct load *load = argument;
    struct quire_object_options options = window_options(load->map_size);
    struct store *store = store_new_computed(load->size, 1);
    struct rng rng = rng_start(0);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(load->budget, NULL);
    quire_object *object = store_open(store, cache, &options);
    char buf[64];

    for (uint64_t i = 0; i < 3 * load->budget / PAGE; i++) {
        uint64_t offset = (load->scattered ? rng_below(&rng, load->size / PAGE) : i) * PAGE;

        expect_equal(quire_read(object, buf, sizeof buf, offset), sizeof buf);
        expect_pattern(buf, sizeof buf, offset, 1);
        if (i % 128 == 0)
            expect_at_most(footprint_lap() - before, load->budget + SLACK);
    }
    expect_at_most(footprint_peak() - before, load->budget + SLACK);
    /* Pages that are being read ahead count once they arrive. */
    await_counter(cache, "resident_pages", load->budget * load->share / 100 / PAGE, UINT64_MAX);
    end_both(cache, object);
    expect_at_most(footprint_start(), before + SLACK);
}

static void measure(struct load load)
{
    require_plain_process();
    run_in_child(fill_three_times, &load);
}

TEST(a_dense_object_fills_95_percent)
{
    measure((struct load){.budget = 64 * MIB, .size = GIB, .share = 95});
}

TEST(pages_scattered_over_a_tebibyte_fill_75_percent)
{
    measure((struct load){.budget = 64 * MIB, .size = TIB, .scattered = true, .share = 75});
}

TEST(the_largest_object_stays_within_the_least_budget)
{
    measure((struct load){.budget = LEAST_BUDGET, .size = QUIRE_MAX_SIZE, .scattered = true, .share = 1});
}

TEST(a_scattered_window_stays_within_the_budget)
{
    measure((struct load){.budget = 16 * MIB, .size = TIB, .map_size = TIB, .scattered = true, .share = 1});
}

static int64_t read_a_page_of_each_table(void *object)
{
    char byte = 0;
    int64_t result = 1;

    for (uint64_t i = 0; result == 1 && i < 2 * LEAST_BUDGET / PAGE; i++)
        result = quire_read(object, &byte, 1, i * (PAGE / sizeof(uint64_t) * PAGE));
    return result;
}

static void in_a_wide_window(void (*check)(quire_cache *cache, quire_object *object))
{
    require_plain_process();
    struct quire_object_options options = window_options(TIB);
    struct store *store = store_new_computed(TIB, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = store_open(store, cache, &options);

    check(cache, object);
    end_both(cache, object);
    store_free(store);
}

static void read_beside_a_stalled_sweep(quire_cache *cache, quire_object *object)
{
    struct task reader;

    stall_in_sweep(object, true);
    task_start(&reader, read_a_page_of_each_table, object);
    await(reader.done || (counter(cache, "evictions") && !counter(cache, "resident_pages")));
    sleep_ms(20);
    stall_in_sweep(object, false);
    expect_equal(task_finish(&reader), 1);
}

TEST(a_read_waits_for_a_thread_that_is_slow_to_free_page_tables)
{
    in_a_wide_window(read_beside_a_stalled_sweep);
}

static void pin_beside_idle_tables(quire_cache *cache, quire_object *object)
{
    (void)cache;
    expect_equal(read_a_page_of_each_table(object), 1);
    expect_ok(quire_advise(object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    struct quire_span span = pin_whole(object, 0, LEAST_BUDGET / 8 * 5, 0);
    quire_unpin(&span);
}

TEST(idle_page_tables_give_way_to_a_pin)
{
    in_a_wide_window(pin_beside_idle_tables);
}

static void churn_a_file(void *settings)
{
    const uint64_t budget = 8 * MIB;
    const char *path = scratch_file("data", 0, 0);
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(budget, settings);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    object_write(object, 0, 4 * budget, 1);
    expect_object(object, 0, 4 * budget, 1);
    expect_at_most(footprint_peak() - before, budget + SLACK);
    end_both(cache, object);
}

TEST(writing_and_reading_a_file_stay_within_the_budget)
{
    require_plain_process();
    run_in_child(churn_a_file, (void *)"io=auto");
    run_in_child(churn_a_file, (void *)"io=threads");
}

enum { FILES = 10000 };

static void open_many_files(void *unused)
{
    static quire_object *objects[FILES];
    const uint64_t budget = 32 * MIB;
    struct rlimit limit;
    char name[16];

    (void)unused;
    expect_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < FILES + 100)
        skip_because("the hard limit on descriptors is below %d", FILES + 100);
    /* One descriptor a file must do. */
    limit.rlim_cur = FILES + 100;
    expect_ok(setrlimit(RLIMIT_NOFILE, &limit));
    expect_ok(chdir(scratch_dir()));
    uint64_t before = footprint_start();
    quire_cache *cache = make_cache(budget, NULL);

    for (uint64_t i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "%d", (int)i);
        objects[i] = open_file(cache, name, O_RDWR | O_CREAT, 0);
        expect_ok(quire_truncate(objects[i], 100));
        expect_object(objects[i], 0, 100, 0);
        if (i % 50 == 0)
            object_write(objects[i], 0, 100, i + 1);
    }
    check_cache(cache);
    if (!instrumentation())
        expect_at_most(footprint_peak() - before, budget + SLACK);
    for (uint64_t i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "%d", (int)i);
        expect_ok(quire_close(objects[i]));
        expect_file(name, 0, 100, i % 50 == 0 ? i + 1 : 0);
    }
    end_cache(cache);
}

TEST(ten_thousand_files_work)
{
    run_in_child(open_many_files, NULL);
}

TEST(handles_that_do_not_fit_are_enomem)
{
    const size_t most = 200000;
    quire_object **objects = test_alloc(most * sizeof(quire_object *));
    struct rig rig = rig_start(NULL, 2 * LEAST_BUDGET, NULL);
    size_t count = 0;
    int result = 0;

    expect_object(rig.object, 0, 2 * LEAST_BUDGET, 1);
    while (count < most && (result = quire_open_anonymous(rig.cache, PAGE, NULL, &objects[count])) == 0)
        count++;
    expect_error(result, ENOMEM, "budget");
    expect_at_least(count, 1000);
    object_write(rig.object, 5, MIB, 2);
    expect_object(rig.object, 5, MIB, 2);
    check_cache(rig.cache);
    while (count > 0)
        expect_ok(quire_close(objects[--count]));
    expect_object(rig.object, LEAST_BUDGET, LEAST_BUDGET, 1);
    expect_at_least(counter(rig.cache, "resident_pages") * PAGE, LEAST_BUDGET / 2);
    rig_end(&rig);
    free(objects);
}

/* Exact, unlike VmRSS, which lags before Linux 6.2. */
static uint64_t anonymous_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "Anonymous", 10) * KIB;
}

static void touch_nothing(void *unused)
{
    uint64_t before = anonymous_bytes();
    size_t length = 0;
    const void *zeros = quire_zeros(&length);

    (void)unused;
    expect_pattern(zeros, length, 0, 0);
    expect_at_most(anonymous_bytes(), before + length / 4);
}

TEST(the_zero_region_costs_no_memory)
{
    require_plain_process();
    run_in_child(touch_nothing, NULL);
}
