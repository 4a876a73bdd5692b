/* Each kind of operation, on each engine, gives what its blocking call gives. */
#include "mapping/touch.h"
#include "queue/queued.h"
#include "support/faults.h"

#define SIZE (4 * LEAST_BUDGET)

static const char *const engines[] = {"io=auto", "io=threads"};

static void read_at_random(quire_queue *queue, quire_object *object, unsigned depth, size_t longest)
{
    struct quire_operation *operations = test_alloc(depth * sizeof *operations);
    char *buffers = test_alloc(depth * longest);
    struct rng rng = rng_start(depth);
    unsigned pending = 0;

    for (unsigned begun = 0; begun < 600 || pending;) {
        struct quire_operation *next = &operations[pending];

        if (begun >= depth && pending) {
            expect_equal(quire_reap(queue, &next, 1, -1), 1);
            expect_equal(next->result, next->length);
            expect_pattern(next->buf, next->length, next->offset, 1);
            pending--;
        }
        for (int result = 1; result == 1 && begun < 600; begun++) {
            *next = operation_on(QUIRE_OP_READ, object, buffers + (size_t)(next - operations) * longest,
                                 1 + rng_below(&rng, longest), rng_below(&rng, SIZE - longest));
            result = quire_submit(queue, next);
            expect_at_least(result, 0);
            if (result == 1)
                expect_pattern(next->buf, next->length, next->offset, 1);
            pending += result == 0;
        }
    }
    free(buffers);
    free(operations);
}

TEST(many_reads_at_once_get_the_right_bytes)
{
    const char *path = scratch_file("data", SIZE, 1);

    for (size_t i = 0; i < 2 * COUNT_OF(engines); i++) {
        quire_cache *cache = make_cache(LEAST_BUDGET, engines[i / 2]);
        quire_object *object = open_file(cache, path, O_RDONLY, i % 2 ? QUIRE_TO_END : 0);
        quire_queue *queue = make_queue(cache, 200);

        read_at_random(queue, object, 200, 2 * PAGE);
        read_at_random(queue, object, 8, 48 * PAGE);
        expect_ok(quire_queue_destroy(queue));
        end_both(cache, object);
    }
}

TEST(writes_pins_and_syncs_reach_the_file)
{
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        const char *path = scratch_file("data", SIZE, 1);
        quire_cache *cache = make_cache(LEAST_BUDGET, engines[i]);
        quire_object *object = open_file(cache, path, O_RDWR, 0);
        quire_queue *queue = make_queue(cache, 4);
        char *bytes = test_alloc(2 * LEAST_BUDGET);
        struct quire_operation write = operation_on(QUIRE_OP_WRITE, object, bytes, 2 * LEAST_BUDGET, 100);
        struct quire_operation pin = operation_on(QUIRE_OP_PIN, object, NULL, 50, SIZE - PAGE);
        struct quire_operation sync = operation_on(QUIRE_OP_SYNC, object, NULL, QUIRE_TO_END, 0);

        pattern_fill(bytes, write.length, 100, 2);
        expect_equal(perform(queue, &write), write.length);
        pin.flags = QUIRE_WRITE;
        expect_ok(perform(queue, &pin));
        expect_pattern(pin.span.data, 50, SIZE - PAGE, 1);
        pattern_fill(pin.span.data, 50, SIZE - PAGE, 3);
        quire_unpin(&pin.span);
        sync.flags = QUIRE_SYNC_DURABLE;
        expect_ok(perform(queue, &sync));
        expect_equal(counter(cache, "backing_flushes"), 1);
        expect_file(path, 0, 100, 1);
        expect_file(path, 100, write.length, 2);
        expect_file(path, 100 + write.length, PAGE, 1);
        expect_file(path, SIZE - PAGE, 50, 3);
        expect_ok(quire_queue_destroy(queue));
        end_both(cache, object);
        free(bytes);
    }
}

TEST(a_hit_is_done_at_once_and_never_reaped)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    quire_queue *queue = make_queue(rig.cache, 1);
    char *bytes = test_alloc(3 * PAGE);
    struct quire_operation *done = NULL;

    object_write(rig.object, 0, 4 * PAGE, 2);
    for (size_t length = 1; length <= 3 * PAGE; length *= 7) {
        for (enum quire_op op = QUIRE_OP_READ; op <= QUIRE_OP_PIN; op++) {
            struct quire_operation operation = operation_on(op, rig.object, bytes, length, 9);

            expect_equal(quire_submit(queue, &operation), 1);
            expect_equal(operation.result, op == QUIRE_OP_PIN ? 0 : length);
            expect_pattern(bytes, length, 9, 2);
            quire_unpin(&operation.span);
        }
    }
    expect(!is_readable(quire_queue_fd(queue), 0));
    expect_equal(quire_reap(queue, &done, 1, -1), 0);
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
    free(bytes);
}

TEST(a_read_stops_at_the_end_and_needs_no_buffer)
{
    struct rig rig = rig_start(NULL, 3 * PAGE + 10, NULL);
    quire_queue *queue = make_queue(rig.cache, 1);
    char bytes[100];
    struct quire_operation tail = operation_on(QUIRE_OP_READ, rig.object, bytes, sizeof bytes, 3 * PAGE);
    struct quire_operation all = operation_on(QUIRE_OP_READ, rig.object, NULL, QUIRE_TO_END, 0);

    expect_equal(perform(queue, &tail), 10);
    expect_equal(perform(queue, &all), 3 * PAGE + 10);
    expect_equal(counter(rig.cache, "resident_pages"), 4);
    expect_ok(quire_queue_destroy(queue));
    rig_end(&rig);
}

