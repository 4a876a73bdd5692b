/* Failed writes and flushes lose nothing, and are never passed off as success. */
#include "support/faults.h"
#include "support/store.h"

#include <signal.h>
#include <sys/resource.h>

static const char *const setups[] = {"dirty_age=off", "dirty_age=off,direct=off", "dirty_age=off,io=threads"};

TEST(a_failed_write_stays_dirty_and_the_next_sync_retries)
{
    static const int errors[] = {EIO, ENOSPC, EDQUOT, EFBIG};
    const uint64_t size = 20 * PAGE + 9;

    for (size_t each = 0; each < COUNT_OF(errors) * COUNT_OF(setups); each++) {
        const int error = errors[each % COUNT_OF(errors)];
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[each / COUNT_OF(errors)]);
        const char *path = scratch_file("data", PAGE, 1);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        object_write(object, 0, size, 2);
        fault_inject(OS_WRITE, error, 0, FAULT_FOREVER);
        expect_error(sync_all(object, QUIRE_SYNC_WRITTEN), error, path);
        expect_error(sync_all(object, QUIRE_SYNC_DURABLE), error, strerror(error));
        expect_error(quire_close(object), error, path);
        expect_equal(counter(cache, "dirty_pages"), 21);
        expect_at_least(counter(cache, "io_errors"), 3);
        expect_ok(quire_refresh(object, 0, QUIRE_TO_END));
        expect_object(object, 0, size, 2);
        check_cache(cache);
        fault_clear();
        expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
        expect_file(path, 0, size, 2);
        end_both(cache, object);
    }
}

TEST(short_and_interrupted_writes_are_completed)
{
    static const size_t pieces[] = {8192, 512, 1000};
    const uint64_t size = 10 * PAGE + 9;

    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[setup]);
        const char *path = scratch_file("data", 0, 0);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        for (size_t i = 0; i <= COUNT_OF(pieces); i++) {
            object_write(object, 0, size, i + 1);
            if (i < COUNT_OF(pieces))
                fault_shorten(OS_WRITE, pieces[i]);
            else
                fault_inject(OS_CALLS, EINTR, 0, 3);
            expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
            expect_at_least(fault_hits(), 1);
            fault_clear();
            expect_equal(file_size(path), size);
            expect_file(path, 0, size, i + 1);
        }
        fault_inject(OS_FLUSH, EINTR, 0, 2);
        expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
        end_both(cache, object);
    }
}

TEST(a_write_that_makes_no_progress_is_an_error)
{
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, setups[setup]);
        const char *path = scratch_file("data", PAGE, 1);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        object_write(object, 0, PAGE, 2);
        fault_shorten(OS_WRITE, 0);
        expect_at_most(sync_all(object, QUIRE_SYNC_WRITTEN), -1);
        fault_clear();
        end_both(cache, object);
        expect_file(path, 0, PAGE, 2);
    }
}

