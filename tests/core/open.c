/* Opening and closing files: flags, modes, descriptors, and what is no file. */
#include "support/support.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

static void expect_refusal(quire_cache *cache, const char *path, int flags, int error)
{
    quire_object *object;

    expect_error(quire_open(cache, path, flags, NULL, &object), error, path);
}

TEST(what_is_no_file_gets_its_errno_and_its_name)
{
    static const int modes[] = {O_RDONLY, O_WRONLY, O_RDWR};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    scratch_file("plain", 1, 1);
    expect_ok(mkfifo(scratch_path("fifo"), 0600));
    expect_ok(mknod(scratch_path("socket"), S_IFSOCK | 0600, 0));
    expect_ok(symlink("loop", scratch_path("loop")));
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        expect_refusal(cache, scratch_dir(), modes[i], EISDIR);
        expect_refusal(cache, scratch_path("fifo"), modes[i], EINVAL);
        expect_refusal(cache, scratch_path("socket"), modes[i], EINVAL);
        expect_refusal(cache, "/dev/null", modes[i], EINVAL);
        expect_refusal(cache, scratch_path("plain/below"), modes[i], ENOTDIR);
        expect_refusal(cache, scratch_path("loop"), modes[i], ELOOP);
        expect_refusal(cache, scratch_path("missing %s"), modes[i], ENOENT);
        expect_text(quire_last_error(), strerror(ENOENT));
    }
    expect_refusal(cache, "", O_RDONLY, ENOENT);
    expect_refusal(cache, scratch_path("fifo"), O_RDWR | O_CREAT | O_TRUNC, EINVAL);
    end_cache(cache);
}

TEST(an_overlong_path_still_gets_its_cause)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    char *path = memset(test_alloc(4 * PATH_MAX + 1), 'x', 4 * PATH_MAX);
    quire_object *object;

    expect_error(quire_open(cache, path, O_RDONLY, NULL, &object), ENAMETOOLONG, strerror(ENAMETOOLONG));
    free(path);
    end_cache(cache);
}

static void open_without_permission(void *unused)
{
    (void)unused;
    drop_privileges();
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE, 1);

    expect_ok(chmod(path, 0));
    expect_refusal(cache, path, O_RDONLY, EACCES);
    expect_ok(chmod(path, 0400));
    quire_object *object = open_file(cache, path, O_RDONLY, 0);

    expect_refusal(cache, path, O_RDWR, EACCES);
    expect_refusal(cache, path, O_RDWR | O_TRUNC, EACCES);
    expect_object(object, 0, PAGE, 1);
    expect_ok(quire_close(object));

    /* As with open(2), the call that creates a read-only file may write it. */
    struct quire_object_options options = {.struct_size = sizeof options, .mode = 0444};

    expect_ok(quire_open(cache, scratch_path("sealed"), O_RDWR | O_CREAT, &options, &object));
    object_write(object, 0, PAGE + 5, 2);
    end_both(cache, object);
    expect_file(scratch_path("sealed"), 0, PAGE + 5, 2);
}

TEST(permissions_hold_for_an_ordinary_user)
{
    run_in_child(open_without_permission, NULL);
}

static mode_t created_mode(quire_cache *cache, const char *name, mode_t mode)
{
    struct quire_object_options options = {.struct_size = sizeof options, .mode = mode};
    mode_t mask = umask(002);
    quire_object *object;
    struct stat status;

    expect_ok(
        quire_open(cache, scratch_path(name), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, &options, &object));
    umask(mask);
    expect_equal(quire_size(object), 0);
    expect_ok(quire_close(object));
    expect_ok(stat(scratch_path(name), &status));
    return status.st_mode & 0777;
}

TEST(open_flags_mean_what_they_do_for_open)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 3 * PAGE, 1);

    expect_equal(created_mode(cache, "default", 0), 0664);
    expect_equal(created_mode(cache, "private", 0600), 0600);
    expect_refusal(cache, path, O_RDWR | O_CREAT | O_EXCL, EEXIST);
    expect_ok(symlink("data", scratch_path("link")));
    expect_refusal(cache, scratch_path("link"), O_RDONLY | O_NOFOLLOW, ELOOP);
    expect_ok(quire_close(open_file(cache, scratch_path("link"), O_RDWR | O_CREAT, 0)));
    expect_ok(quire_close(open_file(cache, path, O_RDONLY | O_NOFOLLOW, 0)));
    expect_file(path, 0, 3 * PAGE, 1);

    quire_object *object = open_file(cache, path, O_WRONLY | O_TRUNC, 0);

    expect_equal(quire_size(object), 0);
    end_both(cache, object);
    expect_equal(file_size(path), 0);
}

