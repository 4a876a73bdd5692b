/* Steps that use the cache's own memory, through a pin or a mapping. */
#include "mapping/touch.h"
#include "soak/step.h"
#include "soak/subject.h"
#include "soak/trouble.h"
#include "soak/world.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The start of a step's range, in a pin or in a mapping. */
struct view {
    uint8_t *bytes;
    size_t length;
    struct quire_span span;
    bool own_mapping;
};

static bool addressable(const struct step *step)
{
    uint64_t window = step->subject->window;

    return step_inside(step) == step->length && (!window || step->offset + step->length <= window);
}

static void view_pin(struct step *step, unsigned flags, struct view *view)
{
    struct subject *subject = step->subject;
    size_t page_size = step->worker->round->plan->page_size;
    size_t rest_of_page = page_size - step->offset % page_size;
    size_t expected = subject->window ? step->length : lesser(step->length, rest_of_page);

    subject->pins_begun++;
    int result = quire_pin(step->handle, step_position(step), step->length, flags, &view->span);
    step->claim.outcome = result;
    if (result < 0)
        subject->pins_ended++;
    if (step_inside(step) < step->length || (!addressable(step) && step->length > rest_of_page)) {
        step_require(step, result == -ERANGE,
                     "a pin past the end, or of several pages past the window, is -ERANGE");
        return;
    }
    if (result == -ENOBUFS || (result == -EAGAIN && flags & QUIRE_NOWAIT) || !step_succeeded(step, result))
        return;
    view->bytes = view->span.data;
    view->length = view->span.length;
    step_require(step, view->length == expected, "a span ends with its range, or with a pool page");
    step_require(step, ((uintptr_t)view->bytes - step->offset) % (size_t)getpagesize() == 0,
                 "a span is congruent to its offset");
}

static void view_map(struct step *step, unsigned flags, struct view *view)
{
    struct subject *subject = step->subject;
    uint8_t *origin = subject->mapping;

    if (step->handle != subject->handle) {
        origin = subject_map(subject, step->handle, flags & QUIRE_WRITE);
        view->own_mapping = origin != NULL;
        step_require(step, !origin || !subject->mapping || origin == subject->mapping,
                     "all handles map at one address");
    }
    if (origin) {
        view->bytes = origin + step->offset;
        view->length = step->length;
    }
}

/* Its length is 0 if the library had a fair reason to refuse. */
static struct view view_open(struct step *step, unsigned pin_flags, bool may_map)
{
    struct view view = {0};

    if (may_map && addressable(step) && !one_in(step->worker, 3))
        view_map(step, pin_flags, &view);
    if (!view.bytes)
        view_pin(step, pin_flags | (one_in(step->worker, 8) ? QUIRE_NOWAIT : 0), &view);
    return view;
}

static void view_close(struct step *step, struct view *view)
{
    subject_unpin(step->subject, &view->span);
    while (view->own_mapping && !step_succeeded(step, quire_unmap(step->handle)))
        continue;
}

static void view_copy(struct step *step, const struct view *view, uint8_t *to, const uint8_t *from)
{
    while (!world_touch(to, from, view->length)) {
        step_require(step, !view->span.data && trouble_excuses(-EIO), "it raised SIGBUS with no cause");
        os_sleep(MILLISECOND);
    }
}

static void view_compare(struct step *step, const struct view *view)
{
    view_copy(step, view, step->worker->buffer, view->bytes);
    subject_compare(step->worker, step->subject, view->span.data ? "a pin" : "a mapping",
                    step->worker->buffer, view->length, step->offset);
}

static void view_change(struct step *step, const struct view *view)
{
    if (view->length == 0)
        return;
    step_invent(step);
    view_copy(step, view, view->bytes, step->worker->buffer);
    memcpy(step->subject->model + step->offset, step->worker->buffer, view->length);
}

void op_look(struct step *step)
{
    step_begin(step, 0);
    struct view view = view_open(step, 0, true);
    view_compare(step, &view);
    view_close(step, &view);
    step_end(step);
}

