/* Huge pages in mappings, and the spares that they become. Without huge pages, the same must hold of small
 * ones. */
#include "mapping/mapped.h"
#include "os/areas.h"
#include "support/faults.h"
#include "support/inside.h"

#include <signal.h>

#define BUDGET (64 * MIB)
#define BURST (BUDGET / 4)
#define SPAN (2 * MIB)

static uint64_t huge_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "AnonHugePages", 10) * KIB;
}

static struct mapped map_file_to_read(quire_cache *cache, const char *path)
{
    struct mapped mapped = {
        .cache = cache, .path = path, .object = open_file(cache, path, O_RDWR, QUIRE_TO_END)};

    mapped.bytes = try_map(mapped.object, 0);
    return mapped;
}

static struct mapped map_heap(quire_cache *cache, uint64_t size)
{
    struct mapped mapped = {.cache = cache, .object = open_anonymous_window(cache, size)};

    mapped.bytes = try_map(mapped.object, QUIRE_WRITE);
    return mapped;
}

static void close_mapped(const struct mapped *mapped)
{
    expect_ok(quire_unmap(mapped->object));
    expect_ok(quire_close(mapped->object));
    if (mapped->store)
        store_free(mapped->store);
}

static void require_spares(void)
{
    require_huge_pages();
    if (!os_split_keeps_protection() && !maps_by_protection())
        skip_because("on this kernel, userfaultfd is not safe with huge pages");
}

/* Checks that each page is zeros before it soils it. */
static void soil(const struct mapped *heap)
{
    mapped_stores_begin();
    for (uint64_t at = 0; at < BURST; at += PAGE) {
        heap->bytes[at] = 1;
        expect_mapped(*heap, at + 1, PAGE - 1, 0);
        memset(heap->bytes + at, 0xff, PAGE);
    }
    mapped_stores_end();
}

struct burst {
    uint64_t ready; /* bytes that were zeroed beforehand */
    uint64_t whole; /* bytes that came in as huge pages, which depends on the order of the faults */
};

/* Soils the pages and frees them. */
static struct burst burst(const struct mapped *heap)
{
    uint64_t before = counter(heap->cache, "zero_fills_prezeroed");

    soil(heap);
    uint64_t whole = huge_tables(heap->object) * SPAN;
    expect_ok(quire_discard(heap->object, 0, QUIRE_TO_END));
    return (struct burst){(counter(heap->cache, "zero_fills_prezeroed") - before) * PAGE, whole};
}

static void read_through_the_pool(quire_cache *cache, uint64_t size, uint64_t least_resident)
{
    struct store *store = store_new_computed(size, OLD);
    quire_object *object = store_open(store, cache, NULL);

    expect_object(object, 0, size, OLD);
    expect_at_least(counter(cache, "resident_pages") * PAGE, least_resident);
    check_cache(cache);
    expect_ok(quire_close(object));
    store_free(store);
}

TEST(a_scan_stays_on_huge_pages_and_within_the_budget)
{
    const uint64_t size = 3 * BUDGET;

    require_plain_process();
    require_spares();
    uint64_t before = footprint_start();
    uint64_t huge_before = huge_bytes();
    struct mapped mapped = map_computed(make_cache(BUDGET, NULL), size);

    expect_mapped(mapped, 0, size, OLD);
    expect_at_least(huge_bytes() - huge_before, BUDGET * 3 / 4);
    expect_at_most(footprint_peak() - before, BUDGET + 4 * MIB);
    expect_at_most(mapped.store->tap[STORE_READ].bytes, size + size / 20);
    end_mapped(&mapped);
}

TEST(a_reused_page_shows_zeros_past_the_end_of_a_file)
{
    const uint64_t size = 2 * BUDGET - 100;

    require_mappings();
    struct mapped mapped = map_computed(make_cache(BUDGET, NULL), size);

    expect_mapped(mapped, 0, size, OLD);
    expect_mapped(mapped, size, 100, 0);
    end_mapped(&mapped);
}

static int refuse_one_page(void *context, uint64_t offset, const void *page, size_t length)
{
    (void)context;
    (void)page;
    (void)length;
    return offset == 4 * SPAN + 7 * PAGE ? -EBADMSG : 0;
}

