/* libquire-nbd against real servers: slow, strict, failing, dead and silent ones. */
#include "md/http.h"
#include "md/programs.h"

#include <quire-nbd.h>
#include <signal.h>

#define SIZE (8 * MIB)

/* Tests that wait for the limit use the short one. An idle server on a loaded machine can miss it. */
enum { SHORT_LIMIT_MS = 250, LONG_LIMIT_MS = 60000, WRITERS = 4 };

struct rig {
    const char *image;
    pid_t store;
    quire_cache *cache;
    quire_object *object;
};

static int open_store(struct rig *rig, int flags, uint32_t timeout_ms)
{
    const struct quire_nbd_options options = {.struct_size = sizeof options, .timeout_ms = timeout_ms};
    return quire_nbd_open(rig->cache, store_uri(), flags, &options, &rig->object);
}

static const char *make_image(void)
{
    return scratch_file("image", SIZE, 1);
}

/* No page is written for its age, so a test knows what is dirty. */
static struct rig start_rig(const char *const *server, uint32_t timeout_ms)
{
    struct rig rig = {.image = scratch_path("image"), .store = store_start(server)};
    rig.cache = make_cache(LEAST_BUDGET, "dirty_age=off");
    int error = 0;
    await((error = open_store(&rig, O_RDWR, timeout_ms)) != -ETIMEDOUT);
    expect_ok(error);
    return rig;
}

static int make_durable(const struct rig *rig)
{
    return quire_sync(rig->object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE);
}

static void end_rig(const struct rig *rig)
{
    end_both(rig->cache, rig->object);
    store_kill(rig->store);
}

struct writer {
    quire_object *object;
    uint64_t first_page;
};

/* The writers take turns page by page, and each sends its page at once, so that they meet in every block. */
static int64_t write_own_pages(void *argument)
{
    const struct writer *writer = argument;
    for (uint64_t offset = writer->first_page * PAGE; offset < 128 * PAGE; offset += WRITERS * PAGE) {
        object_write(writer->object, offset, PAGE, 3);
        expect_ok(quire_sync(writer->object, offset, PAGE, QUIRE_SYNC_WRITTEN));
    }
    return 0;
}

static void exercise(const struct rig *rig)
{
    expect_equal(quire_size(rig->object), SIZE);
    expect_object(rig->object, 0, SIZE, 1);
    object_write(rig->object, 777, SIZE - 999, 2);
    expect_ok(make_durable(rig));
    expect_file(rig->image, 0, 777, 1);
    expect_file(rig->image, 777, SIZE - 999, 2);
    expect_file(rig->image, SIZE - 222, 222, 1);

    struct task tasks[WRITERS];
    struct writer writers[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){rig->object, i};
        task_start(&tasks[i], write_own_pages, &writers[i]);
    }
    for (size_t i = 0; i < WRITERS; i++)
        (void)task_finish(&tasks[i]);
    expect_file(rig->image, 0, 128 * PAGE, 3);

    uint64_t start = 5000;
    uint64_t length = 100 * PAGE + 3;
    expect_ok(quire_discard(rig->object, start, length));
    expect_ok(make_durable(rig));
    expect_file(rig->image, 0, start, 3);
    expect_file(rig->image, start, length, 0);
    expect_file(rig->image, start + length, 20 * PAGE, 3);
    expect_object(rig->object, start, length, 0);
    expect_equal(counter(rig->cache, "io_errors"), 0);
    end_rig(rig);
}

TEST(an_export_larger_than_the_cache_is_read_written_and_discarded)
{
    struct rig rig = start_rig(WORDS("file", make_image()), LONG_LIMIT_MS);
    exercise(&rig);
}

TEST(blocks_larger_than_a_page_are_respected)
{
    struct rig rig =
        start_rig(WORDS("--filter=blocksize-policy", "file", make_image(), "blocksize-minimum=64K",
                        "blocksize-preferred=64K", "blocksize-maximum=128K", "blocksize-error-policy=error"),
                  LONG_LIMIT_MS);
    exercise(&rig);
}

TEST(a_small_request_limit_is_respected)
{
    struct rig rig =
        start_rig(WORDS("--filter=blocksize-policy", "file", make_image(), "blocksize-minimum=512",
                        "blocksize-preferred=4K", "blocksize-maximum=12K", "blocksize-error-policy=error"),
                  LONG_LIMIT_MS);
    exercise(&rig);
}

TEST(a_server_without_fua_or_zeroing_will_do)
{
    struct rig rig = start_rig(WORDS("--filter=fua", "--filter=nozero", "file", make_image()), LONG_LIMIT_MS);
    exercise(&rig);
}

