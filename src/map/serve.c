#include "map/serve.h"

#include "access/handle.h"
#include "object/areas.h"
#include "object/dirty.h"
#include "object/twins.h"

static uint64_t fault_offset(const struct serving *serving)
{
    return serving->fault->address - (uintptr_t)serving->object->window->base;
}

/* Stores that leave most of a run unchanged are not worth another. */
static void guess_stores(struct serving *serving)
{
    struct guess *guess = &serving->stores;

    *guess = trails_note_store(&serving->faults->trails, serving->object, fault_offset(serving));
    if (guess->past.end && !serving->object->is_anonymous &&
        twins_review(serving->object, guess->past) > (guess->past.end - guess->past.first) / 2)
        guess->lead = 1;
}

static void guess_loads(struct serving *serving)
{
    struct object *object = serving->object;
    struct reader reader = {object, NULL, object->window->pattern, object->window->no_reuse};

    serving->loads = trails_note_load(&serving->faults->trails, object, fault_offset(serving),
                                      reader.pattern == QUIRE_SEQUENTIAL);
    guess_fetch(&serving->loads, object, fault_offset(serving), reader_hints(&reader) | POLICY_BLIND);
}

static bool wants_guess(const struct serving *serving)
{
    return !serving->has_guessed && serving->object->window->pattern != QUIRE_RANDOM;
}

/* Releases the stripe, as do the next two. */
static int guess(struct serving *serving, const struct section *section, bool is_there)
{
    section_unlock(section);
    serving->has_guessed = true;
    if (serving->fault->write)
        guess_stores(serving);
    if (!is_there ||
        serving->stores.heading) /* a run of stores keeps its reads going, though it finds its pages */
        guess_loads(serving);
    return STEP_AGAIN;
}

static int serve_resident(struct serving *serving, struct section *section, uint32_t id)
{
    bool is_valid = page_is(section, id, IS_VALID);

    if (is_valid &&
        (!serving->fault->write || (load_relaxed(&page_of(section->vm, id)->state) & STATE_WRITABLE)))
        return section_leave(section, serving_ends(serving, SERVED));
    if (wants_guess(serving))
        return guess(serving, section, is_valid);
    /* This is the only use of a mapped page that can be seen. On a trail it says nothing of another. */
    if (is_valid && section->object->is_anonymous && !serving->stores.heading)
        note_use(section->vm, section->object->window->no_reuse, id);
    if (!page_is_busy(section, id))
        return serve_protected(serving, section);
    serving->has_waited = true;
    return is_valid ? await_page(&serving->demand.operation, section)
                    : demand_page_in(&serving->demand, section, serving->index);
}

static int serve_absent(struct serving *serving, struct section *section)
{
    struct demand *demand = &serving->demand;

    /* The thread may have used the page and be far on, so one that has left again waits for a new fault. */
    if (serving->has_waited)
        return section_leave(section, serving_ends(serving, SERVED));
    if (wants_guess(serving))
        return guess(serving, section, false);
    if (serving->object->is_anonymous && !section_marked(section, serving->index, MARK_STORED)) {
        section_unlock(section);
        return serve_untouched(serving);
    }
    if (!demand->dirties || demand->admission.promised)
        return demand_page_in(demand, section, serving->index);
    section_unlock(section);
    return step_again_unless(admit_store(serving, 1));
}

/* A store goes on only now that its fill has ended, so a sync after it can join the page to its neighbours.
 */
static int end_fill(struct serving *serving)
{
    if (!serving->demand.dirties)
        return serving_ends(serving, SERVED_AND_WOKEN);
    admit_charge(serving->object, serving->index, serving->index + 1);
    return serving_ends(serving, SERVED);
}

static int serve(struct serving *serving)
{
    struct object *object = serving->object;
    struct section section;

    if (serving->demand.brought_in)
        return end_fill(serving);
    if (areas_are_short(object->vm))
        return step_wait(&serving->demand.operation, &object->vm->frames.freed,
                         "room under vm.max_map_count");
    section_lock(&section, object, serving->index);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&serving->demand.operation, object));
    if (!object->window->is_registered || object->is_closing)
        return section_leave(&section, serving_ends(serving, SERVED));
    serving->outcome = judge_access(serving);
    if (serving->outcome != SERVED)
        return section_leave(&section, STEP_DONE);
    /* If its thread still waits, it faults again. */
    if (window_has_outdated(object, serving->index, serving->demand.reported))
        return section_leave(&section, serving_ends(serving, SERVED));

    uint32_t id = section_frame(&section, serving->index);
    return id == NO_FRAME ? serve_absent(serving, &section) : serve_resident(serving, &section, id);
}

static int serve_step(struct operation *operation)
{
    return demand_settle(&serving_of(operation)->demand, serve(serving_of(operation)));
}

static void wake_sleeper(struct waiter *waiter)
{
    struct sleeper *sleeper = container_of(waiter, struct sleeper, waiter);

    os_userfault_retry(&sleeper->faults->userfault, &sleeper->fault);
    sleeper->faults = NULL;
}

/* Has the faulting thread try again at the event's next signal. False if there is no sleeper for that. */
static bool leave_sleeper(const struct serving *serving)
{
    const struct operation *operation = &serving->demand.operation;

    for (struct sleeper *sleeper = serving->faults->sleepers;
         sleeper < serving->faults->sleepers + FAULT_QUEUE; sleeper++) {
        struct faults *none = NULL;

        if (sleeper->faults || !atomic_compare_exchange_strong(&sleeper->faults, &none, serving->faults))
            continue;
        sleeper->fault = *serving->fault;
        sleeper->waiter.wake = wake_sleeper;
        if (!event_park(operation->event, operation->ticket, &sleeper->waiter))
            wake_sleeper(&sleeper->waiter);
        return true;
    }
    return false;
}

/* However many threads fault on slow pages, only some fault threads wait with them. */
static int drive(struct serving *serving)
{
    struct operation *operation = &serving->demand.operation;
    const struct object *object = serving->object;
    const struct event *page = &stripe_of_tree(object->vm, object->id, tree_of(serving->index))->changed;
    int result = STEP_AGAIN;

    while ((result = operation_advance(operation)) == STEP_WAIT) {
        bool is_for_page = serving->faults->mechanism == BY_THREADS && operation->event == page;

        if (is_for_page && serving->faults->waiting >= FAULT_THREADS_MOST / 4 && leave_sleeper(serving))
            return serving_ends(serving, SERVED_AND_WOKEN);
        serving->faults->waiting += is_for_page;
        operation_sleep(operation);
        serving->faults->waiting -= is_for_page;
    }
    return result;
}

int serve_fault(struct serving *serving)
{
    struct object *object = serving->object;
    struct window *window = object->window;

    serving->index = fault_offset(serving) >> object->vm->frames.shift;
    os_lane();
    vm_count(object->vm, COUNTER(map_faults), 1);
    /* The trails read ahead, so the demand must not. */
    demand_init(&serving->demand, serve_step, (struct reader){object, NULL, QUIRE_RANDOM, window->no_reuse},
                serving->index + 1, true);
    serving->demand.dirties = serving->fault->write;
    if (serving->fault->write && serving->faults->mechanism == BY_THREADS)
        serving->demand.reported = serving->fault->time;

    int result = drive(serving);
    if (result < 0)
        serving->outcome = FAILED;
    admit_end(&serving->demand.admission, object);
    return result;
}
