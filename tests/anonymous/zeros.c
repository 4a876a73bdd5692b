/* Zeros cost no frame, no swap and no I/O. */
#include "anonymous/anonymous.h"

static void expect_nothing_held(quire_cache *cache)
{
    expect_equal(counter(cache, "resident_pages"), 0);
    expect_equal(counter(cache, "swapped_pages"), 0);
}

TEST(unwritten_memory_takes_no_frame)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, TIB);
    char bytes[100];
    struct quire_request request = {object, memset(bytes, 1, sizeof bytes), sizeof bytes, GIB - 50, 0};

    fault_watch();
    expect_object(object, 3, 4 * LEAST_BUDGET, 0);
    expect_object(object, TIB - MIB, MIB, 0);
    expect_ok(quire_read_batch(&request, 1, QUIRE_NOWAIT));
    expect_pattern(bytes, sizeof bytes, 0, 0);
    expect_ok(quire_advise(object, 0, MIB, QUIRE_WILLNEED));
    expect_nothing_held(cache);
    expect_equal(fault_calls(OS_READ) + fault_calls(OS_WRITE), 0);
    end_both(cache, object);
}

TEST(an_untouched_tebibyte_costs_kilobytes)
{
    enum { OBJECTS = 256 };
    quire_object *objects[OBJECTS];

    require_plain_process();
    quire_cache *cache = make_cache(64 * MIB, NULL);
    uint64_t before = footprint_start();
    for (size_t i = 0; i < OBJECTS; i++) {
        objects[i] = open_anonymous(cache, TIB);
        expect_object(objects[i], TIB / 2, PAGE, 0);
    }
    expect_at_most((footprint_peak() - before) / OBJECTS, 16 * KIB);
    for (size_t i = 0; i < OBJECTS; i++)
        expect_ok(quire_close(objects[i]));
    end_cache(cache);
}

static const char *sparse_file(uint64_t size, uint64_t data_at)
{
    const char *path = scratch_file("sparse", size, 0);
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    file_write(path, data_at, PAGE, FIRST);
    off_t data = lseek(fd, 0, SEEK_DATA);
    close(fd);
    if (data != (off_t)data_at)
        skip_because("this file system does not tell where its holes are");
    return path;
}

TEST(a_hole_in_a_file_takes_no_frame_and_no_read)
{
    const char *path = sparse_file(GIB, 32 * MIB);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);

    fault_watch();
    expect_object(object, 0, 16 * MIB, 0);
    expect_object(object, GIB - MIB - 1, MIB + 1, 0);
    expect_nothing_held(cache);
    expect_equal(fault_calls(OS_READ), 0);
    expect_object(object, 31 * MIB, MIB, 0);
    expect_object(object, 32 * MIB, PAGE, FIRST);
    expect_object(object, 32 * MIB + PAGE, MIB, 0);
    end_both(cache, object);
}

/* What is known of one hole must not be lost in learning about the other. */
TEST(a_range_may_have_its_ends_in_two_holes)
{
    const char *path = sparse_file(4 * MIB, 2 * MIB);
    const uint64_t from = 2 * MIB - 8 * PAGE + 1;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR, 0);
    uint8_t *bytes = test_alloc(16 * PAGE);

    expect_equal(quire_read(object, bytes, 16 * PAGE, from), 16 * PAGE);
    expect_pattern(bytes, 8 * PAGE - 1, from, 0);
    expect_pattern(bytes + 8 * PAGE - 1, PAGE, 2 * MIB, FIRST);
    expect_pattern(bytes + 9 * PAGE - 1, 7 * PAGE + 1, 2 * MIB + PAGE, 0);
    expect_ok(quire_discard(object, from, 16 * PAGE));
    expect_object(object, 0, 4 * MIB, 0);
    free(bytes);
    end_both(cache, object);
    expect_file(path, 0, 4 * MIB, 0);
}

