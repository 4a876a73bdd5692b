/* Queues beside a store that stalls, and a thread that does not reap. A call that waited would hang. */
#include "queue/queued.h"
#include "support/inside.h"

#define SIZE (4 * LEAST_BUDGET)

TEST(a_full_queue_refuses_but_still_serves_hits)
{
    struct rig rig = rig_start("read_ahead=0", SIZE, NULL);
    quire_queue *queue = make_queue(rig.cache, 3);
    struct quire_operation operations[4];
    struct quire_operation *done = NULL;
    char bytes[COUNT_OF(operations)];

    expect_object(rig.object, PAGE, 1, 1);
    rig.store->tap[STORE_READ].held = true;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        operations[i] = operation_on(QUIRE_OP_READ, rig.object, &bytes[i], 1, 2 * i * PAGE);
        expect_equal(quire_submit(queue, &operations[i]), i < 3 ? 0 : -EAGAIN);
    }
    expect_text(quire_last_error(), "full");
    expect_error(quire_submit(queue, &operations[0]), EINVAL, "pending");
    operations[3].offset = PAGE;
    expect_equal(quire_submit(queue, &operations[3]), 1);
    await(rig.store->tap[STORE_READ].waiting == 3);
    expect_equal(quire_reap(queue, &done, 1, 0), 0);
    expect_equal(quire_reap(queue, &done, 1, 5), 0);
    expect(!is_readable(quire_queue_fd(queue), 0));
    expect_error(quire_close(rig.object), EBUSY, "pending");
    expect_error(quire_queue_destroy(queue), EBUSY, "pending");

    rig.store->tap[STORE_READ].held = false;
    for (int i = 0; i < 3; i++) {
        done = reap_one(queue);
        expect_pattern(done->buf, 1, done->offset, 1);
    }
    expect(!is_readable(quire_queue_fd(queue), 0));
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
}

TEST(a_write_at_the_dirty_limit_can_be_cancelled)
{
    struct rig rig = rig_start("dirty_limit=25%", SIZE, NULL);
    quire_queue *queue = make_queue(rig.cache, 2);
    char *bytes = test_alloc(LEAST_BUDGET);
    struct quire_operation begun = operation_on(QUIRE_OP_WRITE, rig.object, bytes, LEAST_BUDGET, 0);
    struct quire_operation later = operation_on(QUIRE_OP_WRITE, rig.object, bytes, PAGE, SIZE - PAGE);

    pattern_fill(bytes, LEAST_BUDGET, 0, 2);
    rig.store->tap[STORE_WRITE].held = true;
    expect_equal(quire_submit(queue, &begun), 0);
    await(counter(rig.cache, "throttle_waits") > 0);
    expect_equal(quire_submit(queue, &later), 0);

    expect_ok(quire_cancel(queue, &later));
    expect(reap_one(queue) == &later);
    expect_equal(later.result, -ECANCELED);
    expect_ok(quire_cancel(queue, &begun));
    expect(reap_one(queue) == &begun);
    expect(begun.result > 0 && (size_t)begun.result < begun.length);

    rig.store->tap[STORE_WRITE].held = false;
    expect_object(rig.object, 0, (uint64_t)begun.result, 2);
    expect_object(rig.object, (uint64_t)begun.result, SIZE - (uint64_t)begun.result, 1);
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
    free(bytes);
}

/* Its store has no worker left, so a cancellation that needed one would not end. */
TEST(reads_behind_a_stalled_store_can_be_cancelled)
{
    enum { COUNT = 40 };
    struct rig rig = rig_start("read_ahead=0", SIZE, NULL);
    quire_queue *queue = make_queue(rig.cache, COUNT);
    struct quire_operation operations[COUNT];

    rig.store->tap[STORE_READ].held = true;
    for (size_t i = 0; i < COUNT; i++) {
        operations[i] = operation_on(QUIRE_OP_PIN, rig.object, NULL, PAGE, 2 * i * PAGE);
        expect_equal(quire_submit(queue, &operations[i]), 0);
    }
    expect_ok(quire_cancel(queue, &operations[COUNT - 1]));
    expect(reap_one(queue) == &operations[COUNT - 1]);
    expect_equal(operations[COUNT - 1].result, -ECANCELED);
    expect(!operations[COUNT - 1].span.data);

    rig.store->tap[STORE_READ].held = false;
    for (size_t i = 1; i < COUNT; i++) {
        struct quire_operation *done = reap_one(queue);

        expect_pattern(done->span.data, PAGE, done->offset, 1);
        quire_unpin(&done->span);
    }
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
}