TEST(qemu_nbd_will_do)
{
    struct rig rig = {.image = make_image()};
    rig.store = program_start(WORDS("qemu-nbd", "--persistent", "--format=raw", "--discard=unmap", "--socket",
                                    socket_path("store", 0), rig.image));
    rig.cache = make_cache(LEAST_BUDGET, NULL);
    await(open_store(&rig, O_RDWR, 0) == 0);
    exercise(&rig);
}

TEST(an_export_may_end_inside_a_page)
{
    const uint64_t size = 3 * PAGE + 77;
    struct rig rig = start_rig(WORDS("file", scratch_file("image", size, 1)), LONG_LIMIT_MS);
    expect_object(rig.object, 0, size, 1);
    object_write(rig.object, size - 100, 100, 2);
    expect_equal(quire_write(rig.object, "x", 1, size), -ENOSPC);
    end_rig(&rig);
    expect_file(rig.image, size - 100, 100, 2);
}

TEST(misses_are_in_flight_together)
{
    enum { READS = 16 };
    const char *log = scratch_path("log");
    struct rig rig = start_rig(WORDS("--filter=log", "--filter=delay", "file", make_image(), "rdelay=200ms",
                                     text("logfile=%s", log)),
                               LONG_LIMIT_MS);
    struct quire_request requests[READS];
    uint64_t words[READS];
    for (size_t i = 0; i < READS; i++)
        requests[i] = (struct quire_request){rig.object, &words[i], sizeof words[i], i * 512 * KIB, 0};
    expect_ok(quire_read_batch(requests, READS, 0));
    for (size_t i = 0; i < READS; i++)
        expect_pattern(&words[i], sizeof words[i], requests[i].offset, 1);
    end_rig(&rig);

    /* The server logs "Read" as a request comes, and "...Read" as it is answered. */
    char *lines = file_text(log);
    int in_flight = 0;
    int most = 0;
    for (const char *at = lines; (at = strstr(at + 1, "Read id="));) {
        in_flight += at[-1] == '.' ? -1 : 1;
        most = in_flight > most ? in_flight : most;
    }
    free(lines);
    expect_at_least(most, READS / 2);
}

/* The sync fails with `error`, twice, and the pages stay as they were. */
static void expect_failing_sync(const struct rig *rig, int error, uint64_t pages, uint64_t tag)
{
    for (int round = 0; round < 2; round++) {
        expect_equal(make_durable(rig), -error);
        expect_equal(counter(rig->cache, "dirty_pages"), pages);
    }
    expect_object(rig->object, 0, pages * PAGE, tag);
}

TEST(a_servers_errors_arrive_and_lose_nothing)
{
    const char *trigger = scratch_path("trigger");
    struct rig rig = start_rig(WORDS("--filter=error", "file", make_image(), "error-pwrite=ENOSPC",
                                     "error-rate=100%", text("error-file=%s", trigger)),
                               LONG_LIMIT_MS);
    object_write(rig.object, 0, 8 * PAGE, 2);
    scratch_file("trigger", 0, 0);
    char byte;
    expect_equal(quire_read(rig.object, &byte, 1, 4 * MIB), -EIO);
    expect_failing_sync(&rig, ENOSPC, 8, 2);

    expect_ok(unlink(trigger));
    expect_ok(make_durable(&rig));
    expect_file(rig.image, 0, 8 * PAGE, 2);
    expect_object(rig.object, 4 * MIB, PAGE, 1);
    end_rig(&rig);
}

TEST(a_failed_flush_keeps_pages_dirty_and_is_not_final)
{
    const char *trigger = scratch_file("trigger", 0, 0);
    expect_ok(setenv("FLUSH_FAILS_IF", trigger, 1));
    struct rig rig = start_rig(WORDS("--filter=fua", "eval", "get_size=echo 8M", "pread=head -c $3 /dev/zero",
                                     "pwrite=cat >/dev/null",
                                     "flush=if [ -e \"$FLUSH_FAILS_IF\" ]; then echo EIO >&2; exit 1; fi"),
                               LONG_LIMIT_MS);
    object_write(rig.object, 0, 8 * PAGE, 2);
    expect_failing_sync(&rig, EIO, 8, 2);
    expect_ok(unlink(trigger));
    expect_ok(make_durable(&rig));
    expect_equal(counter(rig.cache, "dirty_pages"), 0);
    end_both(rig.cache, rig.object);
    expect_ok(kill(rig.store, SIGTERM)); /* so that it removes its scripts */
    (void)child_wait(rig.store);
}

