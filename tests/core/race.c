/* Threads that meet on one page, one read or one file. */
#include "support/store.h"

TEST(one_thread_reads_a_page_and_the_rest_wait_for_it_alone)
{
    for (int error = 0; error <= EIO; error += EIO) {
        struct rig rig = rig_start("read_ahead=0", 8 * PAGE, NULL);
        struct store_tap *reads = &rig.store->tap[STORE_READ];
        struct call calls[4];

        store_aim(rig.store, STORE_READ, 0, PAGE);
        reads->held = true;
        reads->error = error;
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            calls[i] = (struct call){.object = rig.object, .length = PAGE, .tag = 1};
            task_start(&calls[i].task, call_read, &calls[i]);
        }
        await(reads->waiting == 1);
        expect_object(rig.object, PAGE, PAGE, 1);
        object_write(rig.object, 2 * PAGE, PAGE, 2);
        expect_ok(quire_sync(rig.object, PAGE, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
        check_cache(rig.cache);
        expect_equal(reads->calls, 2);
        reads->held = false;
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            expect_equal(task_finish(&calls[i].task), error ? -error : (int64_t)PAGE);
        expect(error || reads->calls == 2);
        rig_end(&rig);
    }
}

static int64_t open_gate_soon(void *tap)
{
    sleep_ms(20);
    ((struct store_tap *)tap)->held = false;
    return 0;
}

TEST(a_read_in_flight_does_not_undo_a_later_change)
{
    enum { OVERWRITE, DISCARD, TRUNCATE, CLOSE, CHANGES };

    for (int change = 0; change < CHANGES; change++) {
        struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
        struct task opener;

        rig.store->tap[STORE_READ].held = true;
        expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_WILLNEED));
        await(rig.store->tap[STORE_READ].waiting > 0);
        task_start(&opener, open_gate_soon, &rig.store->tap[STORE_READ]);
        if (change == OVERWRITE)
            object_write(rig.object, 0, 4 * PAGE, 0);
        if (change == DISCARD)
            expect_ok(quire_discard(rig.object, 0, QUIRE_TO_END));
        if (change == TRUNCATE)
            expect(quire_truncate(rig.object, 0) == 0 && quire_truncate(rig.object, 4 * PAGE) == 0);
        if (change == CLOSE) {
            expect_ok(quire_abandon(rig.object));
            expect_equal(rig.store->tap[STORE_READ].waiting, 0);
            store_fill(rig.store, 0, 4 * PAGE, 0);
            rig.object = store_open(rig.store, rig.cache, NULL);
        }
        task_finish(&opener);
        expect_object(rig.object, 0, 4 * PAGE, 0);
        rig_end(&rig);
    }
}

struct contest {
    quire_object *object;
    uint64_t page;
    atomic_uint next_stream;
    atomic_bool over;
};

enum { CONTESTED_PAGES = 3, MARGIN = 24 };

