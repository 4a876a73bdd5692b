/* Each misuse of the interface gets its errno and a message, and harms nothing. */
#include "support/store.h"

/* The call is -EINVAL, and replaces the message of an unrelated failure with its own. */
#define expect_invalid(call)                                                    \
    (quire_parse_size("stale", &(uint64_t){0}), expect_error(call, EINVAL, ""), \
     expect(!strstr(quire_last_error(), "stale")))

static void expect_unharmed(struct rig *rig)
{
    expect_equal(quire_size(rig->object), 4 * PAGE);
    expect_equal(counter(rig->cache, "dirty_pages"), 0);
    expect_equal(counter(rig->cache, "pinned_pages"), 0);
    expect_object(rig->object, 0, 4 * PAGE, 1);
    rig_end(rig);
}

TEST(null_arguments_to_cache_calls)
{
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    uint64_t value;
    char buf[8];

    expect_invalid(quire_parse_size(NULL, &value));
    expect_invalid(quire_parse_size("1", NULL));
    expect_invalid(quire_create(LEAST_BUDGET, NULL, NULL));
    expect_invalid(quire_destroy(NULL));
    expect_invalid(quire_set(NULL, "direct", "on"));
    expect_invalid(quire_set(rig.cache, NULL, "on"));
    expect_invalid(quire_set(rig.cache, "direct", NULL));
    expect_invalid(quire_counter(NULL, "hits", &value));
    expect_invalid(quire_counter(rig.cache, NULL, &value));
    expect_invalid(quire_counter(rig.cache, "hits", NULL));
    expect_invalid(quire_report(NULL, QUIRE_FORMAT_TEXT, buf, sizeof buf));
    expect_invalid(quire_report(rig.cache, QUIRE_FORMAT_TEXT, NULL, sizeof buf));
    expect_unharmed(&rig);
}

TEST(null_arguments_to_opens)
{
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    const char *path = scratch_path("never");
    quire_object *object;

    expect_invalid(quire_open(NULL, path, O_RDWR | O_CREAT, NULL, &object));
    expect_invalid(quire_open(rig.cache, NULL, O_RDWR, NULL, &object));
    expect_invalid(quire_open(rig.cache, path, O_RDWR | O_CREAT, NULL, NULL));
    expect_invalid(quire_open_fd(NULL, 0, NULL, &object));
    expect_invalid(quire_open_fd(rig.cache, 0, NULL, NULL));
    expect_invalid(quire_open_anonymous(NULL, PAGE, NULL, &object));
    expect_invalid(quire_open_anonymous(rig.cache, PAGE, NULL, NULL));
    expect_invalid(quire_open_pager(NULL, &rig.store->pager, rig.store, PAGE, NULL, &object));
    expect_invalid(quire_open_pager(rig.cache, NULL, rig.store, PAGE, NULL, &object));
    expect_invalid(quire_open_pager(rig.cache, &rig.store->pager, rig.store, PAGE, NULL, NULL));
    expect_equal(access(path, F_OK), -1);
    expect_unharmed(&rig);
}

TEST(null_arguments_to_object_calls)
{
    struct quire_object_options options = window_options(MIB);
    struct rig rig = rig_start(NULL, 4 * PAGE, &options);
    struct quire_span span;
    void *address;
    char byte = 0;

    expect_object(rig.object, 0, PAGE, 1);
    expect_invalid(quire_close(NULL));
    expect_invalid(quire_abandon(NULL));
    expect_invalid(quire_read(NULL, &byte, 1, 0));
    expect_invalid(quire_read(rig.object, NULL, 1, 0));
    expect_invalid(quire_write(NULL, &byte, 1, 0));
    expect_invalid(quire_write(rig.object, NULL, 1, 0));
    expect_invalid(quire_read_batch(NULL, 1, 0));
    expect_invalid(quire_read_batch(&(struct quire_request){.buf = &byte, .length = 1}, 1, 0));
    expect_invalid(quire_pin(NULL, 0, 1, 0, &span));
    expect_invalid(quire_pin(rig.object, 0, 1, 0, NULL));
    quire_unpin(NULL);
    expect_invalid(quire_size(NULL));
    expect_invalid(quire_truncate(NULL, 0));
    expect_invalid(quire_allocate(NULL, 0, 1));
    expect_invalid(quire_discard(NULL, 0, 1));
    expect_invalid(quire_refresh(NULL, 0, 1));
    expect_invalid(quire_seek(NULL, 0, 0));
    expect_invalid(quire_sync(NULL, 0, 1, QUIRE_SYNC_WRITTEN));
    expect_invalid(quire_advise(NULL, 0, 1, QUIRE_NORMAL));
    expect_invalid(quire_map(NULL, 0, &address));
    expect_invalid(quire_map(rig.object, 0, NULL));
    expect_invalid(quire_unmap(NULL));
    expect_invalid(quire_unmap(rig.object));
    expect_unharmed(&rig);
}