/* The server's cache holds what was not flushed, and dies with it. */
static void lose_a_volatile_server(const char *fua_mode)
{
    const char *const *server = WORDS("--filter=fua", "--filter=cache", "file", make_image(), fua_mode);
    struct rig rig = start_rig(server, 4 * SHORT_LIMIT_MS);
    object_write(rig.object, MIB, 64 * PAGE, 2);
    await(quire_sync(rig.object, 0, QUIRE_TO_END, QUIRE_SYNC_WRITTEN) == 0);
    store_kill(rig.store);
    rig.store = store_start(server);
    await(make_durable(&rig) == 0);
    expect_file(rig.image, MIB, 64 * PAGE, 2);
    end_rig(&rig);
}

TEST(a_sync_never_vouches_for_what_a_dead_server_had_not_flushed)
{
    lose_a_volatile_server("fuamode=pass");
    lose_a_volatile_server(NULL); /* the filter then hides FUA */
}

TEST(a_lost_server_gives_errors_and_work_resumes)
{
    const char *const *server = WORDS("file", make_image());
    struct rig rig = start_rig(server, SHORT_LIMIT_MS);
    object_write(rig.object, 0, 8 * PAGE, 2);
    store_kill(rig.store);
    expect_failing_sync(&rig, ENOTCONN, 8, 2);
    char byte;
    expect_equal(quire_read(rig.object, &byte, 1, 4 * MIB), -ENOTCONN);

    rig.store = store_start(server);
    await(make_durable(&rig) == 0);
    expect_file(rig.image, 0, 8 * PAGE, 2);
    await(quire_read(rig.object, &byte, 1, 4 * MIB) == 1);
    end_rig(&rig);
}

static int64_t sync_in_task(void *rig)
{
    return make_durable(rig);
}

TEST(a_restart_within_the_limit_goes_unnoticed)
{
    const char *const *server = WORDS("file", make_image());
    struct rig rig = start_rig(server, LONG_LIMIT_MS);
    struct task sync;
    object_write(rig.object, 0, 64 * PAGE, 2);
    freeze(rig.store);
    task_start(&sync, sync_in_task, &rig);
    sleep_ms(50); /* most likely the write is now in flight; the test holds either way */
    store_kill(rig.store);
    pid_t second = store_start(server);
    expect_ok(task_finish(&sync));
    rig.store = second;
    expect_file(rig.image, 0, 64 * PAGE, 2);
    end_rig(&rig);
}

TEST(a_silent_server_gives_errors_and_work_resumes)
{
    struct rig rig = start_rig(WORDS("file", make_image()), SHORT_LIMIT_MS);
    object_write(rig.object, 0, 8 * PAGE, 2);
    freeze(rig.store);
    expect_failing_sync(&rig, ETIMEDOUT, 8, 2);
    char byte;
    expect_equal(quire_read(rig.object, &byte, 1, 4 * MIB), -ETIMEDOUT);
    struct rig other = {.cache = rig.cache};
    expect_equal(open_store(&other, O_RDWR, SHORT_LIMIT_MS), -ETIMEDOUT);

    expect_ok(kill(rig.store, SIGCONT));
    await(make_durable(&rig) == 0);
    expect_file(rig.image, 0, 8 * PAGE, 2);
    end_rig(&rig);
}

TEST(a_write_that_timed_out_cannot_land_on_a_newer_one)
{
    const char *const *server = WORDS("file", make_image());
    struct rig rig = start_rig(server, SHORT_LIMIT_MS);
    pid_t old = rig.store;
    object_write(rig.object, 0, PAGE, 2);
    freeze(old);
    expect_equal(make_durable(&rig), -ETIMEDOUT);

    /* A second server takes over the image, while the first still has that write in its socket. */
    rig.store = store_start(server);
    char byte;
    await(quire_read(rig.object, &byte, 1, 4 * MIB) == 1);
    object_write(rig.object, 0, PAGE, 3);
    expect_failing_sync(&rig, ETIMEDOUT, 1, 3);

    expect_ok(kill(old, SIGCONT));
    await(make_durable(&rig) == 0);
    expect_file(rig.image, 0, PAGE, 3);
    store_kill(old);
    end_rig(&rig);
}

TEST(an_export_that_changed_is_not_written)
{
    struct rig rig = start_rig(WORDS("file", make_image()), SHORT_LIMIT_MS);
    object_write(rig.object, 0, PAGE, 2);
    store_kill(rig.store);
    const char *other = scratch_file("other", SIZE / 2, 7);
    rig.store = store_start(WORDS("file", other));
    await(make_durable(&rig) == -ESTALE);
    expect_file(other, 0, PAGE, 7);

    store_kill(rig.store);
    rig.store = store_start(WORDS("file", rig.image));
    await(make_durable(&rig) == 0);
    expect_file(rig.image, 0, PAGE, 2);
    end_rig(&rig);
}

