/* O_DIRECT on real file systems, and beside the buffered write of a file's partial last block. */
#include "support/faults.h"
#include "support/support.h"

#include <sched.h>

#define TAIL_AT (MIB - PAGE)
#define SIZE (MIB - 100)

/* Pages that share the kernel's folio with the tail, but are no neighbours of it or of each other. */
static void sync_tail_and_nearby_pages(const char *path, const char *settings, uint64_t rounds)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, settings);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    for (uint64_t tag = 1; tag <= rounds; tag++) {
        for (uint64_t page = 2; page <= 6; page += 2)
            object_write(object, TAIL_AT - page * PAGE, PAGE, tag);
        object_write(object, TAIL_AT, SIZE - TAIL_AT, tag);
        expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    }
    end_both(cache, object);
    expect_equal(file_size(path), SIZE);
    expect_file(path, TAIL_AT - 2 * PAGE, PAGE, rounds);
    expect_file(path, TAIL_AT, SIZE - TAIL_AT, rounds);
}

static void sync_on_xfs(void *unused)
{
    (void)unused;
    mount_new_file_system("mkfs.xfs", "-bsize=16k", "loop");
    sync_tail_and_nearby_pages(scratch_file("mount/data", SIZE, 1), "io=auto", test_option("syncs", 200));
    sync_tail_and_nearby_pages(scratch_file("mount/data", SIZE, 1), "io=threads", test_option("syncs", 200));
}

TEST(a_tail_and_its_neighbours_sync_on_xfs_with_large_blocks)
{
    run_in_child(sync_on_xfs, NULL);
}

static void open_on_journalled_ext4(void *unused)
{
    quire_object *object;

    (void)unused;
    mount_journalled_ext4();
    const char *path = scratch_file("mount/data", SIZE, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, "direct=on");

    expect_error(quire_open(cache, path, O_RDWR, NULL, &object), ENOTSUP, "O_DIRECT");
    expect_ok(quire_set(cache, "direct", "auto"));
    object = open_file(cache, path, O_RDWR, 0);
    expect_equal(counter(cache, "buffered_files"), 1);
    expect_object(object, 0, SIZE, 1);
    end_both(cache, object);
}

TEST(a_file_that_ext4_buffers_silently_counts_as_buffered)
{
    run_in_child(open_on_journalled_ext4, NULL);
}

/* What the hook has seen of one file's transfers. */
static struct {
    atomic_uint flag_changes, overlaps, transfers;
    _Atomic pid_t buffering; /* the thread that has O_DIRECT off */
} seen;

static int watch_overlaps(enum os_call call, size_t *length)
{
    (void)length;
    if (call == OS_DIRECT) {
        seen.buffering = seen.flag_changes++ % 2 ? 0 : gettid();
        sched_yield();
    } else if (call == OS_READ || call == OS_WRITE) {
        sched_yield();
        pid_t buffering = seen.buffering;

        seen.transfers++;
        seen.overlaps += buffering && buffering != gettid();
    }
    return 0;
}

struct bystander {
    struct task task;
    quire_object *object;
    uint64_t offset;
    atomic_bool *is_over;
};

static int64_t write_and_reread(void *argument)
{
    const struct bystander *self = argument;

    for (uint64_t tag = 1; !*self->is_over; tag++) {
        object_write(self->object, self->offset, PAGE, tag);
        object_write(self->object, self->offset + 2 * PAGE, PAGE, tag);
        expect_ok(quire_sync(self->object, self->offset, 3 * PAGE, QUIRE_SYNC_WRITTEN));
        expect_ok(quire_advise(self->object, self->offset, 3 * PAGE, QUIRE_DONTNEED));
        expect_object(self->object, self->offset, PAGE, tag);
    }
    return 0;
}

static void write_tails_among_others(const char *settings)
{
    const char *path = scratch_file("data", SIZE, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, settings);
    quire_object *object = open_file(cache, path, O_RDWR, 0);
    struct bystander others[2];
    atomic_bool is_over = false;
    uint64_t tag = 1;

    if (counter(cache, "buffered_files")) {
        end_both(cache, object);
        skip_because("this file system refuses O_DIRECT");
    }
    seen.flag_changes = seen.transfers = 0;
    os_fault_set(watch_overlaps);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = (struct bystander){.object = object, .offset = 4 * i * PAGE, .is_over = &is_over};
        task_start(&others[i].task, write_and_reread, &others[i]);
    }
    while (seen.flag_changes < 200 || seen.transfers < 600) {
        object_write(object, TAIL_AT - 2 * PAGE, PAGE, ++tag);
        object_write(object, TAIL_AT, SIZE - TAIL_AT, tag);
        expect_ok(quire_sync(object, TAIL_AT - 2 * PAGE, QUIRE_TO_END, QUIRE_SYNC_WRITTEN));
    }
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        task_finish(&others[i].task);
    end_both(cache, object);
    fault_clear();
    expect_equal(seen.overlaps, 0);
    expect_file(path, TAIL_AT, SIZE - TAIL_AT, tag);
}

TEST(no_other_transfer_runs_while_o_direct_is_off)
{
    write_tails_among_others("io=auto");
    write_tails_among_others("io=threads");
}
