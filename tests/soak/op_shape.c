/* Steps on an object's size and holes, and those that must change nothing: advice and settings. */
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"

#include <errno.h>
#include <string.h>

static void require_no_parked_pin(struct step *step, uint64_t end)
{
    struct subject *subject = step->subject;

    os_mutex_lock(&subject->parked_lock);
    struct parked_pin pin = subject->parked;
    os_mutex_unlock(&subject->parked_lock);
    step_require(step, !pin.span.data || pin.offset >= end || pin.offset + pin.span.length <= step->offset,
                 "the range holds a pin");
}

/* A removal that failed may have done part of its work: each byte is what it was, or zero. */
static void adopt_partial_removal(struct step *step, uint64_t end)
{
    uint8_t *buffer = step->worker->buffer;

    for (uint64_t at = step->offset; at < end; at += STEP_MAX_BYTES) {
        size_t piece = lesser(STEP_MAX_BYTES, end - at);

        subject_read(step->worker, step->subject, step->handle, piece, at);
        for (size_t i = 0; i < piece; i++) {
            if (buffer[i] == 0)
                step->subject->model[at + i] = 0;
        }
        subject_compare(step->worker, step->subject, "a failed discard", buffer, piece, at);
    }
}

void op_truncate(struct step *step)
{
    struct subject *subject = step->subject;

    /* Mostly shallow cuts, so that the objects stay larger than the cache. */
    if (step->offset < subject->capacity / 2 && !one_in(step->worker, 8))
        step->offset += subject->capacity / 2;
    step_begin_resizing(step);

    unsigned ended = subject->pins_ended;
    int result = quire_truncate(step->handle, step_position(step));
    step->claim.outcome = result;
    if (result == -EBUSY) {
        step_require(step, subject_was_pinned(subject, ended), "nothing is pinned");
    } else if (step_succeeded(step, result) || quire_size(step->handle) == (int64_t)step_position(step)) {
        require_no_parked_pin(step, CLAIM_END);
        if (step->offset < subject->size)
            memset(subject->model + step->offset, 0, subject->size - step->offset);
        subject->size = step->offset;
    }
    step_require(step, quire_size(step->handle) == (int64_t)(subject->origin + subject->size),
                 "the size is now another");
    step_end(step);
}

void op_discard(struct step *step)
{
    struct subject *subject = step->subject;

    step_begin(step, STEP_CHANGES);

    unsigned ended = subject->pins_ended;
    int result = quire_discard(step->handle, step_position(step), step->length);
    step->claim.outcome = result;
    if (result == -EBUSY) {
        step_require(step, subject_was_pinned(subject, ended), "nothing is pinned");
    } else if (step_succeeded(step, result)) {
        require_no_parked_pin(step, step->offset + step->length);
        memset(subject->model + step->offset, 0, step->length);
    } else {
        adopt_partial_removal(step, step->offset + step_inside(step));
    }
    step_end(step);
}

/* Only the simulator has budgets so small that a forecast and a trace leave no room for a map of swap. */
static bool lacks_room_for_map(const struct step *step, int result)
{
    return result == -ENOMEM && step->worker->round->budget < LEAST_BUDGET &&
           strstr(quire_last_error(), "the map of that much swap");
}

void op_allocate(struct step *step)
{
    step_begin(step, STEP_CHANGES | STEP_SAME_BYTES);

    int result = quire_allocate(step->handle, step_position(step), step->length);
    if (result != -ENOTSUP && !lacks_room_for_map(step, result))
        step_succeeded(step, result);
    step_end(step);
}

static bool model_is_zero(const struct subject *subject, uint64_t start, uint64_t end)
{
    while (start < end && subject->model[start] == 0)
        start++;
    return start >= end;
}