TEST(a_file_on_an_http_server_is_cached)
{
    const uint64_t size = MIB + 123;
    uint16_t port = 0;
    pid_t http = http_start(size, 5, &port);
    expect_ok(setenv("no_proxy", "*", 1));
    struct rig rig = {.store = store_start(WORDS("-r", "curl", text("http://127.0.0.1:%u/image", port)))};
    rig.cache = make_cache(2 * LEAST_BUDGET, NULL);
    expect_equal(open_store(&rig, O_RDWR, 0), -EROFS);
    expect_text(quire_nbd_last_error(), "read-only");
    expect_ok(open_store(&rig, O_RDONLY, 0));
    expect_equal(quire_size(rig.object), size);
    expect_object(rig.object, 0, size, 5);
    expect_equal(quire_write(rig.object, "x", 1, 0), -EBADF);

    store_kill(http);
    expect_object(rig.object, 0, size, 5);
    end_rig(&rig);
}

TEST(a_uri_may_name_its_tls_key)
{
    const char *keys = scratch_path("keys.psk");
    FILE *file = fopen(keys, "we");
    expect(file && fputs("disk:000102030405060708090a0b0c0d0e0f\n", file) >= 0 && fclose(file) == 0);
    if (!strstr(run_ok(WORDS("nbdkit", "--dump-config"))->out, "tls=yes"))
        skip_because("this nbdkit has no TLS");
    const char *const *server = WORDS("--tls=require", "--tls-psk", keys, "file", make_image());
    struct rig rig = {.image = scratch_path("image"), .store = store_start(server)};
    rig.cache = make_cache(LEAST_BUDGET, NULL);
    const char *uri = text("nbds+unix://disk@/?socket=%s&tls-psk-file=%s", socket_path("store", 0), keys);
    if (quire_nbd_open(rig.cache, uri, O_RDWR, NULL, &rig.object) != 0)
        fail_because("%s", quire_nbd_last_error());
    expect_object(rig.object, 0, MIB, 1);

    store_kill(rig.store);
    rig.store = store_start(server);
    object_write(rig.object, 777, MIB, 2);
    expect_ok(make_durable(&rig));
    expect_file(rig.image, 777, MIB, 2);
    end_rig(&rig);
}

/* Runs `step` with descriptors 0 to 2 closed, and counts those that then lead anywhere. */
static int standard_descriptors_taken_by(int (*step)(struct rig *rig), struct rig *rig)
{
    int saved[STDERR_FILENO + 1];
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(fd);
    }
    int error = step(rig);
    int taken = 0;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int flags = fcntl(fd, F_GETFL);
        taken += flags >= 0 && !(flags & O_PATH);
        (void)dup2(saved[fd], fd);
        close(saved[fd]);
    }
    expect_ok(error);
    return taken;
}

static int dial(struct rig *rig)
{
    return open_store(rig, O_RDWR, LONG_LIMIT_MS);
}

static int dial_again(struct rig *rig)
{
    return quire_write(rig->object, "x", 1, 0) == 1 ? make_durable(rig) : -EIO;
}

TEST(no_connection_takes_a_standard_descriptor)
{
    struct rig rig = {.store = store_start(WORDS("memory", "8M")), .cache = make_cache(LEAST_BUDGET, NULL)};
    expect_equal(standard_descriptors_taken_by(dial, &rig), 0);
    store_kill(rig.store);
    rig.store = store_start(WORDS("memory", "8M"));
    expect_equal(standard_descriptors_taken_by(dial_again, &rig), 0);
    end_rig(&rig);
}

TEST(a_bad_open_says_why)
{
    struct rig rig = {.cache = make_cache(LEAST_BUDGET, NULL)};
    expect_equal(open_store(&rig, O_RDWR, 0), -ENOENT);
    expect_text(quire_nbd_last_error(), "cannot connect");
    expect_equal(open_store(&rig, O_RDWR | O_CREAT, 0), -EINVAL);
    expect_text(quire_nbd_last_error(), "open_flags");
    expect_equal(quire_nbd_open(rig.cache, "not a uri", O_RDWR, NULL, &rig.object), -EINVAL);
    expect_text(quire_nbd_last_error(), "URI");
    expect_equal(quire_nbd_open(rig.cache, NULL, O_RDWR, NULL, &rig.object), -EINVAL);
    expect_equal(quire_nbd_open(rig.cache, store_uri(), O_RDWR, &(struct quire_nbd_options){0}, &rig.object),
                 -EINVAL);
    expect_text(quire_nbd_last_error(), "struct_size");

    char *long_uri = test_alloc(QUIRE_NBD_MAX_URI + 2);
    memset(long_uri, 'n', QUIRE_NBD_MAX_URI + 1);
    expect_equal(quire_nbd_open(rig.cache, long_uri, O_RDWR, NULL, &rig.object), -EINVAL);
    expect_text(quire_nbd_last_error(), "at most");
    free(long_uri);
    end_cache(rig.cache);
}