TEST(a_hole_that_is_filled_is_a_hole_no_longer)
{
    const char *path = sparse_file(64 * MIB, 32 * MIB);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    expect_object(object, 0, 8 * MIB, 0);
    object_write(object, MIB + 1, 100, SECOND);
    expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_advise(object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    expect_object(object, 0, MIB + 1, 0);
    expect_object(object, MIB + 1, 100, SECOND);

    expect_object(object, 4 * MIB, MIB, 0);
    file_write(path, 4 * MIB, PAGE, THIRD);
    expect_ok(quire_refresh(object, 4 * MIB, PAGE));
    expect_object(object, 4 * MIB, PAGE, THIRD);
    end_both(cache, object);
}

TEST(pages_of_zeros_take_nothing_and_free_what_was_there)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, 0);

    object_write(object, 0, size, 0);
    expect_equal(quire_size(object), size);
    expect_nothing_held(cache);
    object_write(object, 0, size, FIRST);
    expect_at_least(counter(cache, "swapped_pages"), 1);
    object_write(object, 0, size, 0);
    expect_nothing_held(cache);
    expect_object(object, 0, size, 0);
    end_both(cache, object);
}

TEST(one_byte_anywhere_in_a_page_is_not_zeros)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, PAGE);
    uint8_t *room = test_alloc(PAGE + 64);

    for (uint64_t at = 0; at < PAGE; at++) {
        uint8_t *page = room + at % 61; /* and at any alignment of the buffer */
        uint8_t byte = 0;

        page[at] = (uint8_t)(1U << at % 8);
        expect_equal(quire_write(object, page, PAGE, 0), PAGE);
        expect_equal(quire_read(object, &byte, 1, at), 1);
        expect_equal(byte, page[at]);
        page[at] = 0;
    }
    free(room);
    end_both(cache, object);
}

TEST(zeros_written_over_a_pinned_page_show_in_the_pin)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_anonymous(cache, 2 * PAGE);
    struct quire_span span;

    /* A pin of unwritten memory sees later writes too, so it cannot be the shared zeros. */
    expect_ok(quire_pin(object, 0, PAGE, 0, &span));
    expect_pattern(span.data, PAGE, 0, 0);
    object_write(object, 0, PAGE, FIRST);
    expect_pattern(span.data, PAGE, 0, FIRST);
    object_write(object, 0, PAGE, 0);
    expect_pattern(span.data, PAGE, 0, 0);
    object_write(object, 0, PAGE, SECOND);
    expect_pattern(span.data, PAGE, 0, SECOND);
    quire_unpin(&span);
    end_both(cache, object);
}

TEST(the_zero_region_is_shared_and_read_only)
{
    size_t length = 0;
    const void *zeros = quire_zeros(&length);
    int source = open(scratch_file("data", 1, FIRST), O_RDONLY | O_CLOEXEC);

    expect(zeros == quire_zeros(NULL));
    expect_at_least(length, PAGE);
    expect_pattern(zeros, length, 0, 0);
    expect_equal(read(source, (void *)zeros, 1), -1);
    expect_equal(errno, EFAULT);
    close(source);
}

static int (*plain_write)(void *context, const struct iovec *iov, int count, uint64_t offset);

static int write_from_zero_region(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    size_t length;
    uintptr_t zeros = (uintptr_t)quire_zeros(&length);

    for (int i = 0; i < count; i++)
        expect((uintptr_t)iov[i].iov_base - zeros < length);
    return plain_write(context, iov, count, offset);
}

TEST(a_store_that_cannot_discard_is_written_from_the_zero_region)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct store *store = store_new(2 * LEAST_BUDGET + 2 * PAGE, FIRST);

    plain_write = store->pager.write;
    store->pager.write = write_from_zero_region;
    store->pager.discard = NULL;
    quire_object *object = store_open(store, cache, NULL);
    expect_ok(quire_discard(object, PAGE, 2 * LEAST_BUDGET));
    expect_nothing_held(cache);
    end_both(cache, object);
    expect_store(store, 0, PAGE, FIRST);
    expect_store(store, PAGE, 2 * LEAST_BUDGET, 0);
    expect_store(store, PAGE + 2 * LEAST_BUDGET, PAGE, FIRST);
    store_free(store);
}

TEST(a_file_system_that_cannot_punch_holes_gets_zeros)
{
    const char *path = scratch_file("data", 2 * MIB, FIRST);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    fault_inject(OS_FALLOCATE, EOPNOTSUPP, 0, FAULT_FOREVER);
    expect_ok(quire_discard(object, 100, 2 * MIB));
    expect_at_least(fault_hits(), 1);
    end_both(cache, object);
    expect_equal(file_size(path), 2 * MIB);
    expect_file(path, 0, 100, FIRST);
    expect_file(path, 100, 2 * MIB - 100, 0);
}
