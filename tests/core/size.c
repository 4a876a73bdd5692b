/* Truncate, allocate, discard and seek. */
#include "support/faults.h"
#include "support/store.h"

#include <sys/stat.h>

static uint64_t space_used(const char *path)
{
    struct stat status;

    expect_ok(stat(path, &status));
    return (uint64_t)status.st_blocks * 512;
}

enum page_state { ABSENT, CLEAN, DIRTY, PAGE_STATES };

/* Runs `change` on six pages of pattern 1 in each state, pooled and in a window. It zeroes [from, to). */
static void in_every_state(void (*change)(quire_object *, uint64_t, uint64_t), uint64_t from, uint64_t to)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "dirty_age=off");

    for (int each = 0; each < 2 * PAGE_STATES; each++) {
        enum page_state state = (enum page_state)(each / 2);
        const char *path = scratch_file("data", 6 * PAGE, state == DIRTY ? 9 : 1);
        quire_object *object = open_file(cache, path, O_RDWR, each % 2 ? MIB : 0);

        if (state == CLEAN)
            expect_object(object, 0, 6 * PAGE, 1);
        if (state == DIRTY)
            object_write(object, 0, 6 * PAGE, 1);
        change(object, from, to);
        expect_equal(quire_size(object), 6 * PAGE);
        expect_object(object, 0, from, 1);
        expect_object(object, from, to - from, 0);
        expect_object(object, to, 6 * PAGE - to, 1);
        check_cache(cache);
        expect_ok(quire_close(object));
        expect_equal(file_size(path), 6 * PAGE);
        expect_file(path, 0, from, 1);
        expect_file(path, from, to - from, 0);
        expect_file(path, to, 6 * PAGE - to, 1);
    }
    end_cache(cache);
}

static void shrink_and_grow(quire_object *object, uint64_t from, uint64_t to)
{
    expect_ok(quire_truncate(object, from));
    expect_equal(quire_size(object), from);
    expect_ok(quire_truncate(object, to));
}

static void shrink_and_write_past_the_end(quire_object *object, uint64_t from, uint64_t to)
{
    expect_ok(quire_truncate(object, from));
    object_write(object, to - 1, 1, 0);
}

static void discard(quire_object *object, uint64_t from, uint64_t to)
{
    expect_ok(quire_discard(object, from, to == 6 * PAGE ? QUIRE_TO_END : to - from));
}

static void discard_without_holes(quire_object *object, uint64_t from, uint64_t to)
{
    fault_inject(OS_FALLOCATE, EOPNOTSUPP, 0, FAULT_FOREVER);
    discard(object, from, to);
    fault_clear();
}

TEST(shrinking_and_growing_again_gives_zeros)
{
    const uint64_t cuts[] = {0, 1, PAGE, PAGE + 100, 6 * PAGE - 1};

    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        in_every_state(shrink_and_grow, cuts[i], 6 * PAGE);
        in_every_state(shrink_and_write_past_the_end, cuts[i], 6 * PAGE);
    }
}

TEST(discard_zeroes_exactly_its_range)
{
    const uint64_t ranges[][2] = {
        {10, 20},     {PAGE, 3 * PAGE}, {PAGE - 1, PAGE + 1}, {100, 4 * PAGE + 7}, {PAGE + 5, 6 * PAGE},
        {0, 6 * PAGE}};

    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        in_every_state(discard, ranges[i][0], ranges[i][1]);
        in_every_state(discard_without_holes, ranges[i][0], ranges[i][1]);
    }
}

TEST(discard_frees_space_and_frames)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 2 * MIB, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    expect_object(object, 0, 2 * MIB, 1);
    expect_ok(quire_discard(object, 0, 8 * MIB));
    expect_ok(quire_discard(object, GIB, PAGE));
    expect_equal(counter(cache, "resident_pages"), 0);
    expect_equal(quire_size(object), 2 * MIB);
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    end_both(cache, object);
    expect_at_most(space_used(path), MIB);
}

TEST(allocate_reserves_space_and_keeps_size_and_bytes)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 100, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    fault_inject(OS_FALLOCATE, ENOSPC, 0, 1);
    expect_error(quire_allocate(object, 0, MIB), ENOSPC, path);
    fault_inject(OS_FALLOCATE, EOPNOTSUPP, 0, 1);
    expect_error(quire_allocate(object, 0, MIB), ENOTSUP, path);
    int result = quire_allocate(object, 0, MIB);

    expect_equal(quire_size(object), 100);
    expect_object(object, 0, 100, 1);
    end_both(cache, object);
    if (result == -ENOTSUP)
        skip_because("this file system cannot reserve space");
    expect_ok(result);
    expect_equal(file_size(path), 100);
    expect_at_least(space_used(path), MIB);
}

TEST(a_failed_truncate_or_discard_loses_nothing)
{
    struct rig rig = rig_start("dirty_age=off", 4 * PAGE, NULL);

    object_write(rig.object, 0, 4 * PAGE, 2);
    rig.store->tap[STORE_RESIZE].error = EIO;
    rig.store->tap[STORE_DISCARD].error = EIO;
    expect_equal(quire_truncate(rig.object, 100), -EIO);
    expect_equal(quire_discard(rig.object, PAGE, 2 * PAGE), -EIO);
    expect_equal(quire_size(rig.object), 4 * PAGE);
    expect_object(rig.object, 0, 4 * PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 0, 4 * PAGE, 2);
    rig_end(&rig);
}

