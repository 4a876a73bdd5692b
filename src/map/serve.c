#include "map/serve.h"

#include "object/dirty.h"
#include "object/huge.h"

/* A store cannot be told that its file is failing, so it then goes on while there are frames. */
static int admit_store(struct serving *serving)
{
    struct demand *demand = &serving->demand;
    int result = admit_some(&demand->operation, &demand->admission, serving->object, serving->index, 1);

    if (result >= 0 || serving->object->is_anonymous || demand->admission.is_past_limit)
        return result;
    demand->admission.is_past_limit = true;
    return STEP_AGAIN;
}

/* Releases the stripe, as does the next. */
static int serve_resident(struct serving *serving, struct section *section, uint32_t id)
{
    struct object *object = serving->object;
    uint64_t index = serving->index;
    bool is_valid = page_is(section, id, IS_VALID);

    if (is_valid &&
        (!serving->fault->write || (load_relaxed(&page_of(section->vm, id)->state) & STATE_WRITABLE)))
        return section_leave(section, serving_ends(serving, SERVED));
    if (page_is_busy(section, id)) {
        serving->has_waited = true;
        return is_valid ? await_page(&serving->demand.operation, section)
                        : demand_page_in(&serving->demand, section, index);
    }
    bool is_clean = !page_is(section, id, IS_DIRTY);
    if (is_clean && !serving->demand.admission.promised) {
        section_unlock(section);
        return step_again_unless(admit_store(serving));
    }
    int error = pages_make_writable(section, index, index + 1) ? section_leave(section, 0)
                                                               : pages_unprotect(section, index, index + 1);
    admit_end(&serving->demand.admission, object);
    if (is_clean)
        admit_charge(object, index, index + 1);
    return error ? error : serving_ends(serving, SERVED_AND_WOKEN);
}

static int serve_absent(struct serving *serving, struct section *section)
{
    struct demand *demand = &serving->demand;
    struct object *object = serving->object;
    uint64_t index = serving->index;

    /* The thread may have used the page and be far on, so one that has left again waits for a new fault. */
    if (serving->has_waited)
        return section_leave(section, serving_ends(serving, SERVED));
    if (object->is_anonymous && !section_marked(section, index, MARK_STORED)) {
        section_unlock(section);
        return serve_untouched(serving);
    }
    if (demand->dirties && !demand->admission.promised) {
        section_unlock(section);
        return step_again_unless(admit_store(serving));
    }

    /* A page that was read by itself would keep the rest of its table from being a huge page. */
    if (demand->dirties || serving->has_resumed || !window_can_be_huge(object, false))
        return demand_page_in(demand, section, index);
    section_unlock(section);
    serving->has_resumed = true;

    struct stream *stream = streams_resume(&demand->reader, index, index);
    if (stream)
        stream_advance(&demand->reader, stream);
    return STEP_AGAIN;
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
    section_lock(&section, object, serving->index);
    if (object_is_barred(object))
        return section_leave(&section, await_barrier(&serving->demand.operation, object));
    if (!object->window->is_registered || object->is_closing)
        return section_leave(&section, serving_ends(serving, SERVED));
    serving->outcome = judge_access(serving);
    if (serving->outcome != SERVED)
        return section_leave(&section, STEP_DONE);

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

    serving->index = (serving->fault->address - (uintptr_t)window->base) >> object->vm->frames.shift;
    os_lane();
    vm_count(object->vm, COUNTER(map_faults), 1);
    demand_init(&serving->demand, serve_step,
                (struct reader){object, window, window->pattern, window->no_reuse}, serving->index + 1, true);
    serving->demand.dirties = serving->fault->write;

    int result = drive(serving);
    if (result < 0)
        serving->outcome = FAILED;
    admit_end(&serving->demand.admission, object);
    return result;
}
