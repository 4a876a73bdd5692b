/* Steps that bring the cache and the store into agreement, and then look at the store. */
#include "soak/backing.h"
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"
#include "soak/world.h"

#include <errno.h>
#include <string.h>

/* Whether the store must now hold the range. */
static bool sync_range(struct step *step, uint64_t position, uint64_t length, enum quire_sync_level level)
{
    unsigned ended = step->subject->pins_ended;
    int result = quire_sync(step->handle, position, length, level);

    if (result == -EBUSY && subject_was_pinned(step->subject, ended))
        return false; /* a QUIRE_HOLD whose thread has not run for a second */
    return step_succeeded(step, result) && level != QUIRE_SYNC_START && step->subject->store;
}

/* A real file's flush is slow, and cannot be seen from here. */
static bool wants_durable(struct step *step)
{
    return one_in(step->worker, step->subject->kind == KIND_FILE && world_is_real ? 32 : 2);
}

/* Checks what a sync has said of a range. If it is durable, every power cut from now on checks it too. */
static void believe_sync(struct step *step, uint64_t offset, uint64_t length, bool durable)
{
    subject_compare_store(step->worker, step->subject, length, offset, durable);
    if (durable)
        promises_add(&step->subject->promises, offset, offset + length);
}

void op_sync(struct step *step)
{
    struct worker *worker = step->worker;
    enum quire_sync_level level = one_in(worker, 4) ? QUIRE_SYNC_START : QUIRE_SYNC_WRITTEN;
    bool synced;

    if (wants_durable(step))
        level = QUIRE_SYNC_DURABLE;
    step_begin(step, 0);
    if (one_in(worker, 4)) /* also bytes that other threads are changing */
        synced = sync_range(step, 0, QUIRE_TO_END, level);
    else
        synced = sync_range(step, step_position(step), step->length, level);
    if (synced)
        believe_sync(step, step->offset, step_inside(step), level == QUIRE_SYNC_DURABLE);
    step_end(step);
}

void op_sync_all(struct step *step)
{
    bool durable = wants_durable(step);

    step_begin_at(step, 0, CLAIM_END, 0);
    if (sync_range(step, 0, QUIRE_TO_END, durable ? QUIRE_SYNC_DURABLE : QUIRE_SYNC_WRITTEN)) {
        subject_compare_whole_store(step->worker, step->subject);
        if (durable)
            believe_sync(step, 0, step->subject->size, true);
    }
    step_end(step);
}

/* With no other writer, a refresh changes nothing, whatever is dirty or growing meanwhile. */
void op_refresh(struct step *step)
{
    step_begin_at(step, step->offset, step->offset + 1, 0);

    unsigned ended = step->subject->pins_ended;
    int result = quire_refresh(step->handle, step_position(step), step->length);
    if (result != -EBUSY || !subject_was_pinned(step->subject, ended))
        step_succeeded(step, result);
    step_end(step);
}

/* Changes the store behind the cache's back, and makes the cache see it. */
void op_outside_write(struct step *step)
{
    struct subject *subject = step->subject;

    step_begin_at(step, 0, CLAIM_END, STEP_CHANGES | STEP_SAME_BYTES);
    if (subject->kind == KIND_PAGER) /* which has no way to tell of a new size */
        step->length = step_inside(step);
    if (step->length > 0 && !subject_was_pinned(subject, subject->pins_ended) &&
        sync_range(step, 0, QUIRE_TO_END, QUIRE_SYNC_WRITTEN)) {
        promises_withdraw(&subject->promises, step->offset, step->offset + step->length);
        step_invent(step);
        backing_poke(subject->store, step->worker->buffer, step->length, step->offset);
        memcpy(subject->model + step->offset, step->worker->buffer, step->length);
        subject->size = backing_size(subject->store);
        while (!step_succeeded(step, quire_refresh(step->handle, step_position(step), step->length)))
            continue;
        subject_read(step->worker, subject, step->handle, step->length, step->offset);
        step_compare(step, step->length);
    }
    step_end(step);
}

static void close_standing_handle(struct step *step)
{
    struct subject *subject = step->subject;
    bool abandon = one_in(step->worker, 3);

    subject_unmap(subject);
    if (abandon)
        step_require(step, quire_abandon(subject->handle) == 0, "nothing can stop it");
    else
        subject_close(subject, subject->handle);
    subject->handle = NULL;

    if (!subject->store) {
        memset(subject->model, 0, subject->capacity);
    } else if (abandon) { /* what was written by now stands, and nothing may be written later */
        subject->size = backing_size(subject->store);
        step_require(step, subject->size <= subject->capacity,
                     "the store is longer than the object ever was");
        backing_peek(subject->store, subject->model, subject->capacity, 0, false);
    } else {
        subject_compare_whole_store(step->worker, subject);
    }
}

void op_reopen(struct step *step)
{
    struct subject *subject = step->subject;

    step_begin_at(step, 0, CLAIM_END, STEP_CHANGES | STEP_SAME_BYTES);
    if (step->handle != subject->handle) {
        step_end(step);
        return;
    }
    if (subject->mapping || subject_was_pinned(subject, subject->pins_ended)) {
        step->claim.outcome = quire_close(subject->handle);
        step_require(step, step->claim.outcome == -EBUSY, "the handle has a pin or a mapping");
    }
    if (!subject_was_pinned(subject, subject->pins_ended)) {
        close_standing_handle(step);
        step->handle = subject->handle = subject_open(step->worker, subject, O_RDWR);
        subject->mapping = subject_map(subject, subject->handle, QUIRE_WRITE);
    }
    step_end(step);
}
