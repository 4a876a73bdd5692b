/* Reading and writing files, on each engine, direct and buffered. */
#include "support/faults.h"
#include "support/support.h"

static const char *const setups[] = {"io=auto", "io=auto,direct=off", "io=threads", "io=threads,direct=off",
                                     "page_size=64k"};

static void read_and_extend(const char *settings, uint64_t size, uint64_t map_size)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, settings);
    const char *path = scratch_file("data", size, 1);
    quire_object *object = open_file(cache, path, O_RDWR, map_size);
    unsigned char *buf = test_alloc(size + 100);

    memset(buf, '@', size + 100);
    expect_equal(quire_size(object), size);
    expect_equal(quire_read(object, buf + 1, size + 99, 0), size);
    expect_pattern(buf + 1, size, 0, 1);
    expect(buf[0] == '@' && buf[size + 1] == '@');
    expect_equal(quire_read(object, buf, 1, size), 0);
    expect_equal(quire_read(object, buf, 1, size + TIB), 0);
    free(buf);

    object_write(object, size + 3, 1, 2);
    expect_equal(quire_size(object), size + 4);
    expect_object(object, size, 3, 0);
    end_both(cache, object);
    expect_equal(file_size(path), size + 4);
    expect_file(path, 0, size, 1);
    expect_file(path, size, 3, 0);
    expect_file(path, size + 3, 1, 2);
}

TEST(files_of_awkward_sizes_read_and_grow)
{
    static const uint64_t sizes[] = {0, 1, 512, 4092, 4095, 4096, 4097, 65535, 65537};

    for (size_t setup = 0; setup < COUNT_OF(setups); setup++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            read_and_extend(setups[setup], sizes[i], 0);
            read_and_extend(setups[setup], sizes[i], MIB);
        }
}

TEST(one_call_may_be_larger_than_the_budget)
{
    const uint64_t length = 2 * LEAST_BUDGET + 77;
    void *buf = test_alloc(length);

    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[setup]);
        const char *path = scratch_file("data", 0, 0);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        pattern_fill(buf, length, 13, 2);
        expect_equal(quire_write(object, buf, length, 13), length);
        memset(buf, 0, length);
        expect_equal(quire_read(object, buf, length, 13), length);
        expect_pattern(buf, length, 13, 2);
        end_both(cache, object);
        expect_file(path, 13, length, 2);
    }
    free(buf);
}

TEST(an_empty_range_changes_nothing)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    quire_object *object = open_file(cache, scratch_file("data", 2 * PAGE, 1), O_RDWR, 0);
    char byte = 0;

    object_write(object, 0, PAGE, 2);
    expect_equal(quire_read(object, &byte, 0, PAGE + 1), 0);
    expect_equal(quire_write(object, &byte, 0, 9 * PAGE), 0);
    expect_ok(quire_sync(object, 1, 0, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_discard(object, 1, 0));
    expect_ok(quire_allocate(object, 1, 0));
    expect_ok(quire_refresh(object, 1, 0));
    expect_ok(quire_advise(object, PAGE + 1, 0, QUIRE_WILLNEED));
    expect_ok(quire_advise(object, 0, 0, QUIRE_DONTNEED));
    expect_ok(quire_read_batch(&(struct quire_request){0}, 0, 0));
    expect_equal(quire_size(object), 2 * PAGE);
    expect_equal(counter(cache, "dirty_pages"), 1);
    expect_equal(counter(cache, "resident_pages"), 1);
    expect_object(object, 0, PAGE, 2);
    end_both(cache, object);
}

TEST(a_hit_makes_no_system_call)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", MIB, 1), O_RDONLY, 0);

    expect_object(object, 0, MIB, 1);
    fault_watch();
    for (uint64_t offset = 0; offset < MIB; offset += PAGE) {
        struct quire_span span = pin_whole(object, offset, PAGE, 0);

        expect_object(object, offset, PAGE, 1);
        quire_unpin(&span);
    }
    expect_equal(fault_calls(OS_CALLS), 0);
    end_both(cache, object);
}