TEST(one_bad_page_fails_only_the_syncs_that_cover_it)
{
    struct rig rig = rig_start("dirty_age=off", 16 * PAGE, NULL);

    store_aim(rig.store, STORE_WRITE, 4 * PAGE, PAGE);
    rig.store->tap[STORE_WRITE].error = EIO;
    for (uint64_t page = 0; page < 16; page += 2)
        object_write(rig.object, page * PAGE, PAGE, 2);
    expect_equal(sync_all(rig.object, QUIRE_SYNC_DURABLE), -EIO);
    expect_ok(quire_sync(rig.object, 0, 4 * PAGE, QUIRE_SYNC_DURABLE));
    expect_ok(quire_sync(rig.object, 5 * PAGE, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    expect_equal(counter(rig.cache, "dirty_pages"), 1);
    expect_ok(quire_discard(rig.object, 4 * PAGE, PAGE));
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    rig_end(&rig);
}

TEST(every_sync_that_waited_for_a_failed_write_fails)
{
    for (enum store_call call = STORE_WRITE; call <= STORE_FLUSH; call++) {
        struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
        struct call syncs[4];

        object_write(rig.object, 0, PAGE, 2);
        rig.store->tap[call].held = true;
        rig.store->tap[call].error = EIO;
        for (size_t i = 0; i < COUNT_OF(syncs); i++) {
            syncs[i] = (struct call){.object = rig.object, .length = PAGE, .level = QUIRE_SYNC_DURABLE};
            task_start(&syncs[i].task, call_sync, &syncs[i]);
        }
        await(rig.store->tap[call].waiting > 0);
        sleep_ms(20);
        rig.store->tap[call].held = false;
        for (size_t i = 0; i < COUNT_OF(syncs); i++)
            expect_equal(task_finish(&syncs[i].task), -EIO);
        rig.store->tap[call].error = 0;
        rig_end(&rig);
    }
}

TEST(after_a_failed_flush_no_durable_sync_succeeds)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", PAGE, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    object_write(object, 0, PAGE, 2);
    fault_inject(OS_FLUSH, EIO, 0, 1);
    expect_error(sync_all(object, QUIRE_SYNC_DURABLE), EIO, path);
    expect_equal(sync_all(object, QUIRE_SYNC_DURABLE), -EIO);
    quire_object *later = open_file(cache, path, O_RDWR, 0);

    object_write(later, 0, PAGE, 3);
    expect_equal(quire_sync(later, 0, 1, QUIRE_SYNC_DURABLE), -EIO);
    expect_ok(sync_all(later, QUIRE_SYNC_WRITTEN));
    expect_file(path, 0, PAGE, 3);
    expect_ok(quire_close(later));
    end_both(cache, object);
}

TEST(a_size_that_cannot_be_stored_fails_the_sync)
{
    struct rig rig = rig_start("dirty_age=off", PAGE, NULL);
    struct call growth = {.object = rig.object, .offset = 3 * PAGE, .length = 5, .tag = 2};

    rig.store->tap[STORE_RESIZE].error = ENOSPC;
    int64_t result = call_write(&growth);

    /* The store may be asked at the write or at the sync, but one of them must fail. */
    expect_equal(result < 0 ? result : quire_sync(rig.object, 0, 1, QUIRE_SYNC_WRITTEN), -ENOSPC);
    rig.store->tap[STORE_RESIZE].error = 0;
    expect_equal(call_write(&growth), 5);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 3 * PAGE, 5, 2);
    rig_end(&rig);
}

TEST(who_needs_a_frame_gets_the_error_that_keeps_them_all_dirty)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct rig rig = rig_start("dirty_limit=100%", size, NULL);
    struct call writer = {.object = rig.object, .length = size, .tag = 2};

    rig.store->tap[STORE_WRITE].error = ENOSPC;
    int64_t stored = call_write(&writer);

    expect(stored > 0 && stored < (int64_t)LEAST_BUDGET);
    expect_text(quire_last_error(), strerror(ENOSPC));
    struct call reader = {.object = rig.object, .offset = LEAST_BUDGET, .length = LEAST_BUDGET, .tag = 1};
    int64_t got = call_read(&reader);

    expect(got == -ENOSPC || got == (int64_t)LEAST_BUDGET);
    expect_object(rig.object, 0, (uint64_t)stored, 2);
    check_cache(rig.cache);

    rig.store->tap[STORE_WRITE].error = 0;
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 0, (uint64_t)stored, 2);
    expect_object(rig.object, (uint64_t)stored, size - (uint64_t)stored, 1);
    expect_equal(call_write(&writer), size);
    rig_end(&rig);
}

/* Discards a byte of each page until that is refused, and gives the offset of that page. */
static uint64_t discard_bytes_until_refused(const struct rig *rig, uint64_t size)
{
    uint64_t offset = 0;
    int error = 0;

    rig->store->tap[STORE_WRITE].error = ENOSPC;
    while (offset < size && (error = quire_discard(rig->object, offset + 1, 1)) == 0)
        offset += PAGE;
    expect_error(error, ENOSPC, strerror(ENOSPC));
    return offset;
}

TEST(discards_of_parts_of_pages_keep_to_dirty_limit)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct rig rig = rig_start("dirty_limit=25%", size, NULL);
    uint64_t refused = discard_bytes_until_refused(&rig, size);

    expect_at_most(counter(rig.cache, "dirty_pages"), LEAST_BUDGET / 4 / PAGE);
    expect_object(rig.object, refused, size - refused, 1);
    expect_ok(quire_discard(rig.object, 2, 1)); /* that page is dirty already */
    rig.store->tap[STORE_WRITE].error = 0;
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, refused - PAGE + 1, 1, 0);
    rig_end(&rig);
}

TEST(discards_of_parts_of_pages_leave_frames_for_reads)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct rig rig = rig_start("dirty_limit=100%", size, NULL);
    uint64_t refused = discard_bytes_until_refused(&rig, size);

    expect_object(rig.object, refused, size - refused, 1);
    rig.store->tap[STORE_WRITE].error = 0;
    rig_end(&rig);
}