TEST(a_bad_page_in_a_span_fails_alone)
{
    require_true_faults();
    const uint64_t bad = 4 * SPAN + 7 * PAGE;
    struct quire_object_options options = window_options(QUIRE_TO_END);

    require_mappings();
    struct mapped mapped = {.cache = make_cache(BUDGET, NULL), .store = store_new_computed(BURST, OLD)};
    options.after_read = refuse_one_page;
    mapped.object = store_open(mapped.store, mapped.cache, &options);
    mapped.bytes = try_map(mapped.object, 0);

    expect_mapped(mapped, 0, bad, OLD);
    expect(!can_load(mapped.bytes + bad));
    expect_mapped(mapped, bad + PAGE, BURST - bad - PAGE, OLD);
    end_mapped(&mapped);
}

static void store_to_a_clean_span(void *unused)
{
    struct mapped mapped = map_computed(make_cache(BUDGET, NULL), BURST);

    (void)unused;
    forbid_core_files();
    expect_mapped(mapped, 0, BURST, OLD);
    *(volatile uint8_t *)(mapped.bytes + BURST / 2) = 1;
}

TEST(a_store_to_a_read_only_span_is_sigsegv)
{
    require_plain_process();
    require_mappings();
    scratch_dir();
    expect_death_by(SIGSEGV, store_to_a_clean_span, NULL);
}

TEST(changes_to_a_span_that_came_in_clean_are_tracked_by_the_page)
{
    const uint64_t zeros = 5 * SPAN + PAGE;
    const uint64_t written = 5 * SPAN + 9 * PAGE;
    const uint64_t stored = 6 * SPAN + PAGE;

    require_mappings();
    const char *path = scratch_file("data", BURST, OLD);
    file_write(path, zeros, PAGE, 0);
    struct mapped mapped = map_file_to_read(make_cache(BUDGET, "dirty_age=off"), path);
    expect_mapped(mapped, 0, zeros, OLD);
    expect_mapped(mapped, zeros + PAGE, BURST - zeros - PAGE, OLD);

    object_write(mapped.object, written, 10, NEW);
    expect_mapped(mapped, written, 10, NEW);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));

    struct mapped writer = {.object = open_file(mapped.cache, path, O_RDWR, QUIRE_TO_END)};
    writer.bytes = try_map(writer.object, QUIRE_WRITE);
    fill_mapped(writer, zeros, 10, NEWER);
    fill_mapped(writer, stored, 10, NEWER);
    expect_equal(counter(mapped.cache, "dirty_pages"), 2);
    close_mapped(&writer);
    end_mapped(&mapped);
    expect_file(path, written, 10, NEW);
    expect_file(path, zeros, 10, NEWER);
    expect_file(path, stored, 10, NEWER);
}

/* On a busy machine the spares could lapse before the idle thread has zeroed them. */
TEST(first_stores_draw_on_spares_that_were_zeroed_while_idle)
{
    require_spares();
    struct mapped heap = map_heap(make_cache(BUDGET, "release_after=off"), BURST);
    struct burst last = burst(&heap);
    bool was_all_ready = false;

    for (int round = 0; round < 4; round++) {
        uint64_t stock = last.whole;

        await_counter(heap.cache, "zeroed_pages", stock / PAGE, UINT64_MAX);
        last = burst(&heap);
        expect_at_least(last.ready, stock < last.whole ? stock : last.whole);
        expect_at_most(last.ready, last.whole);
        was_all_ready |= last.ready == BURST - SPAN;
    }
    /* The first span is touched in small runs, while the touches prove to be in order. */
    expect(was_all_ready);
    end_mapped(&heap);
}

/* The daemon finds frames for each new spare while the burst's faults take frames too. */
TEST(a_burst_does_not_take_the_frames_of_the_spares_that_it_earns)
{
    require_spares();
    for (uint64_t round = 0; round < test_option("bursts", instrumentation() ? 20 : 200); round++) {
        struct mapped heap = map_heap(make_cache(BUDGET, "idle_zero_rate=1,release_after=off"), BURST);

        mapped_stores_begin();
        for (uint64_t at = 0; at < BURST; at += PAGE)
            heap.bytes[at] = 1;
        mapped_stores_end();
        /* The order of the faults decides how many spans came whole, and each of those earns a spare. */
        await(huge_tables(heap.object) && spares_kept(heap.object) >= huge_tables(heap.object));
        end_mapped(&heap);
    }
}

TEST(first_stores_find_zeros_in_spares_that_held_data)
{
    require_mappings();
    struct mapped file = map_computed(make_cache(BUDGET, "idle_zero=off"), BURST);
    struct mapped heap = map_heap(file.cache, BURST);

    expect_mapped(file, 0, BURST, OLD);
    close_mapped(&file);
    expect_equal(burst(&heap).ready, 0);
    expect_equal(burst(&heap).ready, 0);
    expect_equal(counter(heap.cache, "idle_zeroed_pages"), 0);
    end_mapped(&heap);
}

