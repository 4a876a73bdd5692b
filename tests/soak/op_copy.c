/* Steps that copy: reads, scans, batches and writes. */
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"

#include <errno.h>
#include <string.h>

enum { BATCH_MOST = 12, SCAN_PAGES = 48, UNREAD = 0xa5 };

static void read_range(struct step *step)
{
    uint8_t *buffer = memset(step->worker->buffer, UNREAD, step->length);

    step_check_read(step, quire_read(step->handle, buffer, step->length, step_position(step)), buffer);
}

void op_read(struct step *step)
{
    step_begin(step, 0);
    read_range(step);
    step_end(step);
}

/* A sequential stream, whose read-ahead runs on into bytes that other threads are changing. */
void op_scan(struct step *step)
{
    size_t page_size = step->worker->round->plan->page_size;
    uint64_t end = lesser(step->offset + SCAN_PAGES * page_size, step->subject->capacity);
    size_t piece = step->length < page_size / 4 ? page_size : step->length;

    step_begin_at(step, step->offset, end, 0);
    for (; step->offset < end; step->offset += piece) {
        step->length = lesser(piece, end - step->offset);
        read_range(step);
    }
    step_end(step);
}

void op_batch(struct step *step)
{
    struct worker *worker = step->worker;
    struct step steps[BATCH_MOST];
    struct quire_request requests[BATCH_MOST];
    unsigned flags = one_in(worker, 4) ? QUIRE_NOWAIT : 0;
    size_t count = 0;
    size_t used = 0;
    bool failed = false;

    memset(worker->buffer, UNREAD, step->length);
    for (uint64_t tries = 1 + rng_below(&worker->rng, BATCH_MOST); tries > 0; tries--) {
        struct step *next = &steps[count];

        *next = count == 0 ? *step : step_choose(worker);
        if (used + next->length > STEP_MAX_BYTES || !step_begin(next, count == 0 ? 0 : STEP_NO_WAIT))
            continue;
        requests[count++] = (struct quire_request){
            .object = next->handle,
            .buf = one_in(worker, 8) ? NULL : worker->buffer + used,
            .length = next->length,
            .offset = step_position(next),
            .result = -ENOSYS,
        };
        used += next->length;
    }

    int result = quire_read_batch(requests, count, flags);
    for (size_t i = 0; i < count; i++) {
        if (requests[i].result < 0 && !failed && requests[i].result != result)
            soak_fail("a batch gave %d, but its first error is %zd", result, requests[i].result);
        failed |= requests[i].result < 0;
        if (!flags || requests[i].result != -EAGAIN)
            step_check_read(&steps[i], requests[i].result, requests[i].buf);
        step_end(&steps[i]);
    }
    if (result != 0 && !failed)
        soak_fail("a batch gave %d, but no request failed", result);
}

void op_write(struct step *step)
{
    struct subject *subject = step->subject;

    step_begin(step, STEP_CHANGES);
    bool grows = step_inside(step) < step->length;
    if (grows) {
        step_end(step);
        step_begin_resizing(step);
    }
    step_invent(step);

    ssize_t put = quire_write(step->handle, step->worker->buffer, step->length, step_position(step));
    if (step_succeeded(step, put)) {
        step_require(step, (size_t)put == step->length || (put > 0 && trouble_excuses(-EIO)),
                     "a write is short only after an error");
        memcpy(subject->model + step->offset, step->worker->buffer, (size_t)put);
        if (step->offset + (size_t)put > subject->size)
            subject->size = step->offset + (size_t)put;
    }
    if (grows)
        step_require(step, quire_size(step->handle) == (int64_t)(subject->origin + subject->size),
                     "a write grows the object by what it wrote, and no more");
    step_end(step);
}
