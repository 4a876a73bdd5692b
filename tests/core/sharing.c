/* Several handles on one file, other writers of it, and POSIX locks. */
#include "support/faults.h"
#include "support/support.h"

TEST(handles_share_pages_through_link_rename_and_unlink)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *first = open_file(cache, path, O_RDWR, 0);

    object_write(first, 0, 2 * PAGE, 2);
    expect_ok(link(path, scratch_path("link")));
    expect_ok(rename(path, scratch_path("renamed")));
    quire_object *second = open_file(cache, scratch_path("renamed"), O_RDONLY, 0);
    quire_object *stranger = open_file(cache, scratch_file("data", PAGE, 3), O_RDONLY, 0);

    expect_ok(unlink(scratch_path("renamed")));
    expect_equal(quire_size(second), 2 * PAGE);
    expect_object(second, 0, 2 * PAGE, 2);
    expect_equal(counter(cache, "resident_pages"), 2);
    expect_object(stranger, 0, PAGE, 3);
    expect_ok(quire_close(stranger));
    expect_ok(quire_close(first));
    expect_equal(counter(cache, "resident_pages"), 2);
    end_both(cache, second);
    expect_file(scratch_path("link"), 0, 2 * PAGE, 2);
}

TEST(only_the_last_abandon_drops_changes)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *reader = open_file(cache, path, O_RDONLY, 0);
    quire_object *writer = open_file(cache, path, O_RDWR, 0);

    object_write(writer, 0, PAGE + 9, 2);
    expect_ok(quire_abandon(writer));
    expect_object(reader, 0, PAGE + 9, 2);
    end_both(cache, reader);
    expect_file(path, 0, PAGE + 9, 2);
}

TEST(o_trunc_empties_the_file_for_every_handle_unless_it_is_pinned)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 2 * PAGE, 1);
    quire_object *first = open_file(cache, path, O_RDWR, 0);
    struct quire_span span = pin_whole(first, 0, PAGE, 0);
    quire_object *second;

    expect_error(quire_open(cache, path, O_RDWR | O_TRUNC, NULL, &second), EBUSY, path);
    expect_file(path, 0, 2 * PAGE, 1);
    quire_unpin(&span);
    object_write(first, PAGE, 2 * PAGE, 2);
    second = open_file(cache, path, O_RDWR | O_TRUNC, 0);
    expect_equal(quire_size(first), 0);
    expect_ok(quire_truncate(second, 3 * PAGE));
    expect_object(first, 0, 3 * PAGE, 0);
    expect_ok(quire_close(second));
    end_both(cache, first);
    expect_file(path, 0, 3 * PAGE, 0);
}

static int count_page(void *context, uint64_t offset, const void *page, size_t length)
{
    expect_pattern(page, length, offset, 1);
    ++*(atomic_int *)context;
    return 0;
}

TEST(a_later_open_inherits_options_or_is_refused)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "read_ahead=0");
    const char *path = scratch_file("data", 4 * PAGE, 1);
    atomic_int pages = 0;
    struct quire_object_options options = {
        .struct_size = sizeof options, .map_size = MIB, .context = &pages, .after_read = count_page};
    struct quire_object_options conflicts[] = {options, options, options};
    quire_object *first;
    quire_object *second;

    conflicts[0].map_size = 2 * MIB;
    conflicts[1].context = &options;
    conflicts[2].after_read = NULL;
    expect_ok(quire_open(cache, path, O_RDWR, &options, &first));
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        expect_error(quire_open(cache, path, O_RDWR | O_TRUNC, &conflicts[i], &second), EINVAL, path);
    expect_file(path, 0, 4 * PAGE, 1);
    expect_ok(quire_open(cache, path, O_RDONLY, &options, &second));
    expect_ok(quire_close(second));

    second = open_file(cache, path, O_RDONLY, 0);
    expect_ok(quire_close(first));
    struct quire_span span = pin_whole(second, 0, 3 * PAGE, 0);

    expect_equal(pages, 3);
    quire_unpin(&span);
    end_both(cache, second);
}