/* Each write sets all but the margins of the contested pages to one byte. */
static int64_t write_until_over(void *argument)
{
    struct contest *contest = argument;
    struct rng rng = rng_start(contest->next_stream++);
    const size_t length = CONTESTED_PAGES * contest->page - 2 * MARGIN;
    void *buf = test_alloc(length);

    while (!contest->over) {
        memset(buf, (int)rng_below(&rng, 256), length);
        expect_equal(quire_write(contest->object, buf, length, MARGIN), length);
        if (rng_below(&rng, 256) == 0) {
            expect_ok(sync_all(contest->object, QUIRE_SYNC_WRITTEN));
            expect_ok(quire_advise(contest->object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
        }
    }
    free(buf);
    return 0;
}

static void look_for_torn_reads(const char *settings, uint64_t map_size)
{
    struct quire_object_options options = window_options(map_size);
    struct rig rig = rig_start(settings, 0, &options);
    struct contest contest = {.object = rig.object, .page = counter(rig.cache, "page_size")};
    const size_t size = CONTESTED_PAGES * contest.page;
    unsigned char *buf = test_alloc(size);
    struct task writers[2];
    unsigned changes = 0;

    expect_ok(quire_truncate(rig.object, size));
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        task_start(&writers[i], write_until_over, &contest);
    for (uint64_t round = 0, start = now_ms(); changes < 10 || now_ms() - start < 200; round++) {
        struct quire_request request = {rig.object, buf, size, 0, 0};
        unsigned char last = buf[MARGIN];

        expect_equal(round % 2 ? quire_read(rig.object, buf, size, 0)
                               : quire_read_batch(&request, 1, 0) + request.result,
                     size);
        for (size_t at = MARGIN; at < size; at += contest.page)
            expect(memcmp(buf + at, buf + at + 1, contest.page - 2 * MARGIN - 1) == 0);
        changes += buf[MARGIN] != last;
    }
    contest.over = true;
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        task_finish(&writers[i]);
    free(buf);
    rig_end(&rig);
}

TEST(a_read_sees_all_of_a_write_or_none_within_a_page)
{
    look_for_torn_reads(NULL, 0);
    look_for_torn_reads("page_size=64k", 0);
    look_for_torn_reads(NULL, MIB);
}

static int64_t start_reads_and_exit(void *object)
{
    struct quire_request request = {.object = object, .length = MIB / 4, .offset = MIB};

    expect_ok(quire_advise(object, 0, MIB, QUIRE_WILLNEED));
    (void)quire_read_batch(&request, 1, QUIRE_NOWAIT);
    expect_ok(quire_advise(object, 0, 0, QUIRE_SEQUENTIAL));
    expect_object(object, 2 * MIB, PAGE, 1);
    return 0;
}

TEST(reads_outlive_the_thread_that_started_them)
{
    static const char *const setups[] = {"direct=auto", "direct=off", "io=threads"};
    const char *path = scratch_file("data", 4 * MIB, 1);
    int fd = open(path, O_RDONLY);

    expect_ok(fdatasync(fd));
    for (size_t round = 0; round < 4 * COUNT_OF(setups); round++) {
        quire_cache *cache = make_cache(32 * MIB, setups[round % COUNT_OF(setups)]);
        quire_object *object = open_file(cache, path, O_RDONLY, 0);
        struct task task;

        expect_ok(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
        task_start(&task, start_reads_and_exit, object);
        task_finish(&task);
        expect_object(object, 0, 4 * MIB, 1);
        expect_equal(counter(cache, "io_errors"), 0);
        end_both(cache, object);
    }
    close(fd);
}

struct crowd {
    quire_cache *cache;
    const char *path;
    atomic_uint next_slot;
};

enum { SLOT = 100, VISITS = 150 };

static int64_t open_write_and_close(void *argument)
{
    struct crowd *crowd = argument;
    const uint64_t offset = (uint64_t)crowd->next_slot++ * SLOT;

    for (uint64_t visit = 1; visit <= VISITS; visit++) {
        quire_object *object = open_file(crowd->cache, crowd->path, O_RDWR | O_CREAT, 0);

        if (visit > 1)
            expect_object(object, offset, SLOT, visit - 1);
        object_write(object, offset, SLOT, visit);
        expect_ok(quire_close(object));
    }
    return 0;
}

TEST(opens_that_race_with_the_last_close_lose_nothing)
{
    struct crowd crowd = {make_cache(LEAST_BUDGET, NULL), scratch_path("data"), 0};
    struct task tasks[3];

    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_start(&tasks[i], open_write_and_close, &crowd);
    for (int i = 0; i < 50; i++) {
        expect_ok(quire_set(crowd.cache, "dirty_age", i % 2 ? "1ms" : "off"));
        free(report_text(crowd.cache, QUIRE_FORMAT_JSON));
        sleep_ms(1);
    }
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        task_finish(&tasks[i]);
    end_cache(crowd.cache);
    expect_file(crowd.path, 0, COUNT_OF(tasks) * SLOT, VISITS);
}

TEST(more_threads_than_frames_all_finish)
{
    const uint64_t page = 64 * KIB;
    struct call calls[100];
    struct rig rig = rig_start("page_size=64k", COUNT_OF(calls) * 4 * page, NULL);

    rig.store->tap[STORE_READ].delay_ms = 1;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = (struct call){
            .object = rig.object, .offset = i * 4 * page + 1, .length = 3 * page, .tag = 1 + i % 2};
        task_start(&calls[i].task, i % 2 ? call_write : call_read, &calls[i]);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        expect_equal(task_finish(&calls[i].task), 3 * page);
        expect_object(rig.object, calls[i].offset, 3 * page, calls[i].tag);
    }
    rig_end(&rig);
}

TEST(stores_whose_reads_hang_do_not_stop_a_stream_from_another)
{
    quire_cache *cache = make_cache(16 * MIB, NULL);
    struct store *stuck = store_new_computed(GIB, 1);
    struct store *healthy = store_new_computed(GIB, 1);
    quire_object *stream = store_open(healthy, cache, NULL);
    quire_object *objects[4];

    stuck->pager.close = NULL;
    stuck->tap[STORE_READ].held = true;
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = store_open(stuck, cache, NULL);
        for (uint64_t page = 0; page < 20; page++)
            expect_ok(quire_advise(objects[i], 2 * page * PAGE, 1, QUIRE_WILLNEED));
    }
    sleep_ms(50);
    expect_ok(quire_advise(stream, 0, 0, QUIRE_SEQUENTIAL));
    expect_object(stream, 0, 4 * MIB, 1);
    stuck->tap[STORE_READ].held = false;
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        expect_ok(quire_close(objects[i]));
    end_both(cache, stream);
    store_free(stuck);
    store_free(healthy);
}