TEST(pinned_bytes_cannot_be_cut_discarded_or_refreshed)
{
    struct rig rig = rig_start(NULL, 6 * PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 2 * PAGE, PAGE, 0);

    object_write(rig.object, 0, 6 * PAGE, 2);
    expect_error(quire_truncate(rig.object, 0), EBUSY, "pin");
    expect_error(quire_truncate(rig.object, 2 * PAGE + 1), EBUSY, "pin");
    expect_error(quire_discard(rig.object, 0, QUIRE_TO_END), EBUSY, "pin");
    expect_error(quire_discard(rig.object, 5, 2 * PAGE), EBUSY, "pin");
    expect_error(quire_refresh(rig.object, 0, QUIRE_TO_END), EBUSY, "pin");
    expect_object(rig.object, 0, 6 * PAGE, 2);

    expect_ok(quire_truncate(rig.object, 3 * PAGE));
    expect_ok(quire_discard(rig.object, 0, 2 * PAGE));
    expect_ok(quire_refresh(rig.object, 0, 2 * PAGE));
    expect_ok(quire_truncate(rig.object, 9 * PAGE));
    expect_pattern(span.data, PAGE, 2 * PAGE, 2);
    quire_unpin(&span);
    expect_ok(quire_truncate(rig.object, 0));
    rig_end(&rig);
}

TEST(growth_stops_at_the_largest_size)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object;

    expect_equal(quire_open_anonymous(cache, QUIRE_MAX_SIZE + 1, NULL, &object), -EFBIG);
    expect_ok(quire_open_anonymous(cache, 0, NULL, &object));
    expect_equal(quire_truncate(object, QUIRE_MAX_SIZE + 1), -EFBIG);
    expect_equal(quire_write(object, "x", 1, QUIRE_MAX_SIZE), -EFBIG);
    expect_equal(quire_size(object), 0);
    object_write(object, QUIRE_MAX_SIZE - 9, 9, 2);
    expect_equal(quire_size(object), QUIRE_MAX_SIZE);
    expect_object(object, QUIRE_MAX_SIZE - 9, 9, 2);
    expect_object(object, QUIRE_MAX_SIZE / 2 - 9, 9, 0);
    expect_ok(quire_discard(object, 1, QUIRE_TO_END));
    expect_object(object, QUIRE_MAX_SIZE - 9, 9, 0);
    end_both(cache, object);
}

static void require_holes(void)
{
    int fd = open(scratch_file("probe", MIB, 0), O_RDONLY);
    off_t hole = lseek(fd, 0, SEEK_HOLE);

    close(fd);
    if (hole != 0)
        skip_because("this file system does not report holes");
}

TEST(seek_merges_the_files_holes_with_dirty_pages)
{
    /* Large enough for any file system's blocks, and for huge pages on tmpfs. */
    const uint64_t unit = 2 * MIB;

    require_holes();
    quire_cache *cache = make_cache(32 * MIB, "dirty_age=off");
    const char *path = scratch_file("data", 8 * unit, 0);

    file_write(path, 2 * unit, unit, 1);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    object_write(object, 3 * unit, unit, 2);
    object_write(object, 6 * unit, unit, 2);
    expect_object(object, 0, PAGE, 0);
    for (int synced = 0; synced < 2; synced++) {
        expect_equal(quire_seek(object, 7, 1), 7);
        expect_equal(quire_seek(object, 7, 0), 2 * unit);
        expect_equal(quire_seek(object, 2 * unit + 7, 0), 2 * unit + 7);
        expect_equal(quire_seek(object, 2 * unit, 1), 4 * unit);
        expect_equal(quire_seek(object, 4 * unit, 0), 6 * unit);
        expect_equal(quire_seek(object, 6 * unit + 7, 0), 6 * unit + 7);
        expect_equal(quire_seek(object, 6 * unit + 7, 1), 7 * unit);
        expect_equal(quire_seek(object, 7 * unit, 0), -ENXIO);
        expect_equal(quire_seek(object, 8 * unit, 1), -ENXIO);
        expect_ok(sync_all(object, QUIRE_SYNC_WRITTEN));
    }
    object_write(object, 10 * unit, 5, 2);
    expect_equal(quire_seek(object, 7 * unit, 0), 10 * unit);
    expect_equal(quire_seek(object, 9 * unit, 1), 9 * unit);
    expect_equal(quire_seek(object, 10 * unit, 1), 10 * unit + 5);
    expect_ok(quire_discard(object, 2 * unit, 2 * unit));
    expect_equal(quire_seek(object, 0, 0), 6 * unit);
    end_both(cache, object);
}

TEST(a_pager_is_all_data)
{
    struct rig rig = rig_start(NULL, 3 * PAGE + 1, NULL);

    expect_equal(quire_seek(rig.object, 5, 0), 5);
    expect_equal(quire_seek(rig.object, 5, 1), 3 * PAGE + 1);
    expect_equal(quire_seek(rig.object, 3 * PAGE + 1, 0), -ENXIO);
    rig_end(&rig);
}

TEST(a_range_may_begin_and_end_in_two_different_holes)
{
    const uint64_t from = 100;
    const uint64_t to = 5 * MIB + 100;

    for (int discarding = 0; discarding < 2; discarding++) {
        quire_cache *cache = make_cache(16 * MIB, NULL);
        const char *path = scratch_file("data", 8 * MIB, 0);
        unsigned char *buf = test_alloc(to);

        file_write(path, 2 * MIB, PAGE, 1);
        file_write(path, 7 * MIB, PAGE, 1);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        if (discarding)
            expect_ok(quire_discard(object, from, to - from));
        expect_equal(quire_read(object, buf + from, to - from, from), to - from);
        expect_pattern(buf, 2 * MIB, 0, 0);
        expect_pattern(buf + 2 * MIB, PAGE, 2 * MIB, discarding ? 0 : 1);
        expect_pattern(buf + 2 * MIB + PAGE, to - 2 * MIB - PAGE, 0, 0);
        expect_object(object, 7 * MIB, PAGE, 1);
        free(buf);
        end_both(cache, object);
    }
}
