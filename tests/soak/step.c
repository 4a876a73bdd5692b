#include "soak/step.h"

#include "soak/subject.h"
#include "soak/trouble.h"

#include <inttypes.h>
#include <string.h>

static uint64_t choose_offset(struct worker *worker, const struct subject *subject, size_t page_size)
{
    uint64_t size = subject->size;

    switch (rng_below(&worker->rng, 8)) {
    case 0: /* around the end */
        return size - lesser(size, page_size) + rng_below(&worker->rng, 2 * page_size);
    case 1: /* a few pages that every thread wants */
    case 2:
        return subject->capacity / 2 - page_size + rng_below(&worker->rng, 2 * page_size);
    default:
        return rng_below(&worker->rng, subject->capacity);
    }
}

static uint64_t choose_length(struct worker *worker, size_t page_size)
{
    uint64_t kind = rng_below(&worker->rng, 16);
    uint64_t most = kind == 0   ? worker->round->longest_step
                    : kind < 6  ? 3 * page_size
                    : kind < 11 ? page_size
                                : 128;

    return 1 + rng_below(&worker->rng, most);
}

struct step step_choose(struct worker *worker)
{
    struct subject *subject = &worker->round->subjects[rng_below(&worker->rng, worker->round->subject_count)];
    size_t page_size = worker->round->plan->page_size;
    uint64_t offset = lesser(choose_offset(worker, subject, page_size), subject->capacity - 1);
    uint64_t length = choose_length(worker, page_size);

    if (one_in(worker, 3)) {
        offset -= offset % page_size;
        length = (length + page_size - 1) / page_size * page_size;
    }
    return (struct step){
        .worker = worker,
        .subject = subject,
        .offset = offset,
        .length = lesser(lesser(length, STEP_MAX_BYTES), subject->capacity - offset),
    };
}

bool step_begin_at(struct step *step, uint64_t start, uint64_t end, unsigned flags)
{
    struct subject *subject = step->subject;
    struct worker *worker = step->worker;

    step->claim = (struct claim){
        .start = start,
        .end = end,
        .exclusive = flags & STEP_CHANGES,
        .purpose = worker->doing,
        .thread = worker->number,
    };
    if (!claim_take(&subject->claims, &step->claim, !(flags & STEP_NO_WAIT)))
        return false;
    if (flags & STEP_CHANGES && !(flags & STEP_SAME_BYTES))
        promises_withdraw(&subject->promises, start, end);
    step->handle = subject->handle;
    if (!step->handle || (subject->kind == KIND_FILE && one_in(worker, 32)))
        step->handle = subject_open(worker, subject, flags & STEP_CHANGES ? O_RDWR : O_RDONLY);
    return true;
}

bool step_begin(struct step *step, unsigned flags)
{
    return step_begin_at(step, step->offset, step->offset + step->length, flags);
}

void step_begin_resizing(struct step *step)
{
    for (;;) {
        step_begin_at(step, lesser(step->offset, step->subject->size), CLAIM_END, STEP_CHANGES);
        if (step->subject->size >= step->claim.start)
            return;
        step_end(step);
    }
}

void step_end(struct step *step)
{
    if (step->handle != step->subject->handle)
        subject_close(step->subject, step->handle);
    claim_drop(&step->subject->claims, &step->claim);
}

uint64_t step_position(const struct step *step)
{
    return step->subject->origin + step->offset;
}

size_t step_inside(const struct step *step)
{
    uint64_t size = step->subject->size;

    return step->offset < size ? lesser(step->length, size - step->offset) : 0;
}

bool step_succeeded(struct step *step, int64_t result)
{
    step->claim.outcome = result;
    return succeeded(result, step->claim.purpose, step->subject->name);
}

void step_require(const struct step *step, bool holds, const char *rule)
{
    if (holds)
        return;
    claims_print(&step->subject->claims, step->offset, step->offset + step->length);
    soak_fail("thread %u: %s of %#zx bytes at %#" PRIx64 " of %s (size %#" PRIx64 ") gave %" PRId64
              ", but %s. Last error: %s",
              step->worker->number, step->claim.purpose, step->length, step->offset, step->subject->name,
              atomic_load(&step->subject->size), step->claim.outcome, rule, quire_last_error());
}

/* Lets a pattern compress, by anything from nothing to some thirty times. */
static void flatten(unsigned char *bytes, size_t length, struct rng *rng)
{
    enum { STRETCH = 512 };
    size_t flat = rng_below(rng, STRETCH - 8);

    for (size_t at = 0; at < length; at += STRETCH)
        memset(bytes + at, bytes[at], lesser(flat, length - at));
}

void step_invent(struct step *step)
{
    struct worker *worker = step->worker;

    if (!one_in(worker, 8)) {
        pattern_fill(worker->buffer, step->length, 0, rng_next(&worker->rng));
        if (worker->round->plan->compress)
            flatten(worker->buffer, step->length, &worker->rng);
        return;
    }
    /* Pages of zeros, and of nearly all zeros, take paths of their own. */
    memset(worker->buffer, 0, step->length);
    if (one_in(worker, 2))
        worker->buffer[rng_below(&worker->rng, step->length)] = 1;
}

void step_compare(struct step *step, size_t length)
{
    subject_compare(step->worker, step->subject, step->claim.purpose, step->worker->buffer, length,
                    step->offset);
}

void step_check_read(struct step *step, ssize_t got, const uint8_t *bytes)
{
    if (!step_succeeded(step, got))
        return;
    step_require(step, (size_t)got == step_inside(step), "a read is short only at the object's end");
    if (bytes)
        subject_compare(step->worker, step->subject, step->claim.purpose, bytes, (size_t)got, step->offset);
}