TEST(the_access_mode_belongs_to_the_handle)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 2 * PAGE, 1);
    quire_object *reader = open_file(cache, path, O_RDONLY, MIB);
    quire_object *writer = open_file(cache, path, O_WRONLY, 0);
    struct quire_span span;
    char byte = 0;
    struct quire_request request = {.object = writer, .buf = &byte, .length = 1};
    void *address;

    object_write(writer, 10, 20, 2);
    expect_object(reader, 0, 10, 1);
    expect_error(quire_write(reader, &byte, 1, 0), EBADF, path);
    expect_error(quire_pin(reader, 0, 1, QUIRE_WRITE, &span), EBADF, path);
    expect_error(quire_map(reader, QUIRE_WRITE, &address), EBADF, path);
    expect_error(quire_truncate(reader, 0), EBADF, path);
    expect_error(quire_discard(reader, 0, 1), EBADF, path);
    expect_error(quire_allocate(reader, 0, 1), EBADF, path);
    expect_error(quire_read(writer, &byte, 1, 0), EBADF, path);
    expect_error(quire_pin(writer, 0, 1, 0, &span), EBADF, path);
    expect_error(quire_read_batch(&request, 1, 0), EBADF, path);
    expect_ok(sync_all(reader, QUIRE_SYNC_DURABLE));
    expect_file(path, 10, 20, 2);
    expect_file(path, 30, 2 * PAGE - 30, 1);
    expect_ok(quire_close(writer));
    end_both(cache, reader);
}

TEST(a_descriptor_stays_the_callers)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 2 * PAGE, 1);
    int fd = open(path, O_RDWR | O_APPEND);
    int flags = fcntl(fd, F_GETFL);
    quire_object *object;

    expect_equal(lseek(fd, 7, SEEK_SET), 7);
    expect_ok(quire_open_fd(cache, fd, NULL, &object));
    object_write(object, 5, PAGE, 2);
    expect_ok(quire_close(object));
    expect_equal(fcntl(fd, F_GETFL), flags);
    expect_equal(lseek(fd, 0, SEEK_CUR), 7);
    expect_equal(file_size(path), 2 * PAGE);

    expect_ok(unlink(path));
    expect_ok(quire_open_fd(cache, fd, NULL, &object));
    expect_ok(close(fd));
    expect_object(object, 5, PAGE, 2);
    end_both(cache, object);
}

TEST(a_descriptor_gives_its_access_mode_and_no_more)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    int fd = open(scratch_file("data", PAGE, 1), O_RDONLY);
    quire_object *object;

    expect_ok(quire_open_fd(cache, fd, NULL, &object));
    expect_equal(quire_write(object, "x", 1, 0), -EBADF);
    expect_object(object, 0, PAGE, 1);
    close(fd);
    end_both(cache, object);
}

TEST(descriptors_of_other_things_are_refused)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    int directory = open(scratch_dir(), O_RDONLY);
    quire_object *object;
    int ends[2];

    expect_equal(quire_open_fd(cache, directory, NULL, &object), -EISDIR);
    close(directory);
    expect_equal(quire_open_fd(cache, directory, NULL, &object), -EBADF);
    expect_equal(quire_open_fd(cache, -1, NULL, &object), -EBADF);
    for (int sockets = 0; sockets < 2; sockets++) {
        expect_ok(sockets ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends));
        close(ends[1]);
        expect_equal(quire_open_fd(cache, ends[0], NULL, &object), -EINVAL);
        close(ends[0]);
    }
    end_cache(cache);
}

TEST(close_writes_and_abandon_drops)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    const char *path = scratch_file("data", 4 * PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    object_write(object, 0, PAGE, 2);
    expect_ok(quire_close(object));
    expect_equal(counter(cache, "resident_pages"), 0);
    expect_file(path, 0, PAGE, 2);

    object = open_file(cache, path, O_RDWR, 0);
    object_write(object, 0, 2 * PAGE, 3);
    expect_ok(quire_abandon(object));
    expect_equal(counter(cache, "resident_pages"), 0);
    expect_equal(counter(cache, "dirty_pages"), 0);
    end_cache(cache);
    expect_file(path, 0, PAGE, 2);
    expect_file(path, PAGE, 3 * PAGE, 1);
}

TEST(a_pin_or_a_mapping_keeps_its_own_handle_open)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDWR, MIB);
    struct quire_span span = pin_whole(object, 0, PAGE, QUIRE_WRITE);

    expect_error(quire_close(object), EBUSY, path);
    expect_error(quire_abandon(object), EBUSY, path);
    expect_ok(quire_close(open_file(cache, path, O_RDWR, 0)));
    pattern_fill(span.data, PAGE, 0, 2);
    quire_unpin(&span);
    if (try_map(object, 0)) {
        expect_error(quire_close(object), EBUSY, path);
        expect_error(quire_abandon(object), EBUSY, path);
        expect_ok(quire_unmap(object));
    }
    end_both(cache, object);
    expect_file(path, 0, PAGE, 2);
}