TEST(each_failure_has_its_own_message)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", SIZE, 1), O_RDONLY, 0);
    quire_queue *queue = make_queue(cache, 2);
    char bytes[2];
    struct quire_operation operations[] = {operation_on(QUIRE_OP_READ, object, bytes, 1, 5 * PAGE),
                                           operation_on(QUIRE_OP_READ, object, bytes + 1, 1, 9 * PAGE)};
    struct quire_operation write = operation_on(QUIRE_OP_WRITE, object, bytes, 1, 0);

    fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        expect_equal(quire_submit(queue, &operations[i]), 0);
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const struct quire_operation *done = reap_one(queue);
        char offset[32];

        snprintf(offset, sizeof offset, "offset %llu ", (unsigned long long)done->offset);
        expect_equal(done->result, -EIO);
        expect_text(done->error, offset);
    }
    fault_clear();
    expect_equal(perform(queue, operations), 1);
    expect(!operations[0].error);
    expect_equal(quire_submit(queue, &write), 1);
    expect_equal(write.result, -EBADF);
    expect_text(write.error, "read-only");
    expect_ok(quire_queue_destroy(queue));
    end_both(cache, object);
}

TEST(what_is_malformed_is_refused)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    struct rig other = rig_start(NULL, SIZE, NULL);
    quire_queue *queue = NULL;
    quire_queue *second = NULL;
    char byte = 0;

    expect_error(quire_queue_create(rig.cache, 0, &queue), EINVAL, "depth");
    expect_error(quire_queue_create(rig.cache, QUIRE_MAX_DEPTH + 1, &queue), EINVAL, "depth");
    queue = make_queue(rig.cache, QUIRE_MAX_DEPTH / 2);
    expect_error(quire_queue_create(rig.cache, QUIRE_MAX_DEPTH, &second), ENOMEM, "budget");

    struct {
        struct quire_operation operation;
        const char *cause;
    } cases[] = {
        {operation_on((enum quire_op)9, rig.object, &byte, 1, 0), "quire_op"},
        {operation_on(QUIRE_OP_READ, NULL, &byte, 1, 0), "NULL"},
        {operation_on(QUIRE_OP_WRITE, rig.object, NULL, 1, 0), "NULL"},
        {operation_on(QUIRE_OP_READ, other.object, &byte, 1, 0), "another cache"},
        {operation_on(QUIRE_OP_READ, rig.object, &byte, 2, INT64_MAX), "overflows"},
        {{.op = QUIRE_OP_SYNC, .flags = 7, .object = rig.object}, "quire_sync_level"},
        {{.op = QUIRE_OP_READ, .flags = 1, .object = rig.object}, "no flags"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(quire_submit(queue, &cases[i].operation), EINVAL, cases[i].cause);
    expect_error(quire_submit(queue, NULL), EINVAL, "NULL");
    expect_error(quire_submit(NULL, &cases[0].operation), EINVAL, "NULL");
    expect_error(quire_cancel(queue, &cases[0].operation), ENOENT, "not pending");
    expect_ok(quire_queue_destroy(queue));
    rig_end(&other);
    rig_end(&rig);
}

TEST(the_budget_pays_for_a_queue)
{
    quire_cache *cache = make_cache(16 * LEAST_BUDGET, NULL);
    quire_queue *queue = make_queue(cache, QUIRE_MAX_DEPTH);

    expect_at_least(counter(cache, "bookkeeping_pages") * PAGE,
                    QUIRE_MAX_DEPTH * sizeof(struct quire_operation));
    expect_error(quire_destroy(cache), EBUSY, "queues");
    expect_ok(quire_queue_destroy(queue));
    expect_equal(counter(cache, "bookkeeping_pages"), 0);
    end_cache(cache);
}

TEST(buffers_may_lie_in_a_mapping_of_the_same_cache)
{
    const char *path = scratch_file("data", SIZE, 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR, QUIRE_TO_END);
    quire_queue *queue = make_queue(cache, 2);
    char *mapping = try_map(object, QUIRE_WRITE);

    if (mapping) {
        struct quire_operation read = operation_on(QUIRE_OP_READ, object, mapping + SIZE / 2, SIZE / 3, 7);
        struct quire_operation write = operation_on(QUIRE_OP_WRITE, object, mapping + SIZE / 2, SIZE / 3, 7);

        mapped_stores_begin();
        expect_equal(perform(queue, &read), read.length);
        mapped_stores_end();
        object_write(object, 0, SIZE / 2, 2);
        expect_equal(perform(queue, &write), write.length);
        expect_object(object, 7, write.length, 1);
        expect_ok(quire_unmap(object));
    }
    expect_ok(quire_queue_destroy(queue));
    end_both(cache, object);
    if (!mapping)
        skip_because("userfaultfd is denied");
}

TEST(a_pin_ignores_a_buffer_that_is_left_from_a_read)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", MIB, 1), O_RDONLY, MIB);
    quire_queue *queue = make_queue(cache, 1);
    struct quire_operation pin = operation_on(QUIRE_OP_PIN, object, try_map(object, 0), MIB / 4, 0);

    expect_ok(perform(queue, &pin));
    quire_unpin(&pin.span);
    expect_ok(pin.buf ? quire_unmap(object) : 0);
    expect_ok(quire_queue_destroy(queue));
    end_both(cache, object);
}