TEST(a_recycled_frame_shows_nothing_of_its_past)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "idle_zero=off");
    quire_object *secret = open_file(cache, scratch_file("secret", 2 * LEAST_BUDGET, 1), O_RDONLY, 0);
    const char *path = scratch_file("data", 10, 2);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    expect_object(secret, 0, 2 * LEAST_BUDGET, 1);
    expect_ok(quire_close(secret));
    expect_object(object, 0, 10, 2);
    object_write(object, 3 * PAGE + 50, 1, 2);
    expect_ok(quire_truncate(object, 6 * PAGE));
    expect_object(object, 10, 3 * PAGE + 40, 0);
    expect_object(object, 3 * PAGE + 51, 3 * PAGE - 51, 0);
    end_both(cache, object);
    expect_file(path, 10, 3 * PAGE + 40, 0);
    expect_file(path, 3 * PAGE + 51, 3 * PAGE - 51, 0);
}

TEST(a_failed_read_is_an_error_and_can_be_tried_again)
{
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[setup]);
        const char *path = scratch_file("data", MIB, 1);
        quire_object *object = open_file(cache, path, O_RDWR, 0);
        void *buf = test_alloc(MIB);

        expect_ok(quire_advise(object, 0, 0, QUIRE_RANDOM));
        expect_object(object, 0, PAGE, 1);
        fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
        /* The first page is there, but a short count would claim the object's end. */
        expect_error(quire_read(object, buf, MIB, 0), EIO, path);
        expect_text(quire_last_error(), strerror(EIO));
        expect_error(quire_write(object, "x", 1, MIB - 9), EIO, path);
        expect_at_least(counter(cache, "io_errors"), 2);
        fault_clear();
        expect_object(object, 0, MIB, 1);
        free(buf);
        end_both(cache, object);
    }
}

TEST(short_and_interrupted_reads_are_completed)
{
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[setup]);
        quire_object *object = open_file(cache, scratch_file("data", MIB + 5, 1), O_RDONLY, 0);

        fault_inject(OS_READ, EINTR, 0, 5);
        expect_object(object, 0, 2 * PAGE, 1);
        fault_shorten(OS_READ, 4096);
        expect_object(object, 0, MIB + 5, 1);
        expect_at_least(fault_hits(), 1);
        fault_clear();
        end_both(cache, object);
    }
}

TEST(a_file_cut_by_another_gives_zeros_or_an_error)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "idle_zero=off");
    const char *path = scratch_file("data", 2 * LEAST_BUDGET, 1);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);
    struct call lost = {.object = object, .offset = 100, .length = 4 * PAGE, .tag = 0};

    expect_object(object, LEAST_BUDGET, LEAST_BUDGET, 1);
    expect_ok(truncate(path, 100));
    int64_t got = call_read(&lost);

    expect(got == -EIO || got == (int64_t)lost.length);
    end_both(cache, object);
}

TEST(a_buffer_may_lie_in_a_pin_of_the_same_object)
{
    for (uint64_t map_size = 0; map_size <= MIB; map_size += MIB) {
        quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
        quire_object *object = open_file(cache, scratch_file("data", 8 * PAGE, 1), O_RDWR, map_size);
        struct quire_span span = pin_whole(object, 0, PAGE, QUIRE_WRITE);
        unsigned char *bytes = span.data;
        unsigned char copy[100];

        expect_equal(quire_read(object, bytes, PAGE, 5 * PAGE), PAGE);
        expect_pattern(bytes, PAGE, 5 * PAGE, 1);
        expect_equal(quire_write(object, bytes, 100, 200), 100);
        expect_equal(quire_write(object, bytes + 200, 100, 3 * PAGE - 50), 100);
        expect_equal(quire_read(object, bytes + 400, 100, 0), 100);
        expect_pattern(bytes + 400, 100, 5 * PAGE, 1);
        quire_unpin(&span);
        expect_equal(quire_read(object, copy, 100, 3 * PAGE - 50), 100);
        expect_pattern(copy, 100, 5 * PAGE, 1);
        end_both(cache, object);
    }
}

TEST(offsets_past_four_gibibytes_do_not_wrap)
{
    static const uint64_t offsets[] = {2 * GIB - 3, 4 * GIB - 3, 8 * GIB, TIB - 3};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 0, 0);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        object_write(object, offsets[i], 10, 2);
    expect_object(object, 0, PAGE, 0);
    end_both(cache, object);
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        expect_file(path, offsets[i], 10, 2);
}

TEST(the_zero_region_is_zeros)
{
    size_t length = 0;
    const void *zeros = quire_zeros(&length);

    expect(zeros && zeros == quire_zeros(NULL));
    expect_at_least(length, PAGE);
    expect_pattern(zeros, length, 0, 0);
}
