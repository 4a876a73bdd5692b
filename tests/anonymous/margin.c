/* Pages that cannot be cleaned, of whatever kinds together, leave frames through which to read. */
#include "anonymous/anonymous.h"
#include "mapping/mapped.h"

#define PLENTY (4 * LEAST_BUDGET)

struct crowd {
    quire_cache *cache;
    quire_object *memory, *file, *sound;
    struct store *full, *sound_store;
    uint64_t in_memory, in_file; /* the bytes that were accepted */
    struct quire_span span;
};

/* Some memory is in swap already. From then on neither swap nor the file takes more. */
static struct crowd crowd_start(bool disk_is_full)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct crowd crowd = {.cache = make_cache(LEAST_BUDGET, NULL),
                          .full = store_new(PLENTY, FIRST),
                          .sound_store = store_new(PLENTY, FIRST),
                          .in_memory = LEAST_BUDGET};

    crowd.memory = open_anonymous(crowd.cache, PLENTY);
    crowd.file = store_open(crowd.full, crowd.cache, &options);
    crowd.sound = store_open(crowd.sound_store, crowd.cache, &options);
    object_write(crowd.memory, 0, crowd.in_memory, SECOND);
    expect_ok(quire_advise(crowd.memory, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    await_counter(crowd.cache, "dirty_anonymous_pages", 0, 0);
    if (disk_is_full)
        fault_inject(OS_WRITE, ENOSPC, 0, FAULT_FOREVER);
    else
        expect_ok(quire_set(crowd.cache, "swap_limit", "1M"));
    crowd.full->tap[STORE_WRITE].error = ENOSPC;
    return crowd;
}

static void fill_memory(struct crowd *crowd)
{
    expect_equal(write_while_accepted(crowd->memory, &crowd->in_memory, PLENTY, SECOND), -ENOSPC);
}

static void fill_file(struct crowd *crowd)
{
    expect_equal(write_while_accepted(crowd->file, &crowd->in_file, PLENTY, SECOND), -ENOSPC);
}

static void pin_half(struct crowd *crowd)
{
    crowd->span = pin_whole(crowd->sound, 0, LEAST_BUDGET / 2, 0);
}

static void pin_the_most(struct crowd *crowd)
{
    size_t length = LEAST_BUDGET;

    while (length && quire_pin(crowd->sound, 0, length, 0, &crowd->span) != 0)
        length -= PAGE;
}

static void read_all_and_end(struct crowd *crowd)
{
    expect_object(crowd->memory, 0, crowd->in_memory, SECOND);
    expect_object(crowd->file, 0, crowd->in_file, SECOND);
    expect_object(crowd->file, PLENTY - MIB, MIB, FIRST);
    expect_object(crowd->sound, PLENTY - MIB, MIB, FIRST);
    check_cache(crowd->cache);

    fault_clear();
    crowd->full->tap[STORE_WRITE].error = 0;
    quire_unpin(&crowd->span);
    expect_ok(quire_close(crowd->file));
    expect_store(crowd->full, 0, crowd->in_file, SECOND);
    expect_ok(quire_close(crowd->sound));
    end_both(crowd->cache, crowd->memory);
    store_free(crowd->full);
    store_free(crowd->sound_store);
}

static void crowd_in_order(void (*first)(struct crowd *), void (*second)(struct crowd *),
                           void (*third)(struct crowd *))
{
    for (int disk_is_full = 0; disk_is_full < 2; disk_is_full++) {
        struct crowd crowd = crowd_start(disk_is_full);

        first(&crowd);
        second(&crowd);
        third(&crowd);
        read_all_and_end(&crowd);
    }
}

TEST(a_full_file_and_then_full_swap)
{
    crowd_in_order(fill_file, fill_memory, fill_file);
}

TEST(full_swap_and_then_a_full_file)
{
    crowd_in_order(fill_memory, fill_file, fill_memory);
}

TEST(pins_and_then_both)
{
    crowd_in_order(pin_half, fill_file, fill_memory);
    crowd_in_order(pin_half, fill_memory, fill_file);
}

TEST(a_full_file_and_then_pins)
{
    crowd_in_order(fill_file, pin_the_most, fill_memory);
}

static uint64_t untied_frames(quire_cache *cache)
{
    return counter(cache, "frames") - counter(cache, "bookkeeping_pages") - counter(cache, "dirty_pages") -
           counter(cache, "dirty_anonymous_pages") - counter(cache, "pinned_pages");
}

TEST(one_long_pin_of_resident_pages_leaves_as_much_as_one_of_absent_pages)
{
    struct crowd crowd = crowd_start(false);

    fill_file(&crowd);
    expect_ok(quire_set(crowd.cache, "free_target", "0"));
    size_t length = 0;
    for (; quire_pin(crowd.sound, 0, length + PAGE, 0, &crowd.span) == 0; length += PAGE) {
        quire_unpin(&crowd.span);
        expect_ok(quire_advise(crowd.sound, length, PAGE, QUIRE_DONTNEED));
    }
    expect_at_least(length, LEAST_BUDGET / 8);
    for (int round = 0; round < 4; round++)
        expect_object(crowd.sound, 0, length + 4 * PAGE, FIRST);
    expect_error(quire_pin(crowd.sound, 0, length + 4 * PAGE, 0, &crowd.span), ENOSPC, "cannot be cleaned");
    read_all_and_end(&crowd);
}

/* The pin that comes last may take a frame for its index nodes. Which pin does depends on their distance. */
TEST(a_few_scattered_pins_leave_frames_for_a_read)
{
    /* The reserve, a page and its staging frame, its nodes at worst, and two for the idle thread. */
    const uint64_t read_frames = 4 + 2 + (24 * KIB + PAGE - 1) / PAGE + 2;

    for (unsigned shift = 24; shift <= 36; shift += 2) {
        struct crowd crowd = crowd_start(false);
        struct store *store = store_new_computed(UINT64_C(1) << 42, FIRST);
        quire_object *sparse = store_open(store, crowd.cache, NULL);
        struct quire_span spans[32];
        uint64_t count = 0;

        fill_memory(&crowd);
        fill_file(&crowd);
        while (quire_pin(sparse, count << shift, 1, 0, &spans[count]) == 0)
            expect_at_most(++count, COUNT_OF(spans) - 1);
        expect_at_least(count, 1);
        expect_at_least(untied_frames(crowd.cache), read_frames);
        expect_object(sparse, UINT64_C(1) << 41, MIB, FIRST);
        while (count)
            quire_unpin(&spans[--count]);
        expect_ok(quire_close(sparse));
        store_free(store);
        read_all_and_end(&crowd);
    }
}

TEST(a_sound_file_is_written_beside_both)
{
    struct crowd crowd = crowd_start(false);

    fill_file(&crowd);
    fill_memory(&crowd);
    object_write(crowd.sound, 0, MIB, THIRD);
    expect_ok(sync_all(crowd.sound, QUIRE_SYNC_WRITTEN));
    expect_store(crowd.sound_store, 0, MIB, THIRD);
    read_all_and_end(&crowd);
}

TEST(stores_to_the_mapping_of_a_full_file)
{
    require_mappings();
    struct crowd crowd = crowd_start(false);
    char *bytes = try_map(crowd.file, QUIRE_WRITE);
    void *page = test_alloc(PAGE);

    for (;; crowd.in_file += PAGE) {
        expect_at_most(crowd.in_file, LEAST_BUDGET);
        pattern_fill(page, PAGE, crowd.in_file, SECOND);
        if (!touch_copy(bytes + crowd.in_file, page, PAGE))
            break;
    }
    free(page);
    expect_at_least(crowd.in_file, LEAST_BUDGET / 2);
    expect_pattern(bytes + PLENTY - MIB, MIB, PLENTY - MIB, FIRST);
    expect_ok(quire_unmap(crowd.file));
    read_all_and_end(&crowd);
}

/* Large pages make the margin so few frames that each one counts. */
TEST(a_store_across_two_large_pages_ends_beside_memory_with_no_swap)
{
    const uint64_t page = 64 * KIB;

    require_mappings();
    struct quire_object_options options = window_options(QUIRE_TO_END);
    quire_cache *cache = make_cache(LEAST_BUDGET, "page_size=64K,swap_limit=0");
    struct store *store = store_new(4 * page, FIRST);
    quire_object *file = store_open(store, cache, &options);
    quire_object *memory = open_anonymous(cache, PLENTY);
    char *bytes = try_map(file, QUIRE_WRITE);
    uint64_t stored = 0;
    struct task storer;

    expect_pattern(bytes, 4 * page, 0, FIRST);
    expect_equal(write_while_accepted(memory, &stored, PLENTY, SECOND), -ENOMEM);
    struct quire_span span = pin_whole(file, 3 * page, 1, 0); /* last, so that it comes out of the margin */
    task_start(&storer, touch_store_across, bytes + page);
    await(storer.done);
    expect_equal(task_finish(&storer), true);
    quire_unpin(&span);
    expect_ok(quire_unmap(file));
    expect_ok(quire_close(file));
    end_both(cache, memory);
    store_free(store);
}
