/* Small reproducers of corners in which the cache once gave wrong bytes, stalled, or emptied itself. */
#include "mapping/mapped.h"

struct appending {
    quire_object *object;
    atomic_bool finished;
};

static int64_t watch_the_end(void *argument)
{
    struct appending *appending = argument;
    uint8_t bytes[8];

    while (!appending->finished) {
        uint64_t end = (uint64_t)quire_size(appending->object);

        for (int i = 0; i < 50; i++) {
            ssize_t got = quire_read(appending->object, bytes, sizeof bytes, end);

            expect_at_least(got, 0);
            expect_pattern(bytes, (size_t)got, end, NEW);
        }
    }
    return 0;
}

TEST(a_read_at_the_end_never_sees_zeros_for_bytes_being_appended)
{
    const uint64_t pages = 2000;
    quire_cache *cache = make_cache(2 * pages * PAGE, NULL);
    struct appending appending = {0};
    struct task watchers[2];

    expect_ok(quire_open_anonymous(cache, 0, NULL, &appending.object));
    for (size_t i = 0; i < COUNT_OF(watchers); i++)
        task_start(&watchers[i], watch_the_end, &appending);
    for (uint64_t page = 0; page < pages; page++) {
        object_write(appending.object, page * PAGE, PAGE, NEW);
        if (page % 20 == 0)
            usleep(1);
    }
    appending.finished = true;
    for (size_t i = 0; i < COUNT_OF(watchers); i++)
        task_finish(&watchers[i]);
    end_both(cache, appending.object);
}

TEST(pins_and_unswappable_pages_together_leave_frames_for_reads)
{
    const uint64_t pages = LEAST_BUDGET / PAGE;
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=0");
    struct store *store = store_new_computed(GIB, OLD);
    quire_object *file = store_open(store, cache, NULL);
    struct quire_span *spans = test_alloc(pages * sizeof *spans);
    quire_object *memory = NULL;
    uint64_t pinned = 0;

    expect_ok(quire_open_anonymous(cache, 0, NULL, &memory));
    object_write(memory, 0, LEAST_BUDGET / 2, NEW);
    expect_ok(quire_advise(file, 0, 0, QUIRE_RANDOM));
    while (quire_pin(file, pinned * PAGE, 1, 0, &spans[pinned]) == 0)
        expect_at_most(++pinned, pages / 2);
    expect_at_least(pinned, 1);
    expect_object(file, GIB / 2, 4 * PAGE, OLD);
    while (pinned > 0)
        quire_unpin(&spans[--pinned]);
    free(spans);
    expect_ok(quire_close(file));
    end_both(cache, memory);
    store_free(store);
}

TEST(evicting_from_a_mostly_pinned_huge_page_does_not_empty_the_cache)
{
    if (instrumentation())
        skip_because("it needs a large cache, which is too slow under %s", instrumentation());

    const uint64_t budget = 128 * MIB; /* large enough for windows to use huge pages */
    struct quire_object_options options = window_options(QUIRE_TO_END);
    quire_cache *cache = make_cache(budget, NULL);
    struct store *small = store_new_computed(2 * MIB, OLD);
    struct store *large = store_new_computed(GIB, NEW);
    quire_object *window = store_open(small, cache, &options);
    quire_object *churned = store_open(large, cache, NULL);
    struct quire_span whole = pin_whole(window, 0, 2 * MIB, 0);
    struct quire_span most = pin_whole(window, PAGE, 2 * MIB - PAGE, 0);
    uint64_t peak = 0;

    quire_unpin(&whole);
    for (uint64_t i = 0; i < 3 * budget / PAGE; i++) {
        char byte;

        expect_equal(quire_read(churned, &byte, 1, i * 7919 % (GIB / PAGE) * PAGE), 1);
        uint64_t resident = counter(cache, "resident_pages");
        peak = resident > peak ? resident : peak;
        expect_at_most(peak - resident, budget / PAGE / 8);
    }
    quire_unpin(&most);
    expect_ok(quire_close(window));
    end_both(cache, churned);
    store_free(small);
    store_free(large);
}

static int reject_sixth_page(void *context, uint64_t offset, const void *page, size_t length)
{
    (void)context;
    (void)page;
    (void)length;
    return offset == 5 * PAGE ? -EBADMSG : 0;
}

TEST(a_bad_page_in_a_prefetch_does_not_fail_a_nowait_pin_of_a_good_one)
{
    struct quire_object_options options = {.struct_size = sizeof options, .after_read = reject_sixth_page};
    struct rig rig = rig_start(NULL, 16 * PAGE, &options);
    struct quire_span span;
    int result = 0;

    expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_WILLNEED));
    await_counter(rig.cache, "resident_pages", 5, UINT64_MAX);
    await((result = quire_pin(rig.object, 9 * PAGE, 1, QUIRE_NOWAIT, &span)) != -EAGAIN);
    expect_ok(result);
    quire_unpin(&span);
    rig_end(&rig);
}

/* The shared zeros take no frame, so their page table looks idle, and freeing it undid the other fault. */
TEST(a_load_across_two_untouched_pages_ends_in_a_cache_of_few_frames)
{
    require_mappings();
    struct mapped mapped = {.cache = make_cache(4 * MIB, "page_size=64k")};
    uint8_t bytes[8];

    mapped.object = open_anonymous_window(mapped.cache, 4 * MIB);
    mapped.bytes = try_map(mapped.object, QUIRE_WRITE);
    for (uint64_t boundary = 4 * MIB - 64 * KIB; boundary > 3 * MIB; boundary -= 192 * KIB) {
        expect(touch_copy(bytes, mapped.bytes + boundary - 4, sizeof bytes));
        expect_pattern(bytes, sizeof bytes, 0, 0);
    }
    expect_at_most(counter(mapped.cache, "map_faults"), 100);
    end_mapped(&mapped);
}