TEST(a_sync_reports_a_failing_store_and_loses_nothing)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    quire_queue *queue = make_queue(rig.cache, 1);
    struct quire_operation sync = operation_on(QUIRE_OP_SYNC, rig.object, NULL, QUIRE_TO_END, 0);

    sync.flags = QUIRE_SYNC_WRITTEN;
    object_write(rig.object, 0, PAGE, 2);
    rig.store->tap[STORE_WRITE].error = ENOSPC;
    expect_equal(perform(queue, &sync), -ENOSPC);
    expect_text(sync.error, "stay dirty");
    rig.store->tap[STORE_WRITE].error = 0;
    expect_ok(perform(queue, &sync));
    expect_store(rig.store, 0, PAGE, 2);
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
}

enum { LEFT = 24 };

struct submitter {
    quire_queue *queue;
    quire_object *object;
    struct quire_operation operations[LEFT];
    char bytes[LEFT];
};

static int64_t submit_and_leave(void *argument)
{
    struct submitter *submitter = argument;

    for (size_t i = 0; i < LEFT; i++) {
        submitter->operations[i] =
            operation_on(QUIRE_OP_READ, submitter->object, &submitter->bytes[i], 1, 5 * i * PAGE);
        expect_equal(quire_submit(submitter->queue, &submitter->operations[i]), 0);
    }
    return 0;
}

TEST(a_submitter_that_exits_and_never_reaps_holds_nobody_up)
{
    static const char *const settings[] = {"direct=auto", "direct=off", "io=threads"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, settings[i]);
        struct submitter submitter = {.queue = make_queue(cache, LEFT),
                                      .object = open_file(cache, scratch_file("data", SIZE, 1), O_RDWR, 0)};
        struct task task;

        task_start(&task, submit_and_leave, &submitter);
        task_finish(&task);
        expect_object(submitter.object, 0, SIZE, 1);
        expect_ok(quire_truncate(submitter.object, SIZE / 2));
        await(is_left_alone(submitter.object));
        for (int left = LEFT; left; left--) {
            const struct quire_operation *done = reap_one(submitter.queue);

            expect_equal(done->result, 1);
            expect_pattern(done->buf, 1, done->offset, 1);
        }
        expect_ok(quire_queue_destroy(submitter.queue));
        end_both(cache, submitter.object);
    }
}

static int await_the_test(void *is_held, uint64_t offset, void *page, size_t length)
{
    (void)offset;
    (void)page;
    (void)length;
    await(!*(atomic_bool *)is_held);
    return 0;
}

/* Without O_DIRECT, each write reads its page off the ring, and then waits at the dirty limit. */
TEST(writes_at_the_dirty_limit_leave_the_ring_to_reads)
{
    enum { WRITES = 200 };
    static struct quire_operation writes[WRITES];
    quire_cache *cache = make_cache(4 * LEAST_BUDGET, "dirty_limit=1%");
    quire_object *other = open_file(cache, scratch_file("other", MIB, 1), O_RDONLY, 0);
    quire_queue *queue = make_queue(cache, WRITES + 1);
    atomic_bool is_held = true;
    struct quire_object_options options = {
        .struct_size = sizeof options, .context = &is_held, .before_write = await_the_test};
    quire_object *slow = NULL;
    char bytes[64];
    struct quire_operation read = operation_on(QUIRE_OP_READ, other, bytes, sizeof bytes, 0);
    char byte = 0;
    unsigned pending = 0;

    expect_ok(quire_set(cache, "direct", "off"));
    expect_ok(quire_open(cache, scratch_file("slow", 2 * PAGE * WRITES, 1), O_RDWR, &options, &slow));
    expect_object(slow, 0, 1, 1); /* finds that it has no holes */
    expect_object(other, MIB / 2, 1, 1);
    for (uint64_t i = 0; i < WRITES; i++) {
        writes[i] = operation_on(QUIRE_OP_WRITE, slow, &byte, 1, 2 * i * PAGE);
        pending += quire_submit(queue, &writes[i]) == 0;
    }
    expect_equal(quire_submit(queue, &read), 0);
    while (reap_one(queue) != &read)
        pending--;
    expect_pattern(bytes, sizeof bytes, 0, 1);
    is_held = false;
    for (; pending; pending--)
        expect_equal(reap_one(queue)->result, 1);
    expect_ok(quire_queue_destroy(queue));
    expect_ok(quire_close(slow));
    end_both(cache, other);
}
