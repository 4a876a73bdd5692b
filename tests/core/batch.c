/* Batches of reads. */
#include "support/store.h"

/* One page from every fourth, each into its own part of `buf`. */
static void spread(struct quire_request *requests, size_t count, quire_object *object, char *buf)
{
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct quire_request){object, buf ? buf + i * PAGE : NULL, PAGE, 4 * i * PAGE, -1};
}

static void expect_served(const struct quire_request *request, size_t length, uint64_t tag)
{
    expect_equal(request->result, length);
    expect_pattern(request->buf, length, request->offset, tag);
}

TEST(random_batches_match_single_reads_across_objects_and_caches)
{
    enum { COUNT = 300, OBJECTS = 3 };
    const uint64_t size = LEAST_BUDGET + MIB + 17;
    const size_t most = 5 * PAGE;
    quire_cache *caches[] = {make_cache(LEAST_BUDGET, NULL),
                             make_cache(LEAST_BUDGET, "io=threads,page_size=64k")};
    quire_object *objects[OBJECTS] = {open_file(caches[0], scratch_file("1", size, 1), O_RDONLY, 0),
                                      open_file(caches[0], scratch_file("2", size, 2), O_RDONLY, GIB),
                                      open_file(caches[1], scratch_file("3", size, 3), O_RDONLY, 0)};
    struct quire_request requests[COUNT];
    char *buf = test_alloc(COUNT * most);
    struct rng rng = rng_start(0);

    for (int round = 0; round < 8; round++) {
        for (size_t i = 0; i < COUNT; i++)
            requests[i] = (struct quire_request){objects[i % OBJECTS], buf + i * most,
                                                 rng_below(&rng, round % 2 ? most : 100),
                                                 rng_below(&rng, size + 20 * PAGE), -1};
        expect_ok(quire_read_batch(requests, COUNT, 0));
        for (size_t i = 0; i < COUNT; i++) {
            uint64_t left = requests[i].offset < size ? size - requests[i].offset : 0;

            expect_served(&requests[i], left < requests[i].length ? left : requests[i].length,
                          i % OBJECTS + 1);
        }
    }
    free(buf);
    expect_ok(quire_close(objects[0]));
    end_both(caches[0], objects[1]);
    end_both(caches[1], objects[2]);
}

static int64_t run_batch_of_eight(void *requests)
{
    return quire_read_batch(requests, 8, 0);
}

TEST(a_batch_overlaps_its_misses)
{
    struct rig rig = rig_start(NULL, 32 * PAGE, NULL);
    struct quire_request requests[8];
    char *buf = test_alloc(8 * PAGE);
    struct task task;

    spread(requests, 8, rig.object, buf);
    rig.store->tap[STORE_READ].held = true;
    task_start(&task, run_batch_of_eight, requests);
    await(rig.store->tap[STORE_READ].waiting >= 4);
    rig.store->tap[STORE_READ].held = false;
    expect_ok(task_finish(&task));
    for (size_t i = 0; i < 8; i++)
        expect_served(&requests[i], PAGE, 1);
    expect_equal(rig.store->tap[STORE_READ].bytes, 8 * PAGE);
    free(buf);
    rig_end(&rig);
}

TEST(every_request_gets_its_result_and_the_first_error_is_returned)
{
    struct rig rig = rig_start(NULL, 32 * PAGE, NULL);
    struct quire_request requests[5];
    char *buf = test_alloc(5 * PAGE);

    spread(requests, 5, rig.object, buf);
    store_aim(rig.store, STORE_READ, requests[1].offset, PAGE);
    rig.store->tap[STORE_READ].error = EBADMSG;
    requests[3].object = NULL;
    expect_error(quire_read_batch(requests, 5, 0), EBADMSG, strerror(EBADMSG));
    expect_equal(requests[1].result, -EBADMSG);
    expect_equal(requests[3].result, -EINVAL);
    for (size_t i = 0; i < 5; i += 2)
        expect_served(&requests[i], PAGE, 1);
    free(buf);
    rig_end(&rig);
}