TEST(unknown_flags_and_values)
{
    static const int open_flags[] = {O_APPEND, O_SYNC, O_NONBLOCK, O_DIRECTORY, O_PATH, O_ACCMODE};
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    const char *path = scratch_file("data", PAGE, 1);
    struct quire_request request = {.object = rig.object, .length = 1};
    struct quire_span span;
    quire_object *object;
    void *address;

    expect_object(rig.object, 0, PAGE, 1);
    for (size_t i = 0; i < COUNT_OF(open_flags); i++)
        expect_invalid(quire_open(rig.cache, path, O_RDWR | O_TRUNC | open_flags[i], NULL, &object));
    expect_file(path, 0, PAGE, 1);
    expect_invalid(quire_report(rig.cache, (enum quire_format)3, NULL, 0));
    expect_invalid(quire_read_batch(&request, 1, QUIRE_WRITE));
    expect_invalid(quire_pin(rig.object, 0, 1, 16, &span));
    expect_invalid(quire_pin(rig.object, 0, 1, QUIRE_HOLD, &span));
    expect_invalid(quire_pin(rig.object, 0, PAGE, QUIRE_OVERWRITE, &span));
    expect_invalid(quire_sync(rig.object, 0, 1, (enum quire_sync_level)3));
    expect_invalid(quire_advise(rig.object, 0, 1, (enum quire_advice)6));
    expect_error(quire_map(rig.object, 0, &address), EINVAL, "map_size");
    object = open_file(rig.cache, path, O_RDWR, MIB);
    expect_invalid(quire_map(object, QUIRE_NOWAIT, &address));
    expect_ok(quire_close(object));
    expect_unharmed(&rig);
}

TEST(ranges_that_overflow)
{
    const uint64_t ranges[][2] = {{UINT64_MAX - 1, 4}, {UINT64_MAX, 1}, {8, UINT64_MAX - 4}};
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    struct quire_span span;
    char buf[4] = "";

    expect_object(rig.object, 0, PAGE, 1);
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        const uint64_t offset = ranges[i][0];
        const uint64_t length = ranges[i][1];
        struct quire_request request = {rig.object, buf, length, offset, 0};

        expect_invalid(quire_read(rig.object, buf, length, offset));
        expect_invalid(quire_write(rig.object, buf, length, offset));
        expect_invalid(quire_read_batch(&request, 1, 0));
        expect_equal(request.result, -EINVAL);
        expect_invalid(quire_pin(rig.object, offset, length, 0, &span));
        expect_invalid(quire_allocate(rig.object, offset, length));
        expect_invalid(quire_discard(rig.object, offset, length));
        expect_invalid(quire_refresh(rig.object, offset, length));
        expect_invalid(quire_sync(rig.object, offset, length, QUIRE_SYNC_WRITTEN));
        expect_invalid(quire_advise(rig.object, offset, length, QUIRE_DONTNEED));
    }
    expect_ok(quire_sync(rig.object, 8, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
    expect_unharmed(&rig);
}

TEST(structs_carry_their_size)
{
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    struct quire_pager pager = rig.store->pager;
    struct {
        struct quire_object_options known;
        uint64_t newer;
    } options = {0};
    quire_object *object;

    expect_error(quire_open_anonymous(rig.cache, PAGE, &options.known, &object), EINVAL, "struct_size");
    options.known.struct_size = sizeof options;
    expect_ok(quire_open_anonymous(rig.cache, PAGE, &options.known, &object));
    expect_ok(quire_close(object));
    options.newer = 1;
    expect_invalid(quire_open_anonymous(rig.cache, PAGE, &options.known, &object));

    pager.struct_size = 0;
    expect_error(quire_open_pager(rig.cache, &pager, rig.store, PAGE, NULL, &object), EINVAL, "struct_size");
    pager = (struct quire_pager){.struct_size = sizeof pager, .close = pager.close};
    expect_error(quire_open_pager(rig.cache, &pager, rig.store, PAGE, NULL, &object), EINVAL, "read");
    expect_equal(rig.store->logged, 0);
    expect_unharmed(&rig);
}

static int64_t fail_on_another_thread(void *unused)
{
    (void)unused;
    expect_equal(strlen(quire_last_error()), 0);
    expect_error(quire_parse_size("theirs", &(uint64_t){0}), EINVAL, "theirs");
    return 0;
}

TEST(the_last_error_is_this_threads_and_outlasts_successes)
{
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    struct task task;

    expect_error(quire_parse_size("mine", &(uint64_t){0}), EINVAL, "mine");
    task_start(&task, fail_on_another_thread, NULL);
    task_finish(&task);
    expect_unharmed(&rig);
    expect_text(quire_last_error(), "mine");
}