void op_store(struct step *step)
{
    struct worker *worker = step->worker;
    unsigned flags =
        QUIRE_WRITE | (one_in(worker, 4) ? QUIRE_HOLD : 0) | (one_in(worker, 4) ? QUIRE_OVERWRITE : 0);

    step_begin(step, STEP_CHANGES);
    struct view view = view_open(step, flags, true);
    if (!(flags & QUIRE_OVERWRITE) && one_in(worker, 2))
        view_compare(step, &view);
    view_change(step, &view);
    view_close(step, &view);
    step_end(step);
}

/* Copies between the two halves of a view, with the first as the buffer of a read or a write of the second.
 */
void op_copy_within(struct step *step)
{
    uint8_t *model = step->subject->model + step->offset;
    bool reading = one_in(step->worker, 2);

    step_begin(step, STEP_CHANGES);
    /* A SIGBUS inside the library could not be survived, so rounds with failures use only pins. */
    struct view view = view_open(step, reading ? QUIRE_WRITE : 0, !step->worker->round->plan->faults);
    size_t half = view.length / 2;
    if (half > 0) {
        if (!view.span.data)
            mapped_stores_begin();
        ssize_t moved = reading ? quire_read(step->handle, view.bytes, half, step_position(step) + half)
                                : quire_write(step->handle, view.bytes, half, step_position(step) + half);
        if (!view.span.data)
            mapped_stores_end();

        if (step_succeeded(step, moved)) {
            step_require(step, (size_t)moved == half || (!reading && trouble_excuses(-EIO)),
                         "nothing was in its way");
            memcpy(reading ? model : model + half, reading ? model + half : model, (size_t)moved);
        } else if (reading) {
            view_change(step, &view); /* a failed read leaves anything in its buffer */
        }
        view_compare(step, &view);
    }
    view_close(step, &view);
    step_end(step);
}

/* The pin has seen whatever happened since it was parked, and a store through it still counts. */
static void finish_parked(struct step *step, const struct parked_pin *pin)
{
    struct view view = {.bytes = pin->span.data, .length = pin->span.length, .span = pin->span};

    step->offset = pin->offset;
    step->length = view.length;
    step_begin(step, STEP_CHANGES);
    view_compare(step, &view);
    if (pin->writable)
        view_change(step, &view);
    view_close(step, &view);
    step_end(step);
}

void op_park(struct step *step)
{
    struct subject *subject = step->subject;
    struct parked_pin pin = subject_unpark(subject);
    struct view view = {0};

    if (pin.span.data) {
        finish_parked(step, &pin);
        return;
    }
    if (!one_in(step->worker, 3))
        return;
    pin.offset = step->offset;
    pin.writable = one_in(step->worker, 2);
    step->length = lesser(step->length, step->worker->round->plan->page_size);
    step_begin(step, STEP_CHANGES);
    if (step->handle == subject->handle)
        view_pin(step, pin.writable ? QUIRE_WRITE : 0, &view);
    os_mutex_lock(&subject->parked_lock);
    if (view.bytes && !subject->parked.span.data) {
        pin.span = view.span;
        subject->parked = pin;
        view.span = (struct quire_span){0};
    }
    os_mutex_unlock(&subject->parked_lock);
    view_close(step, &view);
    step_end(step);
}

void op_touch_past_end(struct step *step)
{
    struct subject *subject = step->subject;
    size_t page_size = step->worker->round->plan->page_size;

    step->offset -= step->offset % page_size;
    step->length = 1;
    step_begin(step, 0);
    if (subject->mapping && step->offset >= subject->size && step->offset < subject->window)
        step_require(step, !world_touch(step->worker->buffer, subject->mapping + step->offset, 1),
                     "a load from a page past the end raises SIGBUS");
    step_end(step);
}

void op_remap(struct step *step)
{
    struct subject *subject = step->subject;

    step_begin_at(step, 0, CLAIM_END, STEP_CHANGES | STEP_SAME_BYTES);
    subject_unmap(subject);
    if (subject->handle && !one_in(step->worker, 3))
        subject->mapping = subject_map(subject, subject->handle, QUIRE_WRITE);
    step_end(step);
}
