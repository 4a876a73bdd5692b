/* What the tests of queues share. */
#ifndef QUIRE_TEST_QUEUED_H
#define QUIRE_TEST_QUEUED_H

#include "support/store.h"

#include <poll.h>

static inline quire_queue *make_queue(quire_cache *cache, unsigned depth)
{
    quire_queue *queue = NULL;

    expect_ok(quire_queue_create(cache, depth, &queue));
    return queue;
}

static inline struct quire_operation operation_on(enum quire_op op, quire_object *object, void *buf,
                                                  size_t length, uint64_t offset)
{
    return (struct quire_operation){
        .op = op, .object = object, .buf = buf, .length = length, .offset = offset};
}

static inline bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

/* Reaps one operation as an event loop does, which sleeps only in poll(). */
static inline struct quire_operation *reap_one(quire_queue *queue)
{
    struct quire_operation *done = NULL;

    do
        expect(is_readable(quire_queue_fd(queue), PATIENCE_MS));
    while (quire_reap(queue, &done, 1, 0) == 0);
    return done;
}

/* Submits the queue's only operation, and gives its result. */
static inline ssize_t perform(quire_queue *queue, struct quire_operation *operation)
{
    int result = quire_submit(queue, operation);

    expect_at_least(result, 0);
    if (result == 0)
        expect(reap_one(queue) == operation);
    return operation->result;
}

#endif