TEST(whole_pages_are_discarded_though_the_edges_find_no_room)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct rig rig = rig_start("dirty_limit=25%", size, NULL);
    uint64_t refused = discard_bytes_until_refused(&rig, size);

    expect_equal(quire_discard(rig.object, refused + 1, 3 * PAGE), -ENOSPC);
    expect_object(rig.object, refused, PAGE, 1);
    expect_object(rig.object, refused + PAGE, 2 * PAGE, 0);
    expect_object(rig.object, refused + 3 * PAGE, PAGE, 1);

    /* The dirty pages that go make room for the edge. */
    expect_ok(quire_discard(rig.object, 0, refused + 9));
    expect_object(rig.object, 0, refused + 9, 0);
    expect_equal(counter(rig.cache, "dirty_pages"), 1);
    rig.store->tap[STORE_WRITE].error = 0;
    rig_end(&rig);
}

TEST(a_truncation_into_a_clean_page_needs_no_room)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct rig rig = rig_start("dirty_limit=25%", size, NULL);
    uint64_t refused = discard_bytes_until_refused(&rig, size);
    uint64_t dirty = counter(rig.cache, "dirty_pages");

    expect_object(rig.object, refused, PAGE, 1);
    expect_ok(quire_truncate(rig.object, refused + 9));
    expect_equal(counter(rig.cache, "dirty_pages"), dirty);
    expect_ok(quire_truncate(rig.object, size));
    expect_object(rig.object, refused, 9, 1);
    expect_object(rig.object, refused + 9, PAGE, 0);
    rig.store->tap[STORE_WRITE].error = 0;
    rig_end(&rig);
}

TEST(abandon_gets_rid_of_an_object_that_cannot_be_written)
{
    struct rig rig = rig_start("dirty_age=1ms", MIB, NULL);

    rig.store->tap[STORE_WRITE].error = EIO;
    object_write(rig.object, 0, MIB / 2, 2);
    expect_equal(quire_close(rig.object), -EIO);
    expect_equal(rig.store->tap[STORE_CLOSE].calls, 0);
    expect_ok(quire_abandon(rig.object));
    expect_equal(counter(rig.cache, "dirty_pages"), 0);
    rig.object = store_open(rig.store, rig.cache, NULL);
    expect_object(rig.object, 0, MIB, 1);
    rig_end(&rig);
}

static void fill_a_file_system(void *settings)
{
    const uint64_t size = MIB + 123;

    expect_ok(chdir(mount_small_file_system(2 * MIB)));
    const char *ballast = scratch_file("mount/ballast", 3 * MIB / 2, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, settings);
    quire_object *object = open_file(cache, "data", O_RDWR | O_CREAT, 0);

    expect_error(quire_allocate(object, 0, size), ENOSPC, "data");
    object_write(object, 0, size, 2);
    expect_error(sync_all(object, QUIRE_SYNC_DURABLE), ENOSPC, "data");
    expect_equal(quire_close(object), -ENOSPC);
    expect_at_most(file_size("data"), size);
    expect_object(object, 0, size, 2);
    expect_ok(unlink(ballast));
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_equal(file_size("data"), size);
    expect_file("data", 0, size, 2);
    end_both(cache, object);
}

static void in_a_child_for_each_setup(void (*body)(void *settings))
{
    if (instrumentation() && strcmp(instrumentation(), "TSan") == 0)
        skip_because("TSan cannot follow a child that starts threads");
    for (size_t setup = 0; setup < COUNT_OF(setups); setup++) {
        run_in_child(body, (void *)setups[setup]);
        scratch_remove();
    }
}

TEST(a_really_full_file_system_loses_nothing)
{
    in_a_child_for_each_setup(fill_a_file_system);
}

static void meet_the_file_size_limit(void *settings)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, settings);
    const char *path = scratch_file("data", 0, 0);
    quire_object *object = open_file(cache, path, O_RDWR, 0);
    struct rlimit limit;

    expect_ok(getrlimit(RLIMIT_FSIZE, &limit));
    signal(SIGXFSZ, SIG_IGN);
    object_write(object, 0, 16 * PAGE + 1, 2);
    expect_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){5 * PAGE + 100, limit.rlim_max}));
    int result = sync_all(object, QUIRE_SYNC_WRITTEN);

    expect_ok(setrlimit(RLIMIT_FSIZE, &limit));
    expect_error(result, EFBIG, path);
    end_both(cache, object);
    expect_file(path, 0, 16 * PAGE + 1, 2);
}

TEST(a_real_file_size_limit_loses_nothing)
{
    in_a_child_for_each_setup(meet_the_file_size_limit);
}
