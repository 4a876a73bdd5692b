/* A step that keeps several operations pending in the thread's queue, cancels some, and is slow to reap. */
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"
#include "soak/world.h"

#include <errno.h>
#include <string.h>

enum { DEPTH = 4, MOST = 10, UNREAD = 0xa5 };

/* More queues than one for each of these would leave the simulator's small budgets no room for pages. */
#define BUDGET_FOR_ONE (384 * KIB)

struct errand {
    struct step step;
    struct quire_operation operation;
    unsigned pins_ended; /* before it was submitted */
    bool is_cancelled;
};

static void check_write(struct errand *errand)
{
    struct step *step = &errand->step;
    ssize_t put = errand->operation.result;

    if (!step_succeeded(step, put))
        return;
    step_require(step,
                 (size_t)put == step->length || (put > 0 && (errand->is_cancelled || trouble_excuses(-EIO))),
                 "a write is short only after an error or a cancellation");
    memcpy(step->subject->model + step->offset, errand->operation.buf, (size_t)put);
}

static void check_pin(struct errand *errand)
{
    struct step *step = &errand->step;
    struct quire_span *span = &errand->operation.span;

    if (errand->operation.result == -ENOBUFS || !step_succeeded(step, errand->operation.result))
        return;
    step_require(step, span->length == step->length, "a span within a page is whole");
    if (errand->operation.flags & QUIRE_WRITE) {
        memcpy(span->data, errand->operation.buf, span->length);
        memcpy(step->subject->model + step->offset, errand->operation.buf, span->length);
    }
    subject_compare(step->worker, step->subject, "a queued pin", span->data, span->length, step->offset);
}

static void check_sync(struct errand *errand)
{
    struct step *step = &errand->step;
    ssize_t result = errand->operation.result;

    if ((result != -EBUSY || !subject_was_pinned(step->subject, errand->pins_ended)) &&
        step_succeeded(step, result) && step->subject->store)
        subject_compare_store(step->worker, step->subject, step_inside(step), step->offset, false);
}

static void finish(struct errand *errand)
{
    struct quire_operation *operation = &errand->operation;
    struct step *step = &errand->step;

    step->claim.outcome = operation->result;
    step_require(step, operation->result >= 0 || operation->error, "a failure has a message");
    if (operation->result == -ECANCELED)
        step_require(step, errand->is_cancelled, "nobody cancelled it");
    else if (operation->op == QUIRE_OP_READ)
        step_check_read(step, operation->result, operation->buf);
    else if (operation->op == QUIRE_OP_WRITE)
        check_write(errand);
    else if (operation->op == QUIRE_OP_PIN)
        check_pin(errand);
    else
        check_sync(errand);
    if (operation->op == QUIRE_OP_PIN && operation->span.data)
        subject_unpin(step->subject, &operation->span);
    else if (operation->op == QUIRE_OP_PIN)
        step->subject->pins_ended++;
    step_end(step);
}

static unsigned reap(struct worker *worker)
{
    struct quire_operation *done[DEPTH];
    int count = quire_reap(worker->queue, done, 1 + (unsigned)rng_below(&worker->rng, DEPTH),
                           one_in(worker, 4) ? 0 : -1);

    if (count < 0)
        soak_fail("%s", quire_last_error());
    for (int i = 0; i < count; i++)
        finish(done[i]->user_data);
    return (unsigned)count;
}

/* False if the range is another thread's. Only a thread that has no claim may wait for one. */
static bool prepare(struct errand *errand, uint8_t *buffer, bool may_wait)
{
    struct step *step = &errand->step;
    struct worker *worker = step->worker;
    size_t page_size = worker->round->plan->page_size;
    enum quire_op op = one_in(worker, 2) ? QUIRE_OP_READ : (enum quire_op)rng_below(&worker->rng, 4);
    bool changes = op == QUIRE_OP_WRITE || (op == QUIRE_OP_PIN && one_in(worker, 2));

    if (op == QUIRE_OP_PIN)
        step->length = lesser(step->length, page_size - step->offset % page_size);
    if (!step_begin(step, (changes ? STEP_CHANGES : 0) | (may_wait ? 0 : STEP_NO_WAIT)))
        return false;
    if (step_inside(step) < step->length && op != QUIRE_OP_SYNC)
        op = QUIRE_OP_READ;
    errand->operation = (struct quire_operation){.op = op,
                                                 .object = step->handle,
                                                 .buf = buffer,
                                                 .length = step->length,
                                                 .offset = step_position(step),
                                                 .user_data = errand};
    errand->pins_ended = step->subject->pins_ended;
    errand->is_cancelled = false;
    if (op == QUIRE_OP_READ)
        memset(buffer, UNREAD, step->length);
    else
        pattern_fill(buffer, step->length, 0, rng_below(&worker->rng, 8) ? rng_next(&worker->rng) : 0);
    if (op == QUIRE_OP_SYNC)
        errand->operation.flags = QUIRE_SYNC_WRITTEN;
    if (op == QUIRE_OP_PIN) {
        errand->operation.flags = changes ? QUIRE_WRITE | (one_in(worker, 2) ? QUIRE_OVERWRITE : 0) : 0;
        step->subject->pins_begun++;
    }
    return true;
}

/* Returns how many are pending afterwards. */
static unsigned submit(struct errand *errand, unsigned pending)
{
    struct worker *worker = errand->step.worker;
    int result = 0;

    while ((result = quire_submit(worker->queue, &errand->operation)) == -EAGAIN) {
        step_require(&errand->step, pending == DEPTH, "only a full queue refuses");
        pending -= reap(worker);
    }
    step_require(&errand->step, result >= 0, "it is well formed");
    if (result == 1) {
        finish(errand);
        return pending;
    }
    if (one_in(worker, 4))
        world_dawdle(rng_next(&worker->rng));
    errand->is_cancelled = one_in(worker, 5);
    if (errand->is_cancelled)
        step_require(&errand->step, quire_cancel(worker->queue, &errand->operation) == 0, "it is pending");
    return pending + 1;
}

void op_queue(struct step *step)
{
    struct worker *worker = step->worker;
    struct errand errands[MOST];
    uint64_t count = 1 + rng_below(&worker->rng, MOST);
    unsigned pending = 0;
    size_t used = 0;

    if (worker->number >= worker->round->budget / BUDGET_FOR_ONE) {
        op_read(step);
        return;
    }
    if (!worker->queue &&
        !succeeded(quire_queue_create(worker->round->cache, DEPTH, &worker->queue), "create", "a queue"))
        return;
    if (one_in(worker, 16))
        succeeded(quire_queue_fd(worker->queue), "get the descriptor of", "a queue");
    for (struct errand *errand = errands; errand < errands + count; errand++) {
        errand->step = errand == errands ? *step : step_choose(worker);
        if (used + errand->step.length <= STEP_MAX_BYTES &&
            prepare(errand, worker->queued_bytes + used, !pending)) {
            used += errand->step.length;
            pending = submit(errand, pending);
        }
    }
    while (pending)
        pending -= reap(worker);
}