/* The page protection mechanism has no other way in, so there the access fails. */
TEST(a_spare_that_cannot_be_moved_is_copied_or_dropped)
{
    require_spares();
    struct mapped file = map_computed(make_cache(BUDGET, NULL), BURST);
    struct mapped heap = map_heap(file.cache, BURST);

    expect_mapped(file, 0, BURST, OLD);
    if (!maps_by_protection()) {
        expect_ok(quire_advise(file.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
        fault_inject(OS_MOVE, ENOMEM, 0, FAULT_FOREVER);
        expect_mapped(file, 0, BURST, OLD);
    }
    fault_inject(OS_MOVE, ENOMEM, 0, FAULT_FOREVER);
    close_mapped(&file);
    fault_clear();
    soil(&heap);
    end_mapped(&heap);
}

/* At this rate the idle thread is still at work on a spare when the pool wants its frames. */
TEST(spares_give_way_to_the_pool_even_while_they_are_being_zeroed)
{
    require_plain_process();
    require_spares();
    uint64_t before = footprint_start();
    struct mapped heap = map_heap(make_cache(BUDGET, "idle_zero_rate=20,release_after=off"), BURST);

    burst(&heap);
    await_counter(heap.cache, "idle_zeroed_pages", 1, UINT64_MAX);
    read_through_the_pool(heap.cache, 2 * BUDGET, BUDGET * 9 / 10);
    expect_at_most(footprint_peak() - before, BUDGET + 4 * MIB);
    expect_ok(quire_set(heap.cache, "idle_zero_rate", "0"));
    burst(&heap);
    burst(&heap);
    end_mapped(&heap);
}

struct crowd {
    quire_cache *cache;
    const char *path;
    uint64_t rounds;
};

static int64_t scan_mapped(void *argument)
{
    const struct crowd *crowd = argument;

    for (uint64_t round = 0; round < crowd->rounds; round++) {
        struct mapped mapped = map_file_to_read(crowd->cache, crowd->path);

        for (uint64_t at = 0; at < BUDGET; at += PAGE)
            expect_mapped(mapped, at, 64, OLD);
        close_mapped(&mapped);
    }
    return 0;
}

/* Rewrites bytes that the scans do not look at, and gives up and pins ranges under them. */
static int64_t disturb(void *argument)
{
    const struct crowd *crowd = argument;
    struct mapped mapped = {.object = open_file(crowd->cache, crowd->path, O_RDWR, QUIRE_TO_END)};
    struct rng rng = rng_start(0);

    for (uint64_t step = 0; step < 8 * crowd->rounds; step++) {
        uint64_t at = rng_below(&rng, (BUDGET - SPAN) / PAGE) * PAGE + 64;
        struct quire_span span = pin_whole(mapped.object, at, SPAN, 0);

        quire_unpin(&span);
        if (step % 4 == 3) {
            mapped.bytes = try_map(mapped.object, QUIRE_WRITE);
            fill_mapped(mapped, at, 64, NEW + step);
            expect_ok(quire_unmap(mapped.object));
        } else {
            object_write(mapped.object, at, 64, NEW + step);
        }
        expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
        expect_file(crowd->path, at, 64, NEW + step);
        expect_ok(quire_advise(mapped.object, rng_below(&rng, BUDGET), 4 * SPAN, QUIRE_DONTNEED));
    }
    return quire_close(mapped.object);
}

static int64_t burst_often(void *argument)
{
    const struct crowd *crowd = argument;
    struct mapped heap = map_heap(crowd->cache, BURST);

    for (uint64_t round = 0; round < crowd->rounds; round++)
        burst(&heap);
    close_mapped(&heap);
    return 0;
}

static int64_t use_the_pool(void *argument)
{
    const struct crowd *crowd = argument;

    for (uint64_t round = 0; round < crowd->rounds; round++)
        read_through_the_pool(crowd->cache, BUDGET >> round % 4, 0);
    return 0;
}

/* --rounds=N makes it a soak. */
TEST(huge_pages_go_round_between_scans_bursts_and_the_pool)
{
    int64_t (*const bodies[])(void *) = {scan_mapped, scan_mapped, disturb,
                                         burst_often, burst_often, use_the_pool};
    struct task tasks[COUNT_OF(bodies)];

    require_mappings();
    struct crowd crowd = {make_cache(BUDGET, NULL), scratch_file("data", BUDGET, OLD),
                          test_option("rounds", 3)};
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        task_start(&tasks[i], bodies[i], &crowd);
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        expect_ok(task_finish(&tasks[i]));
    end_cache(crowd.cache);
}