/* Zeros may be called data, but data is never called a hole. */
void op_seek(struct step *step)
{
    struct subject *subject = step->subject;
    bool hole = one_in(step->worker, 2);

    step_begin_at(step, step->offset, CLAIM_END, 0);

    uint64_t size = subject->size;
    int64_t result = quire_seek(step->handle, step_position(step), hole);
    uint64_t found = (uint64_t)result - subject->origin;
    step->claim.outcome = result;
    if (step->offset >= size) {
        step_require(step, result == -ENXIO, "a seek from the end is -ENXIO");
    } else if (result == -ENXIO) {
        step_require(step, !hole && model_is_zero(subject, step->offset, size), "more follows");
    } else if (step_succeeded(step, result)) {
        step_require(step, found >= step->offset && found <= size, "a seek stays in the rest of the object");
        if (hole)
            step_require(step, model_is_zero(subject, found, lesser(found + 1, size)),
                         "that hole holds data");
        else
            step_require(step, model_is_zero(subject, step->offset, found), "it skipped data");
    }
    step_end(step);
}

void op_advise(struct step *step)
{
    static const enum quire_advice kinds[] = {
        QUIRE_NORMAL,   QUIRE_NORMAL,   QUIRE_RANDOM,   QUIRE_SEQUENTIAL, QUIRE_NOREUSE,
        QUIRE_WILLNEED, QUIRE_WILLNEED, QUIRE_DONTNEED, QUIRE_DONTNEED,   QUIRE_DONTNEED,
    };
    enum quire_advice advice = kinds[rng_below(&step->worker->rng, COUNT_OF(kinds))];
    uint64_t length = one_in(step->worker, 4) ? QUIRE_TO_END : step->length;

    /* One byte's claim keeps the handle open, and leaves the rest of the range to race with others. */
    step_begin_at(step, step->offset, step->offset + 1, 0);
    step_succeeded(step, quire_advise(step->handle, step_position(step), length, advice));
    step_end(step);
}

/* Either may find no memory or no thread, and an injected failure makes the trace's path a bad value. */
static void tune_watch(struct worker *worker)
{
    struct round *round = worker->round;
    bool is_on = rng_below(&worker->rng, 3) != 0;
    double ratio = 0;
    int result = rng_below(&worker->rng, 2)
                     ? quire_set(round->cache, "forecast", is_on ? "on" : "off")
                     : quire_set(round->cache, "trace_file", is_on ? round->trace_path : "none");

    if (result != -ENOMEM && result != -EAGAIN && (result != -EINVAL || !round->plan->faults))
        succeeded(result, "set", "the forecast or the trace");
    result = quire_forecast(round->cache, round->budget, &ratio);
    if (result != -ENOTSUP && result != -EAGAIN && result != -ERANGE &&
        (result || !(ratio >= 0 && ratio <= 1)))
        soak_fail("the forecast gave %d and a miss ratio of %g", result, ratio);
}

void op_tune(struct step *step)
{
    static const struct {
        const char *name;
        const char *values[4];
    } settings[] = {
        {"read_ahead", {"0", "256k", "1M", "8M"}},        {"write_cluster", {"0", "128k", "512k", "1M"}},
        {"dirty_limit", {"10%", "25%", "50%", "90%"}},    {"dirty_age", {"off", "10ms", "100ms", "5s"}},
        {"free_target", {"auto", "0", "256k", "1M"}},     {"idle_zero", {"off", "on", "on", "on"}},
        {"idle_zero_nocache", {"off", "on", "on", "on"}}, {"idle_zero_rate", {"0", "0", "0", "1000"}},
    };
    struct worker *worker = step->worker;
    size_t which = rng_below(&worker->rng, COUNT_OF(settings));
    const char *value = settings[which].values[rng_below(&worker->rng, COUNT_OF(settings[0].values))];
    enum quire_format format = (enum quire_format)rng_below(&worker->rng, QUIRE_FORMAT_PROMETHEUS + 1);

    succeeded(quire_set(worker->round->cache, settings[which].name, value), "set", settings[which].name);
    tune_watch(worker);
    succeeded(quire_report(worker->round->cache, format, (char *)worker->buffer, STEP_MAX_BYTES), "report",
              "the cache");
}