TEST(two_caches_meet_through_sync_and_refresh)
{
    quire_cache *writing = make_cache(LEAST_BUDGET, NULL);
    quire_cache *reading = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE + 100, 1);
    quire_object *writer = open_file(writing, path, O_RDWR, 0);
    quire_object *reader = open_file(reading, path, O_RDONLY, 0);

    expect_object(reader, 0, PAGE + 100, 1);
    object_write(writer, 0, 3 * PAGE + 1, 2);
    expect_ok(sync_all(writer, QUIRE_SYNC_WRITTEN));
    expect_object(reader, 0, PAGE + 100, 1);
    expect_ok(quire_refresh(reader, 0, QUIRE_TO_END));
    expect_equal(quire_size(reader), 3 * PAGE + 1);
    expect_object(reader, 0, 3 * PAGE + 1, 2);

    expect_ok(quire_truncate(writer, 10));
    end_both(writing, writer);
    expect_ok(quire_refresh(reader, 0, QUIRE_TO_END));
    expect_equal(quire_size(reader), 10);
    expect_equal(object_match(reader, 0, PAGE, 2), 10);
    end_both(reading, reader);
}

TEST(refresh_keeps_dirty_pages_and_unwritten_growth)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    const char *path = scratch_file("data", 3 * PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    expect_object(object, 0, 3 * PAGE, 1);
    object_write(object, 0, PAGE, 2);
    object_write(object, 5 * PAGE, 10, 2);
    file_write(path, 0, 3 * PAGE, 3);
    expect_ok(quire_refresh(object, 0, 2 * PAGE));
    expect_equal(quire_size(object), 5 * PAGE + 10);
    expect_object(object, 0, PAGE, 2);
    expect_object(object, PAGE, PAGE, 3);
    expect_object(object, 2 * PAGE, PAGE, 1);
    end_both(cache, object);
    expect_file(path, 5 * PAGE, 10, 2);
}

TEST(refreshing_only_the_new_bytes_of_a_log_shows_them)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("log", 100, 1);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);

    expect_object(object, 0, 100, 1);
    file_write(path, 100, 2 * PAGE, 1);
    expect_ok(quire_refresh(object, 100, QUIRE_TO_END));
    expect_object(object, 0, 2 * PAGE + 100, 1);
    /* A refresh of any range rereads the size, so the old last page must not show zeros for the new bytes. */
    file_write(path, 2 * PAGE + 100, 100, 1);
    expect_ok(quire_refresh(object, 0, 1));
    expect_object(object, 0, 2 * PAGE + 200, 1);
    end_both(cache, object);
}

/* An open file description lock conflicts with this process's own POSIX lock, so it can ask about it. */
static bool is_locked(int fd)
{
    struct flock probe = {.l_type = F_WRLCK};

    expect_ok(fcntl(fd, F_OFD_GETLK, &probe));
    return probe.l_type != F_UNLCK;
}

TEST(posix_locks_last_until_the_last_close)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 3 * PAGE + 5, 1);
    struct quire_object_options conflict = window_options(MIB);
    struct flock lock = {.l_type = F_WRLCK};
    int fd = open(path, O_RDWR);
    quire_object *other;

    expect_ok(fcntl(fd, F_SETLK, &lock));
    quire_object *reader = open_file(cache, path, O_RDONLY, 0);
    quire_object *writer = open_file(cache, path, O_RDWR | O_CREAT, 0);

    expect(is_locked(fd));
    fault_inject(OS_READ, EINVAL, 0, 1);
    (void)quire_read(reader, &lock, 1, 0);
    fault_clear();
    object_write(writer, 3 * PAGE, 50, 2);
    expect_ok(sync_all(writer, QUIRE_SYNC_DURABLE));
    expect_ok(quire_refresh(reader, 0, QUIRE_TO_END));
    expect_ok(quire_close(writer));
    expect(is_locked(fd));
    expect_equal(quire_open(cache, path, O_RDWR, &conflict, &other), -EINVAL);
    expect_equal(quire_open(cache, path, O_RDWR | O_CREAT | O_EXCL, NULL, &other), -EEXIST);
    expect_ok(quire_open_fd(cache, fd, NULL, &other));
    expect_ok(quire_abandon(other));
    expect_ok(quire_close(open_file(cache, path, O_RDWR | O_TRUNC, 0)));
    expect(is_locked(fd));
    end_both(cache, reader);
    expect(!is_locked(fd));
    close(fd);
}

TEST(reopening_a_file_uses_no_more_descriptors)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);
    size_t descriptors = each_entry("/proc/self/fd", NULL, NULL);

    for (int i = 0; i < 200; i++)
        expect_ok(quire_close(open_file(cache, path, i % 2 ? O_RDONLY : O_RDWR | O_CREAT, 0)));
    expect_equal(each_entry("/proc/self/fd", NULL, NULL), descriptors);
    end_both(cache, object);
}