TEST(a_request_without_a_buffer_only_fetches)
{
    struct rig rig = rig_start("read_ahead=0", 32 * PAGE, NULL);
    struct quire_request requests[8];

    spread(requests, 8, rig.object, NULL);
    requests[7].length = 100 * PAGE;
    expect_ok(quire_read_batch(requests, 8, 0));
    expect_equal(requests[0].result, PAGE);
    expect_equal(requests[7].result, 4 * PAGE);
    rig.store->tap[STORE_READ].error = EIO;
    for (size_t i = 0; i < 8; i++)
        expect_object(rig.object, requests[i].offset, (uint64_t)requests[i].result, 1);
    rig_end(&rig);
}

TEST(nowait_serves_hits_and_starts_misses)
{
    struct rig rig = rig_start("read_ahead=0", 32 * PAGE, NULL);
    struct quire_request requests[3];
    char *buf = test_alloc(3 * PAGE);

    spread(requests, 3, rig.object, buf);
    expect_object(rig.object, requests[1].offset, PAGE, 1);
    rig.store->tap[STORE_READ].held = true;
    for (int again = 0; again < 2; again++) {
        expect_equal(quire_read_batch(requests, 3, QUIRE_NOWAIT), -EAGAIN);
        expect_equal(requests[0].result, -EAGAIN);
        expect_served(&requests[1], PAGE, 1);
        expect_equal(requests[2].result, -EAGAIN);
    }
    await(rig.store->tap[STORE_READ].calls == 3);
    rig.store->tap[STORE_READ].held = false;
    await(quire_read_batch(requests, 3, QUIRE_NOWAIT) != -EAGAIN);
    for (size_t i = 0; i < 3; i++)
        expect_served(&requests[i], PAGE, 1);
    expect_equal(rig.store->tap[STORE_READ].calls, 3);
    free(buf);
    rig_end(&rig);
}

TEST(polling_with_nowait_ends_in_the_reads_error)
{
    struct rig rig = rig_start(NULL, PAGE, NULL);
    struct quire_request request = {.object = rig.object, .length = 1};
    struct quire_span span;
    int result;

    rig.store->tap[STORE_READ].error = EIO;
    await((result = quire_read_batch(&request, 1, QUIRE_NOWAIT)) != -EAGAIN);
    expect_equal(result, -EIO);
    await((result = quire_pin(rig.object, 0, 1, QUIRE_NOWAIT, &span)) != -EAGAIN);
    expect_equal(result, -EIO);
    rig.store->tap[STORE_READ].error = 0;
    expect_object(rig.object, 0, PAGE, 1);
    rig_end(&rig);
}

TEST(a_batch_may_be_many_budgets_and_as_long_as_stated)
{
    const uint64_t size = 3 * LEAST_BUDGET;
    struct rig rig = rig_start(NULL, size, NULL);
    struct quire_request *requests = test_alloc((QUIRE_MAX_BATCH + 1) * sizeof *requests);
    char *buf = test_alloc(size);
    const size_t step = size / QUIRE_MAX_BATCH;

    for (size_t i = 0; i <= QUIRE_MAX_BATCH; i++)
        requests[i] = (struct quire_request){rig.object, buf + i * step, step, i * step, -1};
    expect_error(quire_read_batch(requests, QUIRE_MAX_BATCH + 1, 0), EINVAL, "1048576");
    expect_equal(rig.store->tap[STORE_READ].calls, 0);
    expect_ok(quire_read_batch(requests, QUIRE_MAX_BATCH, 0));
    expect_pattern(buf, size, 0, 1);

    memset(buf, 0, size);
    requests[0].length = size;
    expect_ok(quire_read_batch(requests, 1, 0));
    expect_served(&requests[0], size, 1);
    free(buf);
    free(requests);
    rig_end(&rig);
}
