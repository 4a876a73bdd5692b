/* Queues across a fork, and in a sandbox. */
#include "queue/queued.h"

#include <sys/syscall.h>

#define SIZE (4 * LEAST_BUDGET)

struct forked {
    quire_queue *queue;
    struct quire_operation operation;
};

static void use_the_parents_queue(void *argument)
{
    struct forked *forked = argument;
    struct quire_operation *done = NULL;

    expect_error(quire_reap(forked->queue, &done, 1, -1), ECHILD, "parent");
    expect_error(quire_submit(forked->queue, &forked->operation), ECHILD, "parent");
    expect_error(quire_cancel(forked->queue, &forked->operation), ECHILD, "parent");
    expect_error(quire_queue_fd(forked->queue), ECHILD, "parent");
    expect_error(quire_queue_destroy(forked->queue), ECHILD, "parent");
}

TEST(a_child_cannot_take_the_parents_results)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", SIZE, 1), O_RDONLY, 0);
    char bytes[64];
    struct forked forked = {make_queue(cache, 1),
                            operation_on(QUIRE_OP_READ, object, bytes, sizeof bytes, MIB)};

    expect_equal(quire_submit(forked.queue, &forked.operation), 0);
    run_in_child(use_the_parents_queue, &forked);
    expect(reap_one(forked.queue) == &forked.operation);
    expect_pattern(bytes, sizeof bytes, MIB, 1);
    expect_ok(quire_queue_destroy(forked.queue));
    end_both(cache, object);
}

/* Denied after the queue has its ring, which is the harder case. */
static void read_without_a_ring(void *path)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);
    quire_queue *queue = make_queue(cache, 1);
    char bytes[64];

    deny_system_call(SYS_io_uring_enter, EPERM);
    for (uint64_t offset = 0; offset < SIZE; offset += MIB) {
        struct quire_operation read = operation_on(QUIRE_OP_READ, object, bytes, sizeof bytes, offset);

        expect_equal(perform(queue, &read), sizeof bytes);
        expect_pattern(bytes, sizeof bytes, offset, 1);
    }
    expect_ok(quire_queue_destroy(queue));
    end_both(cache, object);
}

TEST(workers_take_over_when_io_uring_is_denied)
{
    run_in_child(read_without_a_ring, (void *)scratch_file("data", SIZE, 1));
}

static void hit_without_system_calls(void *path)
{
    static const long calls[] = {SYS_io_uring_enter, SYS_read, SYS_write, SYS_pread64, SYS_preadv, SYS_fcntl};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDONLY, 0);
    quire_queue *queue = make_queue(cache, 1);
    int fd = quire_queue_fd(queue);
    char bytes[64];
    struct quire_operation read = operation_on(QUIRE_OP_READ, object, bytes, sizeof bytes, PAGE - 8);

    expect_object(object, 0, 2 * PAGE, 1);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        deny_system_call(calls[i], EPERM);
    errno = 0;
    expect_equal(quire_submit(queue, &read), 1);
    expect_equal(errno, 0);
    expect_pattern(bytes, sizeof bytes, PAGE - 8, 1);
    expect(!is_readable(fd, 0));
    _exit(0);
}

TEST(a_hit_makes_no_system_call)
{
    require_plain_process();
    run_in_child(hit_without_system_calls, (void *)scratch_file("data", SIZE, 1));
}
